#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# With ipv6.disable=1 the stack's IPv6 tables do not exist, and a lookup in them would oops.
# shellcheck disable=SC2317,SC2016 # ktap_main calls the functions; the guest expands the quoted text
# shellcheck source=tools/testing/lab/lib.sh
. "$(dirname "$0")/../../../lab/lib.sh"

ipv6_is_refused_and_ipv4_works() {
	scripts/lab run --kernel "${LAB_KERNEL:-stock}" --nodes 0 --append ipv6.disable=1 -- bash -ec '
		refused() {
			ibaccord --json "${@:2}" | grep "\"cause\":\"$1\""
		}

		ip link add eth1 up type veth peer eth2
		ip link set eth2 up
		ip address add 192.0.2.1/24 dev eth1
		rdma link add rxe1 type rxe netdev eth1
		until grep -qrs c000:0201 /sys/class/infiniband/rxe1/ports/1/gids; do sleep 0.1; done

		refused not_local listen --port 7000 --from 2001:db8::1
		refused not_local resolve 2001:db8::2
		refused no_gid join ff35::1 --dev eth1
		ibaccord listen --port 7000 --count 1 --wire rdma-cm &
		ibaccord connect 192.0.2.1 --port 7000 --local-port 0 --wire rdma-cm --ping 1
		wait $!'
}

ktap_main ipv6_is_refused_and_ipv4_works
