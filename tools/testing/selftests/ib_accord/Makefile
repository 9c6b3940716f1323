# SPDX-License-Identifier: GPL-2.0

TEST_PROGS := cli.sh

include ../lib.mk
