#!/bin/bash

# Has the step `container` run at every boot and update. It changes nothing that is as it should be.
check_container() {
    [[ ! -e $REMUDA_PROGRESS/container.done ]] || rm -f "$REMUDA_PROGRESS"/container.*
}

before_new_container() {
    rm -f "$REMUDA_PROGRESS"/{setup.*,start.*,copied}
    sync
    systemctl stop remuda-start.service 2>/dev/null || true
}

# With this policy it comes back when Docker is upgraded.
create_container() {
    docker create --restart unless-stopped --ulimit memlock=-1 --ulimit nofile=1048576 "$@"
}

# copy_files PATH...: those of the pool's `files` that no mount shows.
copy_files() {
    local path mount hidden=()
    [[ $REMUDA_PROGRESS/copied -nt $REMUDA_PROGRESS/files.done ]] && return
    for path; do
        for mount in "${mounts[@]}" "$REMUDA_ROOT"/etc/{hosts,hostname,resolv.conf}; do
            [[ $REMUDA_ROOT$path/ != "$mount"/* ]] || continue 2
        done
        hidden+=(".$path")
    done
    ((${#hidden[@]} == 0)) || tar -C "$REMUDA_ROOT/" --no-unquote -ch "${hidden[@]}" | docker cp - remuda:/
    : >"$REMUDA_PROGRESS/copied"
}

# start_container IMAGE SHM_SIZE MOUNT... -- FILE...
start_container() {
    local image=$1 shm=$2 owner=${REMUDA_OWNER:-0:0} mounts=("$REMUDA_ROOT${REMUDA_HOME:-/root}") disks
    shift 2
    while [[ $1 != -- ]]; do mounts+=("$REMUDA_ROOT$1") && shift; done
    [[ ! -e $REMUDA_PROGRESS/has-scratch ]] || mounts+=("$REMUDA_ROOT/ephemeral")
    unset DOCKER_HOST DOCKER_CONTEXT
    docker version >/dev/null 2>&1 || systemctl start docker
    # What Docker starts by itself at a boot may lack volumes and devices, and a volume that has been
    # mounted again does not show in a container that runs.
    disks=$(stat -c %d "${mounts[@]}" | sort -u)
    [[ -e $REMUDA_RUN/disks && $(<"$REMUDA_RUN/disks") == "$disks" ]] || docker stop remuda &>/dev/null || true
    mounts+=("$REMUDA_ROOT"/{etc/remuda,root/.ssh} "$REMUDA_RUN" "$REMUDA_LOG" "$REMUDA_LIB/scripts")
    mapfile -t mounts < <(printf '%s\n' "${mounts[@]}" | LC_ALL=C sort -u)
    (umask 077 && mkdir -p "$REMUDA_ROOT/root/.ssh" "$REMUDA_LIB/scripts" "$REMUDA_RUN/pipes")
    [[ $owner == 0:0 ]] || chown "$owner" "$REMUDA_RUN/pipes"
    export REMUDA_SIGN_IN=$REMUDA_RUN/sign-in
    # shellcheck disable=SC1091
    [[ ! -e $REMUDA_LIB/registry ]] || . "$REMUDA_LIB/registry"
    # The token tells this machine's container from one that came with an image made from a node.
    ensure_container remuda "${REMUDA_TOKEN-}" "$image" "$shm" "$REMUDA_ROOT/etc/remuda/inside" "${mounts[@]}"
    echo "$disks" >"$REMUDA_RUN/disks"
    copy_files "${@:2}"
}
