#!/bin/bash
# What differs in the steps of a container or a lent host. It replaces functions of runner.sh.

# The disks are shared, and others' writes could take minutes to flush.
sync() {
    (($# == 0)) || command sync "$@"
}

is_shutting_down() {
    false
}

reboot_after() {
    rm -f "$REMUDA_RUN/reboot"
    report "failed $1 1"$'\n''it asks for a reboot, and Remuda reboots only machines that it has made'
}

launch_start() {
    "$REMUDA_LIB/service" restart
}

# The working folder is not the login's home, which scripts keep.
find_home() {
    mkdir -p "$REMUDA_ROOT${REMUDA_FOLDER:?}"
    # shellcheck disable=SC2016
    printf 'export REMUDA_HOME=%q\nREMUDA_LOGIN_HOME=${HOME:-/root}\n' "$REMUDA_FOLDER"
}

# check_shown_gpus: the bus also shows cards that are others', so only the vendors' tools count.
check_shown_gpus() {
    local listing shown
    listing=$(timeout -k 5 90 nvidia-smi -L 2>&1) || true
    if shown=$(grep -c '^GPU ' <<<"$listing"); then
        echo "$shown" >"$REMUDA_PROGRESS/gpus"
    else
        shown=$(PATH=$PATH:/opt/rocm/bin timeout -k 5 90 rocminfo 2>&1 | grep -c 'Device Type: *GPU') || true
    fi
    ((shown >= REMUDA_GPUS)) || die "the node shows $shown of its $REMUDA_GPUS GPUs: $listing"
}
