#!/bin/sh
# Prints for how many seconds no GPU has had work and no user's command has been open, or `none` if
# no tool could tell. It leaves one sampler running, with its notes in the directory $1. Time that
# nobody watched counts as work.

is_remote=
own_tmp=${REMUDA_LENT:+$REMUDA_ROOT/tmp}
notes=${1:-${own_tmp:-${TMPDIR:-/tmp}}/remuda-gpu-idle.$(id -u)}
# On `local`, whoever logs in to the computer is not on a node.
[ "$1" ] || is_remote=yes
stale=60
PATH=$PATH:/opt/rocm/bin

has() {
    command -v "$1" >/dev/null
}

fail() {
    echo "$*" >&2
    exit 1
}

# loads PREFIX TOOL...: prints what follows PREFIX on each line, which is a GPU's load.
loads() {
    prefix=$1
    shift
    said=$(timeout 30 "$@" 2>&1) || fail "$1 fails with status $?: $said"
    found=$(printf '%s\n' "$said" | sed -n "s/$prefix//p" | tr -d ' \t%')
    if printf '%s\n' "$found" | grep -qv '^[0-9][0-9.]*$'; then
        fail "$1 does not give the load of every GPU: $said"
    fi
    echo "$found"
}

all_loads() {
    ! has nvidia-smi || loads '^' nvidia-smi --query-gpu=utilization.gpu --format=csv,noheader,nounits
    if has rocm-smi; then
        loads '.*GPU use (%):' rocm-smi --showuse
    elif has amd-smi; then
        loads '.*GFX_ACTIVITY:' amd-smi metric --usage
    fi
}

# Whether a user's command has been open at any time since the last call.
had_session() {
    had=1
    for session in "$notes"/session.*; do
        [ -e "$session" ] || continue
        had=0
        { read -r its_boot <"$session" || its_boot=$boot; } 2>/dev/null
        { [ "$its_boot" = "$boot" ] && [ -d "/proc/${session##*.}" ]; } || rm -f "$session"
    done
    return "$had"
}

# Whether this login has a plain `ssh`, `scp` or `rsync` open. Remuda's own commands bear a mark,
# first in their arguments and then in their environment.
has_login() {
    [ "$is_remote" ] && servers=$(pgrep -d, -f "^sshd[a-z-]*: $LOGNAME@") || return
    for child in $(pgrep -P "$servers"); do
        grep -qa REMUDA_SSH=1 "/proc/$child/cmdline" "/proc/$child/environ" && continue
        # Not one that has yet to leave sshd, or that has ended meanwhile.
        case $(tr '\0' ' ' <"/proc/$child/cmdline") in '' | sshd*@notty* | sshd*@pts*) ;; *) return 0 ;; esac
    done
    return 1
} 2>/dev/null

# Sets `is_quiet`, which is empty unless the node is known to be without work.
sample() {
    is_quiet=
    all=$(all_loads) || return
    case $all in '' | *[1-9]*) ;; *) is_quiet=yes ;; esac
    if had_session || has_login; then is_quiet=; fi
}

# Sets `now`, by a clock that nobody can set.
tick() {
    IFS=. read -r now _ </proc/uptime
}

note() {
    echo "$2" >"$notes/$1.$$" && mv -f "$notes/$1.$$" "$notes/$1"
}

# Prints how long ago the time in a note was.
age() {
    read -r at <"$notes/$1" || return
    case $at in '' | *[!0-9]*) return 1 ;; esac
    tick && [ "$at" -le "$now" ] && echo $((now - at))
} 2>/dev/null

is_fresh() {
    gap=$(age sampled) && [ "$gap" -le "$stale" ]
}

is_watched() {
    read -r its_boot pid _ <"$notes/sampler" && [ "$its_boot" = "$boot" ] &&
        grep -q remuda-gpu-idle "/proc/$pid/cmdline" && is_fresh
} 2>/dev/null

# Ends when its notes are gone, or name another sampler.
watch() {
    trap '' HUP
    while sleep 15 && read -r _ _ parent <"$notes/sampler" && [ "$parent" = $$ ]; do
        sample
        tick || exit
        { [ "$is_quiet" ] && is_fresh; } || note worked "$now" || exit
        note sampled "$now" || exit
    done
}

if ! has nvidia-smi && ! has rocm-smi && ! has amd-smi; then
    echo 'remuda-gpu-idle none'
    exit
fi
read -r boot </proc/sys/kernel/random/boot_id || exit
mkdir -m 700 "$notes" 2>/dev/null
[ "$(find "$notes" -prune -type d -user "$(id -u)")" ] || fail "$notes is not a directory of ours"

sample
status=$?
tick || exit
[ "$is_quiet" ] || note worked "$now" || exit
[ "$status" = 0 ] || exit "$status"

if [ "$is_quiet" ] && is_watched && seconds=$(age worked); then
    echo "remuda-gpu-idle $seconds"
    exit
fi
note worked "$now" || exit
if ! is_watched; then
    note sampled "$now" || exit
    (exec </dev/null >/dev/null 2>&1 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&- && watch) &
    note sampler "$boot $! $$" || exit
fi
echo 'remuda-gpu-idle 0'
