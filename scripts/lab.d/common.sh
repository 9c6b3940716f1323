# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034 # the other parts use the variables
# Where the lab keeps things, and how its set-up steps run.

CACHE=$(realpath -m "${ACCORD_LAB_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/ib_accord}")
PARTS=$CHECKOUT/scripts/lab.d
SUITE=trixie
ROOT=$CACHE/root-$SUITE

# The status of a run that the lab itself failed, as for timeout(1) and env(1).
LAB_FAILED=125

say() {
	printf 'lab: %s\n' "$*" >&2
}

# die LINE...
die() {
	say "$1"
	shift
	(($# == 0)) || printf '     %s\n' "$@" >&2
	exit "$LAB_FAILED"
}

# A short key for the text on standard input.
digest() {
	sha256sum | cut -c1-12
}

BUILD=$CACHE/build/$(basename "$CHECKOUT" | tr -cd '[:alnum:]_.-')-$(digest <<<"$CHECKOUT")

# locked LOCK COMMAND...: the lock dies with its holder, so an interrupt leaves none behind.
locked() {
	local lock=$1 fd
	shift
	mkdir -p "$(dirname "$lock")"
	exec {fd}>"$lock"
	if ! flock -n "$fd"; then
		say "waiting for another lab run ($(basename "$lock" .lock))"
		flock "$fd"
	fi
	"$@"
	exec {fd}>&-
}

# once STAMP COMMAND...: runs a set-up step unless it has been run to its end before.
once() {
	[[ -e $1 ]] || locked "$1.lock" once_locked "$@"
}

once_locked() {
	[[ ! -e $1 ]] || return 0
	"${@:2}"
	touch "$1"
}

# step TITLE COMMAND...: logs a long command, showing its latest line now and then.
step() {
	local title=$1 log start=$SECONDS ticker status
	shift
	mkdir -p "$CACHE/logs"
	log=$CACHE/logs/${title//[^[:alnum:].]/-}.log
	say "$title"
	(
		# Waiting in `read` leaves no child to outlive the ticker and hold its locks.
		exec {idle}<> <(:)
		while ! read -rt 15 -u "$idle" && kill -0 $$ 2>/dev/null; do
			say "  $((SECONDS - start)) s: $(tail -n 1 "$log" | tr -d '\r' | cut -c1-90)"
		done
	) &
	ticker=$!
	set +e
	(
		set -e
		"$@"
	) >"$log" 2>&1 </dev/null
	status=$?
	set -e
	kill "$ticker"
	wait "$ticker" 2>/dev/null || true
	if ((status)); then
		tail -n 20 "$log" >&2
		die "failed: $title" "The whole log is $log." "The next run goes on from this step."
	fi
}
