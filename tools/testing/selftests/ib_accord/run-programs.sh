#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Other people's programs under `ibaccord run --strict`, as an ordinary user.
# With ALL_PROGRAMS=1, each runs on stock rdma_cm, and with ours on the client, the server and both.
# shellcheck disable=SC2317 # ktap_main calls the functions
here=$(dirname "$0")
# shellcheck source=../ktap.sh
. "$here/../ktap.sh"
# shellcheck source=cli-lib.sh
. "$here/cli-lib.sh"
# shellcheck source=run-lib.sh
. "$here/run-lib.sh"

runs_rping() {
	local address=${2:-$SERVER}

	on "$1"
	server rping -s -a "$address" -V
	side client rping -c -a "$address" -C 3 -V -v
	prints client rdma-ping-2:
	prints server.err 'DISCONNECT EVENT'
	carried REQ
}

runs_ucmatose() {
	on "$1"
	server ucmatose -c 3 -m
	client ucmatose -s "$SERVER" -c 3 -m -t 32
	ends server 0
	has_printed server 'data transfers complete'
	carried REQ
}

runs_udaddy() {
	on "$1"
	server udaddy -c 2
	client udaddy -s "$SERVER" -c 2
	ends server 0
	has_printed client 'data transfers complete'
	carried SIDR_REQ
}

# The sender destroys its QP with sends still queued, so it is stopped at its fifth line, just before.
runs_mckey() {
	local wrapper=() joined=0 side

	on "$1"
	side server mckey -m 239.1.3.1 -b "$SERVER"
	prints server 'joined dgid'
	wrapper=(strace -P "$TMP/client" -e write -e inject=write:signal=STOP:when=5)
	side client mckey -s -m 239.1.3.1 -b 192.0.2.1
	ends server 0
	has_printed server 'data transfers complete'
	for side in client server; do
		! is_ours "$side" || ((++joined))
	done
	expect_eq "$(grep -c 'object=GROUP state=JOINED' "$INSTANCE/trace")" "$joined" "the module's joins"
}

# The client ends once it has the server's answer. The server may wait for its ACK for ever.
runs_rdma_client() {
	on "$1"
	server rdma_server -s "$SERVER"
	client rdma_client -s "$SERVER"
	has_printed client 'end 0'
	carried REQ
}

runs_cmtime() {
	on "$1"
	server cmtime -b "$SERVER" -c 20
	client cmtime -s "$SERVER" -c 20
	ends server 0
	carried REQ
}

runs_rstream() {
	on "$1"
	server rstream -b "$SERVER" -S 4096 -C 4 -I 2 -T verify -T blocking
	side client rstream -s "$SERVER" -S 4096 -C 4 -I 2 -T verify -T blocking
	prints client 'custom    4k      4       2       64k'
	prints server 'custom    4k      4       2       64k'
	carried REQ
}

runs_rcopy() {
	on "$1"
	install -d -m 777 "$TMP/files"
	head -c 300000 /dev/urandom >"$TMP/files/from"
	chmod 666 "$TMP/files/from"
	server rcopy
	side client rcopy "$TMP/files/from" "$SERVER:$TMP/files/to"
	wait_until 60 cmp -s "$TMP/files/"{from,to}
	carried REQ
}

# runs_perftest PROGRAM SIDES
runs_perftest() {
	on "$2"
	server "$1" -R -d "${DEVICE}2" -n 50 -s 1024 -F
	client "$1" -R -d "${DEVICE}1" -n 50 -s 1024 -F "$SERVER"
	ends server 0
	expect_match "$(<"$TMP/client")" $'\n *1024 +50 '
	carried REQ
}

runs_qperf() {
	on "$1"
	tcp_server 19765 qperf
	client qperf "$SERVER" -cm1 -t 1 -to 60 -m 1024 rc_lat rc_rdma_write_bw
	expect_match "$(<"$TMP/client")" 'latency += .*bw += '
	carried REQ
}

runs_fio() {
	local job=(fio --name=job --ioengine=rdma --port=7700 --bs=4k --size=256k --iodepth=4)

	on "$1"
	server "${job[@]}" --rw=read
	client "${job[@]}" --rw=write --hostname="$SERVER" --verb=write
	ends server 0
	expect_match "$(<"$TMP/client")" 'err= 0.*WRITE: .*io=256KiB'
	carried REQ
}

runs_fi_pingpong() {
	local options=(-p verbs -e msg -I 10 -S 1024 -c)

	on "$1"
	tcp_server 47592 fi_pingpong "${options[@]}" -d "${DEVICE}2"
	client fi_pingpong "${options[@]}" -d "${DEVICE}1" "$SERVER"
	ends server 0
	expect_match "$(<"$TMP/client")" '1k +10 +=10'
	carried REQ
}

runs_pyverbs() {
	on "$1"
	server python3 "$here/pyverbs_echo.py" server "$SERVER"
	side client python3 "$here/pyverbs_echo.py" client "$SERVER"
	prints client 'the server says HELLO'
	carried REQ
}

tests=('runs_rping both 2001:db8::2')
if [[ ${ALL_PROGRAMS:-} ]]; then
	for program in rping ucmatose udaddy mckey rdma_client cmtime rstream rcopy \
		'perftest ib_'{write_bw,send_lat} qperf fio fi_pingpong pyverbs; do
		tests+=("runs_$program "{neither,client,server,both})
	done
else
	tests+=('runs_rping '{client,server} runs_{ucmatose,udaddy,mckey,rdma_client,rstream,rcopy}' both')
fi
start_tracing
ktap_main "${tests[@]}"
