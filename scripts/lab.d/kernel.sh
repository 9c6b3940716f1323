# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The two kernels. Each has a directory that holds `tree`, to build modules against, and
# `boot`, with the image, the modules and an initramfs. The work is in make-kernel.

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

# locate_kernel stock|debug: sets RELEASE and VERSION to those that were chosen, KERNELS to the
# directory of that package version, and KERNEL to that of this kernel.
locate_kernel() {
	read -r RELEASE VERSION <"$CACHE/kernel-$SERIES"
	KERNELS=$CACHE/linux-${VERSION//[^[:alnum:].]/-}
	KERNEL=$KERNELS/$1
	[[ $1 != debug ]] || KERNEL+=-$(grep ^CONFIG "$PARTS/debug.config" | LC_ALL=C sort | digest)
}

# is_cached stock|debug: a kernel that another run is still building is not.
is_cached() {
	[[ -e $CACHE/kernel-$SERIES ]] && locate_kernel "$1" && [[ -e $KERNEL.done ]]
}

# need_kernel stock|debug: builds it if it is not cached, and sets what locate_kernel does.
need_kernel() {
	once "$CACHE/kernel-$SERIES" choose_kernel
	locate_kernel "$1"
	kernel_step "$KERNELS/source.done" "fetching Linux $VERSION" \
		fetch "$(inside "$KERNELS")" "$SERIES" "$RELEASE" "$VERSION"
	case $1 in
	stock)
		kernel_step "$KERNEL.done" "preparing the stock kernel for Rust modules (2 minutes on 2 cores)" \
			stock "$(inside "$KERNEL")" "$RELEASE"
		;;
	debug)
		kernel_step "$KERNEL.done" "building the debug kernel (20 minutes on 2 cores)" \
			debug "$(inside "$KERNEL")" /src/scripts/lab.d/debug.config
		;;
	esac
}
