#!/bin/sh
# The first process of a local node: runs `setup` once, then keeps `start` running.
# It leaves notes for Remuda beside itself, and its output is the node's log.

# Remuda sends a line once it has recorded this process. Without one, Remuda has died.
read -r _ || exit 1

# Hold on to nothing that Remuda's caller left open.
exec </dev/null 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&-

here=${0%/*}
sleep=$(command -v sleep || command -pv sleep)

idle() {
    exec "$sleep" 2147483647
}

status=0
if [ -e "$here/setup" ]; then
    /bin/sh "$here/run.sh" "$here/setup"
    status=$?
fi
echo "$status" >"$here/setup.status"

if [ "$status" -ne 0 ] || [ ! -e "$here/start" ]; then
    idle
fi

while :; do
    /bin/sh "$here/run.sh" "$here/start"
    status=$?
    echo "remuda: start exited with status $status; starting it again"
    echo "$status" >>"$here/start.status"
    "$sleep" 1 || exit
done
