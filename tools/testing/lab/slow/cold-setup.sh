#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Sets up a root from nothing, and is killed in each step on the way. It takes minutes
# and the network, so `make check` leaves it out. Run it both as root and as an ordinary user.
# shellcheck disable=SC2317,SC2016 # ktap_main calls the functions; the guest expands the quoted text
# shellcheck source=tools/testing/lab/lib.sh
. "$(dirname "$0")/../lib.sh"

# killed_at LOG TEXT: starts the set-up, and kills all of it once LOG shows TEXT.
killed_at() {
	local group

	setsid scripts/lab exec -- true &
	group=$!
	defer kill -KILL -- "-$group"
	wait_until 900 grep -qs "$2" "$ACCORD_LAB_CACHE/logs/$1.log"
	kill -KILL -- "-$group"
	wait "$group" || STATUS=$?
	ended 137
	rm "$ACCORD_LAB_CACHE/logs/$1.log"
}

interrupted_setup_resumes() {
	export ACCORD_LAB_CACHE=${ACCORD_LAB_CACHE:-$TMP/cache}
	[[ ! -e $ACCORD_LAB_CACHE ]] || fail "$ACCORD_LAB_CACHE exists, and this test starts from nothing"

	killed_at bootstrapping-Debian-trixie '^I: extracting archives'
	killed_at installing-packages-in-the-root '^Unpacking g++'
	capture scripts/lab exec -- sh -ec 'dpkg --audit; rustc --version; g++ -dumpmachine'
	ended 0 '^lab: installing packages'
	expect_match "$OUT" '^rustc 1.*x86_64-linux-gnu$'
	expect_eq "$(find "$ACCORD_LAB_CACHE" ! -uid "$EUID")" '' "files of other users"
}

ktap_main interrupted_setup_resumes
