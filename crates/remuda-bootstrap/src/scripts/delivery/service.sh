#!/bin/sh
# service restart | stop | check: keeps `start` running where systemd cannot.
# end_processes.sh comes before this.

root=${0%/var/lib/remuda/*}
record=$root/run/remuda/start

read_clock() {
    IFS=. read -r now _ </proc/uptime
}

# The record has how many runs in a row failed within ten minutes each, the last one's status, and
# the time at which a later run has outlasted them well.
note() {
    read_clock
    echo "$failures $code $((now + 2 * lasted + $1))" >"$record.new"
    mv "$record.new" "$record"
}

supervise() {
    failures=0 code=0 lasted=0
    while :; do
        note 5
        began=$now
        REMUDA_START=$root/ setsid "$root/var/lib/remuda/run" start
        code=$?
        read_clock
        lasted=$((now - began))
        failures=$((code && lasted < 600 ? failures + 1 : 0))
        note 100
        end_processes "REMUDA_START=$root/" 90
        sleep 2
    done
}

stop() {
    end_processes "REMUDA_SERVICE=$root/" 90
}

restart() {
    stop || exit
    rm -f "$record"
    REMUDA_SERVICE=$root/ setsid flock -o "$record.lock" "$0" supervise </dev/null >/dev/null 2>&1 &
    until [ -e "$record" ]; do
        kill -0 $! || exit
        sleep 0.1
    done
}

is_failing() {
    read_clock
    read -r failures code until <"$record" && [ "$failures" -ge "$1" ] && [ "$now" -lt "$until" ]
}

# Prints what is wrong, if anything.
check() {
    if flock -sn "$record.lock" true; then
        echo "\`start\` has been stopped"
        return
    fi
    # After one failure, the next run tells whether it keeps failing.
    ! is_failing 1 || [ "$failures" != 1 ] || sleep 3
    ! is_failing 2 || echo "\`start\` keeps failing: it exited with status $code"
}

"$1"
