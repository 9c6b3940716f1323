#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The trace events of CM messages and SA queries, and the ids that tie them together.
# shellcheck disable=SC2317 # ktap_main calls the functions
here=$(dirname "$0")
# shellcheck source=../ktap.sh
. "$here/../ktap.sh"
# shellcheck source=cli-lib.sh
. "$here/cli-lib.sh"
# shellcheck source=lose.sh
. "$here/lose.sh"

INSTANCE=/sys/kernel/tracing/instances/ib_accord_tracing

start_tracing() {
	mkdir "$INSTANCE"
	defer rmdir "$INSTANCE"
	defer cat "$INSTANCE/trace"
	# All CPUs share this clock, so an answer never comes before its question.
	echo global >"$INSTANCE/trace_clock"
	echo 1 >"$INSTANCE/events/ib_accord/enable"
}

# traced REGEX: the last event that matches it is in BASH_REMATCH.
traced() {
	local line

	line=$(grep -E " ib_accord_$1" "$INSTANCE/trace") && [[ ${line##*$'\n'} =~ $1 ]]
}

# life_of LOCAL_ID: its messages and events, less those that depend on timing.
life_of() {
	sed -En "/MRA|TIMEWAIT_EXIT/d
		s/.* ib_accord_cm_([a-z]+): .* local_id=$1 .*(message|event)=(\w+).*/\1:\3/p" "$INSTANCE/trace" |
		xargs
}

qpn_of() {
	jq 'select(.event == "up").qpns[0]' "$TMP/$1"
}

a_connection_can_be_followed() {
	local ours theirs context service

	start_tracing
	listen server 2 --count 1
	connect client 1 192.0.2.2 --no-greeting --hold 600
	awaits client up
	awaits server up
	kill -KILL "${pids[client]}"
	ends client 137
	wait_until 120 has_ended server

	traced 'cm_send: context=(\w+) local_id=(\w+) remote_id=(\w+) message=RTU service_id=(0x\w+)'
	read -r context ours theirs service <<<"${BASH_REMATCH[*]:1}"
	wait_until 120 traced "cm_destroy: .* local_id=$ours "
	expect_match "$(life_of "$ours")" '^send:REQ recv:REP_RECEIVED send:RTU send:DREQ (recv:DREP_RECEIVED )?destroy:none$'
	expect_match "$(life_of "$theirs")" \
		'^recv:REQ_RECEIVED send:REP recv:(RTU_RECEIVED|USER_ESTABLISHED) recv:DREQ_RECEIVED send:DREP destroy:none$'

	traced "cm_send: .*=$ours remote_id=0 message=REQ service_id=$service qpn=$(qpn_of client) "
	traced "cm_recv: context=(0x)?0 local_id=$theirs remote_id=$ours event=REQ_RECEIVED service_id=$service qpn=$(qpn_of client) "
	traced "cm_send: .*=$theirs remote_id=$ours message=REP .* qpn=$(qpn_of server) "
	traced "cm_recv: .*=$ours remote_id=$theirs event=REP_RECEIVED .* qpn=$(qpn_of server) "

	traced 'state: file=(\w+) handle=(\w+) object=CONN state=REQUESTING'
	expect_eq "$((context))" "$((BASH_REMATCH[1] << 32 | BASH_REMATCH[2] & 0xffffff))" "the context"
}

a_reject_shows_its_reason() {
	start_tracing
	listen server 2 --reject no --count 1
	connect client 1 192.0.2.2
	ends client 1
	ends server 0
	traced 'cm_send: .* remote_id=(\w+) message=REJ .* status=28$'
	traced "cm_recv: .* local_id=${BASH_REMATCH[1]} .* event=REJ_RECEIVED .* status=28\$"
}

an_unanswered_message_times_out() {
	start_tracing
	lose rep
	listen server 2 --count 1
	connect client 1 192.0.2.2 --cm-timeout 17 --cm-retries 1
	wait_until 120 traced 'cm_timeout: (context=\w+ local_id=\w+) event=REP_ERROR status=RESP_TIMEOUT_ERR'
	traced "cm_send: ${BASH_REMATCH[1]} .* message=REP "
}

a_lookup_can_be_followed() {
	local ours theirs qpn

	start_tracing
	KTAP_ONLY='datagrams_follow.*Native.*ipv4' ib_accord_connections
	traced 'cm_send: .* local_id=(\w+) remote_id=(\w+) message=SIDR_REP .* qpn=([1-9]\w*) status=0$'
	read -r theirs ours qpn <<<"${BASH_REMATCH[*]:1}"
	expect_eq "$(life_of "$ours")" "send:SIDR_REQ recv:SIDR_REP_RECEIVED destroy:none"
	expect_eq "$(life_of "$theirs")" "recv:SIDR_REQ_RECEIVED send:SIDR_REP destroy:none"
	traced "cm_recv: .* local_id=$ours .* qpn=$qpn status=0\$"
}

a_path_query_shows_its_result() {
	local sgid dgid dlid

	start_tracing
	start route 1 ibaccord resolve --json 192.0.2.2 --fresh
	ends route 0
	read -r sgid dgid dlid < <(jq -r '"\(.sgid) \(.dgid) \(.dlid)"' "$TMP/route")
	traced "sa_path: (query=\w+) error=0 sgid=$sgid dgid=$dgid dlid=0 "
	traced "sa_path_done: ${BASH_REMATCH[1]} error=0 sgid=$sgid dgid=$dgid dlid=$dlid "
}

a_failed_path_query_shows_its_error() {
	start_tracing
	start route 1 ibaccord resolve gid:fe80::dead --from "gid:$(</sys/class/infiniband/sim1/ports/1/gids/0)" \
		--deadline 600
	wait_until 120 traced 'sa_path: (query=\w+) .* dgid=fe80::dead '
	wait_until 120 traced "sa_path_done: ${BASH_REMATCH[1]} error=-[0-9]+ sgid=:: dgid=:: "
}

a_membership_can_be_followed() {
	local query mgid

	start_tracing
	member group 1 239.1.2.10 --hold 0.1
	ends group 0
	traced 'sa_join: (query=\w+) error=0 .* (mgid=\S+:f01:20a) mlid=(0x)?0 .* join_state=0x1$'
	query=${BASH_REMATCH[1]} mgid=${BASH_REMATCH[2]}
	traced "sa_join_done: $query error=0 .* $mgid mlid=0xc... "
	traced "sa_leave: $query .* $mgid "
}

tests=(a_connection_can_be_followed a_reject_shows_its_reason an_unanswered_message_times_out
	a_lookup_can_be_followed)
[[ $LAB_FABRIC != ib ]] ||
	tests+=(a_path_query_shows_its_result a_failed_path_query_shows_its_error a_membership_can_be_followed)
ktap_main "${tests[@]}"
