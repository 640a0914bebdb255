#!/bin/sh
# The middle of a local node's container/inside.

load_node() {
    export HOME="${0%/container/*}/files" REMUDA_CONTAINER
    cd "$HOME" || exit
    for REMUDA_NAME in ${REMUDA_NAMES?}; do
        eval "[ \"\${REMUDA_IN_$REMUDA_NAME+set}\" ]" || continue
        eval "export $REMUDA_NAME=\"\$REMUDA_IN_$REMUDA_NAME\""
        unset "REMUDA_IN_$REMUDA_NAME"
    done
}

tend_node() {
    :
}
