#!/bin/sh
# Runs its arguments. Without a terminal this shell stays, so that the watcher can find the
# session's stdout whatever the command does with its own.

[ ! -t 1 ] || exec "$@"
trap : HUP INT TERM
# The shell would say on stderr that a command was killed.
exec 3>&2 2>/dev/null
(exec "$@" 2>&3 3>&-)
exit
