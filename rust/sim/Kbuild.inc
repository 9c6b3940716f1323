# SPDX-License-Identifier: GPL-2.0

obj-m += ibdevsim.o
$(call rust-bindings, ibdevsim, sim_bindings, rust/sim/bindings, ibdevsim_)
$(call rust-crate, ibdevsim, compat, rust/compat)
$(call rust-crate, ibdevsim, ibdevsim_subnet, rust/sim/subnet)
$(call rust-crate, ibdevsim, provider, rust/sim/provider, sim_bindings compat ibdevsim_subnet)
$(call rust-crate, ibdevsim, ibdevsim, rust/sim/driver, compat provider ibdevsim_subnet)
