#!/bin/sh
# shellcheck disable=SC2154
# Gives the login what root has made in the working folder since `setup`: a checkpoint is often
# private to its maker. The limits keep a huge folder from holding up work.
#
# One search serves a whole connection, unless root is at work: in `start`, in a container, or in
# a command that names sudo.

if [ "${REMUDA_OWNER:-0:0}" != 0:0 ]; then
    if [ -e "${REMUDA_ROOT-}/etc/systemd/system/remuda-start.service" ] ||
        [ -e "${REMUDA_ROOT-}/etc/remuda/enter" ] || [ -e "${REMUDA_ROOT-}/run/docker.sock" ] ||
        ! read -r remuda_seen <"$remuda_notes/claimed" || [ "$remuda_seen" != "$remuda_boot $PPID" ]; then
        (
            PATH=$remuda_path
            set -- find "$REMUDA_HOME/" -xdev -user 0
            [ ! "$(timeout 2 "$@" -print -quit)" ] ||
                sudo -n timeout 20 "$@" -exec chown -h "$REMUDA_OWNER" {} +
        ) </dev/null >/dev/null
        echo "$remuda_boot $PPID" >"$remuda_notes/claimed"
    fi 2>/dev/null
    case "$*" in *sudo*) trap 'echo 2>/dev/null >"$remuda_notes/claimed"' EXIT ;; esac
fi
