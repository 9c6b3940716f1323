# SPDX-License-Identifier: GPL-2.0

TEST_GEN_PROGS := rc ud rings
TEST_GEN_PROGS_EXTENDED := reach
TEST_PROGS := topology.sh programs.sh ipoib.sh faults.sh quirks.sh recovery.sh
LDLIBS += -libverbs

include ../lib.mk
