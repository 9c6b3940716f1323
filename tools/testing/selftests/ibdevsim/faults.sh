#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The fault rules, and the counts and log that show what they did.
# shellcheck disable=SC2317 # ktap_main calls the functions
# shellcheck source=tools/testing/selftests/ibdevsim/lib.sh
. "$(dirname "$0")/lib.sh"

# A query that nothing else on the fabric makes: the SA's ClassPortInfo.
QUERY='class=0x03 attr=0x0001'

# shellcheck disable=SC2120 # expect_fail passes the argument
query() {
	saquery -C sim1 -t "${1:-${DEADLINE}000}" ClassPortInfo
}

# rule NODE TEXT
rule() {
	defer eval "echo clear >$CONFIG/sim$1/faults"
	echo "$2" >"$CONFIG/sim$1/faults"
}

# count NODE sent|received
count() {
	sed -n "s/^$QUERY.* $2=\([0-9]*\).*/\1/p" "$DEBUG/sim$1/mads" | grep . || echo 0
}

# logged FIELD REGEX: that field of each line of the log that matches.
logged() {
	grep -E "$2" "$DEBUG/gsi.log" | sed -E "s/(.* |^)$1=([^ ]*).*/\2/" | paste -sd ' '
}

arrived() {
	(($(count 0 received) == $1))
}

drop_takes_the_chosen_mads() {
	local sent received

	sent=$(count 1 sent) received=$(count 0 received)
	rule 1 "drop $QUERY skip=1 count=1"
	rule 2 "drop $QUERY"
	query
	expect_fail query 300
	query
	expect_eq "$(count 1 sent)" $((sent + 3))
	expect_eq "$(count 0 received)" $((received + 2))
	expect_eq "$(<"$CONFIG/sim1/faults")" "drop $QUERY skip=1 count=1 hits=1"
	expect_eq "$(<"$CONFIG/sim2/faults")" "drop $QUERY hits=0"
	rule 2 "only duplicate $QUERY"
	expect_match "$(<"$CONFIG/sim2/faults")" "^duplicate [^"$'\n'"]*\$"
}

duplicate_arrives_twice() {
	local received

	received=$(count 0 received)
	rule 1 "duplicate ms=200 $QUERY"
	query
	wait_until "$DEADLINE" arrived $((received + 2))
}

delay_holds_a_mad_back() {
	local times

	rule 1 "delay ms=1000 $QUERY"
	echo >"$DEBUG/gsi.log"
	query
	expect_eq "$(logged fault 'class=0x03 .* attr=0x0001')" "delay none"
	read -ra times <<<"$(logged us 'class=0x03 .* attr=0x0001')"
	((times[1] - times[0] >= 1000000)) || fail "the answer came too soon: ${times[*]}"
}

log_holds_cm_messages() {
	local mads

	rule 2 'duplicate attr=req count=1'
	on 1 ucmatose -p 7777 &
	wait_until "$DEADLINE" cm_listens 1
	echo >"$DEBUG/gsi.log"
	on 2 ucmatose -p 7777 -s 192.0.2.1
	wait $!
	expect_match "$(logged attr 'from=sim2 .* class=0x07')" '^0x0010 0x0014 '
	expect_match "$(grep 'attr=0x0010' "$DEBUG/gsi.log")" \
		"from=sim2 to=sim1 slid=$(lid 2) dlid=$(lid 1) pkey=0xffff fault=duplicate "
	mads=$(logged mad 'class=0x07 .* attr=0x0010')
	expect_eq "${#mads}" 512
	# The Service ID of rdma_cm's TCP port 7777, and the caller's CA GUID.
	expect_eq "${mads:64:32}" 0000000001061e610200000000010300
}

bad_rules_change_nothing() {
	local text

	rule 1 'drop class=0x33'
	for text in '' explode 'drop class=256' 'delay attr=req' 'drop percent=101' $'drop \xff'; do
		expect_fail eval "echo ${text@Q} >$CONFIG/sim1/faults"
	done
	expect_eq "$(<"$CONFIG/sim1/faults")" 'drop class=0x33 hits=0'
	expect_fail eval "echo sideways >$CONFIG/sim1/link"
	expect_eq "$(<"$CONFIG/sim1/link")" up

	for _ in {2..16}; do
		echo 'drop class=0x33' >"$CONFIG/sim1/faults"
	done
	expect_match "$({ echo drop >"$CONFIG/sim1/faults"; } 2>&1)" 'No space left'
}

ktap_main drop_takes_the_chosen_mads duplicate_arrives_twice delay_holds_a_mad_back \
	log_holds_cm_messages bad_rules_change_nothing
