#!/bin/sh
# The first process of a guest: makes its disk if it is new, then becomes QEMU. It runs in the
# guest's directory.
#
#   boot.sh new QEMU_IMG IMAGE FORMAT BYTES QEMU [OPTION...]
#   boot.sh again QEMU [OPTION...]

# Remuda sends a line once it has recorded this process. Without one, Remuda has died.
read -r _ || exit 1

# Hold on to nothing that Remuda's caller left open.
exec </dev/null 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&-
umask 077

if [ "$1" = new ]; then
    "$2" create -q -f qcow2 -b "$3" -F "$4" root.qcow2 "$5" || exit
    shift 4
fi
shift

# QEMU answers its monitor only once it has built the machine, so the answers show that it started,
# and with which disks.
mkfifo monitor.in || exit
exec <>monitor.in >monitor.out
printf 'info block\ninfo status\n' >&0
exec "$@"
