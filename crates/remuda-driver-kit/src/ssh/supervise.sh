#!/bin/sh
# Runs its arguments. Without a terminal this shell stays, so that the watcher can find the
# session's stdout whatever the command does with its own, and a signal that ends it is told.

[ ! -t 1 ] || exec "$@"
trap : HUP INT TERM
# A name such as `echo` means the program, and not this shell's own.
case $1 in
*/*) ;;
*) ! PATH=/dev/null command -v -- "$1" >/dev/null || set -- /usr/bin/env -- "$@" ;;
esac
"$@"
exit
