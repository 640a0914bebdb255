#!/bin/bash

# await_mount KIND MOUNT: the cloud mounts this one. An update finds MOUNT where `prepare_volume` has it.
await_mount() {
    local waited=0
    until findmnt -n --mountpoint "$REMUDA_ROOT$2" >/dev/null; do
        ((waited++ < 300)) || die "the cloud has mounted nothing at $2"
        sleep 1
    done
}
