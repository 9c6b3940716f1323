#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# `make check` counts nothing as a pass that was not one.
# shellcheck disable=SC2317,SC2016 # ktap_main calls the functions; the programs expand the quoted text
# shellcheck source=tools/testing/lab/lib.sh
. "$(dirname "$0")/lib.sh"

# tally FORMAT STATUS: the verdicts on the output on standard input, in one line.
tally() {
	awk -f scripts/tally.awk -v format="$1" -v status="$2" -v title=t | cut -d' ' -f1 | xargs
}

# verdicts PROGRAM [OPTION]: runs that bash text as a suite's one program, through the real runner.
verdicts() {
	mkdir -p "$TMP/suite"
	cp tools/testing/selftests/{run,lib.mk,ktap.sh} "$TMP"
	printf 'TEST_PROGS := program\ninclude ../lib.mk\n' >"$TMP/suite/Makefile"
	printf '#!/bin/bash\n. ../ktap.sh\n%s\n' "$1" >"$TMP/suite/program"
	chmod +x "$TMP/suite/program"
	KTAP_ONLY='' capture "$TMP/run" "${@:2}" suite >&2
	tally suites "$STATUS" <<<"$OUT"
}

selftests_are_counted() {
	expect_eq "$(verdicts 'ktap_main true true')" 'pass pass'
	expect_eq "$(verdicts 'early() { false; true; }; ktap_main early true')" 'fail pass'
	expect_eq "$(verdicts 'ktap_main true "skip why"')" 'pass fail'
	expect_eq "$(verdicts 'noisy() { echo ok 9; false; }; ktap_main noisy')" fail
}

a_quick_run_leaves_out_only_what_is_listed() {
	local program='ktap_main true "false one" "false two"'

	mkdir "$TMP/suite"
	printf '%s\n' 'any program one$' 'ib program false t' 'roce another' >"$TMP/suite/not-quick"
	expect_eq "$(verdicts "$program")" 'pass fail fail'
	expect_eq "$(LAB_FABRIC=roce verdicts "$program" --quick)" 'pass fail'
	expect_eq "$(LAB_FABRIC=ib verdicts "$program" --quick)" pass
}

broken_programs_fail() {
	expect_eq "$(verdicts 'exit 0')" fail "no plan"
	expect_eq "$(verdicts 'exit 4')" fail "all skipped"
	expect_eq "$(verdicts 'printf "1..2\nok 1\n"')" 'pass fail' "short of its plan"
	expect_eq "$(verdicts 'printf "1..1\nok 1\n"; kill -KILL $$')" 'pass fail' "killed at the end"
	echo timeout=1 >"$TMP/suite/settings"
	expect_eq "$(verdicts 'echo 1..1; exec sleep 100')" fail "timed out"
}

kernel_fault_fails_a_good_suite() {
	local good=$'1..1\n# selftests: s: p\n# 1..1\n# ok 1 a\nok 1 selftests: s: p'

	expect_eq "$(tally suites 0 <<<"$good")" pass
	expect_eq "$(tally suites 125 <<<"$good")" 'pass fail'
	expect_eq "$(tally suites 125 </dev/null)" fail
}

cargo_tests_are_counted() {
	expect_eq "$(printf 'test a ... %s\n' ok FAILED 'ignored, ok' | tally cargo 101)" 'pass fail fail'
	expect_eq "$(echo 'test a ... ok' | tally cargo 101)" 'pass fail' "a crash after a pass"
	expect_eq "$(tally cargo 0 </dev/null)" fail "no test ran"
}

ktap_main selftests_are_counted broken_programs_fail kernel_fault_fails_a_good_suite \
	cargo_tests_are_counted a_quick_run_leaves_out_only_what_is_listed
