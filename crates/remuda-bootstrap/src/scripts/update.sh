#!/bin/bash
# The start of an update. The files that the node is to have follow, and then a call of `receive`
# or `apply`. An update is this one file, so that renaming it hands over all of it or none.

set -e
umask 022
# Not exported, so that no step gets it.
LC_ALL=C
root=${0%/var/lib/cloud/*}
lib=/var/lib/remuda
progress=$root/var/lib/cloud/instance/remuda
status=$root/run/remuda/status
lock=$root/run/remuda.lock
env=/etc/remuda/env
secret_env=/etc/remuda/secret-env
enter=/etc/remuda/enter
start_unit=/etc/systemd/system/remuda-start.service
restarts=''
moves_volumes=''
paths=()
old_files=()
declare -A texts modes inputs outdated

# file PATH MODE TEXT
file() {
    paths+=("$1")
    modes[$1]=$2
    texts[$1]=$3
}

# Sets `text`, which is empty for a file that is not there.
load() {
    text=''
    [[ ! -e $root$1 ]] || IFS= read -rd '' text <"$root$1" || true
}

is_same() {
    load "$1"
    [[ $text == "${texts[$1]}" ]]
}

# Sets `functions` and `steps` to the halves of a boot script. bash's `#*` would take seconds.
split_boot() {
    functions=${1%%$'\nstep cloud-init '*}
    steps=${1:${#functions}}
}

# read_inputs SIDE BOOT_SCRIPT: notes what the script gives each step that can run again.
# shellcheck disable=SC2317,SC2329
read_inputs() {
    local side=$1
    step() {
        case $1 in
        volume-*) inputs[$side $1]=at:$4 ;;
        grow-*) inputs[$side $1]=$3 ;;
        container) inputs[$side $1]="$3 $4" ;;
        files | packages | setup) printf -v text '%q ' "$@" && inputs[$side $1]=$text ;;
        esac
        [[ "$side $1" != 'old files' ]] || old_files=("${@:3}")
    }
    finish() { inputs[$side start]=$1; }
    note_address() { :; }
    check_mount() { :; }
    check_container() { :; }
    await_secrets() { :; }
    await_workdir() { inputs[$side workdir]=$1; }
    split_boot "$2"
    eval "$steps"
}

differs() {
    [[ ${inputs[old $1]} != "${inputs[new $1]}" ]]
}

# A node from before updates has its identity among the pool's variables.
has_identity_apart() {
    load $env
    [[ $text == *$'/etc/remuda/node"\n' ]]
}

has_same_variables() {
    is_same $secret_env || return
    has_identity_apart && is_same $env && return
    local before=${text%%export REMUDA_POOL_SIZE=*} after=${text#*export REMUDA_POOL_SIZE=*$'\n'}
    [[ $before${after%export REMUDA_NODE=*} == "${texts[$env]%. \"*}" ]]
}

# Fills `outdated` with the steps whose inputs have changed, and those after them, and `vacated`
# with the places that volumes are to leave.
compare() {
    local key name path is_due=''
    vacated=()
    load $lib/boot
    read_inputs old "$text"
    read_inputs new "${texts[$lib/boot]}"
    has_same_variables || is_due=1
    for key in "${!inputs[@]}"; do
        name=${key#* }
        [[ $name == volume-* || $name == grow-* ]] || continue
        differs "$name" || continue
        outdated[$name]=1
        # A larger filesystem is no reason to disturb the work on it.
        [[ $name == grow-* ]] && continue
        is_due=1 moves_volumes=1
        outdated[grow-${name#volume-}]=1
        [[ $key != old* || ${inputs[$key]} == at: ]] || vacated+=("${inputs[$key]#at:}")
    done
    for name in files packages container workdir setup start; do
        ! differs $name || is_due=1
        for path in "${paths[@]}"; do
            [[ $path != $lib/$name/* && $path != "$lib/scripts/$name" ]] || is_same "$path" || is_due=1
        done
        [[ ! $is_due ]] || outdated[$name]=1
    done
    # A job may have left the files of another snapshot, which `setup` must not see.
    [[ ! ${outdated[setup]} ]] || outdated[workdir]=1
    [[ ! $restarts ]] || outdated[start]=1
}

# The log may still hold a secret that has been replaced. The longest line goes first.
keep_masks() {
    is_same $lib/masks && return
    texts[$lib/masks]=$(printf %s "${texts[$lib/masks]}$text" |
        awk '!seen[$0]++ { print length($0), $0 }' | sort -k1,1nr -k2 | cut -d' ' -f2-)$'\n'
}

# Fills `changed` with the files that have to be written.
find_changes() {
    local path
    changed=()
    keep_masks
    for path in "${paths[@]}"; do
        { is_same "$path" && [[ -e $root$path ]]; } || changed+=("$path")
    done
}

# put PATH...: each is whole on disk before it takes the old one's place.
put() {
    local path
    for path; do
        [[ -d $root${path%/*} ]] || mkdir -p "$root${path%/*}"
        umask 077
        printf %s "${texts[$path]}" >"$root$path.new"
        umask 022
        chmod "${modes[$path]}" "$root$path.new"
    done
    sync
    for path; do
        mv -f "$root$path.new" "$root$path"
    done
}

report() {
    printf '%s\n' "$*" >"$status.update"
    mv -f "$status.update" "$status"
}

descendants() {
    local child
    for child in $(pgrep -P "$1"); do
        echo "$child"
        descendants "$child"
    done
}

# A `setup` that hangs would keep its own correction waiting. Other steps end by themselves.
end_setup() {
    local runner pids signal
    read -r runner <"$root/run/remuda/runner" || return 0
    pids=$(descendants "$runner")
    for signal in TERM 0 0 0 0 0 KILL; do
        # shellcheck disable=SC2086
        kill -s $signal $pids 2>/dev/null || return 0
        sleep 1
    done
}

# Has the boot script of a node from before updates look for one, or a reboot would lose it.
teach_boot() {
    load $lib/boot
    [[ $text != *take_update* ]] || return 0
    if [[ $1 != 'done' && $1 != failed* ]]; then
        echo 'its boot steps are still running' >&2
        exit 75
    fi
    # shellcheck disable=SC2016
    local hook='take_update() {
[[ ! -e $REMUDA_PROGRESS/update ]] || mv -f "$REMUDA_PROGRESS"/updat{e,ing}
[[ ! -e $REMUDA_PROGRESS/updating ]] || exec bash "$REMUDA_PROGRESS/updating" apply
}
take_update'
    split_boot "$text"
    texts[$lib/boot]=$functions$'\n'$hook$steps
    put $lib/boot
}

is_under_way() {
    [[ $1 == running* ]] && ! flock -n "$lock" true
}

# A unit of its own, as to restart the boot's unit would end what `setup` has left running.
launch_boot() {
    systemd-run --quiet --collect --unit "remuda-update-$$-$RANDOM" -p User=root \
        -p RemainAfterExit=yes flock -o "$lock" "$root$lib/boot"
}

receive() {
    local headline now is_waiting=''
    [[ ! -e $progress/update && ! -e $progress/updating ]] || is_waiting=1
    read -r headline <"$status"
    compare
    find_changes
    if [[ ! $is_waiting ]] && ((${#changed[@]} + ${#outdated[@]} == 0)); then
        if [[ $headline == 'done' ]] || is_under_way "$headline"; then return; fi
    fi
    teach_boot "$headline"
    sync "$0"
    mv -f "$0" "$progress/update"
    sync "$progress"
    read -r headline <"$status"
    [[ $headline != 'failed update '* ]] || report 'running update'
    read -r now _ </proc/uptime
    echo "${now%.*}" >"$root/run/remuda/received"
    launch_boot
    if [[ ${outdated[setup]} && $headline == 'running setup' ]] && is_under_way "$headline"; then
        end_setup
    fi
}

stop_start() {
    [[ ! -e $root$start_unit ]] || systemctl stop remuda-start.service
}

# Whatever else still has files open there keeps them.
unmount() {
    findmnt -n --mountpoint "$root$1" >/dev/null || return 0
    stop_start
    umount -l "$root$1"
}

release_volumes() {
    local key mount place device
    for mount in "${vacated[@]}"; do
        place=${mount//\\/\\134}
        place=" ${place// /\\040} auto nofail,x-systemd.before=remuda-boot"
        # Where the volume never came, what is mounted is not ours.
        grep -qF "$place" "$root/etc/fstab" || continue
        unmount "$mount"
        modes[/etc/fstab]=0644
        texts[/etc/fstab]=$(grep -vF "$place" "$root/etc/fstab" || (($? == 1)))$'\n'
        put /etc/fstab
    done
    # What is left of a volume that was detached is in the way of its return.
    for key in "${!inputs[@]}"; do
        mount=${inputs[$key]#at:}
        [[ $restarts && $key == 'new volume-'* && $mount ]] || continue
        device=$(findmnt -fnvo SOURCE -d backward --mountpoint "$root$mount") || continue
        [[ $device != /dev/* || -e $device ]] || unmount "$mount"
    done
}

# shellcheck disable=SC1090
set_identity_apart() {
    has_identity_apart && return
    modes[/etc/remuda/node]=0644
    texts[/etc/remuda/node]=$(
        . "$root$env"
        for name in REMUDA_{POOL_SIZE,NODE,NODE_INDEX,PRIVATE_IP}; do
            printf 'export %s=%q\n' "$name" "${!name}"
        done
    )$'\n'
    put /etc/remuda/node
}

# Tells `place_files` which content each path was given, before the new contents take their place.
note_placed_files() {
    local at note
    [[ -e $progress/files.done ]] || return 0
    install -d -m 0700 "$progress/placed"
    for ((at = 0; at < ${#old_files[@]}; at += 4)); do
        note=$progress/placed/$(sha256sum <<<"${old_files[at]}")
        sha256sum <"$root$lib/files/$((at / 4))" >"$note"
    done
    sync
}

# It may hold work, so it goes only with the node.
stop_container() {
    [[ -e $root$enter && ! ${modes[$enter]} ]] || return 0
    stop_start
    docker stop remuda >/dev/null || true
    rm -f "$root$enter" "$root/etc/remuda/inside"
}

remove_leftovers() {
    local path
    [[ ${texts[$lib/scripts/start]} ]] || stop_start
    for path in "$root"{$secret_env,$start_unit,$lib/registry,$lib/scripts/{setup,start},$lib/files/*}; do
        [[ ! -e $path || ${modes[${path#"$root"}]} ]] || rm -f "$path"
    done
}

# It may be cut short anywhere, and run again: steps are forgotten before their inputs are replaced.
apply() {
    local name records=()
    exec >>"$root/var/log/remuda.log" 2>&1
    trap 'report "failed update $?"$'\''\n'\''"$("$root$lib/log" tail)"' EXIT
    trap 'trap - EXIT && exit' TERM
    [[ -e $status ]] || outdated[start]=1
    report 'running update'
    echo '==> update'
    compare
    find_changes
    for name in "$progress"/*.failed; do
        [[ -e $name ]] || continue
        name=${name##*/}
        outdated[${name%.failed}]=1
    done
    for name in "${!outdated[@]}"; do
        records+=("$progress/$name".{done,failed,starts})
    done
    [[ ! ${outdated[files]} ]] || note_placed_files
    rm -f "${records[@]}"
    # From its first change of a volume on, a node may have work where one is to be mounted.
    [[ ! $moves_volumes || ! -e $progress/environment.done ]] || : >"$progress/in-use"
    stop_container
    release_volumes
    set_identity_apart
    put "${changed[@]}"
    remove_leftovers
    if [[ ${changed[*]} == */etc/systemd/* ]] || ((${#vacated[@]})); then
        systemctl daemon-reload
    fi
    sync
    rm -f "$0"
    trap - EXIT
    exec "$root$lib/boot"
}
