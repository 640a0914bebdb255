#!/bin/sh
# Takes a snapshot of the workdir, in the turns that `send.rs` describes. It does nothing if it is for
# the rank $1 of a job, and that has started: a later job may have the folder by now.

# Passes the next list on stdin, whose length comes first, to a command.
with_list() {
    read -r length || exit
    [ "$length" = 0 ] || head -c "$length" | xargs -0 "$@"
}

# Prints what was changed in these folders since the last snapshot, and after a `!` those that are no folders.
# shellcheck disable=SC2016
GLANCE='find "$@" -maxdepth 1 "$0" .remuda/workdir.time -print0 2>/dev/null
for path; do [ -d "$path" ] && [ ! -L "$path" ] || printf "!%s\\0" "$path"; done'

# Prints the paths that were changed since the last snapshot, and after a `!` those that are missing.
# shellcheck disable=SC2016
SURVEY='find "$@" -prune ! -type d "$0" .remuda/workdir.time -print0 2>/dev/null ||
for path; do [ -e "$path" ] || [ -L "$path" ] || printf "!%s\\0" "$path"; done'

[ -d .remuda ] || mkdir -p .remuda || refuse
{ command exec 9>>.remuda/workdir.lock && flock 9; } || refuse
[ ! "$1" ] || [ ! -e ".remuda/jobs/$1/started" ] || { echo started && exit; }
[ -e .remuda/workdir.time ] || touch -t 197001020000 .remuda/workdir.time || refuse
{ read -r snapshot time <.remuda/workdir || read -r snapshot time <.remuda/workdir.partial; } 2>/dev/null
echo "${snapshot:--} ${time:-0} $(date +%s) $(stat -c '%u %g' .)"
# BusyBox knows only when a file's contents were changed.
if find . -prune -cnewer . >/dev/null 2>&1; then newer=-cnewer; else newer=-newer; fi
with_list sh -c "$GLANCE" "$newer"
printf '\0'
with_list sh -c "$SURVEY" "$newer"
printf '\0'

[ ! -e .remuda/workdir ] || mv -f .remuda/workdir .remuda/workdir.partial || refuse
with_list rm -f 2>/dev/null
echo
with_list rmdir 2>/dev/null
echo
[ ! -e .remuda/workdir.next ] || rm -f .remuda/workdir.next
complaint=$(tar -xpf - 2>&1) || {
    # A stream that broke off is no fault of the node's.
    printf '%s\n' "$complaint" >&2
    case $complaint in *'nexpected EOF'* | *'short read'*) exit 1 ;; *) refuse ;; esac
}
[ -e .remuda/workdir.next ] || exit
{ touch .remuda/workdir.time && mv -f .remuda/workdir.next .remuda/workdir; } || refuse
