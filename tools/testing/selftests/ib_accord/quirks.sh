#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The library on verbs that behave as those of real HCAs do. quirks.c has the switches.
# With QUIRKS_WHOLE=1, this runs all the tests of connections and multicast with them on.
# shellcheck disable=SC2317 # ktap_main calls the functions
here=$(dirname "$0")
# shellcheck source=../ktap.sh
. "$here/../ktap.sh"
# shellcheck source=cli-lib.sh
. "$here/cli-lib.sh"

SEAM=$(realpath "$(PATH=$here:$PATH command -v quirks)")
# All but no_attach, under which no test of multicast could receive.
ALL=ece_refused,no_reuse,last_wqe,no_memory

switch_on() {
	export LD_PRELOAD=$SEAM ACCORD_QUIRKS=$1
}

# they_ping QUIRK OPTION...
they_ping() {
	switch_on "$1"
	listen server 2 --count 1 "${@:2}"
	connect client 1 192.0.2.2 --ping 2 "${@:2}"
	ends client 0
	ends server 0
}

# library QUIRK CASE
library() {
	switch_on "$1"
	timeout 200 ibaccord-selftest "$2"
}

a_device_that_cannot_attach_says_so_and_sends() {
	member stock 2 239.1.4.1 --count 1
	switch_on no_attach
	refuses 1 'device cannot receive multicast.*send-only' join 239.1.4.1 --dev "${NETDEV}1"
	keep_sending stock ip netns exec node1 ibaccord send 239.1.4.1 --dev "${NETDEV}1"
}

# This one is a switch of ibdevsim's.
omni_paths_datagrams() {
	omni_path_partition
	timeout 200 ibaccord-selftest a_group_carries_what_its_mtu_says
}

# suite PROGRAM [REGEX]
suite() {
	switch_on "$ALL"
	KTAP_ONLY=${2:-.} PATH=$here:$PATH "$1"
}

if [[ ${QUIRKS_WHOLE:-} ]]; then
	ktap_main "suite "{ib_accord_connections,multicast.sh,cli-connect.sh,c_library,c_ending}
fi
by_fabric=()
[[ $LAB_FABRIC != ib ]] || by_fabric=(omni_paths_datagrams)
ktap_main "they_ping "{ece_refused,no_memory}{," --wire rdma-cm"} \
	"library no_reuse qps_that_cannot_be_reused_are_replaced" \
	"library last_wqe a_qp_outlives_its_use_of_the_srq" \
	a_device_that_cannot_attach_says_so_and_sends "${by_fabric[@]}" \
	"suite ib_accord_connections ^options:.(srq|lanes|the_loser)|^lookup:"
