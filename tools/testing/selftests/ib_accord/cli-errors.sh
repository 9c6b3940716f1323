#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# What `ibaccord` tells an ordinary user who gets something wrong: the cause, and the cure.
# shellcheck disable=SC2317 # ktap_main calls the functions
here=$(dirname "$0")
# shellcheck source=../ktap.sh
. "$here/../ktap.sh"
# shellcheck source=cli-lib.sh
. "$here/cli-lib.sh"

bad_connects() {
	refuses 1 'bad address.*expected a host name' connect 192.0.2 --port 7471
	refuses 1 'no route.*ip route' connect 198.51.100.1 --port 7471
	refuses 1 'itself.*different local ports' connect 192.0.2.1 --port 7471
	refuses 1 'privileged.*CAP_NET_BIND_SERVICE' listen --port 80
	refuses 1 'not this host.*ip address' listen --port 7471 --from 192.0.2.2
	refuses 1 'port.*not allowed' listen --port 65536
	refuses 1 'MTU.*not allowed' connect 192.0.2.2 --port 7471 --mtu 1000
	refuses 1 'key.*native profile' connect 192.0.2.2 --port 7471 --wire rdma-cm --key 1
	refuses 1 '20 bytes.*room for 19' connect 192.0.2.2 --port 7471 --lanes 16 --data "$(text_of 20)"
	refuses 2 'number of seconds' connect 192.0.2.2 --port 7471 --hold soon
	listen server 1
	refuses 1 'port is in use' connect 192.0.2.2 --port 7471 --json
	shows cli failed .cause '"port_in_use"'
}

bad_joins() {
	refuses 1 'no interface "nosuch0".*ip link' join 239.1.2.3 --dev nosuch0
	refuses 1 'a multicast address.*not allowed' join 192.0.2.2 --dev "${NETDEV}1"
	refuses 1 'host itself needs.*another group' join 224.0.0.1 --dev "${NETDEV}1"
	refuses 1 'no route.*--dev' send 239.1.2.3
	refuses 1 'CAP_NET_ADMIN' join 239.1.2.3 --dev "${NETDEV}1" --ipoib exclusive
	refuses 1 'terms.*share needs' join 239.1.2.3 --dev "${NETDEV}1" --ipoib share --no-announce
	refuses 1 'sources.*IP version' join 232.1.2.3 --dev "${NETDEV}1" --source 2001:db8::2
	refuses 1 '4096 bytes.*MTU has room for' send 239.1.2.3 --dev "${NETDEV}1" --size 4096
	refuses 2 'share, bypass, exclusive' join 239.1.2.3 --ipoib never
}

no_device_gives_the_cure() {
	ip -n node1 link add plain0 up type veth peer plain1
	defer ip -n node1 link del plain0
	ip -n node1 link set plain1 up
	ip -n node1 address add 203.0.113.1/24 dev plain0
	refuses 1 'no RDMA device.*rdma link add' connect 203.0.113.2 --port 7471 --json
	shows cli failed '.stage, .cause' '"device","no_device"'
	refuses 1 'no RDMA device.*rdma link add' join 239.1.2.3 --dev plain0
	refuses 1 'no RDMA device.*rdma link add' resolve 203.0.113.2
	expect_match "$(<"$TMP/cli")" 'route +from 203.0.113.1 on plain0.*device +FAILED.*rdma link add'
}

no_module_gives_the_cure() {
	expect_fail unshare -m sh -ec 'mount -t tmpfs none /dev/infiniband
		mount -t tmpfs none /sys/module; exec ibaccord show' 2>"$TMP/cli.err"
	complains cli 'not loaded.*modprobe ib_accord'
}

ktap_main bad_connects bad_joins no_device_gives_the_cure no_module_gives_the_cure
