#!/bin/sh
# shellcheck disable=SC1091
# The start of /etc/remuda/inside.

REMUDA_ROOT=${0%/etc/remuda/*}
. "$REMUDA_ROOT/etc/remuda/node"
export HOME="$REMUDA_ROOT${REMUDA_HOME:-/root}"

load_node() {
    cd "$HOME" || exit
    # Without it, git as root distrusts the login's repositories.
    [ "${REMUDA_OWNER:-0:0}" = 0:0 ] || export SUDO_UID="${REMUDA_OWNER%:*}"
    . "$REMUDA_ROOT/etc/remuda/env"
    [ ! -e "$REMUDA_ROOT/etc/remuda/secret-env" ] || . "$REMUDA_ROOT/etc/remuda/secret-env"
}

# sshd refuses a home that has another owner or is open to others, as root's `tar x` leaves it.
tend_node() {
    chown "${REMUDA_OWNER:-0:0}" "$HOME"
    chmod go-w "$HOME" "$HOME/.ssh" "$HOME/.ssh/authorized_keys"
} 2>/dev/null
