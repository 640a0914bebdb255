#!/bin/sh
# Runs its arguments, and ends their process group if our parent, the connection, ends first.
# Without a terminal, sshd leaves a command running.

is_alive() {
    [ -d "/proc/$1" ] || kill -0 "$1"
}

# What was started with sudo takes no signal from its caller.
signal() {
    [ "$(id -u)" = 0 ] || for pid in $(pgrep -g $$ -U 0); do sudo -n kill "-$1" "$pid"; done
    kill "-$1" "-$$"
}

( (
    trap '' HUP INT TERM
    while is_alive "$PPID" && is_alive $$; do sleep 1; done
    is_alive $$ || exit
    signal TERM
    sleep 10
    signal KILL
) & ) </dev/null >/dev/null 2>&1
exec "$@"
