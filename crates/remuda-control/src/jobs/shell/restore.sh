#!/bin/sh
# Takes $2 bytes of archives of outputs, unless the rank $1 has been prepared. Files that the node has
# stay as they are: on a kept volume they may be newer.

[ ! -d ".remuda/jobs/$1" ] || exec cat >/dev/null
{ mkdir -p .remuda && archive=$(mktemp .remuda/restore.XXXXXX); } || refuse
trap 'rm -f "$archive"' EXIT
trap 'exit 1' HUP TERM
cat >"$archive" || refuse
[ "$(wc -c <"$archive")" = "$2" ] || exit
if tar --version 2>/dev/null | grep -q GNU; then
    tar -xPif "$archive" --skip-old-files --no-same-owner || refuse
else
    # BusyBox fails at the first file that is there.
    tar -xkof "$archive" || ! is_full || refuse
fi
