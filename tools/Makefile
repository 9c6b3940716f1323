# SPDX-License-Identifier: GPL-2.0 OR MIT
# User space: the command, the C library, the examples and the manual's pages.

top := $(abspath ..)
O ?= $(top)/build/tools
CARGO ?= cargo
CARGO_TARGET_DIR ?= $(top)/target
OBJCOPY ?= objcopy
CFLAGS ?= -O2 -g

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
UDEVDIR ?= $(PREFIX)/lib/udev/rules.d

export CARGO_TARGET_DIR
release := $(CARGO_TARGET_DIR)/release
version := $(shell sed -n 's/^version = "\(.*\)"/\1/p' $(top)/Cargo.toml)
soname := libibaccord.so.1
library := $(soname).$(version)
preload := $(release)/libibaccord_preload.so
map := libibaccord/c/libibaccord.map
headers := $(top)/include/ibaccord.h $(top)/include/uapi/rdma/ib_accord.h
compile = $(LINK.c) -Wall -Wextra -I$(top)/include -I$(top)/include/uapi -o $@ $<

overview := $(O)/man3/libibaccord.3
examples := $(patsubst examples/c/%.c,$(O)/bin/accord-c-%,$(wildcard examples/c/*.c))
benchmarks := $(patsubst bench/%.c,$(O)/bin/accord-bench-%,$(wildcard bench/*.c))

all: $(release)/ibaccord $(preload) $(O)/libibaccord.so $(O)/libibaccord.a $(examples) $(overview)

benchmarks: $(benchmarks)

# After `make` as yourself, `sudo make install` needs no cargo.
$(release)/ibaccord $(release)/libibaccord_c.a $(preload) &: $(if $(filter install,$(MAKECMDGOALS)),,FORCE)
	@$(CARGO) build --release --locked -p ibaccord-cli -p ibaccord-c -p ibaccord-preload -p ibaccord-examples

# One object with only our own symbols. Those of Rust, and its stand-ins for ibv_*, stay inside.
$(O)/ibaccord.o: $(release)/libibaccord_c.a $(map)
	@mkdir -p $(O)/bin
	@$(LD) -r --gc-sections --force-group-allocation -o $@.all \
		$$(sed -n 's/^\s*\(ibaccord_.*\);/--require-defined=\1/p' $(map)) $<
	@$(OBJCOPY) --wildcard --keep-global-symbol='ibaccord_*' --strip-debug \
		--remove-section=.llvmbc --remove-section=.llvmcmd $@.all $@
	@rm $@.all

$(O)/libibaccord.a: $(O)/ibaccord.o
	@$(AR) rcsD $@ $<

# It is never unloaded, since threads may hold its last error.
$(O)/libibaccord.so: $(O)/ibaccord.o
	@$(CC) $(LDFLAGS) -shared -Wl,-soname,$(soname),--version-script,$(map),-z,defs,-z,nodelete \
		-o $(O)/$(library) $< -ldl -lpthread
	@ln -sf $(library) $(O)/$(soname)
	@ln -sf $(soname) $@

$(O)/bin/accord-c-%: examples/c/%.c $(headers) | $(O)/libibaccord.so
	@$(compile) -L$(O) -libaccord -libverbs -pthread

# The page of each function is written beside it.
$(overview): libibaccord/c/man-pages.pl $(top)/include/ibaccord.h $(top)/Cargo.toml
	@rm -rf $(@D) && mkdir -p $(@D)
	@perl $< $(top)/include/ibaccord.h $(version) $(@D)

$(O)/bin/accord-bench-%: bench/%.c $(wildcard bench/*.h) $(headers) | $(O)/libibaccord.so
	@$(compile) -D_GNU_SOURCE -L$(O) -libaccord -lrdmacm -libverbs

docs := $(DESTDIR)$(DATADIR)/doc/ibaccord
completion = install -d $(dir $(DESTDIR)$(DATADIR)/$2) && \
	$(release)/ibaccord completions $1 >$(DESTDIR)$(DATADIR)/$2

install: all
	install -D -t $(DESTDIR)$(BINDIR) $(release)/ibaccord
	install -D -m 644 -t $(DESTDIR)$(LIBDIR) $(O)/$(library) $(O)/libibaccord.a $(preload)
	cp -P $(O)/$(soname) $(O)/libibaccord.so $(DESTDIR)$(LIBDIR)
	install -D -m 644 -t $(DESTDIR)$(INCLUDEDIR) $(top)/include/ibaccord.h
	install -D -m 644 -t $(DESTDIR)$(INCLUDEDIR)/rdma $(top)/include/uapi/rdma/ib_accord.h
	install -d $(DESTDIR)$(LIBDIR)/pkgconfig $(DESTDIR)$(DATADIR)/man/man1
	sed 's|@LIBDIR@|$(LIBDIR)|; s|@INCLUDEDIR@|$(INCLUDEDIR)|; s|@VERSION@|$(version)|' \
		libibaccord/c/libibaccord.pc.in >$(DESTDIR)$(LIBDIR)/pkgconfig/libibaccord.pc
	install -D -m 644 -t $(DESTDIR)$(UDEVDIR) $(top)/scripts/package/90-ib-accord.rules
	$(release)/ibaccord man-pages $(DESTDIR)$(DATADIR)/man/man1
	install -D -m 644 -t $(DESTDIR)$(DATADIR)/man/man3 $(O)/man3/*.3
	$(call completion,bash,bash-completion/completions/ibaccord)
	$(call completion,zsh,zsh/site-functions/_ibaccord)
	$(call completion,fish,fish/vendor_completions.d/ibaccord.fish)
	install -D -m 644 -t $(docs) $(top)/README.md
	install -D -m 644 -t $(docs)/Documentation $(top)/Documentation/*
	install -D -m 644 -t $(docs)/examples examples/c/*.c

.PHONY: all benchmarks install FORCE
