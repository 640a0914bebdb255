#!/bin/sh
# The end of a local node's container/enter, which runs its arguments in the container.

REMUDA_HERE=${0%/*}
# Each variable travels in the environment, under a name that means nothing to Docker's client.
for REMUDA_NAME in ${REMUDA_NAMES?}; do
    eval "[ \"\${$REMUDA_NAME+set}\" ]" || continue
    eval "export REMUDA_IN_$REMUDA_NAME=\"\$$REMUDA_NAME\""
    REMUDA_FLAGS="$REMUDA_FLAGS -e REMUDA_IN_$REMUDA_NAME"
done
use_client
# shellcheck disable=SC2086
run_inside "$REMUDA_HERE/pipe.$$" docker exec $REMUDA_FLAGS "$REMUDA_CONTAINER" \
    /bin/sh "$REMUDA_HERE/inside" command "$REMUDA_HERE/pipe.$$" "$@"
