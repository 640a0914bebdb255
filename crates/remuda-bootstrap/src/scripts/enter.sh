#!/bin/sh
# shellcheck disable=SC1091
# Runs its arguments in the working folder, with the node's environment. Secrets are for a login
# that may be root.

[ ! -r /etc/remuda/env ] || . /etc/remuda/env
if [ -r /etc/remuda/secret-env ]; then
    . /etc/remuda/secret-env
elif [ -e /etc/remuda/secret-env ]; then
    eval "$(sudo -n cat /etc/remuda/secret-env 2>/dev/null </dev/null)"
fi
[ ! -w "${REMUDA_HOME-}" ] || cd "$REMUDA_HOME" || exit
exec "$@"
