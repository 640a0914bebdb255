#!/bin/sh
# Watches the sessions of one connection, and ends the process group of each whose client has gone.
# Without a terminal, sshd leaves a command running. On a shared connection, it only closes the
# command's stdout.

notes=$1 boot=$2 connection=$3 unnoted=$4
ended=' '

is_alive() {
    [ -d "/proc/$1" ] || kill -0 "$1"
}

# The writing end of a pipe counts as readable once it has no reader. Only bash can ask.
# shellcheck disable=SC3028,SC3045
has_lost_reader() {
    [ "$BASH_VERSION" ] && [ -p "/proc/$1/fd/1" ] && read -rt 0 0>>"/proc/$1/fd/1"
}

# What was started with sudo takes no signal from its caller.
signal() {
    [ "$(id -u)" = 0 ] || for process in $(pgrep -g "$2" -U 0); do sudo -n kill "-$1" "$process"; done
    kill "-$1" "-$2"
}

end_if_abandoned() {
    case $ended in *" $1 "*) return ;; esac
    [ ! "$is_connected" ] || has_lost_reader "$1" || return
    ended="$ended$1 "
    { signal TERM "$1"; sleep 10; signal KILL "$1"; } &
}

check_sessions() {
    set --
    for note in "$notes"/session.* "$notes"/check.*; do
        pid=${note##*.}
        case $pid in 0 | *[!0-9]*) continue ;; esac
        if ! is_alive "$pid"; then
            # No process has the id 0, so this note tells the sampler of those that it has missed.
            case $note in "$notes"/session.*) true >"$notes/session.0" ;; esac
            set -- "$@" "$note"
        elif { read -r its_boot && read -r its_connection; } <"$note" &&
            [ "$its_boot $its_connection" = "$boot $connection" ]; then
            end_if_abandoned "$pid"
        fi
    done
    [ $# = 0 ] || rm -f "$@"
}

is_connected=yes
while [ "$is_connected" ]; do
    sleep 1
    is_alive "$connection" || is_connected=
    if [ "$unnoted" ]; then
        is_alive "$unnoted" || exit
        end_if_abandoned "$unnoted"
    else
        # Before the last check, so that a session that it misses starts a watcher.
        [ "$is_connected" ] || rm -f "$notes/watcher.$connection"
        check_sessions
    fi
done
