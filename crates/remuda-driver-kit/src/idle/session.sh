#!/bin/sh
# Tells the sampler, whose notes are in the directory $1, of this process. Then runs the rest of
# its arguments in it. The sampler removes the note once it has seen the process gone.

(
    notes=$1
    mkdir -m 700 "$notes"
    [ "$(find "$notes" -prune -type d -user "$(id -u)")" ] || exit
    read -r boot </proc/sys/kernel/random/boot_id && echo "$boot" >"$notes/session.$$" || exit
    # Where no sampler runs, the notes would pile up. The new one stands for those that go.
    for note in "$notes"/session.*; do
        [ -d "/proc/${note##*.}" ] || rm -f "$note"
    done
) </dev/null >/dev/null 2>&1
shift
exec "$@"
