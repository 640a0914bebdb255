#!/bin/sh
# Stands in the guest for whatever needs a GPU or the internet, under each of their names.

name=${0##*/}
[ "$name" != modprobe ] || [ "$1" = nvidia ] || exec /sbin/modprobe "$@"
echo "$name $*" >>/var/log/calls
case "$name $1" in
'modprobe nvidia') exit 1 ;;
'nvidia-smi -L') echo 'GPU 0: H100' ;;
'docker run') echo accepted >/var/lib/gpustack/worker_token ;;
curl*) echo 'echo k3s-installer >>/var/log/calls' >"$5" ;;
esac
