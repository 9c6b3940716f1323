# SPDX-License-Identifier: GPL-2.0

include $(src)/scripts/Kbuild.rust

ccflags-y += -I$(src)/include -I$(src)/include/uapi

obj-m += ib_accord.o
$(call rust-bindings, ib_accord, accord_bindings, rust/bindings, accord_)
$(call rust-crate, ib_accord, compat, rust/compat)
$(call rust-crate, ib_accord, kext, rust/kext, accord_bindings compat)
$(call rust-crate, ib_accord, rdma, rust/rdma, accord_bindings compat kext)
$(call rust-crate, ib_accord, accord_proto, rust/proto)
$(call rust-crate, ib_accord, accord_api, rust/api, accord_proto)
$(call rust-crate, ib_accord, accord_abi, rust/abi, accord_api accord_proto)
$(call rust-crate, ib_accord, ulp, rust/ulp, accord_bindings compat kext rdma \
	accord_abi accord_api accord_proto)
$(call rust-crate, ib_accord, ib_accord, rust/driver, compat kext rdma ulp \
	accord_abi accord_api accord_proto)

# For rust/compat.
ifeq ($(VERSION).$(PATCHLEVEL),7.2)
rustflags-y += --cfg=linux_7_2
endif

ifeq ($(DOC_EXAMPLES),1)
$(call rust-examples, ib_accord, rust/kext rust/rdma, kext rdma)
endif

# The sample, and a caller that tests the rest of the kernel's API.
ifeq ($(SAMPLES),1)
obj-m += samples/accord_echo/accord_echo.o tools/testing/selftests/ib_accord/kapi/accord_test.o
endif

# The simulator is for tests, and is built only on request.
ifeq ($(IBDEVSIM),1)
include $(src)/rust/sim/Kbuild.inc
endif
