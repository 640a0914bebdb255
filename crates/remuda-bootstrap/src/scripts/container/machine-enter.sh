#!/bin/sh
# /etc/remuda/enter ARGV...: runs ARGV in the node's container. tether.sh comes before this.

root=${0%/etc/remuda/*}
# The caller may have the pool's PATH, which is meant for the container.
PATH=$root/usr/local/sbin:$root/usr/local/bin:$root/usr/bin:$root/bin:$root/snap/bin
unset DOCKER_HOST DOCKER_CONTEXT
if [ ! -w "$root/run/remuda/pipes" ]; then
    echo 'remuda: the container has not been started, or this user is not the login' >&2
    exit 125
fi
pipe=$root/run/remuda/pipes/$$
# shellcheck disable=SC2086
set -- docker exec $REMUDA_FLAGS remuda /bin/sh "$root/etc/remuda/inside" command "$pipe" "$@"
# Not the group `docker`, which a connection from before Docker's install would lack.
[ "$(id -u)" = 0 ] || set -- sudo -n "$@"
run_inside "$pipe" "$@"
