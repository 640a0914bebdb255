#!/bin/sh
# shellcheck disable=SC1091
# Gives this shell the node's environment and working folder. Secrets are for a login that may be
# root.

[ ! -r "${REMUDA_ROOT-}/etc/remuda/env" ] || . "${REMUDA_ROOT-}/etc/remuda/env"
if [ -r "${REMUDA_ROOT-}/etc/remuda/secret-env" ]; then
    . "${REMUDA_ROOT-}/etc/remuda/secret-env"
elif [ -e "${REMUDA_ROOT-}/etc/remuda/secret-env" ]; then
    eval "$(sudo -n cat "${REMUDA_ROOT-}/etc/remuda/secret-env" 2>/dev/null </dev/null)"
fi
# A lent host's login starts in a home that is not ours, where nothing may run or be unpacked.
[ ! "${REMUDA_LENT-}" ] || cd "$REMUDA_ROOT/work" || exit
[ ! -w "${REMUDA_HOME:+${REMUDA_ROOT-}$REMUDA_HOME}" ] || cd "${REMUDA_ROOT-}$REMUDA_HOME" || exit
