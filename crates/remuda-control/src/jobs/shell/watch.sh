#!/bin/sh
# shellcheck disable=SC2086,SC2154
# KEY ACTION GRACE WAIT FROM LENGTH SECRET...: does the action to a rank, and waits for its end. Prints
# how it has ended, then the secrets' values and a NUL, and then a piece of its log.

rank=$PWD/.remuda/jobs/$1
action=$2 grace=$3 wait=$4 from=$5 length=$6
shift 6

act() {
    case $action in
    launch)
        [ ! -e "$rank/started" ] || return 0
        # The runner gets the lock from here, so that there is no moment when it lives without it.
        { flock -n 9 && { setsid sh "$rank/runner" </dev/null >/dev/null 2>&1 & }; } 9>>"$rank/lock"
        ;;
    stop)
        [ -e "$rank/stop" ] || echo "$grace" >"$rank/stop"
        ! (set -C && : >"$rank/started") || echo stop 1<>"$rank/status"
        ;;
    esac 2>/dev/null
}

report() {
    if [ "$wait" = 0 ]; then set -- flock -sn 8; else set -- timeout "$wait" flock -s 8; fi
    if ! "$@"; then
        echo running
    elif read -r status <"$rank/status" && [ "$status" ]; then
        echo "$status"
    elif is_full; then
        echo full
    elif [ ! -e "$rank/started" ]; then
        echo running
    else
        ! find_processes || kill -KILL $pids
        echo vanished
    fi
} 8<"$rank/lock"

[ -e "$rank/lock" ] || { printf 'missing\n\0' && exit; }
act
report
for secret; do
    case $secret in
    '$'*) eval "printf '%s\n' \"$secret\"" ;;
    *) cat -- "$secret" 2>/dev/null && echo ;;
    esac
done
printf '\0'
[ ! -s "$rank/log" ] || tail -c "+$from" "$rank/log" | head -c "$length"
