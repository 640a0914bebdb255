#!/bin/bash

# await_workdir SNAPSHOT: ends the script unless Remuda has sent that. An update starts it again.
# Once it has passed, jobs and `remuda sync` may send other snapshots.
# shellcheck disable=SC1091
await_workdir() {
    local sent
    take_update
    [[ ! -e $REMUDA_PROGRESS/workdir.done ]] || return 0
    read -r sent _ 2>/dev/null <"$REMUDA_ROOT$(. "$REMUDA_ROOT/etc/remuda/node" && echo "$REMUDA_HOME")/.remuda/workdir"
    [[ $sent == "$1" ]] || { report 'awaiting workdir' && exit 0; }
    : >"$REMUDA_PROGRESS/workdir.done"
}
