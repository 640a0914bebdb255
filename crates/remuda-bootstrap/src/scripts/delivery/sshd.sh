#!/bin/sh
# The end of a container's command. `port` and `kept` come before this.

need sshd openssh-server openssh-server
host_key=${root?}/etc/remuda/host_key
# A copy is used, since a network volume may not keep a file's mode, and sshd insists on it.
if [ ! -s "$host_key" ]; then
    if [ -s "${kept?}" ]; then
        (umask 077 && cat "$kept" >"$host_key")
    else
        rm -f "$host_key"
        ssh-keygen -q -t ed25519 -N '' -f "$host_key"
    fi
fi
if [ "$kept" ] && [ ! -s "$kept" ]; then
    mkdir -p "${kept%/*}"
    (umask 077 && cat "$host_key" >"$kept.new" && mv "$kept.new" "$kept")
fi
# Without PAM, sshd takes a `!` for a locked account.
! grep -qs '^root:!' "$root/etc/shadow" || sed -i 's/^root:!/root:*/' "$root/etc/shadow"
mkdir -p "$root/run/sshd"
sshd=$(PATH=$PATH:/usr/sbin && command -v sshd)
trap exit INT TERM
# The image's configuration may name host keys that every user of the image has.
while :; do
    "$sshd" -D -e -f /dev/null -h "$host_key" -p "${port:?}" -o AuthenticationMethods=publickey \
        -o 'Subsystem sftp internal-sftp' &
    wait $! || sleep 1
done
