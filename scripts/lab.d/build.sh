# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Builds what is stale in the checkout. The work is in make-project.

# Sets MODULES to the modules' build directory, as the root sees it.
build_all() {
	local sim=0

	[[ $FABRIC != ib ]] || sim=1
	MODULES=/build/$(basename "$KERNELS")/$(basename "$KERNEL")
	in_root scripts/lab.d/make-project build "$MODULES" \
		KDIR="$(inside "$KERNEL")/tree" IBDEVSIM="$sim" SAMPLES=1 >&2 </dev/null || die "the build failed"
}

# Removes this checkout's build output, and that of checkouts which no longer exist.
clean_builds() {
	local record

	rm -rf "$BUILD"
	for record in "$CACHE"/build/*/checkout; do
		[[ ! -s $record || -d $(<"$record") ]] || rm -rf "${record%/checkout}"
	done
}
