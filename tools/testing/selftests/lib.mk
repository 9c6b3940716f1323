# SPDX-License-Identifier: GPL-2.0
# The part of kselftest's lib.mk that these tests use. A directory's Makefile sets:
#   TEST_PROGS               scripts
#   TEST_GEN_PROGS           programs, each made from NAME.c
#   TEST_GEN_PROGS_EXTENDED  the same, for helpers that are not tests
#   TEST_CARGO_PROGS         programs of the cargo workspace, which are run from PATH

selfdir := $(patsubst %/,%,$(dir $(abspath $(lastword $(MAKEFILE_LIST)))))
top_srcdir := $(abspath $(selfdir)/../../..)
OUTPUT ?= $(CURDIR)

CFLAGS += -O2 -g -Wall -Wextra -D_GNU_SOURCE -I$(top_srcdir)/include/uapi
generated := $(addprefix $(OUTPUT)/,$(TEST_GEN_PROGS) $(TEST_GEN_PROGS_EXTENDED))
headers := $(wildcard *.h $(selfdir)/*.h $(top_srcdir)/include/uapi/rdma/*.h)

all: $(generated)

$(OUTPUT)/%: %.c $(headers) Makefile
	$(LINK.c) $< $(LDLIBS) -o $@

emit_tests:
	@for test in $(TEST_GEN_PROGS) $(TEST_CARGO_PROGS) $(TEST_PROGS); do echo $$test; done

run_tests: all
	@PATH=$(OUTPUT):$(top_srcdir)/target/release:$$PATH $(selfdir)/run $(notdir $(CURDIR))

clean:
	$(RM) $(generated)

.PHONY: all emit_tests run_tests clean
