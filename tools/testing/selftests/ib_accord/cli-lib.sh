# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Runs commands in the lab's nodes, as an ordinary user, and checks what they print.

NOBODY=(setpriv --reuid=65534 --regid=65534 --clear-groups)
declare -A pids

# A connect's deadline runs while its process opens the device and makes a QP, and if it passes
# meanwhile, the cause is `unanswered`. Multiply by this, since the checkers make that slower.
# shellcheck disable=SC2034 # for the scripts that source this one
SLOWDOWN=$([[ ${LAB_KERNEL:-} == debug ]] && echo 4 || echo 1)

# start NAME NODE COMMAND...: its output goes to $TMP/NAME and $TMP/NAME.err.
start() {
	: >"$TMP/$1"
	ip netns exec "node$2" "${NOBODY[@]}" "${@:3}" >"$TMP/$1" 2>"$TMP/$1.err" &
	pids[$1]=$!
	defer last_lines "$TMP/$1" "$TMP/$1.err"
}

# start_stuck NAME NODE COMMAND...: as `start`, but its first line blocks until `unstick NAME`.
start_stuck() {
	mkfifo "$TMP/$1.pipe"
	exec {stuck}<>"$TMP/$1.pipe"
	printf '%65536s' '' >&"$stuck"
	ip netns exec "node$2" "${NOBODY[@]}" "${@:3}" >"$TMP/$1.pipe" 2>"$TMP/$1.err" {stuck}>&- &
	pids[$1]=$!
	wait_until 60 grep -q pipe_write "/proc/$!/wchan"
}

# Returns when its output has ended.
unstick() {
	exec {unstuck}<"$TMP/$1.pipe" {stuck}>&-
	timeout 120 cat <&"$unstuck" >"$TMP/$1"
}

# As `tail`, without the cost of starting a program under emulation.
last_lines() {
	local file lines

	for file; do
		mapfile -t lines <"$file"
		printf '%s\n' "==> ${file##*/} <==" "${lines[@]:(${#lines[@]} > 20 ? -20 : 0)}"
	done
}

has_ended() {
	! kill -0 "${pids[$1]}" 2>/dev/null
}

# ends NAME STATUS
ends() {
	local status=0

	wait_until 120 has_ended "$1"
	wait "${pids[$1]}" || status=$?
	expect_eq "$status" "$2" "the exit status of $1"
}

# A job in the background may not have made its file yet.
has_printed() {
	[[ -e $TMP/$1 && $(<"$TMP/$1") == *"$2"* ]]
}

# awaits NAME EVENT
awaits() {
	wait_until 60 has_printed "$1" "\"event\":\"$2\""
}

# connect NAME NODE ADDR OPTION...
connect() {
	start "$1" "$2" ibaccord connect --json --port 7471 "${@:3}"
}

# listen NAME NODE OPTION...
listen() {
	start "$1" "$2" ibaccord listen --json --verbose --port 7471 "${@:3}"
	awaits "$1" listening
}

# shows NAME EVENT FILTER EXPECTED: there is one such event, and jq's FILTER gives this.
shows() {
	expect_eq "$(jq -c "select(.event == \"$2\") | [$3]" "$TMP/$1")" "[$4]" "$1's $2: $3"
}

complains() {
	expect_match "$(<"$TMP/$1.err")" "$2" "$1's error"
}

# refuses STATUS REGEX ARGUMENT...
refuses() {
	start cli 1 ibaccord "${@:3}"
	ends cli "$1"
	complains cli "$2"
}

# text_of LENGTH
text_of() {
	printf "%0$1d" 7
}

# Node i has the device ${DEVICE}i, and the interface ${NETDEV}i.
# shellcheck disable=SC2034
if [[ $LAB_FABRIC == ib ]]; then
	DEVICE=sim NETDEV=ib
else
	DEVICE=rxe NETDEV=eth
fi

# member NAME NODE GROUP OPTION...: returns once it has joined.
member() {
	start "$1" "$2" ibaccord join --json --dev "$NETDEV$2" "${@:3}"
	awaits "$1" joined
}

# keep_sending NAME COMMAND...: until NAME ends. A switch learns of a join after the member does.
keep_sending() {
	local deadline=$((SECONDS + 120))

	until has_ended "$1"; do
		((SECONDS <= deadline)) || fail "$1 still waits for: ${*:2}"
		"${@:2}"
		sleep 0.2
	done
	ends "$1" 0
}

# Gives nodes 1 and 2 the interface "big", in a partition whose MTU is Omni-Path's largest.
omni_path_partition() {
	local i quirks

	defer lab-partitions
	lab-partitions 'big=0x7, ipoib, mtu=5 : ALL=full'
	for i in 1 2; do
		quirks=/sys/kernel/config/ibdevsim/sim$i/quirks
		defer eval "echo none >$quirks"
		echo opa_mtu >"$quirks"
		wait_until 120 grep -qrx 0x8007 "/sys/class/infiniband/sim$i/ports/1/pkeys"
		ip -n "node$i" link add big link "ib$i" type ipoib pkey 0x8007
		defer ip -n "node$i" link delete big
		ip -n "node$i" -batch - <<<"address add 198.51.100.$i/24 dev big"$'\nlink set big up'
	done
	wait_until 120 ip netns exec node1 ping -q -c1 -W1 198.51.100.2
}
