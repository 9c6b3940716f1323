# SPDX-License-Identifier: GPL-2.0
# Tells the story of scripts/demo from both nodes' events, and checks that it adds up.

def pad($width): . + " " * ([$width - length, 1] | max);

def story:
	if .says then .says
	elif .error then empty
	elif .step == "offer" then "sends a request (REQ) that offers its queue pair, QP \(.qpns[0])"
	elif .step == "called" then "gets the other REQ, compares GUIDs, and gives way"
	elif .step == "accept" then "replies (REP) with a fresh one, QP \(.qpns[0])"
	elif .step == "replied" then "gets the REP, so its own request stands"
	elif .step == "ready" then "confirms (RTU)"
	elif .event == "up" then "is up, \(.role): QP \(.qpns[0]) to QP \(.peer_qpns[0]); the peer says \(.data | tojson)"
	elif .event == "ping" then "has sent \(.pings) messages over the QP, and checked their echoes"
	elif .event == "down" then "is down, having echoed \(.echoed) messages of the peer's"
	else empty
	end;

sort_by(.time)
| map(select(.event == "up")) as $up
| ($up | map({(.role): .}) | add) as {$active, $passive}
| first(.[] | select(.step == "offer" and .node == $passive.node)).qpns[0] as $spent
| first(.[] | select(.step == "offer")).time as $start
| if ($up | length == 2 and all(.crossed))
	and $active.guid > $passive.guid
	and $active.qpns == $passive.peer_qpns and $passive.qpns == $active.peer_qpns
	and map(select(.event == "down") | .answered, .echoed) == [range(4) | $pings]
  then . else error("the events do not add up") end
| "",
  (.[] | ((.time - $start) * 1000 | round | tostring) as $ms
	| "\(" " * (7 - ($ms | length)))\($ms) ms  \(.node | pad(8))\(story)"),
  "",
  "Two connects gave one connection, and data went both ways over it.",
  "",
  "\($active.node) won because its adapter has the larger GUID. Each side saw that for itself:",
  "  \($active.node)  \($active.guid)  active: its request was used",
  "  \($passive.node)  \($passive.guid)  passive: its request was dropped, which is no error",
  "\($passive.node) left QP \($spent) unused, so that a late copy of its request can do no harm.",
  ""
