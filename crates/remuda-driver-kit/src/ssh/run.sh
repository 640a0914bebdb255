#!/bin/sh
# Runs the script in the file $1. It reads `#!` as the kernel would, so that the file need not be
# executable and its file system may be mounted noexec.

IFS= read -r first_line <"$1"
case $first_line in
'#!'*)
    read -r interpreter argument <<LINE
${first_line#??}
LINE
    exec "$interpreter" ${argument:+"$argument"} "$1"
    ;;
*)
    exec "$(command -v bash || echo /bin/sh)" -e "$1"
    ;;
esac
