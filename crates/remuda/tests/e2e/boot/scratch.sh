#!/bin/bash -e
# Runs in the guest, as root: the step `scratch`, whose code is $1, on two loop devices that pass for NVMe.

dpkg-deb --fsys-tarfile /opt/lab/mdadm.deb | tar -x --keep-directory-symlink -C /
udevadm control --reload
for name in nvme1n1 nvme2n1; do
    mkdir -p /var/tmp/block/$name/device
    echo 'Amazon EC2 NVMe Instance Storage' >/var/tmp/block/$name/device/model
    truncate -s 200M /var/tmp/$name
    ln -s "$(losetup -f --show /var/tmp/$name)" /dev/$name
done
export REMUDA_PROGRESS=/var/tmp REMUDA_SCRATCH='Instance Storage'
step="has() { command -v \$1; }; warn() { exit 9; }; ${1/sys\/block/var/tmp/block} mount_scratch"

bash -ec "$step" >&2
sudo -u debian sh -c 'echo kept >/ephemeral/note'
# As at a reboot.
umount /ephemeral
mdadm -q --stop --scan
for name in nvme1n1 nvme2n1; do mdadm -q --incremental "$(readlink /dev/$name)" || true; done >&2
udevadm settle
bash -ec "$step" >&2
echo "scratch: $(lsblk -no TYPE "$(findmnt -no SOURCE /ephemeral)") $(cat /ephemeral/note)"
