#!/bin/sh
# Runs the script on stdin with the runner whose text is $1, for at most $2 seconds unless that is 0.
# Prints how it ended, unless well.

scratch=$(mktemp -d ${REMUDA_LENT:+-p "$REMUDA_ROOT/tmp"}) || exit
trap 'rm -rf "$scratch"' EXIT
trap exit HUP TERM
cat >"$scratch/script" || exit
limit=$2
set -- sh -c "$1" remuda "$scratch/script"
[ "$limit" = 0 ] || set -- timeout -k 2 "$limit" "$@"
# Not a pipe, which anything that the script leaves running would hold open.
"$@" </dev/null >"$scratch/output" 2>&1 && exit
status=$?
if [ "$limit" != 0 ] && [ "$status" = 124 ]; then
    echo "the \`ready\` command ran out of time"
else
    echo "the \`ready\` command exited with status $status"
fi
tail -c 65536 "$scratch/output"
exit 1
