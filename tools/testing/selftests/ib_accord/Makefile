# SPDX-License-Identifier: GPL-2.0

TEST_CARGO_PROGS := ib_accord_connections
TEST_PROGS := cli.sh library.sh

include ../lib.mk
