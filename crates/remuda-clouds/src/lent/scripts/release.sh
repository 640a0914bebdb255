#!/bin/sh
# shellcheck disable=SC2154
# Removes the node whose folder is $1, and the host's claim if that is the node's.

folder=$1
lock
[ -x "${folder%/*}/" ] || refuse "cannot look into ${folder%/*}"
if [ "$(folder_in "$claim")" = "$folder" ]; then
    is_ours "$claim" || refuse "its claim is another login's"
else
    # With a shared home, the folder also shows on hosts that do not have the node's processes.
    case ${folder##*/} in "remuda-$name-"????????????) ;; *) refuse "the name now leads to $name" ;; esac
    if [ -e "$folder" ] && [ "$(folder_in "$folder/claim")" != "$folder" ]; then
        refuse "$folder has lost its claim; remove it yourself"
    fi
fi
[ ! -e "$folder" ] || is_ours "$folder" || refuse "$folder is another login's"
# A large folder takes long, and surveys need the lock.
exec 9<&-
remove_node
say end
