#!/bin/sh
# Readies a container for its steps.

# need PROGRAM APT_PACKAGE DNF_PACKAGE
need() {
    for pause in 0 2 5 10 20; do
        ! (PATH=$PATH:/usr/sbin && command -v "$1" >/dev/null) || return 0
        sleep $pause
        if command -v apt-get >/dev/null; then
            { apt-get -q update && DEBIAN_FRONTEND=noninteractive apt-get -qy --no-install-recommends install "$2"; } || true
        else
            dnf -y install "$3" || true
        fi
    done
    echo "remuda: the image lacks $1, and neither apt-get nor dnf has installed it" >&2
    return 1
}
need bash bash bash
need flock util-linux util-linux

# A login does not inherit the image's variables, such as the PATH to its Python.
(
    unset HOME PWD OLDPWD SHLVL TERM REMUDA_BOOT
    umask 077
    export -p >"${root?}/etc/remuda/image-env"
)
