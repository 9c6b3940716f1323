#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Process 1 of the installed system. Its KTAP goes to the second serial port.
# shellcheck disable=SC2317 # ktap_main calls the functions
export PATH=/usr/sbin:/usr/bin LANG=C.UTF-8
cd /opt/stage || exit
# shellcheck source=../selftests/ktap.sh
. ./ktap.sh

NOBODY=(setpriv --reuid=65534 --regid=65534 --clear-groups)

# both COMMAND...: runs it in each node at once, with @ for the other's number, and # for its rank.
both() {
	local node words pids=()

	for node in 1 2; do
		words=("${@//@/$((3 - node))}")
		timeout 120 ip netns exec "node$node" "${NOBODY[@]}" "${words[@]//#/$((node - 1))}" \
			>"$TMP/$node" &
		pids+=($!)
	done
	wait "${pids[0]}"
	wait "${pids[1]}"
}

delay() {
	tc -n node1 qdisc replace dev eth1 root netem delay "$1"
	tc -n node2 qdisc replace dev eth2 root netem delay "$1"
}

dkms_says_why_a_kernel_cannot_take_it() {
	grep 'cannot be built for Linux 6\..*needs 7.2 or later' install.log
	grep -A1 'its source is not installed' without-source.log | grep 'apt install linux-source-7.*='
}

modprobe_loads_the_modules() {
	expect_fail ibaccord doctor
	modprobe -a ib_accord ibdevsim rdma_rxe ib_uverbs
	expect_match "$(modinfo -n ib_accord)" /updates/dkms/
	rmmod ibdevsim
	chmod 600 /dev/infiniband/accord
	/usr/lib/systemd/systemd-udevd --daemon
	udevadm trigger --settle --action=add /sys/class/misc/ib_accord
	expect_eq "$(stat -c %a /dev/infiniband/accord)" 666
}

doctor_is_content_once_there_is_a_device() {
	local node

	expect_fail ibaccord doctor >"$TMP/out"
	grep 'no RDMA port' "$TMP/out"
	ip netns add node1
	ip netns add node2
	ip link add eth1 netns node1 type veth peer eth2 netns node2
	for node in 1 2; do
		ip -n "node$node" address add "192.0.2.$node/24" dev "eth$node"
		ip -n "node$node" link set "eth$node" up
		ip netns exec "node$node" rdma link add "rxe$node" type rxe netdev "eth$node"
	done
	wait_until 60 ip netns exec node1 ping -c1 -W1 192.0.2.2
	both ibaccord doctor
}

# users_cross COMMAND
users_cross() {
	defer delay 0ms
	delay 1500ms
	both "$1" connect --json 192.0.2.@ --port 7000 --ping 1 --cm-timeout 21 --ack-timeout 21
	expect_eq "$(cat "$TMP"/[12] | grep -c '"crossed":true.*"event":"up"')" 2
}

# an_example_builds_and_runs DIR
an_example_builds_and_runs() {
	local flags

	read -ra flags < <(pkg-config --cflags --libs libibaccord)
	cc -o "$TMP/mesh" "$1/mesh.c" "${flags[@]}"
	both "$TMP/mesh" '#' 192.0.2.1:7001 192.0.2.2:7001
	expect_eq "$(cat "$TMP"/[12] | xargs)" 'hello from rank 1 hello from rank 0'
}

# python_greets [DIR]: with the package in DIR, or else Debian's.
python_greets() {
	cp /usr/share/doc/python3-ibaccord/examples/hello.py "$TMP"
	export PYTHONPATH=${1:-}
	expect_eq "$(python3 -c 'import ibaccord; print(*ibaccord.__path__)')" \
		"${1:-/usr/lib/python3/dist-packages}/ibaccord"
	both python3 "$TMP/hello.py" 192.0.2.@:7002 'from rank #'
	expect_eq "$(cat "$TMP"/[12] | xargs)" 'from rank 1 from rank 0'
}

# It has only the installed files and the kernel's stock headers to go by.
the_sample_module_builds_and_echoes() {
	cp -r /usr/share/doc/ib-accord-dkms/examples/accord_echo "$TMP"
	make -C "$TMP/accord_echo" KDIR="/lib/modules/$(uname -r)/build"
	ip netns exec node1 insmod "$TMP/accord_echo/accord_echo.ko" port=7100
	defer rmmod accord_echo
	timeout 120 ip netns exec node2 "${NOBODY[@]}" python3 -c 'if True:
		import ibaccord
		with ibaccord.Accord() as accord:
			conn = accord.connect(accord.bind("*:0"), "192.0.2.1:7100")
			for event in accord:
				if event.type == "up":
					accord.send(conn, b"is anyone there?")
				elif event.type == "message":
					print(event.data.decode())
					break
				elif event.error:
					raise event.error' >"$TMP/echo"
	expect_eq "$(<"$TMP/echo")" 'is anyone there?'
}

the_preload_is_found() {
	ibaccord run grep -q /usr/lib/.*/libibaccord_preload.so /proc/self/maps
	LD_PRELOAD=libibaccord_preload.so grep -q libibaccord_preload.so /proc/self/maps
}

there_are_man_pages_and_completions() {
	expect_match "$(man ibaccord-connect)" local-port
	expect_match "$(man 3 libibaccord)" ibaccord_mesh
	expect_match "$(man 3 ibaccord_connect)" SYNOPSIS
	# shellcheck source=/dev/null
	. /usr/share/bash-completion/completions/ibaccord
	COMP_WORDS=(ibaccord doc) COMP_CWORD=1
	_ibaccord ibaccord doc ibaccord
	expect_eq "${COMPREPLY[*]}" doctor
}

purging_leaves_nothing() {
	local packages=(*.deb)

	rmmod ib_accord
	dpkg --purge "${packages[@]%%_*}"
	expect_fail modprobe ib_accord
	expect_eq "$(find /etc /usr /var/lib/dkms \( -name '*ib[-_]accord*' -o -name '*ibaccord*' \
		-o -name '*ibdevsim*' \))" ''
}

a_clone_installs_and_works() {
	modprobe rdma_cm
	insmod clone/ib_accord.ko
	cp -a clone/opt/accord /opt
	users_cross /opt/accord/bin/ibaccord
	export PKG_CONFIG_PATH=/opt/accord/lib/pkgconfig LD_LIBRARY_PATH=/opt/accord/lib
	an_example_builds_and_runs /opt/accord/share/doc/ibaccord/examples
}

the_kernel_has_not_complained() {
	expect_fail grep -E 'WARNING:|BUG:|Oops' <(dmesg)
}

ln -s /proc/self/fd /dev/fd 2>/dev/null
(
	ktap_main dkms_says_why_a_kernel_cannot_take_it modprobe_loads_the_modules \
		doctor_is_content_once_there_is_a_device 'users_cross ibaccord' \
		'an_example_builds_and_runs /usr/share/doc/libibaccord-dev/examples' the_preload_is_found \
		python_greets 'python_greets /opt/stage/pip/'{clone,git} the_sample_module_builds_and_echoes \
		there_are_man_pages_and_completions purging_leaves_nothing a_clone_installs_and_works \
		'users_cross /opt/stage/cargo/bin/ibaccord' the_kernel_has_not_complained
) >/dev/ttyS1 && echo 'all passed'
# Closing the port waits until all has been sent.
stty -F /dev/console drain
echo b >/proc/sysrq-trigger
