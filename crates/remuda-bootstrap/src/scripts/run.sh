#!/bin/sh
# shellcheck disable=SC1090,SC1091
# Runs one of the pool's scripts in the working folder, with the node's environment.

REMUDA_ROOT=${0%/var/lib/remuda/*}
exec >>"$REMUDA_ROOT/var/log/remuda.log" 2>&1
. "$REMUDA_ROOT/etc/remuda/node"
cd "$REMUDA_ROOT${REMUDA_HOME:-/root}" || exit
export HOME="${REMUDA_LOGIN_HOME:-$PWD}"
if [ "$1" = start ]; then
    # A run that ends during an update is not followed by the new script ahead of its steps.
    if [ ! -e "$REMUDA_ROOT/var/lib/cloud/instance/remuda/start.starts" ]; then
        echo 'remuda: start waits for the steps of an update'
        exec sleep 2147483647
    fi
    # sshd refuses a home that has another owner or is open to others, as `tar x` or `rsync` leave it.
    ( (
        guard() {
            chown -f "${REMUDA_OWNER:-0:0}" .
            chmod -f go-w . .ssh .ssh/authorized_keys
        }
        trap 'guard; exit' TERM
        while kill -0 $$ 2>/dev/null; do sleep 5; guard; done
    ) &)
fi
set -- "$REMUDA_ROOT/var/lib/remuda/scripts/$1" "$REMUDA_ROOT/etc/remuda"
[ "${1##*/}" = cloud_init ] || [ ! -e "$2/enter" ] ||
    exec "$2/enter" /bin/sh "$2/inside" script "$1" "$REMUDA_ROOT/var/log/remuda.log"
set -- "$1"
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
