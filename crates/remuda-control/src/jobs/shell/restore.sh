#!/bin/sh
# Takes $2 bytes of an archive of outputs, unless the rank $1 has been prepared. Files that the node has
# stay as they are: on a kept volume they may be newer.

[ ! -d ".remuda/jobs/$1" ] || exec cat >/dev/null
{ mkdir -p .remuda && archive=$(mktemp .remuda/restore.XXXXXX); } || refuse
trap 'rm -rf "$archive" "$archive.d"' EXIT
trap 'exit 1' HUP TERM
cat >"$archive" || refuse
[ "$(wc -c <"$archive")" = "$2" ] || exit
if tar --version 2>/dev/null | grep -q GNU; then
    tar -xPf "$archive" --skip-old-files --no-same-owner || refuse
else
    # BusyBox stops at a file that is there, so it unpacks elsewhere.
    { mkdir "$archive.d" && tar -xof "$archive" -C "$archive.d"; } || refuse
    tar -tf "$archive" | while IFS= read -r name; do
        name=${name%/}
        name=${name%/.}
        # It has also dropped the `/` of an absolute path.
        case $name in . | ./*) to=$name ;; *) to=/${name#/} ;; esac
        [ -e "$to" ] || [ -L "$to" ] || { mkdir -p "${to%/*}/" && mv "$archive.d/$name" "$to"; } || exit
    done || refuse
fi
