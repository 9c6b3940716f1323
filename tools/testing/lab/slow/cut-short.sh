#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Runs that never reach their end.
# shellcheck disable=SC2317,SC2016 # ktap_main calls the functions; the guest expands the quoted text
# shellcheck source=tools/testing/lab/lib.sh
. "$(dirname "$0")/../lib.sh"

panic() {
	with_faults stock 'echo c >/proc/sysrq-trigger'
	ended 125 'Kernel panic' 'the kernel logged a warning, oops or panic'
}

hang() {
	ACCORD_LAB_SILENCE=20 with_faults stock 'touch /mnt/share/reached; fault freeze'
	test -e "$TMP/share/reached"
	ended 125 'the guest hung: no sign of life for 20 s'
}

hung_task() {
	with_faults stock 'echo 2 >/proc/sys/kernel/hung_task_timeout_secs; fault hung_task'
	ended 125 'blocked for more than' 'hung_task\+[^ ]* \[lab_faults]' 'task:kthreadd'
}

power_off() {
	capture scripts/lab run --nodes 0 -- busybox poweroff -f
	ended 125 "the guest stopped before the run's end"
}

output_is_closed() {
	capture bash -o pipefail -c 'scripts/lab run --nodes 0 --timeout 300 -- yes | head -1'
	expect_eq "$OUT" y
	ended 141
}

ktap_main hang hung_task panic power_off output_is_closed
