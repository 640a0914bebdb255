#!/bin/sh
# The two ends of a copy. The stream is a line, `directory MODE` or `file MODE SIZE`, and then a tar
# archive or the file's bytes. The sender has no say in where the receiver writes.
#
#   list PATH            the names in a directory, each as `./NAME` and a zero byte
#   send PATH
#   receive PATH NAME    NAME is for the copy, if PATH is a directory

fail() {
    printf '%s\n' "$*" >&2
    exit 1
}

list() {
    cd "$path" && find . -mindepth 1 -maxdepth 1 -print0
}

send() {
    [ -e "$path" ] || fail "there is no $path"
    mode=$(stat -Lc %a "$path" 2>/dev/null || stat -Lf %Lp "$path") || exit
    if [ -d "$path" ]; then
        cd "$path" && ls >/dev/null || exit
        printf 'directory %03o\n' $((0$mode & 0777 | 0700))
        # Without `.` itself, whose mode would replace that of a directory such as /tmp.
        find . -mindepth 1 -maxdepth 1 -print0 | COPYFILE_DISABLE=1 tar -cf - --null -T -
        exit
    fi
    [ -f "$path" ] || fail "$path is neither a file nor a directory"
    size=$(wc -c <"$path") || exit
    printf 'file %03o %d\n' $((0$mode & 0777)) $((size))
    exec cat "$path"
}

receive_file() {
    # A device or a link is written through, not replaced.
    if [ -L "$path" ] || { [ -e "$path" ] && [ ! -f "$path" ]; }; then exec cat >"$path"; fi
    draft=$(mktemp "${path%/*}/.remuda-XXXXXX") || exit
    trap 'rm -f "$draft"' EXIT
    trap 'exit 1' HUP INT TERM
    cat >"$draft" || exit
    # A log may have grown meanwhile.
    [ $(($(wc -c <"$draft"))) -ge "$size" ] || fail "only part of $path arrived"
    chmod "$mode" "$draft" && mv -f "$draft" "$path"
}

receive() {
    # Without a line, the sender has failed and said why.
    read -r kind mode size || exit
    case $path in */) mkdir -p "$path" || exit ;; esac
    [ ! -d "$path" ] || path=${path%/}/$1
    case $kind:$mode in
    directory:[0-7][0-7][0-7])
        # Nodes that share a filesystem may race to make it.
        [ -d "$path" ] || mkdir -m "$mode" "$path" || [ -d "$path" ] || exit
        cd "$path" && exec tar -xof -
        ;;
    file:[0-7][0-7][0-7]) receive_file ;;
    *) fail "the copy starts with other output; does a shell's start-up file print something?" ;;
    esac
}

# So that no path is read as an option.
case $2 in
/*) path=$2 ;;
*) path=./$2 ;;
esac
case $1 in
list) list ;;
send) send ;;
receive) receive "$3" ;;
esac
