#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# usage: pip.sh [STAGE]
# In the lab's root, installs the last commit with pip: from a clone, and from a git URL. Prints KTAP.
# What was installed is copied to STAGE/clone and STAGE/git.
# shellcheck disable=SC2317 # ktap_main calls the functions
cd "$(dirname "$(realpath "$0")")/../../.." || exit
# shellcheck source=tools/testing/selftests/ktap.sh
. tools/testing/selftests/ktap.sh

STAGE=${1:-/tmp/stage} VENV=/tmp/venv CLONE=/tmp/clone
# Cargo would take the clone's output for that of the checkout, which may differ.
export CARGO_TARGET_DIR=/build/cargo-clone

# pip_installs NAME REQUIREMENT
pip_installs() {
	local site version

	cd "$CLONE"
	version=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
	"$VENV/bin/pip" install "$2"
	defer "$VENV/bin/pip" uninstall --yes ibaccord
	cd "$TMP"
	expect_eq "$("$VENV/bin/python" -c 'import ibaccord; print(ibaccord.__version__)')" "$version"
	site=$(echo "$VENV"/lib/python3*/site-packages)
	grep '^Tag: cp310-abi3-' "$site/ibaccord-$version.dist-info/WHEEL"
	ls "$site"/ibaccord/{py.typed,_native.pyi}
	mkdir -p "$STAGE/$1"
	cp -r "$site/ibaccord" "$STAGE/$1"
}

git config --global --add safe.directory '*'
git clone --quiet file:///src "$CLONE" || exit
python3 -m venv "$VENV" || exit
ktap_main 'pip_installs clone .' 'pip_installs git git+file:///src'
