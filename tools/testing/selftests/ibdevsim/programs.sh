#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The example programs of libibverbs and librdmacm, unmodified.
# shellcheck disable=SC2317 # ktap_main calls the functions
# shellcheck source=tools/testing/selftests/ibdevsim/lib.sh
. "$(dirname "$0")/lib.sh"

# pingpong SERVICE OPTION...
pingpong() {
	local command=("ibv_$1_pingpong" --iters 50 --chk "${@:2}") out

	on 1 "${command[@]}" -d sim1 >"$TMP/server" &
	wait_until "$DEADLINE" listens 1 18515
	out=$(on 2 "${command[@]}" -d sim2 192.0.2.1)
	wait $!
	expect_match "$out" '50 iters in'
	expect_fail grep 'invalid data' "$TMP/server"
}

rping_sends_reads_and_writes() {
	on 1 rping -s -a "$1" -C 5 -S 5000 -V &
	wait_until "$DEADLINE" cm_listens 1
	expect_eq "$(on 2 rping -c -a "$1" -C 5 -S 5000 -Vv | grep -c '^ping data')" 5
	wait $!
}

ucmatose_connects() {
	on 1 ucmatose -c 4 &
	wait_until "$DEADLINE" cm_listens 1
	on 2 ucmatose -c 4 -s 192.0.2.1
	wait $!
}

mckey_reaches_two_receivers() {
	local i receivers=()

	for i in 1 2; do
		on "$i" mckey -m 239.1.1.1 -b "192.0.2.$i" &
		receivers+=($!)
		wait_until "$DEADLINE" attached "$i" '.*:0f01:0101'
	done
	on 3 mckey -s -m 239.1.1.1 -b 192.0.2.3
	for i in "${receivers[@]}"; do
		wait "$i"
	done
	expect_fail attached 1 '.*:0f01:0101'
}

ktap_main 'pingpong rc --size 20000' 'pingpong rc --events --new_send --gid-idx 0' \
	'pingpong ud --events' 'pingpong srq --events --num-qp 4' \
	'rping_sends_reads_and_writes 192.0.2.1' 'rping_sends_reads_and_writes 2001:db8::1' \
	ucmatose_connects mckey_reaches_two_receivers
