#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The largest InfiniBand fabric: OpenSM's HCA and 31 nodes.
# shellcheck disable=SC2317 # ktap_main calls the functions
# shellcheck source=tools/testing/lab/lib.sh
. "$(dirname "$0")/../lib.sh"

all_are_seen_and_no_more_fit() {
	scripts/lab run --fabric ib --nodes 31 -- tools/testing/selftests/run ibdevsim/topology.sh
}

ktap_main all_are_seen_and_no_more_fit
