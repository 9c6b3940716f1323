// SPDX-License-Identifier: GPL-2.0
/* A 32-bit program uses the same header, and the same structures, as a 64-bit one. */

#include "accord.h"

#define HERE "192.0.2.1"

_Static_assert(sizeof(void *) == 4, "this is to be built with -m32");

static void a_connection_carries_its_key_and_data(void)
{
	const __u64 key = 0x0123456789abcdef;
	struct side client, server;
	struct ends ends;
	union event event;

	enter_node(1);
	client = bind_in(open_accord(0), HERE);
	server = listen_in(open_accord(0), NULL);
	DO(client.fd, ENDPOINT, CONNECT, client.endpoint, ADDR(PEER, HERE, server.port),
	   NUMBER(KEY, key), BUFFER(DATA, "narrow", 6));
	ends = advance(client.fd, server.fd, EXPECT(client.fd, NEED_QP), ESTABLISHED);
	event = ends.server;
	CHECK_EQ(event.conn.key, key);
	CHECK_EQ(event.conn.endpoint, server.endpoint);
	CHECK_EQ(event.conn.peer.port, client.port);
	CHECK_EQ(event.conn.data_len, 6);
	CHECK(!memcmp(event.bytes + event.conn.data_offset, "narrow", 6));
	DO(server.fd, CONN, CLOSE, event.hdr.handle);
	CHECK_EQ(EXPECT(client.fd, DOWN).conn.cause, IB_ACCORD_CAUSE_PEER_CLOSED);
}

/* The module joins through a socket, whose options have another layout for such a caller. */
static void a_join_is_announced_with_its_source(void)
{
	struct ib_accord_addr source;
	int fd;

	enter_node(1);
	fd = open_accord(0);
	/* mcfilter is empty unless the newest group has a source, and other terms add groups. */
	DO(fd, GROUP, JOIN, 0, ADDR(GROUP, "232.1.2.3", 0), NUMBER(IFINDEX, interface_of(1)),
	   NUMBER(TERMS, IB_ACCORD_TERMS_SHARE),
	   BUFFER(SOURCES, ip_in(&source, "192.0.2.2", 0)->addr, 16));
	CHECK_EQ(EXPECT(fd, JOINED).group.ifindex, interface_of(1));
	CHECK_EQ(system("grep -q '0xe8010203 0xc0000202' /proc/net/mcfilter"), 0);
}

static void lists_and_routes_read_alike(void)
{
	struct snapshot now;
	union event event;
	int fd;

	enter_node(1);
	fd = open_accord(0);
	DO(fd, ROUTE, RESOLVE, 0, ADDR(PEER, HERE, 0));
	event = EXPECT(fd, RESOLVED);
	CHECK_EQ(event.route.ifindex, interface_of(1));
	take_snapshot(fd, &now);
	CHECK_EQ(now.objects[0].handle, event.hdr.handle);
	CHECK_EQ(now.objects[0].pid, getpid());
	CHECK_EQ(now.counters[IB_ACCORD_COUNTER_ROUTES], 1);
}

int main(void)
{
	static const struct test tests[] = {
		TEST(a_connection_carries_its_key_and_data),
		TEST(a_join_is_announced_with_its_source),
		TEST(lists_and_routes_read_alike),
	};

	return run_tests(tests, COUNT(tests));
}
