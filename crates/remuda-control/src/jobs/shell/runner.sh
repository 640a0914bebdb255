#!/bin/sh
# shellcheck disable=SC2034,SC2086,SC2154
# The end of a rank's `runner`, which runs detached, with its lock on descriptor 9. What comes before
# sets `limit`, `places` and `addresses`, and defines `export_variables` and `run_command`.

rank=${0%/*}
setsid=$(command -v setsid)
(set -C && : >"$rank/started") || exit
sync "$rank/started"

# Sets `now`, in hundredths of a second, by a clock that nobody can set.
tick() {
    IFS='. ' read -r now hundredths _ </proc/uptime
    now=$((now * 100 + 1$hundredths - 100))
}

enter() {
    find_gpus
    set -- $gpus
    if [ "$places" != all ]; then
        chosen=''
        for place in $places; do eval "chosen=\"\$chosen \${$place}\""; done
        set -- $chosen
        CUDA_VISIBLE_DEVICES=$(IFS=, && echo "$*")
        export CUDA_VISIBLE_DEVICES
    fi
    processes=$(($# ? $# : 1))
    for address in $addresses; do echo "$address slots=$processes"; done >"$rank/hostfile"
    export REMUDA_GPUS_PER_NODE=$# PET_NPROC_PER_NODE="${PET_NPROC_PER_NODE:-$processes}"
    export REMUDA_HOSTFILE="$rank/hostfile" PYTHONUNBUFFERED="${PYTHONUNBUFFERED-1}"
    export_variables
    # What GPU collectives and RDMA need, as far as the login may have it.
    # shellcheck disable=SC3045
    { ulimit -l unlimited || ulimit -l "$(ulimit -Hl)"; ulimit -n "$(ulimit -Hn)"; } 2>/dev/null
    run_command
}

# end_processes GRACE: SIGTERM goes to the command's group, which passes it on as it sees fit.
end_processes() {
    kill -TERM "-$command" || { find_processes && kill -TERM $pids; } || return 0
    tick
    end=$((now + $1 * 100))
    while [ "$now" -lt "$end" ] && { find_processes || [ -e "/proc/$command/fd/1" ]; }; do
        sleep 0.2
        tick
    done
    kill -KILL "-$command"
    ! find_processes || kill -KILL $pids
}

# Ends the command when it is due, and leaves a file that says why.
guard() {
    while sleep 0.5 && [ -e "/proc/$$" ]; do
        tick
        if [ -e .remuda/notice ]; then
            why=notice grace=100
        elif [ -e "$rank/stop" ]; then
            why=stop
            read -r grace <"$rank/stop" || grace=10
        elif [ "$limit" != 0 ] && [ $((now - began)) -ge $((limit * 100)) ]; then
            why=timeout grace=30
        else
            continue
        fi
        true >"$rank/why.$why"
        end_processes "$grace"
        return
    done
}

is_full() {
    { df -Pk . && df -Pi .; } | {
        read -r _ && read -r _ _ _ free _ && [ "$free" -lt 64 ] && exit
        read -r _ && read -r _ all _ free _ && [ "$all" -gt 0 ] && [ "$free" = 0 ]
    }
}

tick
began=$now why=exited
enter </dev/null >>"$rank/log" 2>&1 9>&- &
command=$!
guard 9>&- &
guard=$!
# The node is shutting down, and the command has the same signal.
trap 'why=vanished' TERM
wait "$command"
status=$?
tick
lasted=$((now - began))
for cause in timeout stop notice; do [ ! -e "$rank/why.$cause" ] || why=$cause; done
case $why in
exited | vanished)
    kill "$guard"
    # What the command leaves running would keep the GPUs from the next job.
    end_processes 10
    ;;
*) wait "$guard" ;;
esac
if [ "$why" = exited ]; then
    [ "$status" = 0 ] || ! tail -c 8192 "$rank/log" | grep -qE 'No space left on device|Disk quota exceeded' || why=full
    ! is_full || why=full
fi
# In place, since a full disk has no room for a new file.
echo "$why $status $lasted" 1<>"$rank/status"
