# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The two kernels. Each has a directory that holds `tree`, to build modules against, and
# `boot`, with the image, the modules and an initramfs. The work is in make-kernel.

SERIES=7.3

# Picks the newest version of which backports has every part: the metapackages can lag.
choose_kernel() {
	local choice

	step "reading the package lists" in_root apt-get update --error-on=any
	choice=$(in_root scripts/lab.d/make-kernel choose "$SERIES") ||
		die "Debian $SUITE-backports has no complete set of Linux $SERIES packages" \
			"Wanted, all of one version: linux-source-$SERIES and" \
			"linux-{base,binary-unsigned,headers,modules}-$SERIES.*-amd64." \
			"If an upload is under way, try again in a few hours. If backports has moved on, remove" \
			"$CACHE and set ACCORD_LAB_MIRROR to a snapshot of the archive that has $SERIES."
	echo "$choice" >"$CACHE/kernel-$SERIES.new"
	mv "$CACHE/kernel-$SERIES"{.new,}
}

# The path in the root of a path in the cache.
inside() {
	echo "/lab${1#"$CACHE"}"
}

# kernel_step STAMP TITLE ARGUMENT...
kernel_step() {
	once "$1" step "$2" in_root nice scripts/lab.d/make-kernel "${@:3}"
}

# Sets RELEASE, VERSION, and KERNELS to the directory of that package version.
need_source() {
	once "$CACHE/kernel-$SERIES" choose_kernel
	read -r RELEASE VERSION <"$CACHE/kernel-$SERIES"
	KERNELS=$CACHE/linux-${VERSION//[^[:alnum:].]/-}
	kernel_step "$KERNELS/source.done" "fetching Linux $VERSION" \
		fetch "$(inside "$KERNELS")" "$SERIES" "$RELEASE" "$VERSION"
}

# need_kernel stock|debug: sets KERNEL to its directory.
need_kernel() {
	need_source
	case $1 in
	stock)
		KERNEL=$KERNELS/stock
		kernel_step "$KERNEL.done" "preparing the stock kernel for Rust modules (2 minutes on 2 cores)" \
			stock "$(inside "$KERNEL")" "$RELEASE"
		;;
	debug)
		KERNEL=$KERNELS/debug-$(grep ^CONFIG "$PARTS/debug.config" | LC_ALL=C sort | digest)
		kernel_step "$KERNEL.done" "building the debug kernel (20 minutes on 2 cores)" \
			debug "$(inside "$KERNEL")" /src/scripts/lab.d/debug.config
		;;
	esac
}
