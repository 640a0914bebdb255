#!/bin/sh
# What a login with the peer key runs: its command, in the node's container if there is one.

enter=${REMUDA_ROOT-}/etc/remuda/enter
case ${SSH_ORIGINAL_COMMAND-} in
# `scp` and `sftp` name a program of the node's, which the container may lack.
internal-sftp*)
    for server in /usr/lib/openssh /usr/libexec/openssh /usr/lib/ssh /usr/libexec/ssh; do
        [ ! -x "$server/sftp-server" ] || exec "$server/sftp-server"
    done
    ;;
/usr/lib*/sftp-server*) enter= ;;
esac
if [ "${SSH_ORIGINAL_COMMAND-}" ]; then set -- -c "$SSH_ORIGINAL_COMMAND"; else set -- -l; fi
# shellcheck disable=SC2016
[ ! -x "$enter" ] || exec "$enter" sh -c 'exec "$(command -v bash || echo sh)" "$@"' sh "$@"
exec "${SHELL:-sh}" "$@"
