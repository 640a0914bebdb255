#!/bin/sh
# shellcheck disable=SC2034

# Sets `gpus` to the node's GPUs, as CUDA_VISIBLE_DEVICES names them, with spaces between.
find_gpus() {
    gpus='' count=0
    if [ "${CUDA_VISIBLE_DEVICES+set}" ]; then
        for gpu in $(echo "$CUDA_VISIBLE_DEVICES" | tr , ' '); do
            case $gpu in -* | NoDevFiles) break ;; *) gpus="$gpus $gpu" ;; esac
        done
        return 0
    elif command -v nvidia-smi >/dev/null; then
        count=$(nvidia-smi -L 2>/dev/null | grep -c '^GPU')
    elif [ -e /dev/kfd ]; then
        count=$(cat /sys/class/kfd/kfd/topology/nodes/*/gpu_id | grep -cv '^0$')
    fi
    while [ "$count" -gt 0 ]; do
        count=$((count - 1))
        gpus="$count $gpus"
    done
}
