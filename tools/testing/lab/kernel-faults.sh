#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# A run fails when the kernel does, whatever the command returns.
# shellcheck disable=SC2317,SC2016 # ktap_main calls the functions; the guest expands the quoted text
# shellcheck source=tools/testing/lab/lib.sh
. "$(dirname "$0")/lib.sh"

warning() {
	with_faults stock 'fault warning; echo went on'
	expect_eq "$OUT" 'went on'
	ended 125 'WARNING: .*lab_faults' 'the kernel logged a warning' 'the kernel is tainted'
}

oops() {
	with_faults stock 'fault oops'
	ended 125 'BUG: kernel NULL pointer dereference' 'the kernel logged a warning, oops'
}

panic() {
	with_faults stock 'echo c >/proc/sysrq-trigger'
	ended 125 'Kernel panic' 'the kernel logged a warning, oops or panic'
}

hang() {
	ACCORD_LAB_SILENCE=20 with_faults stock 'touch /mnt/share/reached; fault freeze'
	test -e "$TMP/share/reached"
	ended 125 'the guest hung: no sign of life for 20 s'
}

ktap_main hang warning oops panic
