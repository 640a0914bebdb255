#!/bin/sh
# The end of `inside`, which runs in the container, on a machine or on `local`. What comes before it
# defines `load_node`, which also goes to the working folder, and `tend_node`.
#
#   inside main                    the container's own process
#   inside command PIPE ARGV...    what `enter` runs
#   inside script FILE LOG         one of the pool's scripts, as such an ARGV

# Docker signals only the first process, and kills all others as soon as that has ended.
end_all() {
    # Anywhere else, -1 would be every process of the computer.
    [ "$PPID" = 1 ] && tr '\0' '\n' </proc/1/cmdline | grep -qxF "$0" || exit
    kill -TERM -1
    while sleep 0.1 || sleep 1; do
        set -- /proc/[0-9]*
        [ $# -gt 2 ] || break
    done
    exit 0
}

main() {
    # A login shell reads /etc/profile, which replaces the image's PATH.
    # shellcheck disable=SC2016
    mkdir -p /etc/profile.d && echo 'PATH=${REMUDA_PATH:-$PATH}' >/etc/profile.d/remuda.sh
    trap end_all TERM
    while [ -e "$0" ]; do
        tend_node
        sleep 5 &
        wait
    done
}

# Ends this process group if `enter` lets go of the pipe while this process lives.
watch_pipe() {
    [ -p "$1" ] || exit
    # Opening it only to read would wait for a writer.
    # shellcheck disable=SC2094
    exec 8<>"$1" 9<"$1" 8>&-
    rm -f "$1"
    if ! read -r _ <&9; then
        echo 'remuda: the caller has gone, or Docker runs on another kernel, as Docker Desktop does' >&2
        exit 125
    fi
    # An interactive shell ignores SIGTERM.
    if [ -t 0 ]; then set -- HUP; else set -- TERM; fi
    ( (
        trap '' HUP INT QUIT TERM TSTP
        read -r _ <&9
        kill -0 $$ || exit
        kill "-$1" "-$$"
        sleep 10
        kill -KILL "-$$"
    ) &) </dev/null >/dev/null 2>&1
    exec 9<&-
}

# end_last_run MARK: nothing else ends a daemon that the last `start` has left. A script that still
# runs has had its signal, and may be ending the others itself. BusyBox's `grep -F` stops at a NUL.
end_last_run() (
    # shellcheck disable=SC2030
    PATH=$PATH:/usr/bin:/bin is_signalled=
    for turn in 1 2 3 4 5 6 7 8 9 10 last; do
        pids=$(grep -la "REMUDA_START=$1:" /proc/[0-9]*/environ | sed 's/[^0-9]//g')
        [ "$pids" ] || return
        signal=TERM
        for pid in $pids; do
            ! grep -qa "REMUDA_START=$1:$pid:" "/proc/$pid/environ" || signal=0
        done
        [ ! "$is_signalled" ] || signal=0
        [ $signal = 0 ] || is_signalled=1
        [ $turn != last ] || signal=KILL
        # shellcheck disable=SC2086
        kill -$signal $pids
        sleep 1
    done
) 2>/dev/null

run_script() {
    exec </dev/null >>"$2" 2>&1
    if [ "${1##*/}" = start ]; then
        REMUDA_LINE=$(printf %s "$1" | PATH=/usr/bin:/bin command tr -c A-Za-z0-9 _)
        end_last_run "$REMUDA_LINE"
        export REMUDA_START="$REMUDA_LINE:$$:"
        umask 002
    fi
    IFS= read -r REMUDA_LINE <"$1"
    case $REMUDA_LINE in
    '#!/bin/bash -e') ;;
    '#!'*)
        read -r REMUDA_PROGRAM REMUDA_LINE <<LINE
${REMUDA_LINE#??}
LINE
        exec "$REMUDA_PROGRAM" ${REMUDA_LINE:+"$REMUDA_LINE"} "$1"
        ;;
    esac
    exec "$(command -v /bin/bash || command -v bash || echo /bin/sh)" -e "$1"
}

case $1 in
main) main ;;
script) run_script "$2" "$3" ;;
command)
    watch_pipe "$2"
    shift 2
    SHELL=$(command -v bash || echo /bin/sh)
    export SHELL
    load_node
    # shellcheck disable=SC2031
    export REMUDA_PATH="$PATH"
    exec "$@"
    ;;
esac
