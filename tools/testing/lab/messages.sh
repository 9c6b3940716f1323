#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# What the lab and the Makefile say when they cannot go on. Nothing boots.
# shellcheck disable=SC2317,SC2016 # ktap_main calls the functions; the guest expands the quoted text
# shellcheck source=tools/testing/lab/lib.sh
. "$(dirname "$0")/lib.sh"

refused() {
	capture scripts/lab "${@:2}"
	ended 2 "$1"
}

bad_arguments() {
	refused "unknown command 'boot'" boot
	refused 'run needs --script' run
	refused 'a command goes after --' run true
	refused "stock or debug, not 'rt'" run --kernel=rt -- true
	refused "roce or ib, not 'iwarp'" run --fabric iwarp -- true
	refused "0 to 31, not '32'" run --nodes 32 -- true
	refused '--timeout needs a value' run --timeout
	refused 'cannot read' run --script "$TMP/none"
	refused 'not both' run --script "$0" -- true
	refused 'not a writable directory' run --share "$TMP/none" -- true
	refused '--link and --side go together' run --side 1 -- true
}

# The host's package tools are stand-ins: nothing is installed, and nothing can be.
prerequisites_are_named() {
	mkdir "$TMP/bin"
	ln -s /bin/false "$TMP/bin/dpkg-query"
	ln -s /bin/false "$TMP/bin/apt-get"
	ln -s /bin/false "$TMP/bin/sudo"
	PATH=$TMP/bin:$PATH ACCORD_LAB_CACHE=$TMP/cache capture scripts/lab build
	ended 125 'installing on this host: mmdebstrap debian-archive-keyring' \
		'Ask an administrator to run: apt-get install mmdebstrap'
}

# offer VERSION PACKAGE...: lists packages in the private archive, without their files.
offer() {
	local name

	for name in "${@:2}"; do
		printf '%s\n' "Package: $name" "Version: $1" "Architecture: amd64" "Size: 1" \
			"Filename: ./$name.deb" "SHA256: $(printf %064d 0)" ""
	done >>"$ACCORD_LAB_CACHE/archive/Packages"
}

# A cache whose root has links to the real one's apt, with a local archive as its only source.
private_cache() {
	local real=${ACCORD_LAB_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/ib_accord} root

	ACCORD_LAB_CACHE=$(mktemp -d "$real/test-XXXXXX")
	export ACCORD_LAB_CACHE
	defer rm -rf "$ACCORD_LAB_CACHE"
	root=$ACCORD_LAB_CACHE/root-trixie
	mkdir -p "$root"/{dev,proc,sys,tmp,lab,src,build,var/lib/apt,var/cache/apt}
	touch "$root.done"
	(cd "$real/root-trixie" && cp -al --parents bin lib lib64 lab-packages etc/{apt,passwd} \
		usr/{bin,lib64,lib/apt,lib/x86_64-linux-gnu/*.so*,share/dpkg} var/lib/dpkg/status "$root")
	rm -r "$root"/etc/apt/sources.list*
	echo 'deb [trusted=yes] file:/lab/archive ./' >"$root/etc/apt/sources.list"
	echo 'Acquire::Retries 0;' >"$root/etc/apt/apt.conf.d/zz-no-retries"
	mkdir "$ACCORD_LAB_CACHE/archive"
}

missing_kernel_packages() {
	private_cache
	offer 7.3.2-1 linux-source-7.3 linux-{base,headers,modules}-7.3.2+deb13-amd64
	capture scripts/lab build
	ended 125 'no complete set of Linux 7.3 packages' ACCORD_LAB_MIRROR

	# An older set that is whole will do, but its files have left the mirror.
	offer 7.3.1-1 linux-source-7.3 linux-{base,binary-unsigned,headers,modules}-7.3.1+deb13-amd64
	capture scripts/lab build
	ended 125 'failed: fetching Linux 7.3.1-1' 'run: scripts/lab update'

	capture scripts/lab build
	expect_match "$ERR" '^lab: fetching Linux 7.3.1-1' "the next run's first step"
}

only_a_finished_kernel_is_cached() {
	local kernels=$TMP/cache/linux-7.3.1-1 key

	key=$(grep ^CONFIG scripts/lab.d/debug.config | LC_ALL=C sort | sha256sum | cut -c1-12)
	export ACCORD_LAB_CACHE=$TMP/cache
	expect_fail scripts/lab cached
	[[ ! -e $TMP/cache ]] || fail "asking has made a cache"

	mkdir -p "$kernels/debug-$key"
	echo 7.3.1+deb13-amd64 7.3.1-1 >"$TMP/cache/kernel-7.3"
	touch "$kernels"/{stock,debug-other}.done
	scripts/lab cached
	expect_fail scripts/lab cached --kernel debug
	touch "$kernels/debug-$key.done"
	scripts/lab cached --kernel debug
}

clean_spares_other_checkouts() {
	mkdir -p "$TMP"/cache/build/{live,deleted}
	echo "$TMP" >"$TMP/cache/build/live/checkout"
	echo "$TMP/deleted" >"$TMP/cache/build/deleted/checkout"
	ACCORD_LAB_CACHE=$TMP/cache scripts/lab clean
	expect_eq "$(ls "$TMP/cache/build")" live
}

# make_with EDIT [VARIABLE...]: captures `make` on the stock tree's outline, as EDIT leaves it.
make_with() {
	capture scripts/lab exec --kernel stock -- bash -ec '
		mkdir /tmp/tree
		cd "$KDIR"
		cp --parents include/config/{auto.conf,kernel.release} Module.symvers /tmp/tree
		cd /tmp/tree
		mkdir -p rust/bindings
		touch rust/libkernel.rmeta rust/bindings/bindings_generated.rs
		eval "$0"
		make -C /src KDIR=/tmp/tree MO=/tmp/out "$@"' "$@"
}

unfit_kernel_trees() {
	make_with 'rm -r /tmp/tree; cd /'
	ended 2 'there is no kernel tree at /tmp/tree'
	make_with 'rm include/config/auto.conf'
	ended 2 'is not a prepared kernel tree'
	make_with 'echo 6.12.38+deb13-amd64 >include/config/kernel.release'
	ended 2 'needs Linux 7.2 or later.*6\.12\.38'
	make_with 'sed -i /^CONFIG_RUST=/d include/config/auto.conf'
	ended 2 'built without Rust'
	make_with 'sed -i /^CONFIG_INFINIBAND=/d include/config/auto.conf'
	ended 2 'built without CONFIG_INFINIBAND'
	make_with 'rm rust/libkernel.rmeta'
	ended 2 'has no Rust metadata' prepare-kdir
	make_with 'rm Module.symvers'
	ended 2 'has no Module.symvers'
}

unfit_toolchains() {
	make_with 'sed -i "/^CONFIG_RUSTC_VERSION_TEXT=/s/=.*/=rustc 1.99.0/" include/config/auto.conf'
	ended 2 'the very compiler' "the kernel's: rustc 1.99.0" 'found: +rustc 1\.[0-9]+' 'make RUSTC='
	make_with : RUSTC=/no/rustc
	ended 2 "no working '/no/rustc'"
	make_with : BINDGEN=/no/bindgen
	ended 2 "'/no/bindgen' is not installed"
}

scripts/lab exec --kernel stock -- true || exit
ktap_main bad_arguments prerequisites_are_named missing_kernel_packages unfit_kernel_trees \
	unfit_toolchains only_a_finished_kernel_is_cached clean_spares_other_checkouts
