#!/bin/bash
# The steps that only a container has.

# What Remuda's checks, `workdir` and jobs run. They do not have the image's PATH.
install_tools() {
    local PATH=$REMUDA_ROOT/usr/local/bin:$REMUDA_ROOT/usr/sbin:$REMUDA_ROOT/usr/bin:$REMUDA_ROOT/sbin:$REMUDA_ROOT/bin
    local missing=() tool
    for tool in python3:python3 pgrep:procps tar:tar find:findutils awk:gawk; do
        has "${tool%:*}" || missing+=("${tool#*:}")
    done
    ((${#missing[@]} == 0)) || install_packages "${missing[@]}"
}

# Few images have `ip`.
note_address() {
    local address
    read -r address _ < <(getent ahostsv4 "$(uname -n)")
    grep -q "IP=$address\$" <(grep PRIVATE_IP "$REMUDA_ROOT/etc/remuda/node" | tail -n 1) ||
        echo "export REMUDA_PRIVATE_IP=$address" >>"$REMUDA_ROOT/etc/remuda/node"
}

# A host with a broken driver still lists its GPUs.
# shellcheck disable=SC2154
check_cuda() {
    [[ -e $REMUDA_PROGRESS/gpus ]] || return 0
    cuda_starts || die "CUDA does not start (cuInit gives ${said##*$'\n'}): replace the node, or choose an image for an older CUDA"
}
