# SPDX-License-Identifier: GPL-2.0

TEST_CARGO_PROGS := ib_accord_connections
TEST_PROGS := cli-connect.sh cli-errors.sh cli-output.sh cli-stock.sh examples.sh library.sh
TEST_PROGS += multicast.sh

include ../lib.mk
