# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# KTAP for tests in bash. A test is a function, run in a subshell under `set -e`:
#
#	. "$(dirname "$0")/../ktap.sh"
#	nodes_can_ping() { ip netns exec node1 ping -c1 192.0.2.2; }
#	ktap_main nodes_can_ping
#
# Its output is shown if it fails, or with KTAP_VERBOSE=1. KTAP_ONLY=REGEX picks tests by name,
# and KTAP_EXCEPT=REGEX leaves some out.
# $TMP is an empty directory of its own. Its background jobs are killed when it ends.

KSFT_SKIP=4
KTAP_POLL=0.1
[[ ${LAB_KERNEL:-} != debug ]] || KTAP_POLL=0.5

fail() {
	echo "$*" >&2
	exit 1
}

skip() {
	echo "$*" >"$TMP/.skip"
	exit "$KSFT_SKIP"
}

# Prints a line that is shown even if the test passes.
note() {
	echo "# $*" >&"$ktap_out"
}

# defer COMMAND...: runs when the test ends, however it ends; the latest first.
defer() {
	ktap_deferred=("${*@Q}" "${ktap_deferred[@]}")
}

# expect_eq ACTUAL EXPECTED [WHAT]
expect_eq() {
	[[ $1 == "$2" ]] || fail "${3:-line ${BASH_LINENO[0]}}: got '$1', expected '$2'"
}

# expect_match TEXT REGEX [WHAT]
expect_match() {
	[[ $1 =~ $2 ]] || fail "${3:-line ${BASH_LINENO[0]}}: '$1' does not match '$2'"
}

# expect_fail COMMAND...: `! COMMAND` would not do, since `set -e` ignores it.
expect_fail() {
	if "$@"; then
		fail "should have failed: $*"
	fi
}

# pause SECONDS: as sleep, without a new process, which costs a debug kernel more than the pause.
pause() {
	read -rt "$1" -u "$ktap_silence" || true
}

# wait_until SECONDS COMMAND...
wait_until() {
	local deadline=$((SECONDS + $1))

	until "${@:2}"; do
		((SECONDS <= deadline)) || fail "still false after $1 s: ${*:2}"
		pause "$KTAP_POLL"
	done
}

# ktap_kill PID: a background function is a subshell, so its children need killing too.
ktap_kill() {
	local child children

	children=$(cat /proc/"$1"/task/*/children 2>/dev/null)
	kill -KILL "$1" 2>/dev/null
	for child in $children; do
		ktap_kill "$child"
	done
}

ktap_cleanup() {
	local status=$? job command

	((BASHPID == ktap_pid)) || return
	set +e
	trap - ERR
	for job in $(jobs -pr); do
		ktap_kill "$job"
		wait "$job" 2>/dev/null
	done
	for command in "${ktap_deferred[@]}"; do
		eval "$command"
	done
	exit "$status"
}

ktap_run() (
	ktap_deferred=() ktap_pid=$BASHPID
	trap ktap_cleanup EXIT
	trap 'echo "${BASH_SOURCE[0]##*/}:$LINENO: status $? from: $BASH_COMMAND" >&2' ERR
	set -eE
	"$@"
)

# ktap_main TEST...: each is a function's name, with any arguments in the same word.
ktap_main() {
	local test tests=() words number=0 failed=0 status

	set +e
	for test; do
		[[ ! $test =~ ${KTAP_ONLY:-.} || $test =~ ${KTAP_EXCEPT:-^$} ]] || tests+=("$test")
	done
	exec {ktap_out}>&1 {ktap_silence}<> <(:)
	printf 'KTAP version 1\n1..%d\n' "${#tests[@]}"
	for test in "${tests[@]}"; do
		TMP=$(mktemp -d)
		chmod 755 "$TMP"
		read -ra words <<<"$test"
		ktap_run "${words[@]}" >>"$TMP/.log" 2>&1
		status=$?
		((++number))
		if ((status == KSFT_SKIP)) && [[ -e $TMP/.skip ]]; then
			echo "ok $number $test # SKIP $(<"$TMP/.skip")"
		elif ((status)); then
			awk '{ print "# " $0 }' "$TMP/.log"
			echo "not ok $number $test"
			failed=1
		else
			[[ ! ${KTAP_VERBOSE:-} ]] || awk '{ print "# " $0 }' "$TMP/.log"
			echo "ok $number $test"
		fi
		rm -rf "$TMP"
	done
	exit $((failed || number == 0))
}
