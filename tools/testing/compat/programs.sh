#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The released programs on this module, with each other and with this checkout's as their peer.
# It runs in the lab's guest, with what `build` has made at /mnt/share.
# shellcheck disable=SC2317 # ktap_main calls the functions
here=$(dirname "$0")
# shellcheck source=../selftests/ktap.sh
. "$here/../selftests/ktap.sh"
# shellcheck source=../selftests/ib_accord/cli-lib.sh
. "$here/../selftests/ib_accord/cli-lib.sh"

OLD=/opt/released

# choose BUILD PROGRAM: sets `program` to the words that run it. BUILD is `old` for the release,
# `new` for this checkout, or `upgraded` for a released C program on this checkout's library.
choose() {
	case $1 in
	old) program=(env LD_LIBRARY_PATH="$OLD/lib" "$OLD/bin/$2") ;;
	upgraded) program=("$OLD/bin/$2") ;;
	new) program=("$2") ;;
	esac
}

# launch NAME NODE BUILD PROGRAM ARGUMENT...: as `start`.
launch() {
	choose "$3" "$4"
	start "$1" "$2" "${program[@]}" "${@:5}"
}

# cli NAME NODE BUILD ARGUMENT...
cli() {
	launch "$1" "$2" "$3" ibaccord --json --verbose "${@:4}"
}

# runs_on BUILD BINDIR LIBDIR: the other tests would also pass if they compared a build with itself.
runs_on() {
	launch server 1 "$1" accord-c-retry serve '*:7000' key
	wait_until 60 grep -q libibaccord "/proc/${pids[server]}/maps"
	expect_eq "$(readlink "/proc/${pids[server]}/exe")" "$2/accord-c-retry"
	expect_match "$(<"/proc/${pids[server]}/maps")" " $3/libibaccord\.so"
}

# connect_meets_listen CLIENT SERVER WIRE
connect_meets_listen() {
	cli server 2 "$2" listen --port 7471 --wire "$3" --count 1 --data welcome
	awaits server listening
	cli client 1 "$1" connect 192.0.2.2 --port 7471 --wire "$3" --data hello --ping 10
	ends client 0
	ends server 0
	shows client up '.role, .crossed, .data' '"active",false,"welcome"'
	shows server up '.role, .crossed, .data' '"passive",false,"hello"'
	shows client down .answered 10
	shows server down '.cause, .echoed' '"peer_closed",10'
}

# reject CLIENT SERVER
reject() {
	cli server 2 "$2" listen --port 7471 --count 1 --reject busy
	awaits server listening
	cli client 1 "$1" connect 192.0.2.2 --port 7471 --data let-me-in
	ends client 1
	ends server 0
	shows client rejected '.reason, .cause, .data' '28,"peer_application","busy"'
	shows server rejected .request_data '"let-me-in"'
}

# cm_messages drop|pass
cm_messages() {
	local node rule=clear

	[[ $1 == pass ]] || rule='drop class=cm'
	for node in 1 2; do
		if [[ $LAB_FABRIC == ib ]]; then
			echo "$rule" >"/sys/kernel/config/ibdevsim/sim$node/faults"
		elif [[ $1 == drop ]]; then
			ip netns exec "node$node" nft 'table inet hold { chain input {
				type filter hook input priority 0; udp dport 4791 @th,104,24 1 drop; }; }'
		else
			ip netns exec "node$node" nft destroy table inet hold
		fi
	done
}

# crossing LOSER WINNER: no REQ arrives until both are out. The larger GUID is node 2's.
crossing() {
	local options=(--port 7471 --cm-timeout 19 --lanes 2)

	defer cm_messages pass
	cm_messages drop
	cli one 1 "$1" connect 192.0.2.2 "${options[@]}" --data one --ping 5
	cli two 2 "$2" connect 192.0.2.1 "${options[@]}" --data two --ping 7
	wait_until 60 has_printed one '"step":"offer"'
	wait_until 60 has_printed two '"step":"offer"'
	cm_messages pass
	ends one 0
	ends two 0
	shows one up '.role, .crossed, .lanes, .data' '"passive",true,2,"two"'
	shows two up '.role, .crossed, .lanes, .data' '"active",true,2,"one"'
	shows one down '.answered, .echoed' 5,7
	shows two down '.answered, .echoed' 7,5
}

# publish BUILD PROGRAM ARGUMENT...: from node 2, with one line as its input.
publish() {
	choose "$1" "$2"
	ip netns exec node2 "${NOBODY[@]}" "${program[@]}" "${@:3}" <<<tick
}

# join_hears_send MEMBER SENDER
join_hears_send() {
	cli member 1 "$1" join 239.1.2.3 --dev "${NETDEV}1" --count 1
	awaits member joined
	keep_sending member publish "$2" ibaccord send 239.1.2.3 --dev "${NETDEV}2" --data tock
	shows member message '.group, .data' '"239.1.2.3","tock"'
}

old_resolve_finds_the_path() {
	local fields='select(.event == "resolved") | [.local, .sgid, .sgid_index, .dgid, .dmac, .dlid, .mtu]'

	cli old 1 old resolve 192.0.2.2
	cli new 1 new resolve 192.0.2.2
	ends old 0
	ends new 0
	shows old resolved '.device, .netdev' "\"${DEVICE}1\",\"${NETDEV}1\""
	expect_eq "$(jq -c "$fields" "$TMP/old")" "$(jq -c "$fields" "$TMP/new")" "the path"
}

old_show_and_monitor_see_new_objects() {
	cli monitor 1 old monitor
	awaits monitor monitoring
	listen server 1
	connect client 2 192.0.2.1 --key 5 --hold 1000
	member member 1 239.1.2.3
	awaits server up
	cli show 1 old show
	ends show 0
	jq -c '.event = .type' "$TMP/show" >"$TMP/objects"
	shows objects endpoint '.local, .state, .pid' "\"*:7471\",\"listening\",${pids[server]}"
	shows objects connection '.key, .state, .role, .device' "5,\"up\",\"passive\",\"${DEVICE}1\""
	shows objects group '.group, .members[].pid' "\"239.1.2.3\",${pids[member]}"
	wait_until 60 has_printed monitor '"state":"up"'
	wait_until 60 has_printed monitor '"state":"joined"'
}

old_doctor_finds_no_fault() {
	cli doctor 1 old doctor
	ends doctor 0
	has_printed doctor '"status":"ok"'
}

# c_mesh BUILD...: one for each of four ranks.
c_mesh() {
	local rank builds=("$@") peers=(192.0.2.1:7000 192.0.2.2:7000 192.0.2.1:7001 192.0.2.2:7001)

	for rank in 0 1 2 3; do
		launch "rank$rank" $((rank % 2 + 1)) "${builds[rank]}" accord-c-mesh "$rank" "${peers[@]}"
	done
	for rank in 0 1 2 3; do
		ends "rank$rank" 0
		expect_eq "$(sort "$TMP/rank$rank")" "$(seq -f 'hello from rank %g' 0 3 | grep -v "$rank")"
	done
}

# c_retry CLIENT SERVER
c_retry() {
	launch server 2 "$2" accord-c-retry serve '*:7000' sesame
	launch client 1 "$1" accord-c-retry call node2:7000 barley
	ends client 0
	expect_eq "$(<"$TMP/client")" $'refused, so trying the server\'s key\nup'
	wait_until 60 has_printed server up
	expect_eq "$(<"$TMP/server")" $'refusing\nup'
}

# c_feed RECEIVER SENDER
c_feed() {
	launch reader 1 "$1" accord-c-receive 239.1.2.3:7000 "${NETDEV}1" 1
	keep_sending reader publish "$2" accord-c-send 239.1.2.3:7000 "${NETDEV}2"
	expect_eq "$(<"$TMP/reader")" tick
}

cp -r /mnt/share "$OLD" || fail "Bail out! Run this by way of make check-compat."

pairs=("old old" "old new" "new old")
c_pairs=("${pairs[@]}" "upgraded old" "old upgraded")
ktap_main "runs_on "{"old $OLD/bin $OLD/lib","upgraded $OLD/bin /usr/lib","new /usr/local/bin /usr/lib"} \
	"connect_meets_listen old old native" \
	"connect_meets_listen "{"old new","new old"}" "{native,rfc4755,rdma-cm} \
	"${pairs[@]/#/reject }" "${pairs[@]/#/crossing }" "${pairs[@]/#/join_hears_send }" \
	old_resolve_finds_the_path old_show_and_monitor_see_new_objects old_doctor_finds_no_fault \
	"c_mesh "{"old old old old","old new upgraded old","upgraded old new upgraded"} \
	"${c_pairs[@]/#/c_retry }" "${c_pairs[@]/#/c_feed }"
