#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# c_crowd under helgrind, which works on the machine code and so sees the library's own accesses.
# The lab needs `--with valgrind`.
# shellcheck disable=SC2317 # ktap_main calls the functions
here=$(dirname "$0")
# shellcheck source=../ktap.sh
. "$here/../ktap.sh"

eight_threads_have_no_race() {
	local status=0

	KTAP_ONLY=. valgrind --tool=helgrind --history-level=none --read-inline-info=no \
		--fair-sched=yes --error-exitcode=1 "$here/c_crowd" >"$TMP/out" 2>&1 || status=$?
	head -n 150 "$TMP/out"
	expect_eq "$status" 0
	grep -q '^ok 1 ' "$TMP/out"
	expect_eq "$(grep -c 'ERROR SUMMARY: 0 errors' "$TMP/out")" 2 'clean processes'
}

ktap_main eight_threads_have_no_race
