#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# What `make install` lays down, as a compiler and a linker see it. Runs in the lab's root.
# shellcheck disable=SC2317 # ktap_main calls the functions
cd "$(dirname "$(realpath "$0")")/../../.." || exit
# shellcheck source=tools/testing/selftests/ktap.sh
. tools/testing/selftests/ktap.sh

PREFIX=/tmp/prefix
export PKG_CONFIG_PATH=$PREFIX/lib/pkgconfig

it_installs_under_destdir() {
	make -s -C tools install O=/build/tools DESTDIR="$TMP/staged" PREFIX="$PREFIX"
	[[ ! -e $PREFIX ]] || fail "something went past DESTDIR"
	mv "$TMP/staged$PREFIX" "$PREFIX"
	expect_eq "$(pkg-config --modversion libibaccord)" "$("$PREFIX"/bin/ibaccord --version | cut -d' ' -f2)"
}

# the_header_serves COMPILER LANGUAGE STANDARD
the_header_serves() {
	local flags

	read -ra flags < <(pkg-config --cflags --libs libibaccord)
	"$1" -x "$2" -std="$3" -pedantic -Wall -Wextra -Werror -o "$TMP/program" - "${flags[@]}" <<-END
		#include <ibaccord.h>
		int main(void) { size_t room[3]; return ibaccord_room(0, 1, room) || room[0] != 64; }
	END
	LD_LIBRARY_PATH=$PREFIX/lib "$TMP/program"
}

it_exports_the_header_and_no_more() {
	local declared

	declared=$(cpp -P -I"$PREFIX"/include "$PREFIX"/include/ibaccord.h | grep -oE '\bibaccord_\w+\(' |
		tr -d '(' | sort)
	expect_eq "$(nm -Dj --defined-only "$PREFIX"/lib/libibaccord.so | grep -v ^IBACCORD_ |
		sed 's/@@IBACCORD_1\.[0-9]*$//;t;s/^/unversioned /' | sort)" "$declared"
	expect_eq "$(nm -gj --defined-only "$PREFIX"/lib/libibaccord.a | sort)" "$declared"
	expect_match "$(objdump -p "$PREFIX"/lib/libibaccord.so)" 'SONAME +libibaccord.so.1'$'\n'
}

each_function_has_a_man_page() {
	local pages=$PREFIX/share/man/man3 name section text

	mandoc -T lint "$pages"/*.3
	for name in $(nm -gj --defined-only "$PREFIX"/lib/libibaccord.a); do
		text=$(mandoc -T ascii "$pages/$name.3" | sed 's/.\x08//g')
		for section in SYNOPSIS$'\n'".*[ *]$name\(" DESCRIPTION 'RETURN VALUE' ERRORS 'SEE ALSO'; do
			expect_match "$text" $'\n'"$section" "$name.3"
		done
		grep -qx ".BR $name (3)" "$pages/libibaccord.3"
	done
	grep -q IBACCORD_CONN_QPS "$pages/ibaccord_connect.3"
	# No page refers to a function that does not exist.
	grep -ohP '\.BR \Kibaccord_\w+' "$pages"/*.3 | sort -u | while read -r name; do
		[[ -e $pages/$name.3 ]] || fail "a page refers to $name"
	done
}

a_comment_must_match_its_prototype() {
	sed 's/@first_qpn: /@first: /' include/ibaccord.h >"$TMP/wrong.h"
	expect_fail tools/libibaccord/c/man-pages.pl "$TMP/wrong.h" 0 "$TMP" 2>"$TMP/error"
	expect_match "$(<"$TMP/error")" 'ibaccord_open_no_qp\(\) takes: first_qpn'
}

the_command_finds_its_preload() {
	expect_eq "$(nm -Dj --defined-only "$PREFIX"/lib/libibaccord_preload.so | xargs)" 'close open open64 write'
	# There is no module here, which is the next thing that it looks for.
	expect_fail "$PREFIX"/bin/ibaccord run true 2>"$TMP/error"
	expect_match "$(<"$TMP/error")" 'modprobe ib_accord'
}

the_archive_links_beside_libibverbs() {
	cc -o "$TMP/mesh" tools/examples/c/mesh.c -I"$PREFIX"/include "$PREFIX"/lib/libibaccord.a -libverbs
	expect_fail "$TMP/mesh" 0 bad:address 2>"$TMP/error"
	expect_match "$(<"$TMP/error")" 'expected HOST:PORT'
}

# A structure that the caller allocates keeps its fields in place, and grows only behind comp_mask.
the_layouts_are_pinned() {
	local pin

	for pin in conn.data=344 group.link=159 path.dmac=202 event.sgid=104 need.pkey_index=44 \
		step.num_qpns=40 supplier.take_back=40 verbs_attr.srq_depth=20 bind_attr.recv_mtu=20 \
		accept_attr.rnr_retry_count=26 listen_attr.accept=16 connect_attr.tos=94 mesh_attr.arg=32 \
		supplier.discard=48 need.max_datagram=46 accept_attr.min_rnr_timer=27 \
		connect_attr.min_rnr_timer=95 join_attr.tos=50 \
		accept_attr.keepalive_ms=28 connect_attr.keepalive_ms=96 supplier.assign=64 \
		bind_attr.user_data=24 accept_attr.user_data=32 connect_attr.num_qps=120 \
		join_attr.user_data=56 resolve_attr.user_data=56 conn.user_data=360 group.user_data=160 \
		path.user_data=208 event.qp_was_used=144 need.user_data=56 \
		join_attr.attach=49 resolve_attr.tos=48 destination=96 item=56 udp=88 gid=40; do
		if [[ $pin =~ (.*)\.(.*)=(.*) ]]; then
			printf '_Static_assert(offsetof(struct ibaccord_%s, %s) == %s, "");\n' "${BASH_REMATCH[@]:1}"
		else
			printf '_Static_assert(sizeof(struct ibaccord_%s) == %s, "");\n' "${pin%=*}" "${pin#*=}"
		fi
	done | cc -fsyntax-only -I"$PREFIX"/include -include ibaccord.h -x c -
}

ktap_main it_installs_under_destdir 'the_header_serves gcc c c99' 'the_header_serves g++ c++ c++11' \
	it_exports_the_header_and_no_more the_command_finds_its_preload the_archive_links_beside_libibverbs \
	the_layouts_are_pinned each_function_has_a_man_page a_comment_must_match_its_prototype
