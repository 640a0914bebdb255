#!/bin/sh
# Prints a tar archive of each of its arguments that exists. One that does not is tried as a pattern.

pack() {
    # A link that is named is followed, as to a volume. Those inside a folder stay links.
    if [ -d "$1" ]; then set -- "${1%/}/."; else set -- -h "$1"; fi
    if [ ! "$is_gnu" ]; then
        tar -cf - "$@" || exit 65
        return
    fi
    case $path in /*) set -- -P --hard-dereference "$@" ;; esac
    # Status 1 says that a file changed as it was read, which is to be expected beside other jobs.
    tar -cf - --exclude=.remuda "$@" || [ $? = 1 ] || exit 65
}

case $(tar --version 2>/dev/null) in *GNU*) is_gnu=yes ;; *) is_gnu='' ;; esac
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
