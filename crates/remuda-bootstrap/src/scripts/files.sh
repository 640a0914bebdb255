#!/bin/bash

# place_files [PATH MODE USER GROUP]...: their contents are in numbered files, from 0.
place_files() {
    local number=0 path owner ours
    while (($#)); do
        [[ $1 == /* ]] && path=$REMUDA_ROOT$1 || path=$REMUDA_ROOT${REMUDA_HOME:-/root}/$1
        owner=(${3:+-o "$3"} ${4:+-g "$4"})
        # Beside it first, so that it is at all times either old or new.
        install -D -T -m "$2" "${owner[@]}" "$REMUDA_LIB/files/$number" "${path%/*}/.remuda-new"
        # Without the fleet's key, no correction could follow.
        if [[ $path == */authorized_keys && ${REMUDA_KEY-} ]] && ours=$(grep -sF -- "$REMUDA_KEY" "$path"); then
            printf '\n%s\n' "$ours" >>"${path%/*}/.remuda-new"
        fi
        sync "${path%/*}/.remuda-new"
        mv -fT "${path%/*}/.remuda-new" "$path"
        number=$((number + 1))
        shift 4
    done
    share_home
}
