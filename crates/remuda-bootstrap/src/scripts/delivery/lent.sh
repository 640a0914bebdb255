#!/bin/sh
# Makes the rest of a lent host's tree. Our scripts look for the hardware under it.

chmod 700 "${root:?}"
mkdir -p "$root/tmp" "$root/work"
for shared in dev opt proc sys; do
    [ -L "$root/$shared" ] || ln -s "/$shared" "$root/$shared"
done
