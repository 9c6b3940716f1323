# SPDX-License-Identifier: GPL-2.0

TEST_GEN_PROGS := calls events no_memory
TEST_GEN_PROGS_EXTENDED := unplug
TEST_CARGO_PROGS := ib_accord_connections
TEST_PROGS := cli-connect.sh cli-errors.sh cli-output.sh cli-stock.sh examples.sh library.sh
TEST_PROGS += multicast.sh diagnosis.sh namespaces.sh lifecycle.sh

include ../lib.mk
