#!/bin/sh
# Prints a tar archive of each of its arguments that exists. One that does not is tried as a pattern.

pack() {
    # A link that is named is followed, as to a volume. Those inside a folder stay links.
    if [ -d "$1" ]; then set -- "${1%/}/."; else set -- -h "$1"; fi
    case $path in /*) set -- -P --hard-dereference "$@" ;; esac
    tar -cf - --exclude=.remuda "$@" && return
    # GNU tar's 1 says that a file changed as it was read, which is to be expected beside other jobs.
    [ $? = 1 ] && tar --version 2>/dev/null | grep -q GNU || exit 65
}

IFS=''
for path; do
    case $path in /*) ;; *) path=./$path ;; esac
    if [ -e "$path" ]; then
        pack "$path"
        continue
    fi
    for match in $path; do
        [ ! -e "$match" ] || pack "$match"
    done
done
