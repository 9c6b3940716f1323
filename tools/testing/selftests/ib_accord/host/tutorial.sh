#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Runs the commands of the tutorial in a new guest, and looks for the output that it shows.
# shellcheck disable=SC2317 # ktap_main calls the functions
cd "$(dirname "$0")/../../../../.." || exit
# shellcheck source=tools/testing/selftests/ktap.sh
. tools/testing/selftests/ktap.sh

# blocks LANGUAGE
blocks() {
	sed -n "/^\`\`\`$1\$/,/^\`\`\`\$/{/^\`\`\`/!p}" Documentation/tutorial.md
}

the_tutorial_does_what_it_says() {
	local line count=0

	# The first command starts the guest.
	expect_eq "$(blocks sh | head -n 1)" 'scripts/lab shell'
	blocks sh | tail -n +2 >"$TMP/script"
	scripts/lab run --kernel "${LAB_KERNEL:-stock}" --timeout 600 --script "$TMP/script" 2>&1 |
		tr -s ' ' | tee "$TMP/output"
	expect_eq "${PIPESTATUS[0]}" 0 "the guest's status"
	# Three dots stand for any text.
	while read -r line; do
		grep -q -- "${line//.../.*}" "$TMP/output" || fail "nothing printed: $line"
		((++count))
	done < <(blocks text | tr -s ' ')
	((count > 0))
}

ktap_main the_tutorial_does_what_it_says
