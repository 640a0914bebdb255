#!/bin/sh
# shellcheck disable=SC1091
# Lets this node log in to its fleet's others, and them to it. It runs as root, with the private
# key on stdin. It can be repeated.

authorized=$1 client_config=$2 login_script=$3
root=${REMUDA_ROOT-}
ours=$root/etc/remuda
[ -d "$ours" ] || exit 0
set -e
umask 022
login=${SUDO_USER:-root}

# put NAME MODE OWNER: takes the text on stdin.
put() {
    draft=$(mktemp "$ours/.$1.XXXXXX")
    cat >"$draft"
    [ -s "$draft" ]
    chown "$3" "$draft"
    chmod "$2" "$draft"
    mv -f "$draft" "$ours/$1"
}

# append FILE TEXT: the file may lack its last newline.
append() {
    [ ! -s "$1" ] || [ ! "$(tail -c 1 "$1")" ] || echo >>"$1"
    printf '%s\n' "$2" >>"$1"
}

# include FILE: at its end, so that whatever it says already comes first.
include() {
    grep -qsF 'Include /etc/remuda/ssh_config' "$1" || append "$1" 'Host *
    Include /etc/remuda/ssh_config'
}

authorize() {
    keys=$root$(getent passwd "$1" | cut -d: -f6)/.ssh/authorized_keys
    ! grep -qsxF "$authorized" "$keys" || return 0
    [ -d "${keys%/*}" ] || install -d -m 700 -o "$1" "${keys%/*}"
    [ -e "$keys" ] || install -m 600 -o "$1" /dev/null "$keys"
    sed -i --follow-symlinks '/ remuda-peer$/d' "$keys"
    append "$keys" "$authorized"
}

# `ssh` objects only to the mode of a key that its caller owns, so root can use this one too.
put peer_key 600 "$login"
printf %s "$login_script" | put peer-login 755 root
# An option that it does not know would stop every use of `ssh`.
if ! ssh -G -F /dev/null -o StrictHostKeyChecking=accept-new peer >/dev/null 2>&1; then
    client_config=$(printf %s "$client_config" | sed 's/accept-new$/no/')
fi
if [ "$login" != root ] && sshd -T 2>/dev/null | grep -qx 'permitrootlogin no'; then
    client_config="$client_config
    User $login"
fi
printf '%s\n' "$client_config" | put ssh_config 644 root
authorize root
[ "$login" = root ] || authorize "$login"
if grep -qs '^ *Include /etc/ssh/ssh_config.d/' "$root/etc/ssh/ssh_config"; then
    mkdir -p "$root/etc/ssh/ssh_config.d"
    include "$root/etc/ssh/ssh_config.d/remuda.conf"
elif [ -d "$root/etc/ssh" ]; then
    include "$root/etc/ssh/ssh_config"
fi
# A container has a copy of root's .ssh, and not the node's /etc/ssh.
if [ -e "$ours/enter" ] || grep -qs '^export REMUDA_CONTAINER=' "$ours/env"; then
    include "$root/root/.ssh/config"
fi
