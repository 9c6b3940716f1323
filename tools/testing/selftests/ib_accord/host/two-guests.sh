#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Two kernels take part in a crossing. One loses power, boots again and crosses anew.
# The other notices both by itself, and later watches the first as a host without the module.
# shellcheck disable=SC2317 # ktap_main calls the functions
self=$(realpath "$0")
# shellcheck source=tools/testing/lab/lib.sh
. "$(dirname "$self")/../../../lab/lib.sh"

KERNEL=${LAB_KERNEL:-stock}
PATIENCE=600

# In the guests, which keep in step through files.

arrives() {
	wait_until "$PATIENCE" test -e "$1"
}

has_printed() {
	[[ -e $1 && $(<"$1") == *"$2"* ]]
}

# call SIDE NAME OPTION...: no REQ gets in until both sides' are out, so the calls must cross.
call() {
	local side=$1 name=$2

	touch "$name-ready-$side"
	arrives "$name-ready-$((3 - side))"
	nft "table inet hold { chain input { type filter hook input priority 0;
		udp dport 4791 @th,104,24 1 drop; }; }"
	ibaccord connect "192.0.2.$((3 - side))" --json --verbose --cm-timeout 17 \
		--deadline "$PATIENCE" --ping 5 "${@:3}" >"$name-$side" &
	wait_until "$PATIENCE" has_printed "$name-1" '"step":"offer"'
	wait_until "$PATIENCE" has_printed "$name-2" '"step":"offer"'
	nft destroy table inet hold
}

survivor() {
	# On the debug kernel a reboot can take longer than the default keepalive time.
	ibaccord listen --json --verbose --port 7001 --count 2 --keepalive "$PATIENCE" >listener &
	local listener=$!

	ibaccord listen --json --port 7002 --count 1 --keepalive 5 >hasty &
	ibaccord listen --json --port 7003 --count 1 --keepalive "$PATIENCE" >patient &
	call 1 first --port 7000 --hold 1
	wait $!
	call 1 second --port 7000
	wait $!
	wait "$listener"

	arrives stock-listens
	ibaccord connect 192.0.2.2 --json --wire rdma-cm --port 7471 --no-greeting --keepalive 5 \
		--hold "$PATIENCE" >stock &
	wait_until "$PATIENCE" has_printed stock '"event":"up"'
	# Longer than the keepalive time.
	local probes=$(($(probes) + 20))

	wait_until "$PATIENCE" has_probed "$probes"
	ibaccord doctor --json 192.0.2.2 >examined
	cp stock stock-before
	wait $! || :
}

probes() {
	ibaccord show --json counters | jq .probes
}

has_probed() {
	(($(probes) >= $1))
}

# Its connections to the listeners are up when the power goes.
first_life() {
	local name

	cat /proc/sys/kernel/random/boot_id >boots
	call 2 first --port 7000 --hold 1
	wait $!
	for name in 7002:hasty 7003:patient; do
		ibaccord connect 192.0.2.1 --port "${name%:*}" --hold "$PATIENCE" >/dev/null &
		wait_until "$PATIENCE" has_printed "${name#*:}" '"event":"up"'
	done
	ibaccord connect 192.0.2.1 --json --verbose --port 7001 --ping 5 --hold "$PATIENCE" >orphan
}

second_life() {
	cat /proc/sys/kernel/random/boot_id >>boots
	wait_until "$PATIENCE" has_printed patient '"event":"down"'
	ibaccord connect 192.0.2.1 --json --port 7001 --ping 5 >successor
	call 2 second --port 7000
	wait $!

	rmmod ib_accord
	rdma_server -p 7471 >/dev/null &
	touch stock-listens
	arrives stock-before
	nft "table inet dead { chain input { type filter hook input priority 0; udp dport 4791 drop; }; }"
	wait_until "$PATIENCE" has_printed stock '"event":"down"'
	kill $!
	modprobe ib_accord
}

if [[ ${ACCORD_LAB:-} == guest ]]; then
	set -e
	# For pause, as in ktap_main.
	exec {ktap_silence}<> <(:)
	cd /mnt/share
	"$1"
	exit
fi

# On the host.

# boot SIDE FUNCTION: the guest runs in the background, as process $!.
boot() {
	scripts/lab run --kernel "$KERNEL" --link "$TMP" --side "$1" --share "$TMP" -- \
		ip netns exec "node$1" "$self" "$2" &
}

# fields FILE EVENT FILTER
fields() {
	scripts/lab exec -- jq -c "select(.event == \"$2\") | $3" <"$TMP/$1" | xargs
}

# The larger GUID is side 2's.
crossed_once() {
	expect_eq "$(fields "$1-1" up '[.role, .crossed]')" '[passive,true]' "$1-1"
	expect_eq "$(fields "$1-2" up '[.role, .crossed]')" '[active,true]' "$1-2"
	expect_eq "$(fields "$1-1" up '[.qpns, .peer_qpns]')" "$(fields "$1-2" up '[.peer_qpns, .qpns]')"
	expect_eq "$(fields "$1-1" down '[.answered, .echoed]')" '[5,5]' "$1-1"
}

has_pinged() {
	kill -0 "$@" || fail "a guest has ended"
	has_printed "$TMP/orphan" '"event":"ping"'
}

two_kernels_cross_before_and_after_a_reboot() {
	local one two

	defer find "$TMP" -type f ! -name '.*' -exec tail -v -n 20 {} +
	boot 1 survivor
	one=$!
	boot 2 first_life
	two=$!
	wait_until "$PATIENCE" has_pinged "$one" "$two"

	kill "$two"
	wait "$two" || STATUS=$?
	ended 143
	wait_until "$PATIENCE" has_printed "$TMP/hasty" '"event":"down"'
	boot 2 second_life
	wait $!
	wait "$one"

	expect_eq "$(sort -u "$TMP/boots" | wc -l)" 2 boots
	crossed_once first
	crossed_once second
	expect_match "$(grep -Eo '"event":"(up|down|failed)"' "$TMP/listener" | xargs)" \
		'^event:up event:down event:up event:down$' "the listener's events"
	expect_match "$(fields listener down '[.cause, .echoed]')" \
		'^\[peer_(restarted|closed),5\] \[peer_closed,5\]$' "the listener's ends"
	expect_eq "$(fields hasty changed .cause) $(fields hasty down .cause)" 'peer_silent peer_lost'
	expect_eq "$(fields patient down .cause)" peer_restarted
	expect_eq "$(fields stock-before down .cause)" ''
	expect_eq "$(fields examined check 'select(.check == "cm" or .check == "accord") | .status')" \
		'ok warning' "doctor's view of a host without the module"
	expect_eq "$(fields stock changed .cause) $(fields stock down .cause)" 'peer_silent peer_lost'
}

scripts/lab build --kernel "$KERNEL" || exit
ktap_main two_kernels_cross_before_and_after_a_reboot
