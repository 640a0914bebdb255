#!/bin/sh
# shellcheck disable=SC2154

# Sets `pids` to the processes of the rank whose folder is $rank, and fails if there is none. They are
# known by a variable, since `torchrun` and others leave their process group.
find_processes() {
    pids=''
    # shellcheck disable=SC2013
    for file in $(grep -laF "REMUDA_HOSTFILE=$rank/hostfile" /proc/[0-9]*/environ 2>/dev/null); do
        file=${file%/environ}
        pids="$pids ${file#/proc/}"
    done
    [ "$pids" ]
}
