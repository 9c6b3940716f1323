#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# usage: clone.sh STAGE
# In the lab's root, installs the last commit from a clone into STAGE/clone, and with cargo into
# STAGE/cargo.
set -euo pipefail

# Cargo would take the clone's output for that of the checkout, which may differ.
export CARGO_TARGET_DIR=/build/cargo-clone

git config --global --add safe.directory '*'
git clone --quiet file:///src /tmp/clone
make -C /tmp/clone -j"$(nproc)" modules tools
make -C /tmp/clone install DESTDIR="$1/clone" PREFIX=/opt/accord
strip --strip-debug -o "$1/clone/ib_accord.ko" /tmp/clone/build/ib_accord.ko
cargo install --locked --git file:///src --root "$1/cargo" ibaccord-cli
