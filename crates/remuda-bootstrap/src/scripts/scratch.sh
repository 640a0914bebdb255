#!/bin/bash

# Mounts the local disks of the model REMUDA_SCRATCH. A stop leaves them blank, and a reboot does not.
mount_scratch() {
    local place=$REMUDA_ROOT/ephemeral disks=() disk
    for disk in "$REMUDA_ROOT"/sys/block/nvme*; do
        # Google's persistent disks have the model of its local ones, with -pd after it.
        grep -sF "${REMUDA_SCRATCH?}" "$disk/device/model" | grep -qve -pd || continue
        disk=$REMUDA_ROOT/dev/${disk##*/}
        [[ ! -e $disk ]] || disks+=("$disk")
    done
    ((${#disks[@]})) || return 0
    if [[ $(findmnt -n --mountpoint "$place") || $(find "$place/" -mindepth 1 -print -quit 2>/dev/null) ]]; then
        echo '/ephemeral is in use, and is left as it is'
    elif mkdir -p "$place" && attach_scratch; then
        : >"$REMUDA_PROGRESS/has-scratch"
    else
        warn scratch 'its local disks are not mounted at /ephemeral; "remuda logs" says why'
    fi
}

is_blank() {
    head -c 1 "$1" >/dev/null && [[ ! $(lsblk -no MOUNTPOINT "$1") ]] || return
    blkid -p "$1"
    (($? == 2))
}

attach_scratch() {
    local device label=remuda-tmp
    # The Deep Learning AMI and Azure's older HPC images mount the disks themselves.
    for device in "$REMUDA_ROOT"/{opt/dlami/nvme,mnt/resource_nvme}; do
        [[ ! $(findmnt -n --mountpoint "$device") ]] || { mount --bind "$device" "$place"; return; }
    done
    device=$(compgen -G "$REMUDA_ROOT/dev/md/*$label*") || device=${disks[0]}
    if [[ $(blkid -p -o value -s LABEL "$device") == "$label" ]]; then
        mount "$device" "$place"
        return
    fi
    if [[ $device != *$label* ]] && ((${#disks[@]} > 1)); then
        for disk in "${disks[@]}"; do is_blank "$disk" || return; done
        has mdadm || (install_packages mdadm) || return
        device=$REMUDA_ROOT/dev/md/$label
        mdadm --create "$device" --level=0 --raid-devices=${#disks[@]} "${disks[@]}" || return
    fi
    is_blank "$device" || return
    if has mkfs.xfs; then set -- mkfs.xfs -K; else set -- mkfs.ext4 -m 0 -E nodiscard; fi
    "$@" -q -L "$label" "$device" && mount "$device" "$place" && chmod 1777 "$place"
}
