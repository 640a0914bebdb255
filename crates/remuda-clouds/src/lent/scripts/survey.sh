#!/bin/sh
# shellcheck disable=SC2154
# Tells what the host is, and which nodes of this login's it has. The arguments are folders that
# the ledger knows of. `with_hardware` comes before this.

# Prints each GPU's model and MiB.
nvidia_gpus() {
    timeout -k 1 12 nvidia-smi --query-gpu=name,memory.total --format=csv,noheader,nounits 2>&1
}

amd_gpus() {
    agents=$(timeout -k 1 12 rocminfo 2>&1) || { say "$agents" | tail -n 1 && return 1; }
    # An agent's first pool is its own memory.
    say "$agents" | awk '
        sub(/^ *Marketing Name: */, "") { sub(/ *$/, ""); model = $0 }
        /^ *Device Type:/ { is_gpu = $3 == "GPU" }
        is_gpu && $1 == "Size:" { printf "%s, %d\n", model, $2 / 1024; is_gpu = 0 }'
}

# say_gpus TOOL FUNCTION
say_gpus() {
    if ! command -v "$1" >/dev/null; then
        :
    elif gpus=$("$2"); then
        say "$gpus" | sed 's/^/gpu /'
    else
        say gpu-fault "$1 fails: $(say "$gpus" | head -n 1)"
    fi
}

for tool in bash setsid python3 tar pgrep awk; do
    command -v $tool >/dev/null || say lacks $tool
done
say shell "${SHELL##*/}"
say reached-at "$(say "${SSH_CONNECTION-}" | cut -d' ' -f3)"
# This only looks up the default route. No packet is sent.
say address "$(PATH=$PATH:/usr/sbin:/sbin ip -4 route get 192.0.2.1 2>/dev/null | sed -n 's/.* src \([^ ]*\).*/\1/p')"
if [ "$with_hardware" ]; then
    say cpus "$(env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc)"
    say memory "$(sed -n 's/^MemTotal: *\([0-9]*\).*/\1/p' /proc/meminfo)"
    say_gpus nvidia-smi nvidia_gpus
    (PATH=$PATH:/opt/rocm/bin && say_gpus rocminfo amd_gpus)
fi

lock
claimed=$(folder_in "$claim")
if is_ours "$claim" && [ "$claimed" ]; then
    # Cleaners of /var/tmp go by age.
    touch -h "$claim"
    if [ "$(folder_in "$claimed/claim")" = "$claimed" ]; then kind=node; else kind=incomplete; fi
    say $kind "$(readlink "$claim")"
fi
for folder in "$@" "$prefix"????????????; do
    case ${folder##*/} in "remuda-$name-"????????????) ;; *) continue ;; esac
    if is_ours "$folder" && [ "$(folder_in "$folder/claim")" = "$folder" ]; then
        is_claimed || ln -sT -- "$(readlink "$folder/claim")" "$claim"
        say node "$(readlink "$folder/claim")"
    fi
done
for folder; do
    if [ -e "$folder" ] || [ "$folder" = "$claimed" ] || [ ! -x "${folder%/*}/" ]; then say doubtful "$folder"; fi
done
! is_claimed || say claimed-by "$(stat -c %U "$claim")" "$(readlink "$claim")"
say end
