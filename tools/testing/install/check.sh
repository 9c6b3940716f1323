#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Installs the packages into a new Debian root that has no checkout, and boots that on its own
# kernel. What a clone, `cargo install --git` and pip build is tried there too. Prints KTAP.
# A run that fails leaves the disk and the console in build/install.
set -euo pipefail
cd "$(dirname "$(realpath "$0")")/../../.."
HERE=tools/testing/install WORK=build/install
lab=(scripts/lab exec --kernel stock --with "e2fsprogs,libarchive13t64,git" --)

exec {ktap}>&1 >&2
rm -rf "$WORK"
mkdir -p "$WORK/stage"

scripts/package/deb
cp build/deb/*.deb "$HERE"/{root.sh,guest.sh} tools/testing/selftests/ktap.sh "$WORK/stage"
"${lab[@]}" "$HERE/clone.sh" "/src/$WORK/stage"
"${lab[@]}" "$HERE/pip.sh" "/src/$WORK/stage/pip"
"${lab[@]}" cat "/lab/kernel-${ACCORD_LAB_LINUX:-7.3}" >"$WORK/stage/kernel"
read -r release _ <"$WORK/stage/kernel"

# shellcheck disable=SC2016 # mmdebstrap expands it
mmdebstrap --mode="$( ((EUID)) && echo unshare || echo root)" --variant=apt --format=tar \
	--aptopt='APT::Install-Recommends false' --aptopt='Acquire::Retries 3' --dpkgopt=force-unsafe-io \
	--customize-hook="copy-in $WORK/stage /opt" --customize-hook='chroot "$1" /opt/stage/root.sh' \
	--customize-hook="download /usr/lib/modules/$release/vmlinuz.unsigned $WORK/vmlinuz" \
	--customize-hook="download /opt/stage/initrd $WORK/initrd" \
	trixie "$WORK/root.tar" ${ACCORD_LAB_MIRROR:+"$ACCORD_LAB_MIRROR"}
"${lab[@]}" mkfs.ext4 -q -d "$WORK/root.tar" "$WORK/root.img" 6G

"${lab[@]}" timeout 2400 qemu-system-x86_64 -nodefaults -display none -no-reboot -m 2G \
	-accel tcg -cpu Nehalem,+rdrand -kernel "$WORK/vmlinuz" -initrd "$WORK/initrd" \
	-append 'root=/dev/vda rw console=ttyS0 quiet panic=-1 oops=panic init=/opt/stage/guest.sh' \
	-drive "if=virtio,format=raw,cache=unsafe,file=$WORK/root.img" \
	-serial "file:$WORK/console" -serial "file:$WORK/ktap" || true
tr -d '\r' <"$WORK/ktap" >&"$ktap"
grep -q '^all passed' "$WORK/console" || {
	tail -n 40 "$WORK/console"
	exit 1
}
rm -rf "$WORK"
