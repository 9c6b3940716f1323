#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The tools of infiniband-diags show the fabric as it is, and configfs changes it.
# shellcheck disable=SC2317 # ktap_main calls the functions
# shellcheck source=tools/testing/selftests/ibdevsim/lib.sh
. "$(dirname "$0")/lib.sh"

HCAS=$(($(wc -w <<<"$LAB_NODES") + 1))

switch_lid() {
	smpquery -C sim1 -D portinfo 0,1 0 | sed -n 's/^Lid:\.*//p'
}

ibstat_shows_an_active_port() {
	local out

	out=$(ibstat sim2)
	expect_match "$out" "Node GUID: $(node_guid 2)"
	expect_match "$out" "State: Active.*Physical state: LinkUp.*Rate: 10.*Base lid: $(lid 2)"$'\n'
	expect_match "$out" "SM lid: $(lid 0).*Port GUID: $(port_guid 2).*Link layer: InfiniBand"
}

ibnetdiscover_finds_every_node() {
	local out i guid

	out=$(ibnetdiscover -C sim1 --ports)
	expect_eq "$(grep -c ^CA <<<"$out")" "$HCAS"
	for i in 0 $LAB_NODES; do
		guid=$(port_guid "$i")
		expect_match "$out" "CA +$(lid "$i") +1 $guid 4x SDR - SW +[0-9]+ +$((i + 1)) [^(]*\( 'sim$i' "
	done
}

iblinkinfo_shows_every_link() {
	local out

	out=$(iblinkinfo -C sim1 --switches-only)
	expect_eq "$(grep -c '4X .*2.5 Gbps Active/ *LinkUp' <<<"$out")" "$HCAS"
	expect_eq "$(grep -c 'Down/ *Polling' <<<"$out")" $((32 - HCAS))
}

saquery_shows_nodes_paths_and_groups() {
	local out

	expect_eq "$(saquery -C sim1 NodeRecord | grep -c 'node_type.*Channel Adapter')" "$HCAS"
	out=$(saquery -C sim1 --src-to-dst "$(lid 1):$(lid 2)")
	expect_match "$out" "dgid\.+fe80::200:0:1:301.*dlid\.+$(lid 2).*pkey\.+0xFFFF.*mtu\.+0x85.*rate\.+0x83"
	expect_match "$(saquery -C sim1 -g)" "MGID\.+ff12:401b:ffff::ffff:ffff[[:space:]]+Mlid\.+0xC000"
}

routes_by_lid_by_path_and_by_both() {
	local switch

	switch=$(switch_lid)
	expect_match "$(smpquery -C sim1 nodedesc "$(lid 2)")" '\.sim2$'
	expect_match "$(smpquery -C sim1 nodedesc "$switch")" '\.ibdevsim switch$'
	expect_match "$(smpquery -C sim1 -D nodedesc 0,1,3)" '\.sim2$'
	expect_match "$(smpquery -C sim1 -c nodedesc "$switch" 0,3)" '\.sim2$'
	expect_match "$(ibroute -C sim1 "$switch")" "$(printf '0x%04x' "$(lid 2)") 003 "
}

counters_follow_traffic() {
	local before

	before=$(port 2 counters/port_rcv_data)
	on 1 ping -q -c1 -s 2000 192.0.2.2
	(($(port 2 counters/port_rcv_data) >= before + 500)) || fail "sysfs did not count the ping"
	expect_match "$(perfquery -C sim1 "$(lid 2)" 1)" 'PortRcvPkts:\.+[1-9]'
	expect_match "$(perfquery -C sim1 "$(switch_lid)" 3)" 'PortXmitPkts:\.+[1-9]'
}

is_known_to_sa() {
	[[ $(saquery -C sim1 NodeRecord) == *"...$1"* ]]
}

hca_is_added_and_removed() {
	((HCAS < 32)) || {
		expect_match "$(mkdir "$CONFIG/extra" 2>&1)" 'No space left'
		return
	}
	mkdir "$CONFIG/extra"
	defer rmdir "$CONFIG/extra"
	wait_until "$DEADLINE" grep -q ACTIVE /sys/class/infiniband/extra/ports/1/state
	is_known_to_sa extra
	rmdir "$CONFIG/extra"
	[[ ! -e /sys/class/infiniband/extra && ! -e $DEBUG/extra ]] || fail "the HCA is still there"
	wait_until "$DEADLINE" eval '! is_known_to_sa extra'
}

bad_names_are_refused() {
	local name

	for name in 'sim%d' gsi.log 'a b' "$(printf %032d 0)"; do
		expect_match "$(mkdir "$CONFIG/$name" 2>&1)" 'Invalid argument'
	done
	expect_eq "$(find "$CONFIG" -mindepth 1 -type d | wc -l)" "$HCAS"
}

ktap_main ibstat_shows_an_active_port ibnetdiscover_finds_every_node iblinkinfo_shows_every_link \
	saquery_shows_nodes_paths_and_groups routes_by_lid_by_path_and_by_both counters_follow_traffic \
	hca_is_added_and_removed bad_names_are_refused
