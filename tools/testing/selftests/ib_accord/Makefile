# SPDX-License-Identifier: GPL-2.0

TEST_GEN_PROGS := framing calls events compat c_library c_ending c_layout c_workers
TEST_GEN_PROGS += c_threads c_crowd c_own
TEST_GEN_PROGS_EXTENDED := unplug racer flood
TEST_CARGO_PROGS := ib_accord_connections
TEST_PROGS := cli-connect.sh cli-errors.sh cli-output.sh cli-stock.sh examples.sh library.sh
TEST_PROGS += cli-options.sh doctor.sh
TEST_PROGS += multicast.sh diagnosis.sh namespaces.sh lifecycle.sh cli-bench.sh limits.sh
TEST_PROGS += races.sh tracing.sh idle.sh python.py kernel.sh operators.sh

TEST_PROGS += advice.sh quirks.sh
TEST_GEN_PROGS_EXTENDED += quirks

TEST_PROGS += run.sh run-programs.sh
TEST_GEN_PROGS_EXTENDED += rdmacm_calls rdmacm_process

# Debian's kernel cannot be made to fail allocations. On any other, a skip is reported.
ifeq ($(LAB_KERNEL),stock)
TEST_GEN_PROGS_EXTENDED += no_memory
else
TEST_GEN_PROGS += no_memory
endif

include ../lib.mk

# Where `make tools` has put the library.
TOOLS ?= $(top_srcdir)/build/tools

$(OUTPUT)/compat: CFLAGS += -m32
$(OUTPUT)/quirks: CFLAGS += -shared -fPIC

with_library := $(addprefix $(OUTPUT)/,c_library c_ending c_layout c_workers c_threads c_crowd c_own)
$(with_library): CFLAGS += -I$(top_srcdir)/include
$(with_library): LDLIBS += -L$(TOOLS) -Wl,-rpath,$(TOOLS) -libaccord -libverbs -pthread
$(with_library): $(top_srcdir)/include/ibaccord.h
$(OUTPUT)/c_ending: LDLIBS += -lrdmacm
$(OUTPUT)/rdmacm_calls $(OUTPUT)/rdmacm_process: LDLIBS += -lrdmacm -libverbs
