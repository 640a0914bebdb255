#!/bin/sh
# Powers a machine off at its end, which follows what its cloud shows while that can be read.
# The cloud's own `moved_end` comes before this.

root=${0%/var/lib/remuda/*}
# cloud-init has one such folder for each machine, so an image made from a node inherits no end.
known=$root/var/lib/cloud/instance/remuda-end

end=$(cat "$known" 2>/dev/null)
while :; do
    if moved=$(moved_end) && [ "$moved" != "$end" ]; then
        end=$moved
        echo "$end" >"$known.new" && sync "$known.new" && mv "$known.new" "$known"
    fi
    [ -n "$end" ] || exit 1
    [ "$(date +%s)" -lt "$end" ] || exec systemctl poweroff --ignore-inhibitors
    sleep 20
done
