#!/bin/sh
# The start of user data that is a script. Its `root` and `token` come before this.

set -e
umask 022
# An image that was made from a node has that node's files.
grep -qs "${token:?}" "${root?}/var/lib/remuda/machine" ||
    rm -rf "$root/var/lib/remuda" "$root/etc/remuda" "$root/var/lib/cloud/instance/remuda"*

# put PATH MODE TEXT: a file that is there stays, since an update may have replaced it.
put() {
    [ ! -e "$root$1" ] || return 0
    mkdir -p "$root${1%/*}"
    (umask 077 && printf %s "$3" >"$root$1.new")
    chmod "$2" "$root$1.new"
    mv "$root$1.new" "$root$1"
}
