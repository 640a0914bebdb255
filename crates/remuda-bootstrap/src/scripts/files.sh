#!/bin/bash

# place_files [PATH MODE USER GROUP]...: their contents are in numbered files, from 0.
place_files() {
    local number=0 path note
    while (($#)); do
        [[ $1 == /* ]] && path=$REMUDA_ROOT$1 || path=$REMUDA_ROOT${REMUDA_HOME:-/root}/$1
        # An update notes each content that has been placed, so that edits made since are left alone.
        note=$REMUDA_PROGRESS/placed/$(sha256sum <<<"$1")
        if [[ ! -e $path || ! -e $note || $(<"$note") != "$(sha256sum <"$REMUDA_LIB/files/$number")" ]]; then
            rm -f "$note"
            write_file "$REMUDA_LIB/files/$number" "$path" "${@:2:3}"
        elif [[ ! -L $path ]]; then
            chown "$3${4:+:$4}" "$path"
            chmod "$2" "$path"
        fi
        number=$((number + 1))
        shift 4
    done
    share_home
}

# write_file FROM TO MODE USER GROUP: beside it first, so that it is at all times either old or new.
write_file() {
    local new=${2%/*}/.remuda-new ours
    install -D -T -m "$3" ${4:+-o "$4"} ${5:+-g "$5"} "$1" "$new"
    # Without the fleet's key, no correction could follow.
    if [[ $2 == */authorized_keys && ${REMUDA_KEY-} ]] && ours=$(grep -sF -- "$REMUDA_KEY" "$2"); then
        printf '\n%s\n' "$ours" >>"$new"
    fi
    sync "$new"
    mv -fT "$new" "$2"
}
