#!/bin/sh
# shellcheck disable=SC2154
# Tells what the host is, and which nodes of this login's it has. The arguments are folders that
# the ledger knows of. `with_hardware` comes before this.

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
    if ! command -v nvidia-smi >/dev/null; then
        :
    elif gpus=$(timeout -k 1 12 nvidia-smi --query-gpu=name,memory.total --format=csv,noheader,nounits 2>&1); then
        say "$gpus" | sed 's/^/gpu /'
    else
        say gpu-fault "$(say "$gpus" | head -n 1)"
    fi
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
