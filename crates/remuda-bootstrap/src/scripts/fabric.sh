#!/bin/bash

# set_up_fabric auto|required
set_up_fabric() {
    local driver=mlx5_ib up=() waited=0 why
    local image="use an image that has it, such as a Deep Learning AMI or Azure's HPC image"
    [[ ${REMUDA_FABRIC?} != EFA ]] || driver=efa
    modprobe -a $driver ib_uverbs || true
    if [[ ! -d $REMUDA_ROOT/sys/module/$driver || ! -d $REMUDA_ROOT/sys/module/ib_uverbs ]]; then
        why="the image has no driver for $REMUDA_FABRIC ($driver and ib_uverbs)"
        [[ $1 != required ]] || die "$why: $image"
        warn fabric "$why, so NCCL uses TCP: $image"
    else
        until find_cards && ((${#up[@]} >= ${REMUDA_CARDS?})); do
            ((waited++ < 180)) ||
                die "only ${#up[@]} of $REMUDA_CARDS $REMUDA_FABRIC devices are up (${up[*]}): replace the node, or set \"interconnect: none\""
            sleep 1
        done
        # Azure's HPC image renames the devices, and would otherwise do so a minute from now.
        [[ $driver == efa ]] || systemctl try-restart azure_persistent_rdma_naming 2>/dev/null || true
        find_library "$1"
    fi
    nccl_settings "$1" >"$REMUDA_ROOT/etc/remuda/fabric"
    # shellcheck disable=SC2016
    grep -q /fabric "$REMUDA_ROOT/etc/remuda/node" ||
        echo '. "${REMUDA_ROOT-}/etc/remuda/fabric"' >>"$REMUDA_ROOT/etc/remuda/node"
}

# Fills `up`. Azure's accelerated networking and the NVSwitches of a B200 have RDMA devices too.
find_cards() {
    local card
    up=()
    for card in "$REMUDA_ROOT"/sys/class/infiniband/*; do
        case $driver in
        efa) [[ $(readlink "$card/device/driver") == */efa ]] ;;
        *) grep -qs "${REMUDA_FABRIC/RoCE/Ethernet}" "$card/ports/1/link_layer" ;;
        esac && grep -qsw ACTIVE "$card/ports/1/state" && up+=("${card##*/}")
    done
    return 0
}

# Without its library, NCCL falls back to TCP and says nothing. Some images name the plugin's folder
# only in a login shell.
find_library() {
    local library=libibverbs.so name=rdma-core found outcome="uses TCP and not $REMUDA_FABRIC"
    [[ $1 != required ]] || outcome="will not start"
    if [[ $driver == efa ]]; then
        library=libnccl-net name="aws-ofi-nccl, which comes with AWS's EFA installer"
        found=$(find "$REMUDA_ROOT"/opt/{amazon/,aws-}ofi-nccl/ -name "$library*.so" -printf '%h\n' -quit 2>/dev/null) || true
        [[ ! $found ]] || { echo "$found" >"$REMUDA_ROOT/etc/ld.so.conf.d/remuda.conf" && ldconfig; }
    fi
    [[ $REMUDA_CONTAINER || $REMUDA_GPUS == 0 || $(ldconfig -p) == *$library* ]] ||
        warn fabric "NCCL $outcome, unless \"setup\" installs $name"
}

# default NAME VALUE: the pool's `env` wins, and so does the image's /etc/nccl.conf.
# shellcheck disable=SC2016
default() {
    grep -qs "^$1=" "$conf" || printf '[ "${%s+1}" ] || export %s=%q\n' "$1" "$1" "$2"
}

nccl_settings() {
    local conf=$REMUDA_ROOT/etc/nccl.conf interface name value
    echo 'ulimit -l unlimited 2>/dev/null || :'
    # Left alone, NCCL takes any interface, and Gloo the one that the host name resolves to.
    interface=$(ip -o -4 addr | awk -v own="$REMUDA_PRIVATE_IP/" 'index($4, own) == 1 && !n++ { print $2 }')
    [[ ! $interface ]] || { default NCCL_SOCKET_IFNAME "=$interface" && default GLOO_SOCKET_IFNAME "$interface"; }
    # Told its network, NCCL fails rather than fall back to TCP. A job may bring the library, so the boot cannot tell.
    if [[ $driver == efa ]]; then
        # Every version of aws-ofi-nccl answers to this name.
        [[ $1 != required ]] || { default NCCL_NET 'AWS Libfabric' && default FI_PROVIDER efa; }
        # With huge pages, the forks of a data loader run out of memory.
        default FI_EFA_USE_HUGE_PAGE 0
    elif ((${#up[@]})); then
        [[ $1 != required ]] || default NCCL_NET IB
        # The names are read each time, as an image may change them.
        grep -qs ^NCCL_IB_HCA= "$conf" || sed "s/LAYER/${REMUDA_FABRIC/RoCE/Ethernet}/" <<'EOF'
[ "${NCCL_IB_HCA+1}" ] || for remuda_card in "${REMUDA_ROOT-}"/sys/class/infiniband/*; do
    ! grep -qs LAYER "$remuda_card/ports/1/link_layer" ||
        export NCCL_IB_HCA="${NCCL_IB_HCA:-=}${NCCL_IB_HCA:+,}${remuda_card##*/}"
done
EOF
        default NCCL_IB_PCI_RELAXED_ORDERING 1
    fi
    [[ -e $conf ]] || return 0
    # A container sees neither that file nor the topology that it names.
    # shellcheck disable=SC2016
    echo '[ "${REMUDA_CONTAINER-}" ] || return 0'
    while IFS='=' read -r name value; do
        [[ $name != *_FILE || ! -f $value ]] || { install -m 644 "$value" "$REMUDA_ROOT/etc/remuda/$name" && value=$_; }
        conf='' default "$name" "$value"
    done < <(grep -E '^NCCL_\w+=' "$conf")
}
