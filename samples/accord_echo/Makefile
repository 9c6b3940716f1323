# SPDX-License-Identifier: GPL-2.0
# Builds the sample against an installed ib_accord. It needs the kernel's headers, and no Rust.

KDIR ?= /lib/modules/$(shell uname -r)/build
release = $(shell sed -n 's/^.define UTS_RELEASE "\(.*\)"/\1/p' $(KDIR)/include/generated/utsrelease.h)

# Where the DKMS package puts them.
ACCORD_INCLUDE ?= /usr/include/ib_accord-kernel
ACCORD_SYMVERS ?= /usr/lib/ib_accord/$(release)/Module.symvers

modules clean:
	$(MAKE) -C $(KDIR) M=$(CURDIR) ACCORD_INCLUDE=$(abspath $(ACCORD_INCLUDE)) \
		KBUILD_EXTRA_SYMBOLS=$(abspath $(ACCORD_SYMVERS)) $@

.PHONY: modules clean
