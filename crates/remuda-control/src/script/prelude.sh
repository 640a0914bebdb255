#!/bin/sh
# The start of every script for workdirs and jobs. Their files are in `.remuda`, in the working folder.

is_full() {
    { df -Pk . && df -Pi .; } 2>/dev/null | {
        read -r _ && read -r _ _ _ free _ && [ "$free" -lt 1024 ] && exit
        read -r _ && read -r _ all _ free _ && [ "$all" -gt 0 ] && [ "$free" -lt 8 ]
    } 2>/dev/null
}

# Ends the script with a status that tells its own failure from that of the connection.
refuse() {
    ! is_full || exit 28
    exit 65
}

for tool in flock setsid tar; do
    command -v "$tool" >/dev/null || { echo "there is no \`$tool\` on the node, or in its container" >&2 && exit 65; }
done
echo remuda-script
