#!/bin/sh
# shellcheck disable=SC2154,SC3067
# Leaves a note of this session for the idle sampler and for the connection's watcher, and starts
# the watcher if there is none. $1 is the kind of note, and $2 the text of the watcher.
#
# Only a connection's first session starts a process here. The variables have a prefix, since the
# command would inherit a change to one that the pool exports.

remuda_is_ours() {
    [ -O "$remuda_notes" ] && [ -d "$remuda_notes" ] && [ ! -L "$remuda_notes" ]
}

remuda_tmp=${REMUDA_LENT:+$REMUDA_ROOT/tmp}
remuda_tmp=${remuda_tmp:-${TMPDIR:-/tmp}}
{
    for remuda_notes in "$remuda_tmp"/remuda-gpu-idle.*; do
        ! remuda_is_ours || break
    done
    if ! remuda_is_ours; then
        remuda_notes=$remuda_tmp/remuda-gpu-idle.$(PATH=$remuda_path id -u)
        PATH=$remuda_path mkdir -m 700 "$remuda_notes"
        remuda_is_ours || remuda_notes=/dev/null
    fi
    read -r remuda_boot </proc/sys/kernel/random/boot_id
    # On a full disk, the session gets a watcher of its own.
    remuda_unnoted=
    printf '%s\n' "$remuda_boot" "$PPID" >"$remuda_notes/$1.$$" || remuda_unnoted=$$
    if [ "$remuda_unnoted" ] || ! read -r remuda_seen remuda_pid <"$remuda_notes/watcher.$PPID" ||
        [ "$remuda_seen" != "$remuda_boot" ] || [ ! -d "/proc/$remuda_pid" ]; then
        (
            PATH=$remuda_path
            cd / || exit
            setsid "$(command -v bash || echo sh)" -c "$2" remuda-watcher \
                "$remuda_notes" "$remuda_boot" "$PPID" "$remuda_unnoted" &
            [ "$remuda_unnoted" ] || echo "$remuda_boot $!" >"$remuda_notes/watcher.$PPID"
        ) </dev/null >/dev/null
    fi
} 2>/dev/null
shift 2
