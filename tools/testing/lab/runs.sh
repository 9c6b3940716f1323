#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# What goes into a guest and what comes out.
# shellcheck disable=SC2317,SC2016 # ktap_main calls the functions; the guest expands the quoted text
# shellcheck source=tools/testing/lab/lib.sh
. "$(dirname "$0")/lib.sh"

script_output_and_status() {
	cat >"$TMP/script" <<-'END'
		set -e
		hash python3 ip tc ping tcpdump strace nft setpriv rdma rping ucmatose mckey cmtime \
			ibv_devinfo opensm ibstat saquery
		test -d /sys/module/ib_accord -a "$(id -u)" = 0 -a "$(nproc)" = 2
		for i in 1 2 3; do
			test "$(cat /sys/class/infiniband/rxe$i/ports/1/gid_attrs/ndevs/0)" = eth$i
			ip -n node$i -4 address show eth$i | grep -q " 192.0.2.$i/24 "
		done
		test ! -e /run/netns/node4
		ip netns exec node1 ping -qc1 192.0.2.3 >/dev/null

		cat /mnt/share/in
		echo written >/mnt/share/out
		printf 'no newline' >/dev/stderr
		sleep 1000 &
		exit 42
	END
	mkdir "$TMP/share"
	head -c 1M /dev/urandom >"$TMP/share/in"

	scripts/lab run --nodes 3 --share "$TMP/share" --script "$TMP/script" >"$TMP/out" 2>"$TMP/err" ||
		STATUS=$?
	ERR=$(tee /dev/stderr <"$TMP/err")
	ended 42 'no newline$'
	cmp "$TMP/out" "$TMP/share/in"
	expect_eq "$(<"$TMP/share/out")" written
}

command_keeps_its_words_and_times_out() {
	capture scripts/lab run --nodes 0 --timeout 3 -- \
		sh -c 'printf "<%s>" "$@"; exec sleep 1000' - 'two words' '' '$HOME' "it's" '*' $'a\nb'
	expect_eq "$OUT" "<two words><><\$HOME><it's><*><a"$'\n'"b>"
	ended 125 'the command did not end within 3 s' 'sleep 1000'
}

# script(1) gives the lab a terminal.
shell_has_a_terminal() {
	local keys session

	mkfifo "$TMP/keys"
	script -qec 'stty rows 30 cols 100; scripts/lab shell --nodes 0' /dev/null \
		<"$TMP/keys" >"$TMP/screen" &
	session=$!
	exec {keys}>"$TMP/keys"
	defer cat "$TMP/screen"

	wait_until 300 grep -q 'root@lab' "$TMP/screen"
	echo 'sh -c "echo size \$(stty size); exec sleep 1000"' >&"$keys"
	wait_until 60 grep -q 'size 30 100' "$TMP/screen"
	printf '\3' >&"$keys"
	wait_until 60 grep -qF '^C' "$TMP/screen"
	echo 'exit $(($? - 100))' >&"$keys"
	wait "$session" || STATUS=$?
	ended 30
}

scripts/lab build || exit
ktap_main script_output_and_status command_keeps_its_words_and_times_out shell_has_a_terminal
