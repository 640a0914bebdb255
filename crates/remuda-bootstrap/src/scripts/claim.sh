#!/bin/sh
# shellcheck disable=SC1091
# Gives the login what root has made in the working folder since `setup`, and runs its arguments.
# A checkpoint is often private to its maker. The limits keep a huge folder from holding up work.

(
    [ -r /etc/remuda/node ] && . /etc/remuda/node && [ "${REMUDA_OWNER:-0:0}" != 0:0 ] || exit
    set -- find "$REMUDA_HOME/" -xdev -user 0
    [ "$(timeout 2 "$@" -print -quit)" ] || exit
    sudo -n timeout 20 "$@" -exec chown -h "$REMUDA_OWNER" {} +
) </dev/null >/dev/null 2>&1
exec "$@"
