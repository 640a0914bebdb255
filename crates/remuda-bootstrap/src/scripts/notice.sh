#!/bin/sh
# Makes .remuda/notice in the working folder when the cloud says that it will take the machine.
# The cloud's own `await_notice` comes before this.

root=${0%/var/lib/remuda/*}
until grep -qs REMUDA_HOME "$root/etc/remuda/node"; do sleep 1; done
# shellcheck disable=SC1091
. "$root/etc/remuda/node"
folder=$root$REMUDA_HOME/.remuda
rm -f "$folder/notice"
await_notice
mkdir -p "$folder" && : >"$folder/notice" || exit
[ ! "${REMUDA_OWNER-}" ] || chown -h "$REMUDA_OWNER" "$folder" "$folder/notice"
