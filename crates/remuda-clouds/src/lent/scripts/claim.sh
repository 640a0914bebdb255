#!/bin/sh
# shellcheck disable=SC2154
# Claims the host, and makes a node's folder. $1 is the token, $2 the claim's text up to the folder,
# and $3 the script that lays out the node.

folder=$prefix$1
[ -d "$dir" ] || refuse "it has no folder $dir; make that, or set \`dir\`"
lock
! is_claimed || refuse "another node has just claimed it"
[ ! -e "$folder" ] || refuse "$folder is there already"
said=$(ln -sT -- "$2 $folder" "$claim" 2>&1) || refuse "cannot claim it: $said"
# A pipe would stay open in what the script leaves running.
if said=$(mkdir -m 700 "$folder" 2>&1) && printf %s "$3" >"$folder/boot" &&
    REMUDA_LENT=1 REMUDA_ROOT=$folder sh "$folder/boot" >"$folder/boot.log" 2>&1 9<&- &&
    rm "$folder/boot" "$folder/boot.log" && ln -sT -- "$2 $folder" "$folder/claim"; then
    say node "$2 $folder"
    say end
else
    why=${said:-$(tail -n 1 "$folder/boot.log")}
    # What cannot be undone is no refusal, so the reply is left without its end. The lock is held.
    # shellcheck disable=SC2317
    (refuse() { exit 1; } && lock() { :; } && remove_node) || exit
    refuse "cannot make the node's folder: ${why:-is its disk full?}"
fi
