# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# For the tests of the lab itself, which run on the host from the checkout's top.

cd "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/../../.." || exit
# shellcheck source=tools/testing/selftests/ktap.sh
. tools/testing/selftests/ktap.sh

# capture COMMAND...: sets STATUS, OUT and ERR.
capture() {
	STATUS=0
	"$@" >"$TMP/out" 2>"$TMP/err" || STATUS=$?
	OUT=$(<"$TMP/out") ERR=$(<"$TMP/err")
	printf '%s\n' "$OUT" "$ERR"
}

# ended STATUS [REGEX...]: how the captured command must have ended, and what it must have said.
ended() {
	local regex

	expect_eq "$STATUS" "$1" "exit status"
	for regex in "${@:2}"; do
		[[ $ERR =~ $regex ]] || fail "standard error lacks '$regex'"
	done
}

# with_faults KERNEL SCRIPT: captures a run in which `fault NAME` calls on faults/lab_faults.c.
with_faults() {
	local build=/build/faults-$1 llvm=

	[[ $1 != debug ]] || llvm=LLVM=1
	mkdir "$TMP/share"
	scripts/lab exec --kernel "$1" -- sh -ec "mkdir -p $build
		flock $build make -sC \$KDIR M=/src/tools/testing/lab/faults MO=$build $llvm >&2
		cat $build/lab_faults.ko" >"$TMP/share/lab_faults.ko"
	capture scripts/lab run --kernel "$1" --nodes 0 --share "$TMP/share" -- bash -ec "
		fault() { insmod /mnt/share/lab_faults.ko fault=\$1; rmmod lab_faults; }
		$2"
}
