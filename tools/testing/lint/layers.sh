#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Each rule of scripts/check-layers, on a small crate.
# shellcheck disable=SC2317,SC2016 # ktap_main calls the functions; the backquotes are the messages' own
# shellcheck source=tools/testing/lab/lib.sh
. "$(dirname "$0")/../lab/lib.sh"

checker=$PWD/scripts/check-layers

# write FILE LINE...
write() {
	mkdir -p "$(dirname "$TMP/c/$1")"
	printf '%s\n' "${@:2}" >"$TMP/c/$1"
}

# A crate that passes: `top`, over `left` and `right`, over `low`, whose children are `a` and `b`.
crate() {
	write layers '# Top first.' top '' 'left right # peers' low 'only abi: top'
	write lib.rs 'mod top;' 'mod left;' 'pub mod right;' 'mod low;' 'use other as x;' 'pub use low::Low;' \
		'struct Root;'
	write top.rs 'use crate::{left::Left, low::{a::A, Low}, right};' 'use abi::Request;'
	write left.rs 'use crate::{right::Right, x::Thing};'
	write right/mod.rs 'fn f() { super::low::g() }'
	write low.rs 'pub mod a;' 'mod b;' 'pub use self::{a::A, b::B};' 'pub struct Low;'
	write low/a.rs 'use super::{b::B, Low};'
	write low/b.rs 'use crate::low::Low;'
}

# says [LINE...]: all that the checker must print. It must fail if that is anything.
says() {
	capture env -C "$TMP" "$checker" c
	expect_eq "$ERR" "$(printf '%s\n' "$@")" "the report"
	ended $(($# > 0))
}

downward_imports_pass() {
	crate
	says
}

# upward LINE TEXT...: that text in low/b.rs imports from `top` in that line.
upward() {
	write low/b.rs "${@:2}"
	says "c/low/b.rs:$1: "'`low::b` imports from `top`, which is in a layer above it'
}

upward_imports_fail() {
	crate
	upward 1 'use crate::top::Top;'
	upward 1 'pub(crate) use crate::top as t;'
	upward 3 'use crate::{' '    low::{self, Low},' '    top::{inner::{self, *}, Top},' '};'
	upward 1 'use {core::fmt, crate::top::*};'
	upward 1 'use super::super::top;'
	upward 2 'fn f() {' '    let _ = Vec::<crate::top::Top>::new();' '}'
	upward 1 'fn f() -> impl Sized + use<> { super::super::top::f() }'
	upward 1 'macro_rules! m { () => { $crate::top::f() }; }'
	upward 1 'use crate as root; fn f() { root::top::f() }'
	upward 3 '/* /* */' "*/ fn f<'a>(_: &'a u8) -> [char; 2] { ['\"', '\\''] }" 'type T = crate::top::Top; // "'
}

inline_modules_have_their_own_scope() {
	crate
	write low/b.rs 'mod tests { use super::super::Low; fn f() {} }' 'use super::Low;'
	says
	write right/mod.rs 'mod tests { fn f() {} use super::super::top::Top; }'
	says 'c/right/mod.rs:1: `right::tests` imports from `top`, which is in a layer above it'
}

only_code_counts() {
	crate
	write low/b.rs '//! See [`crate::top::Top`] and abi.' '/* crate::top /* nested */ crate::top::abi */' \
		'const S: &str = "\" crate::top::abi' 'crate::Root";' 'const R: &str = r#"" crate::top::Top"#;' \
		'pub(in crate::low) fn f(top: u8, a: u8) -> u8 { top + a }' 'pub(crate) struct S(pub(super) u8);'
	says
}

cycle_in_a_layer_fails() {
	crate
	write right/mod.rs '' 'use crate::left::Left;'
	says 'c/left.rs:1: a cycle: `left` -> `right` -> `left`' \
		'  c/left.rs:1: `left` imports from `right`' '  c/right/mod.rs:2: `right` imports from `left`'
}

# siblings LINE TEXT...: that text in low/b.rs closes a cycle in that line.
siblings() {
	write low/b.rs "${@:2}"
	says 'c/low/a.rs:1: a cycle: `low::a` -> `low::b` -> `low::a`' \
		'  c/low/a.rs:1: `low::a` imports from `low::b`' "  c/low/b.rs:$1: "'`low::b` imports from `low::a`'
}

cycle_among_siblings_fails() {
	crate
	siblings 1 'use super::a::A;'
	siblings 1 'mod deep { fn f() { crate::low::a::f() } }'
	siblings 2 'use crate::low;' 'fn f() { low::a::f() }'
}

a_parent_cannot_hide_a_cycle() {
	crate
	siblings 1 'use super::A;'
	siblings 2 'use super::*;' 'fn f(_: A) {}'
	write low/b.rs 'use super::*;' 'fn f(a: Low) {}'
	says
}

long_and_deep_cycles_fail() {
	crate
	write low/b.rs 'mod p { use super::q::Q; }' 'mod q { use super::r::R; }' 'mod r { use super::p::P; }'
	says 'c/low/b.rs:1: a cycle: `low::b::p` -> `low::b::q` -> `low::b::r` -> `low::b::p`' \
		'  c/low/b.rs:1: `low::b::p` imports from `low::b::q`' \
		'  c/low/b.rs:2: `low::b::q` imports from `low::b::r`' \
		'  c/low/b.rs:3: `low::b::r` imports from `low::b::p`'
}

the_root_gives_only_other_crates() {
	crate
	write left.rs 'use crate::{x, Root};' 'fn f() -> super::Low {}' 'use super::*;'
	says 'c/left.rs:1: `left` takes `Root` from the crate root' \
		'c/left.rs:2: `left` takes `Low` from the crate root' \
		'c/left.rs:3: `left` takes `*` from the crate root'
	crate
	sed -i 's/use other as x/use top as x/' "$TMP/c/lib.rs"
	says 'c/left.rs:1: `left` takes `x` from the crate root'
}

the_list_matches_the_crate() {
	crate
	write layers top 'left right gone' 'only abi: top lost'
	says 'c/lib.rs:4: `low` is in no layer' 'c/layers:2: the crate has no module `gone`' \
		'c/layers:3: the crate has no module `lost`'
}

only_keeps_a_word_in_its_modules() {
	crate
	write low/b.rs 'fn rabid(abi_like: u8) {}' 'fn f() { x::abi::f() }'
	echo 'use abi as hidden;' >>"$TMP/c/lib.rs"
	says 'c/lib.rs:8: `crate` names `abi`, which only `top` may' \
		'c/low/b.rs:2: `low::b` names `abi`, which only `top` may'
	crate
	echo 'only top: top' >>"$TMP/c/layers"
	says
}

bad_input_is_named() {
	crate
	rm "$TMP/c/low/b.rs"
	says 'c/low.rs:2: there is no file c/low/b.rs'
	write layers top 'left top'
	says 'c/layers:2: `top` is listed twice'
	write layers 'top, left'
	says 'c/layers:1: expected `MODULE...` or `only WORD: MODULE...`'
	rm "$TMP/c/layers"
	says 'c: there is no file `layers` beside a lib.rs'
}

every_crate_is_found() {
	crate
	write inner/src/layers
	write inner/src/lib.rs 'mod m {}'
	says 'c/inner/src/lib.rs:1: `m` is in no layer'
}

ktap_main downward_imports_pass upward_imports_fail inline_modules_have_their_own_scope only_code_counts \
	cycle_in_a_layer_fails cycle_among_siblings_fails a_parent_cannot_hide_a_cycle long_and_deep_cycles_fail \
	the_root_gives_only_other_crates the_list_matches_the_crate only_keeps_a_word_in_its_modules \
	bad_input_is_named every_crate_is_found
