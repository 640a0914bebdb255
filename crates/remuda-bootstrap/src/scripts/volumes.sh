#!/bin/bash

# find_path PATTERN...
find_path() {
    local pattern found
    for pattern; do
        found=$(compgen -G "$REMUDA_ROOT$pattern") && echo "${found%%$'\n'*}" && return
    done
    return 1
}

# prepare_volume FILESYSTEM MOUNT FINDER...
prepare_volume() {
    local filesystem=$1 mount=$2 device waited=0 found status=0 is_new=''
    shift 2
    until device=$("$@"); do
        ((waited)) || echo "waiting for the volume: ${*:2}"
        ((waited++ < 1200)) || die 'the volume was never attached'
        sleep 1
    done
    # blkid says the same of a disk that it cannot read as of a blank one.
    head -c 1 "$device" >/dev/null
    found=$(blkid -p -o export "$device") || status=$?
    if ((status == 2)); then
        has "mkfs.$filesystem" || install_packages e2fsprogs xfsprogs
        "mkfs.$filesystem" -q "$device"
        is_new=1
    elif [[ $'\n'$found == *$'\n'USAGE=filesystem* ]]; then
        echo "$device holds a filesystem, which is kept"
    else
        die "$device is neither blank nor a filesystem, and is left as it is: $found"
    fi
    [[ $mount ]] || return 0
    mount_volume "$device" "$mount"
    # The login is not root, and its name is the image's business.
    [[ ! $is_new ]] || chmod 1777 "$REMUDA_ROOT$mount"
}

mount_volume() {
    local uuid escaped=${2//\\/\\134} table=$REMUDA_ROOT/etc/fstab
    uuid=$(blkid -p -o value -s UUID "$1")
    mkdir -p "$REMUDA_ROOT$2"
    local entry="UUID=$uuid ${escaped// /\\040} auto nofail,x-systemd.before=remuda-boot.service 0 2"
    grep -qxF "$entry" "$table" || printf '\n%s\n' "$entry" >>"$table"
    findmnt -n --source "$1" --mountpoint "$REMUDA_ROOT$2" >/dev/null || mount "$1" "$REMUDA_ROOT$2"
}

# grow_volume GIB FINDER...
grow_volume() {
    local device waited=0 type mount
    device=$("${@:2}") || die 'the volume is not attached'
    device=$(readlink -f "$device")
    until (($(blockdev --getsize64 "$device") >> 30 >= $1)); do
        ((waited++ < 600)) || die "$device has not grown to $1 GiB"
        # A SCSI disk has to be asked for its size.
        { echo 1 >"$REMUDA_ROOT/sys/class/block/${device##*/}/device/rescan" || true; } 2>/dev/null
        sleep 1
    done
    read -r type mount <<<"$(findmnt -fnro FSTYPE,TARGET --source "$device")"
    case $type in
    ext[34]) resize2fs "$device" ;;
    xfs) xfs_growfs "$(printf %b "$mount")" ;;
    *) echo 'only a mounted ext4 or xfs is grown' ;;
    esac
}
