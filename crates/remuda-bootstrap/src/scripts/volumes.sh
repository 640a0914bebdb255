#!/bin/bash

# find_path PATTERN...
find_path() {
    local pattern found
    for pattern; do
        found=$(compgen -G "$REMUDA_ROOT$pattern") && echo "${found%%$'\n'*}" && return
    done
    return 1
}

# check_mount NAME MOUNT: has a volume's step run again, or `start` would write beneath its mount.
# systemd gives up on a disk that is slow to show, and knows nothing of one that is new.
check_mount() {
    findmnt -n --mountpoint "$REMUDA_ROOT$2" >/dev/null ||
        rm -f "$REMUDA_PROGRESS"/{"volume-$1",start}.*
}

# prepare_volume FILESYSTEM MOUNT FINDER...
prepare_volume() {
    local filesystem=$1 mount=$2 device waited=0 found status=0 is_new=''
    local table=$REMUDA_ROOT/etc/fstab place=${2//\\/\\134}
    place=" ${place// /\\040} auto nofail,x-systemd.before=remuda-boot.service 0 2"
    shift 2
    if [[ $mount && -e $REMUDA_PROGRESS/in-use ]] && ! grep -qF "$place" "$table"; then
        [[ ! $(find "$REMUDA_ROOT$mount/" -mindepth 1 -print -quit 2>/dev/null) ]] ||
            die "the volume would hide what is in $mount: move that away, or choose another \`mount\`"
    fi
    until device=$("$@"); do
        # An update may name another disk.
        [[ ! -e $REMUDA_PROGRESS/update ]] || die 'an update has come'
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
    mount_volume "$device" "$mount" "$table" "$place"
    # The login is not root, and its name is the image's business.
    [[ ! $is_new ]] || chmod 1777 "$REMUDA_ROOT$mount"
}

# mount_volume DEVICE MOUNT FSTAB END_OF_ITS_LINE
mount_volume() {
    local entry
    entry=UUID=$(blkid -p -o value -s UUID "$1")$4
    mkdir -p "$REMUDA_ROOT$2"
    if ! grep -qF "$4" "$3"; then
        printf '\n%s\n' "$entry" >>"$3"
    elif ! grep -qxF "$entry" "$3"; then
        # The line of a disk that is gone would win at the next boot.
        { grep -vF "$4" "$3" || (($? == 1)); echo "$entry"; } >"$3.new"
        sync "$3.new"
        mv -f "$3.new" "$3"
        systemctl daemon-reload
    fi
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
