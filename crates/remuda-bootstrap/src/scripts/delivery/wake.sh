#!/bin/sh
# Runs the boot script once after each start of the container or host, where no systemd does.
# /run may have outlived the last start, so the kernel and the first process tell them apart.

root=${0%/var/lib/remuda/*}
run=$root/run/remuda
mkdir -p "$root/run"
exec 9>"$run-wake.lock"
flock 9
start=$(cat /proc/sys/kernel/random/boot_id; cut -d')' -f2 /proc/1/stat 2>/dev/null | cut -d' ' -f21)
[ "$start" != "$(cat "$run/woken" 2>/dev/null)" ] || exit 0
rm -rf "$run"
mkdir "$run"
setsid flock -o "$run.lock" "$root/var/lib/remuda/boot" </dev/null >/dev/null 2>&1 9>&- &
echo "$start" >"$run/woken"
