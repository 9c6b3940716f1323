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

demo:
	@scripts/lab run -- scripts/demo
	@scripts/lab run --fabric ib -- scripts/demo-multicast

check:
	@scripts/check

check-debug:
	@scripts/check --kernel debug selftests guests lab-debug

check-lab:
	@scripts/check lab lab-slow

lint:
	@scripts/lint

clean:
	rm -rf build target
	scripts/lab clean

help:
	@echo 'In the lab, which sets itself up (see Documentation/lab.md):'
	@echo '  demo             in a guest, two nodes connect at once; then multicast bypasses IPoIB'
	@echo '  check            lint, host tests, and the selftests on the stock kernel'
	@echo '  check-debug      the selftests on a kernel with KASAN, lockdep and kmemleak'
	@echo '  check-lab        the tests of the lab itself, the slow ones too'
	@echo '  lint             formatting and static checks'
	@echo 'For a kernel of your own, with KDIR=TREE (default: the running kernel):'
	@echo '  modules          build/ib_accord.ko, and ibdevsim.ko with IBDEVSIM=1 (the default target)'
	@echo '  modules_install  install what was built'
	@echo 'Also:'
	@echo '  clean            remove build output, but not the lab'

.PHONY: modules modules_install demo check check-debug check-lab lint clean help
