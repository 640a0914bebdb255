#!/bin/sh
# Makes and starts a node's container, on a machine or on `local`. Its caller has `set -e`, and
# defines `retry`, `before_new_container` and `create_container`.

# The sign-in is stored in a folder of its own, which goes once the image has come.
pull_image() (
    if [ "${REMUDA_PASSWORD-}" ]; then
        export DOCKER_CONFIG="$REMUDA_SIGN_IN"
        trap 'rm -rf "$DOCKER_CONFIG"' EXIT
        trap 'exit 1' TERM
        umask 077
        mkdir -p "$DOCKER_CONFIG"
        # With no entry at all, Docker would look for a keyring to keep the password in.
        echo '{"auths":{"remuda.invalid":{}}}' >"$DOCKER_CONFIG/config.json"
        retry sign_in
    fi
    retry docker pull -q "$1"
)

sign_in() {
    said=$(printf %s "$REMUDA_PASSWORD" |
        docker login "--username=$REMUDA_USERNAME" --password-stdin ${REMUDA_REGISTRY:+"$REMUDA_REGISTRY"} 2>&1) && return
    printf '%s\n' "$said" "cannot sign in to the registry: check \`registry\`"
    return 1
}

# Docker reads the value of --mount as CSV.
bind_mount() {
    set -- "$(printf %s "$1" | sed 's/"/""/g')"
    printf 'type=bind,"src=%s","dst=%s"' "$1" "$1"
}

# Also makes NVIDIA's devices, which are missing until their first use after a boot.
has_nvidia_gpus() {
    nvidia-smi -L && { nvidia-modprobe -u -c 0 || true; }
} >/dev/null 2>&1

# new_container OPTION...
new_container() {
    docker image inspect "$image" >/dev/null 2>&1 || pull_image "$image"
    before_new_container
    if [ "$id" ]; then
        # It may hold work, so it goes only with the node.
        former=$name-$(printf %.12s "$id")
        docker stop "$name" >/dev/null
        docker rename "$name" "$former"
        echo "remuda: the former container is kept as $former, for \`docker cp\`"
    fi
    dev=${REMUDA_ROOT-}/dev
    # Without their names, the container would lose the GPUs whenever systemd reloads.
    if has_nvidia_gpus; then
        set -- "$@" --gpus all
        for device in "$dev"/nvidia[0-9]* "$dev/nvidiactl" "$dev/nvidia-uvm"; do
            [ ! -e "$device" ] || set -- "$@" --device "$device"
        done
    fi
    [ ! -e "$dev/kfd" ] || set -- "$@" --device "$dev/kfd" --device "$dev/dri"
    [ ! -e "$dev/infiniband" ] || set -- "$@" --device "$dev/infiniband"
    if [ "$shm" ]; then set -- "$@" --shm-size "$shm"; else set -- "$@" --ipc host; fi
    create_container --name "$name" --label "remuda.inputs=$inputs" --init --user 0:0 --network host \
        --cap-add IPC_LOCK "$@" --entrypoint /bin/sh "$image" "$inside" main >/dev/null
}

# ensure_container NAME NODE IMAGE SHM_SIZE INSIDE MOUNT...
# A container that was made from the same arguments is left as it is, or only started.
ensure_container() {
    inputs=$(printf '%s\n' "$@" | cksum | sed 's/ /-/')
    name=$1 image=$3 shm=$4 inside=$5
    shift 5
    for path; do
        set -- "$@" --mount "$(bind_mount "$path")"
        shift
    done
    read -r id is_running its_inputs <<FACTS
$(docker container inspect -f '{{.Id}} {{.State.Running}} {{index .Config.Labels "remuda.inputs"}}' "$name" 2>/dev/null)
FACTS
    if [ "$its_inputs" != "$inputs" ]; then
        new_container "$@"
    elif [ "$is_running" = true ]; then
        return
    fi
    has_nvidia_gpus || true
    docker start "$name" >/dev/null
    docker exec "$name" /bin/sh -c : && return
    docker logs --tail 10 "$name"
    echo "the container does not run: its image must have /bin/sh, and be for this machine's processor"
    return 1
}
