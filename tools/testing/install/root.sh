#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# In the new root, does what an administrator would. guest.sh reads the logs.
set -euo pipefail
cd /opt/stage
read -r release version <kernel
export DEBIAN_FRONTEND=noninteractive

sed -n '/ trixie main/{s// trixie-backports main/p;q}' /etc/apt/sources.list \
	>/etc/apt/sources.list.d/backports.list
mkdir -p /etc/initramfs-tools/conf.d
echo MODULES=list >/etc/initramfs-tools/conf.d/small
apt-get update
apt-get -y install initramfs-tools udev iproute2 iputils-ping gcc make libc6-dev pkg-config \
	man-db ibverbs-providers
printf '%s\n' virtio_pci virtio_blk ext4 >>/etc/initramfs-tools/modules
apt-get -y -t trixie-backports install libdw-dev libelf-dev \
	"linux-"{binary-unsigned,modules,headers}"-$release=$version"
# Debian 13's own kernel cannot take the module. Its headers are enough for DKMS to try.
apt-get -y install linux-headers-amd64

if apt-get -y install ./ib-accord-dkms_*.deb >without-source.log 2>&1; then
	echo "the module was built without the kernel's source"
	exit 1
fi
apt-get -y install "linux-source-${release%.*+*}=$version" ./*.deb 2>&1 | tee install.log || {
	tail -n 40 /var/lib/dkms/*/*/build/make.log
	exit 1
}
# The package that would put the image in /boot can lag behind the others.
depmod "$release"
mkinitramfs -o /opt/stage/initrd "$release"
