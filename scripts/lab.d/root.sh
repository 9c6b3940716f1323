# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The Debian root in which everything is built, and from which the guest's disk is made.

packages() {
	sed 's/#.*//' "$PARTS/packages" - <<<"$WITH" | xargs -n 1 | LC_ALL=C sort -u
}

# Sets ENTER to the words that run a command in the root; see `enter` for what it sees there.
ENTER=(unshare --mount)
((EUID == 0)) || ENTER+=(--user --map-root-user)
ENTER+=("$PARTS/enter" "$ROOT" "$CACHE" "$CHECKOUT" "$BUILD")

in_root() {
	"${ENTER[@]}" "$@"
}

install_prerequisites() {
	local wanted=(mmdebstrap debian-archive-keyring) missing=() sudo=() name

	command -v dpkg-query >/dev/null || die "the lab needs a Debian or Ubuntu host"
	((EUID == 0)) || wanted+=(uidmap) sudo=(sudo)
	for name in "${wanted[@]}"; do
		[[ $(dpkg-query -Wf '${db:Status-Status}' "$name" 2>/dev/null) == installed ]] ||
			missing+=("$name")
	done
	((${#missing[@]})) || return 0

	say "installing on this host: ${missing[*]}"
	{
		"${sudo[@]}" apt-get -qq update || true
		"${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
			apt-get -qq install --no-install-recommends "${missing[@]}"
	} >&2 || die "could not install ${missing[*]}" \
		"Ask an administrator to run: apt-get install ${missing[*]}"
}

check_host() {
	[[ $(uname -m) == x86_64 ]] || die "the lab needs an x86-64 host, and this is $(uname -m)"
	if ((EUID == 0)); then
		unshare --mount true ||
			die "cannot make a mount namespace" "In a container, the lab needs CAP_SYS_ADMIN."
	else
		unshare --user --map-root-user --mount true ||
			die "user namespaces are not open to $(id -un)" \
				"Run as root, or check the sysctls user.max_user_namespaces and, on Ubuntu," \
				"kernel.apparmor_restrict_unprivileged_userns."
	fi
}

bootstrap() {
	local mode=root

	((EUID == 0)) || mode=unshare
	rm -rf "$ROOT"
	mkdir -p "$ROOT"
	# By way of tar, so that every file belongs to the caller and a plain rm removes the cache.
	mmdebstrap --verbose --mode="$mode" --variant=apt --format=tar --skip=output/dev \
		--aptopt='APT::Install-Recommends false' --aptopt='APT::Sandbox::User root' \
		--aptopt='Acquire::Retries 3' --dpkgopt=force-unsafe-io \
		--dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
		--include=fakeroot,ca-certificates "$SUITE" - ${ACCORD_LAB_MIRROR:+"$ACCORD_LAB_MIRROR"} |
		tar -xp --no-same-owner --exclude='./dev/*' -C "$ROOT"

	sed -n "/ $SUITE main/{s// $SUITE-backports main/p;q}" "$ROOT/etc/apt/sources.list" \
		>"$ROOT/etc/apt/sources.list.d/backports.list"
	printf '#!/bin/sh\nexit 101\n' >"$ROOT/usr/sbin/policy-rc.d"
	chmod +x "$ROOT/usr/sbin/policy-rc.d"
	mkdir -p "$ROOT"/{dev,lab,src,build}
	: >"$ROOT/lab-packages"
}

create_root() {
	check_host
	install_prerequisites
	((EUID == 0)) || grep -qE "^($(id -un)|$EUID):" /etc/subuid ||
		die "$(id -un) has no subordinate user ids, which mmdebstrap needs" \
			"Ask an administrator for a range: usermod --add-subuids and --add-subgids."
	say "setting up in $CACHE (once; about 6 GB)"
	step "bootstrapping Debian $SUITE" bootstrap
}

missing_packages() {
	packages | LC_ALL=C comm -23 - "$ROOT/lab-packages"
}

# Only ever adds, so that builds which are using the root go on undisturbed.
apt_install() {
	# An ordinary user's namespace has one user id; fakeroot lets dpkg's chowns pass.
	local run=(env DEBIAN_FRONTEND=noninteractive FAKEROOTDONTTRYCHOWN=1 fakeroot)
	# On a terminal of its own, dpkg would outlive a killed run and lock out the next.
	local apt=(apt-get -y -o Dpkg::Use-Pty=false)

	in_root "${run[@]}" dpkg --configure -a || true
	in_root apt-get update --error-on=any
	in_root "${run[@]}" "${apt[@]}" --fix-broken install
	in_root "${run[@]}" "${apt[@]}" --no-upgrade install "$@"
	in_root apt-get clean
}

add_packages() {
	local names

	mapfile -t names < <(missing_packages)
	((${#names[@]})) || return 0
	step "installing packages in the root" apt_install "${names[@]}"
	packages | LC_ALL=C sort -u - "$ROOT/lab-packages" >"$ROOT/lab-packages.new"
	mv "$ROOT"/lab-packages{.new,}
}

need_root() {
	mkdir -p "$BUILD" "$CACHE/cargo"
	[[ -e $BUILD/checkout ]] || echo "$CHECKOUT" >"$BUILD/checkout"
	once "$ROOT.done" create_root
	[[ -z $(missing_packages) ]] || locked "$CACHE/apt.lock" add_packages
}
