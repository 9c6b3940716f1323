# SPDX-License-Identifier: GPL-2.0

KDIR ?= /lib/modules/$(shell uname -r)/build
MO ?= build

# Rust modules need the toolchain that built the kernel.
toolchain = $(if $(LLVM),,$(shell grep -qsx CONFIG_LD_IS_LLD=y $(KDIR)/.config && echo LLVM=1))
kbuild = $(MAKE) -C $(KDIR) M=$(CURDIR) MO=$(abspath $(MO)) $(toolchain)

modules:
	@RUSTC='$(RUSTC)' BINDGEN='$(BINDGEN)' scripts/check-kdir '$(KDIR)'
	@mkdir -p $(MO)
	@$(kbuild) modules

modules_install:
	@$(kbuild) modules_install

rust-analyzer: modules
	@$(kbuild) rust-analyzer
	@python3 scripts/rust-project.py $(MO)

tools:
	@$(MAKE) --no-print-directory -C tools

install:
	@$(MAKE) --no-print-directory -C tools install

deb:
	@scripts/package/deb

demo:
	@scripts/lab run -- sh -c 'scripts/demo && scripts/demo-keepalive && scripts/demo-run'
	@scripts/lab run --fabric ib -- scripts/demo-multicast

check:
	@scripts/check

check-selftests:
	@scripts/check selftests

check-debug:
	@scripts/check --kernel debug selftests guests lab-debug

check-7.2:
	@ACCORD_LAB_LINUX=7.2 scripts/check selftests

check-lab:
	@scripts/check lab lab-slow

check-install:
	@scripts/check install

check-races:
	@scripts/check --kernel debug races

check-soak:
	@scripts/check dying soak

check-soak-debug:
	@scripts/check --kernel debug soak

check-programs:
	@scripts/check programs

check-quirks:
	@scripts/check quirks

check-threads:
	@scripts/check threads

check-compat:
	@scripts/check compat

fuzz:
	@scripts/fuzz

bench:
	@scripts/bench

lint:
	@scripts/lint

clean:
	rm -rf build target
	scripts/lab clean

help:
	@echo 'In the lab, which sets itself up (see Documentation/lab.md):'
	@echo '  demo             in a guest, two nodes connect at once, one dies, and multicast bypasses IPoIB'
	@echo '  check            lint, host tests, and most of the selftests on the stock kernel'
	@echo '  check-selftests  all of the selftests on the stock kernel'
	@echo '  check-debug      the selftests on a kernel with KASAN, lockdep and kmemleak'
	@echo '  check-7.2        the selftests on Linux 7.2'
	@echo '  check-lab        the tests of the lab itself, the slow ones too'
	@echo '  check-install    install the packages in a new root, boot it, use them and purge them'
	@echo '  check-races      ten minutes of racing calls, on the debug kernel'
	@echo '  check-soak       dying peers at full size, and twenty minutes of faults under 16 ranks'
	@echo '  check-soak-debug five minutes of those faults under 6 ranks, on the debug kernel'
	@echo '  check-programs   rping, perftest, fio and others under ibaccord run, and random calls beside stock'
	@echo '  check-quirks     the connection and multicast tests, on verbs that behave as real HCAs do'
	@echo '  check-threads    eight threads in one context of the C library, under helgrind'
	@echo '  check-compat     the released programs, on this module and against these programs'
	@echo '  fuzz             ten minutes of cargo-fuzz on each parser'
	@echo '  bench            ours against librdmacm; results in build/bench'
	@echo '  deb              packages for Debian 13, in build/deb'
	@echo '  lint             formatting and static checks'
	@echo 'For a kernel of your own, with KDIR=TREE (default: the running kernel):'
	@echo '  modules          build/ib_accord.ko, and ibdevsim.ko with IBDEVSIM=1 (the default target)'
	@echo '  modules_install  install what was built'
	@echo '  rust-analyzer    build/rust-project.json, for the crates that only Kbuild builds'
	@echo 'With the cargo and cc of this host:'
	@echo '  tools            the command, the C library and the examples'
	@echo '  install          install those, with PREFIX (/usr/local) and DESTDIR'
	@echo 'Also:'
	@echo '  clean            remove build output, but not the lab'

.PHONY: modules modules_install tools install deb demo check check-debug check-lab check-install
.PHONY: check-7.2 check-races check-soak check-soak-debug check-programs check-quirks
.PHONY: check-selftests check-threads check-compat
.PHONY: fuzz bench lint rust-analyzer clean help
