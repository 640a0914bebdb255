#!/bin/sh
# The first process of a local node: runs `setup` unless it has been run, then keeps `start` running.
# It leaves notes for Remuda beside itself, and its output is the node's log.
#
#   supervise.sh SETUP_STATUS

here=${0%/*}
setup_status=$here/$1

is_on_record() {
    while read -r line; do
        [ "$line" != "\"pid\": $$," ] || return 0
    done <"$here/supervisor.json"
    return 1
}

# Remuda sends a line once it has recorded this process and told the one before it to end. Without
# one, Remuda has died, and the one before may work on until Remuda runs again.
if read -r _; then
    patience=150
else
    is_on_record || exit 1
    patience=
fi

# Hold on to nothing that Remuda's caller left open.
exec </dev/null 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&-

sleep=$(command -v sleep || command -pv sleep)
turns=0

pause() {
    turns=$((turns + 1))
    if [ "$turns" -le 150 ]; then "$sleep" 0.1; else "$sleep" 1; fi || exit
}

idle() {
    exec "$sleep" 2147483647
}

# run NAME MARKER: one of the pool's scripts.
run() {
    if [ -e "$here/container/enter" ]; then
        REMUDA_LOCAL_MARKER=$2 /bin/sh "$here/container/enter" \
            /bin/sh "$here/container/inside" script "$here/$1" "$here/log"
    else
        REMUDA_LOCAL_MARKER=$2 /bin/sh "$here/run.sh" "$here/$1"
    fi
}

while [ -e "$here/handover.json" ] && [ "$turns" != "$patience" ]; do pause; done
while [ -e "$here/awaited.json" ]; do pause; done

if [ -e "$here/container/start" ]; then
    /bin/sh "$here/container/start" "$setup_status"
    status=$?
    echo "$status" >"$here/container/status"
    [ "$status" = 0 ] || idle
fi

awaits_workdir() {
    read -r wanted <"$here/workdir" || return
    ! read -r sent _ <.remuda/workdir || [ "$sent" != "$wanted" ]
} 2>/dev/null

if [ ! -s "$setup_status" ]; then
    while awaits_workdir; do pause; done
    [ ! -e "$here/workdir" ] || command -p rm -f "$here/workdir"
    status=0
    if [ -e "$here/setup" ]; then
        run setup "$here"
        status=$?
    fi
    echo "$status" >"$setup_status"
fi
read -r status <"$setup_status"

: >"$here/start.status"
echo "$$" >"$here/launched"
if [ "$status" != 0 ] || [ ! -e "$here/start" ]; then
    idle
fi

while :; do
    # The marker tells what an update must end from what `setup` and `exec` have left running.
    run start "$here/start.$$"
    status=$?
    echo "remuda: start exited with status $status; starting it again"
    echo "$status $(command -p date +%s)" >>"$here/start.status"
    "$sleep" 1 || exit
done
