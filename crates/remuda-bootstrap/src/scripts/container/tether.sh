#!/bin/sh
# The end of `enter`, on a machine or on `local`. A signal to `docker exec` does not reach its
# command, so the command watches a named pipe that only this process holds open.

# run_inside PIPE COMMAND...
run_inside() {
    REMUDA_PIPE=$1
    shift
    [ ! -e "$REMUDA_PIPE" ] || rm -f "$REMUDA_PIPE"
    mkfifo -m 600 "$REMUDA_PIPE" || exit 125
    exec 8<&0 9<>"$REMUDA_PIPE"
    echo >&9
    trap 'exec 9>&-; REMUDA_SIGNALLED=1' HUP INT QUIT TERM
    "$@" <&8 8<&- 9>&- &
    REMUDA_SIGNALLED=1
    while [ "$REMUDA_SIGNALLED" ]; do
        REMUDA_SIGNALLED=
        wait $!
        set -- $?
    done
    [ ! -e "$REMUDA_PIPE" ] || rm -f "$REMUDA_PIPE"
    exit "$1"
}

export REMUDA_FLAGS=-i
if [ -t 0 ] && [ -t 1 ]; then REMUDA_FLAGS="-it -e TERM=${TERM:-xterm}"; fi
