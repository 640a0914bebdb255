#!/bin/sh
# The end of a local node's container/start, which each supervisor runs before `setup`.
#
#   start SETUP_STATUS

set -e
node=${0%/container/*}
setup_status=$1
use_client
export REMUDA_SIGN_IN="$node/container/sign-in"

retry() {
    "$@"
}

# `setup` has to run again, as what it has installed stays behind.
before_new_container() {
    rm -f "$setup_status"
}

# Rootless Docker cannot raise a limit.
create_container() {
    case $(docker info -f '{{.SecurityOptions}}') in
    *rootless*) ;;
    *) set -- --ulimit memlock=-1 "$@" ;;
    esac
    docker create --label "$REMUDA_LABEL" "$@"
}

if [ ! "$REMUDA_IMAGE" ]; then
    running=$(docker ps -q --filter "label=$REMUDA_LABEL")
    # shellcheck disable=SC2086
    [ ! "$running" ] || docker stop $running >/dev/null
    exec rm "$0"
fi

set -- "$node"
for link in "$node"/files/volumes/*; do
    [ ! -L "$link" ] || [ ! -d "$link" ] || set -- "$@" "$(cd -P "$link" && pwd)"
done
ensure_container "$REMUDA_CONTAINER" "$node" "$REMUDA_IMAGE" "$REMUDA_SHM_SIZE" "$node/container/inside" "$@"
