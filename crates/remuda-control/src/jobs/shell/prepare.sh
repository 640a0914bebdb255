#!/bin/sh
# Makes the folder of the rank $1, with the files that the command on stdin writes, unless it is
# there. The node has to have the snapshot $2, if one is named.

rank=.remuda/jobs/$1
new=$rank.$$
[ ! -d "$rank" ] || { echo prepared && exit; }
[ ! -e .remuda/notice ] || { echo notice && exit; }
read -r snapshot _ 2>/dev/null <.remuda/workdir
[ ! "$2" ] || [ "$2" = "$snapshot" ] || { echo stale && exit; }
files=$(cat)
# shellcheck disable=SC2016
case $files in *'"$new/runner"
}') ;; *) exit 1 ;; esac
# The status gets its room now, while there is some.
{ mkdir -p "$new" && eval "$files" && printf '\n%63s\n' '' >"$new/status" && true >"$new/lock" && true >"$new/log"; } || refuse
mv -T "$new" "$rank" 2>/dev/null || { rm -rf "$new" && [ -d "$rank" ]; } || refuse
echo prepared
