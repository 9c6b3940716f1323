#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# `ibaccord` and rdma-core's own programs, with data both ways, run by an ordinary user.
# shellcheck disable=SC2317 # ktap_main calls the functions
here=$(dirname "$0")
# shellcheck source=../ktap.sh
. "$here/../ktap.sh"
# shellcheck source=cli-lib.sh
. "$here/cli-lib.sh"

# rdma_server takes one message of 16 bytes, and sends one of its own. It must be the one to hang up:
# rxe sends no ACK from a QP that has gone to ERR since the completion, and then retries for ever.
we_call_rdma_server() {
	start stock 2 rdma_server -s 192.0.2.2
	connect ours 1 192.0.2.2 --wire rdma-cm --ping 1 --any-reply --hold 600
	ends ours 0
	ends stock 0
	has_printed stock 'end 0'
	shows ours down .answered 1
}

a_reply_is_not_an_echo() {
	start stock 2 rdma_server -s 192.0.2.2
	connect ours 1 192.0.2.2 --wire rdma-cm --ping 1
	ends ours 1
	complains ours 'only 0 of 1 echoes.*--any-reply'
}

rdma_client_calls_us() {
	listen ours 2 --wire rdma-cm --count 1
	start stock 1 rdma_client -s 192.0.2.2
	ends stock 0
	ends ours 0
	has_printed stock 'end 0'
	shows ours down .echoed 1
}

# ucmatose's server sends 10 messages, waits for 10, and hangs up.
we_call_ucmatose() {
	start stock 2 ucmatose -b 192.0.2.2
	connect ours 1 192.0.2.2 --wire rdma-cm --no-greeting --hold 100
	ends ours 0
	ends stock 0
	has_printed stock 'data transfers complete'
	shows ours down '.cause, .echoed' '"peer_closed",10'
}

ucmatose_calls_us() {
	listen ours 2 --wire rdma-cm --count 2 --ping 10 --any-reply --hold 0
	start stock 1 ucmatose -s 192.0.2.2 -c 2
	ends stock 0
	ends ours 0
	has_printed stock 'data transfers complete'
	expect_eq "$(jq 'select(.event == "down").answered' "$TMP/ours" | xargs)" "10 10"
}

a_port_has_one_holder() {
	listen ours 1 --wire rdma-cm --from 192.0.2.1
	start stock 1 ucmatose -b 192.0.2.1
	wait_until 60 has_ended stock
	complains stock 'bind.*Address already in use'

	start holder 2 rdma_server -s 192.0.2.2
	connect client 1 192.0.2.2 --wire rdma-cm --local-port 0 --no-greeting --hold 100
	awaits client up
	start late 2 ibaccord listen --json --port 7471 --wire rdma-cm
	ends late 1
	shows late failed .cause '"port_in_use"'
}

# mckey waits 3 s after it joins, so all pairs run at once, each in a group of its own.
# A sender destroys its QP with sends still queued, so it is stopped at its fifth line, just before.
mckey_hears_us_and_we_it() {
	local space spaces=(0x111) flags=(--rdma-udp)

	# RDMA_PS_UDP, and RDMA_PS_IPOIB, which is our default and exists only on InfiniBand.
	[[ $LAB_FABRIC == roce ]] || spaces+=(2)
	for space in "${!spaces[@]}"; do
		member "ours$space" 1 "239.1.1.$((space + 1))" --count 10 "${flags[@]:space}"
		start "sender$space" 2 strace -P "$TMP/sender$space" -e write -e inject=write:signal=STOP:when=5 \
			stdbuf -oL mckey -s -m "239.1.1.$((space + 1))" -b 192.0.2.2 -p "${spaces[space]}"
		start "stock$space" 2 stdbuf -oL mckey -m "239.1.2.$((space + 1))" -b 192.0.2.2 -p "${spaces[space]}"
	done
	for space in "${!spaces[@]}"; do
		wait_until 60 has_printed "stock$space" 'joined dgid'
		start "talker$space" 1 ibaccord send "239.1.2.$((space + 1))" --dev "${NETDEV}1" \
			--count 100000 --interval 0.1 "${flags[@]:space}"
	done
	for space in "${!spaces[@]}"; do
		ends "stock$space" 0
		has_printed "stock$space" 'data transfers complete'
		ends "ours$space" 0
		wait_until 60 has_printed "sender$space" 'data transfers complete'
		expect_eq "$(grep -c '"event":"message".*"length":100,' "$TMP/ours$space")" 10
	done
}

ktap_main we_call_rdma_server a_reply_is_not_an_echo rdma_client_calls_us we_call_ucmatose \
	ucmatose_calls_us a_port_has_one_holder mckey_hears_us_and_we_it
