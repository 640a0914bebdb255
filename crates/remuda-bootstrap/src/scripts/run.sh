#!/bin/sh
# shellcheck disable=SC1090,SC1091
# Runs one of the pool's scripts in the working folder, with the node's environment.

REMUDA_ROOT=${0%/var/lib/remuda/*}
exec >>"$REMUDA_ROOT/var/log/remuda.log" 2>&1
. "$REMUDA_ROOT/etc/remuda/node"
export HOME="$REMUDA_ROOT${REMUDA_HOME:-/root}"
cd "$HOME" || exit
set -- "$REMUDA_ROOT/var/lib/remuda/scripts/$1"
if [ "${REMUDA_OWNER:-0:0}" != 0:0 ]; then
    # Without it, git as root distrusts the login's repositories.
    export SUDO_UID="${REMUDA_OWNER%:*}"
    # `start` never ends, so what it makes has to be open to the login from the first.
    if [ "${1##*/}" = start ] && REMUDA_FILE=$(command -v setpriv); then
        umask 002
        set -- "$REMUDA_FILE" --regid "${REMUDA_OWNER#*:}" --keep-groups "$1"
    fi
fi
for REMUDA_FILE in "$REMUDA_ROOT/etc/remuda/env" "$REMUDA_ROOT/etc/remuda/secret-env"; do
    [ ! -e "$REMUDA_FILE" ] || . "$REMUDA_FILE"
done
exec "$@"
