#!/bin/sh
# Without our own files, cloud-init's output is all that there is to show.

root=${REMUDA_ROOT-}
if [ -x "$root/var/lib/remuda/log" ]; then
    set -- "$root/var/lib/remuda/log"
elif [ -e "$root/var/lib/remuda/boot" ]; then
    exit 0
else
    set -- cat "$root/var/log/cloud-init-output.log"
fi
[ "${REMUDA_LENT-}" ] || [ "$(id -u)" = 0 ] || set -- sudo -n "$@"
exec "$@"
