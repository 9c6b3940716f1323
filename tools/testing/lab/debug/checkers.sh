#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Each of the debug kernel's checkers is on, and fails the run.
# shellcheck disable=SC2317,SC2016 # ktap_main calls the functions; the guest expands the quoted text
# shellcheck source=tools/testing/lab/lib.sh
. "$(dirname "$0")/../lib.sh"

# One boot for all of them; the lab shows only the first report, so the guest lists the rest.
checkers_report() {
	with_faults debug 'for name in lock_inversion use_after_free atomic_sleep; do fault $name; done
		dmesg | grep -E "BUG:|WARNING:"'
	expect_match "$OUT" 'possible circular locking dependency'
	expect_match "$OUT" 'KASAN: slab-use-after-free'
	expect_match "$OUT" 'sleeping function called from invalid context'
	ended 125 'the kernel logged a warning'
}

leak_is_found() {
	with_faults debug 'fault leak'
	ended 125 'kmemleak found leaked memory' 'unreferenced object' 'comm "insmod"'
}

allocation_fails_on_request() {
	capture scripts/lab run --kernel debug --nodes 0 -- python3 -c '
import errno, os
with open("/sys/kernel/debug/failslab/ignore-gfp-wait", "w") as knob:
    knob.write("N")
os.write(os.open("/proc/thread-self/fail-nth", os.O_WRONLY), b"1")
try:
    os.pipe()
except OSError as error:
    print(errno.errorcode[error.errno])'
	expect_match "$OUT" '^(ENOMEM|ENFILE)$'
	ended 0
}

ktap_main checkers_report leak_is_found allocation_fails_on_request
