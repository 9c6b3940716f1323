# SPDX-License-Identifier: GPL-2.0

TEST_GEN_PROGS := calls events no_memory compat c_library
TEST_GEN_PROGS_EXTENDED := unplug racer flood
TEST_CARGO_PROGS := ib_accord_connections
TEST_PROGS := cli-connect.sh cli-errors.sh cli-output.sh cli-stock.sh examples.sh library.sh
TEST_PROGS += multicast.sh diagnosis.sh namespaces.sh lifecycle.sh cli-bench.sh limits.sh
TEST_PROGS += races.sh

include ../lib.mk

# Where `make tools` has put the library.
TOOLS ?= $(top_srcdir)/build/tools

$(OUTPUT)/compat: CFLAGS += -m32
$(OUTPUT)/c_library: CFLAGS += -I$(top_srcdir)/include
$(OUTPUT)/c_library: LDLIBS += -L$(TOOLS) -Wl,-rpath,$(TOOLS) -libaccord -libverbs
$(OUTPUT)/c_library: $(top_srcdir)/include/ibaccord.h
