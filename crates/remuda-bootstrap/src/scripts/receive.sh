#!/bin/sh
# Takes an update from stdin, as root. Status 75 says that it comes too early.

root=${REMUDA_ROOT-}
if [ ! -e "$root/run/remuda/status" ]; then
    echo 'it has not begun its boot steps' >&2
    exit 75
fi
draft=$(mktemp "$root/var/lib/cloud/instance/remuda/draft.XXXXXX") || exit
trap 'rm -f "$draft"' EXIT
trap 'exit 1' HUP PIPE TERM
cat >"$draft" && bash "$draft" receive
