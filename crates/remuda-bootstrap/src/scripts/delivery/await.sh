#!/bin/bash
# The boot script of a node whose steps are still to come, in its first update.

root=${0%/var/lib/remuda/*}
take_update() {
    [[ ! -e $1/update ]] || mv -f "$1"/updat{e,ing}
    [[ ! -e $1/updating ]] || exec bash "$1/updating" apply
}
mkdir -p "$root/run/remuda"
take_update "$root/var/lib/cloud/instance/remuda"
echo awaiting >"$root/run/remuda/status.new"
mv "$root"/run/remuda/status{.new,}
