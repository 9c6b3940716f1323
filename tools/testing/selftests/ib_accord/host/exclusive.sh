#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# namespaces.sh in the RDMA core's exclusive mode, which can be chosen only while there is no
# other namespace: so in a guest with no nodes.
# shellcheck disable=SC2317,SC2016 # ktap_main calls the functions; the guest expands the quoted text
# shellcheck source=tools/testing/lab/lib.sh
. "$(dirname "$0")/../../../lab/lib.sh"

namespaces_own_their_devices_on_both_fabrics() {
	scripts/lab run --kernel "${LAB_KERNEL:-stock}" --fabric ib --nodes 0 -- bash -ec '
		rdma system set netns exclusive
		modprobe rdma_rxe
		for LAB_FABRIC in ib roce; do
			env -u KTAP_ONLY tools/testing/selftests/ib_accord/namespaces.sh
		done'
}

ktap_main namespaces_own_their_devices_on_both_fabrics
