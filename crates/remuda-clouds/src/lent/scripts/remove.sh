#!/bin/sh
# shellcheck disable=SC2154

# Removes all in `folder` but the copy of the claim. No link is followed.
empty_folder() {
    "$@" find "$folder" -mindepth 1 -maxdepth 1 ! -name claim -exec rm -rf -- {} +
}

# Prints the first mount point at or under `folder`. `find -xdev` would miss a bind mount.
first_mount() {
    inside=$(cd -P "$folder" && pwd)/ awk '{
        gsub(/\\040/, " ", $5); gsub(/\\011/, "\t", $5); gsub(/\\134/, "\\", $5)
        if (index($5 "/", ENVIRON["inside"]) == 1) { print $5; exit }
    }' /proc/self/mountinfo
}

# Ends the node in `folder`. The claim goes last, so that whatever is left can still be found.
remove_node() {
    end_processes "REMUDA_ROOT=$folder" || refuse "some of its processes do not end"
    if [ -d "$folder" ] && [ ! -L "$folder" ]; then
        mounted=$(first_mount) || refuse "cannot tell what is mounted in $folder"
        [ ! "$mounted" ] || refuse "$mounted is a mount point; unmount it"
        if ! empty_folder 2>/dev/null; then
            find "$folder" -type d ! -perm -700 -exec chmod u+rwx {} \; 2>/dev/null
            # Only the node's own use of sudo or Docker can have left another user's files.
            [ ! "$(find "$folder" ! -user "$me" -print -quit 2>/dev/null)" ] || empty_folder sudo -n 2>/dev/null
            said=$(empty_folder 2>&1) || refuse "$(say "$said" | head -n 1); remove that yourself"
        fi
    fi
    lock
    said=$(rm -rf -- "$folder" 2>&1) || refuse "$said"
    [ "$(folder_in "$claim")" != "$folder" ] || said=$(rm -f "$claim" 2>&1) || refuse "$said"
}
