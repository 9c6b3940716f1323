#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# scripts/try, as a newcomer would use it from a directory of their own.
# shellcheck disable=SC2317 # ktap_main calls the functions
# shellcheck source=lib.sh
. "$(dirname "$0")/lib.sh"
TRY=$PWD/scripts/try

# a_program_from_elsewhere_runs FABRIC
a_program_from_elsewhere_runs() {
	{
		echo '#include "mine.h"'
		cat tools/examples/c/write.c
	} >"$TMP/my program.c"
	echo '#include <ibaccord.h>' >"$TMP/mine.h"
	cd "$TMP"
	capture "$TRY" --fabric "$1" 'my program.c' mine.h -- '{peer}:7000' 'from {node}'
	ended 0
	expect_eq "$(sort <<<"$OUT")" $'node1: from 2\nnode2: from 1'
}

mistakes_are_named_before_a_guest_boots() {
	capture "$TRY" "$TMP/missing.c"
	ended 2 "cannot read '$TMP/missing.c'"
	capture "$TRY" tools/examples/c/write.c node2:7000
	ended 2 'arguments go after --'
	capture "$TRY" --fabric ib
	ended 2 'name a .c file'
	capture "$TRY" --fabric token-ring tools/examples/c/write.c
	ended 2 'roce or ib'
}

ktap_main 'a_program_from_elsewhere_runs '{roce,ib} mistakes_are_named_before_a_guest_boots
