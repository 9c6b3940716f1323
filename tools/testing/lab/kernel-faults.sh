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

ktap_main warning oops
