#!/bin/bash
# What differs in the update of a container or a lent host. It replaces functions of update.sh.
# shellcheck disable=SC2154

sync() {
    (($# == 0)) || command sync "$@"
}

launch_boot() {
    setsid flock -o "$lock" "$root$lib/boot" </dev/null >/dev/null 2>&1 &
}

stop_start() {
    [[ ! -e $root$lib/service ]] || "$root$lib/service" stop
}

# The mounts are not ours.
release_volumes() {
    :
}
