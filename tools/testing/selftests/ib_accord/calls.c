// SPDX-License-Identifier: GPL-2.0
/* Each method refuses malformed attributes, and then does nothing. */

#include "calls.h"

/* The length that a short buffer is told is just enough, and nothing is written past it. */
static void check_list(int id, size_t item)
{
	static char list[1 << 16];
	struct ib_accord_attr attr = {
		.id = id, .flags = IB_ACCORD_ATTR_F_VALID_OUTPUT, .data = (uintptr_t)list,
	};
	struct ib_accord_call *call = CALL(MODULE, QUERY, 0, attr);
	struct ib_accord_attr *out = attrs_of(call);
	__u32 needed;

	memset(list, 'x', sizeof(list));
	REFUSED(call, ENOSPC, BUFFER_TOO_SHORT, id);
	needed = out->len--;
	CHECK(needed && needed % item == 0 && !out->flags);
	REFUSED(call, ENOSPC, BUFFER_TOO_SHORT, id);
	CHECK(out->len == needed && list[0] == 'x');
	out->len = sizeof(list);
	CHECK_EQ(run(fd, call), 0);
	CHECK(out->len == needed && out->flags == IB_ACCORD_ATTR_F_VALID_OUTPUT);
	CHECK(list[needed - 1] == 0 && list[needed] == 'x');
}

static void module_methods(void)
{
	static char list[1 << 16];
	__u64 counters[2] = { ~0, ~0 };
	struct ib_accord_call *query = CALL(MODULE, QUERY, 0, NUMBER(OUT_VERSION, 0),
					    BUFFER(OUT_COUNTERS, counters, sizeof(counters) - 1));

	start();
	bind_in(fd, NULL);
	CHECK_METHOD(MODULE, QUERY, 0, RANGE(OUT_VERSION, 0, 0, ANY_U64),
		     OPTIONAL(BUFFER(OUT_PORTS, list, sizeof(list))),
		     OPTIONAL(BUFFER(OUT_COUNTERS, list, sizeof(list))),
		     OPTIONAL(BUFFER(OUT_OBJECTS, list, sizeof(list))),
		     RANGE(PORT_STRIDE, 8, 1, 1024), RANGE(OBJECT_STRIDE, 8, 1, 1024));
	CHECK_EQ(run(fd, query), 0);
	CHECK_EQ(attrs_of(query)[0].data, IB_ACCORD_ABI_VERSION);
	CHECK_EQ(attrs_of(query)[1].len, sizeof(counters[0]));
	CHECK(counters[IB_ACCORD_COUNTER_FILES] == 1 && counters[1] == ANY_U64);
	check_list(AT(OUT_PORTS), sizeof(struct ib_accord_port));
	check_list(AT(OUT_OBJECTS), sizeof(struct ib_accord_info));
	CHECK_METHOD(MODULE, MONITOR, 0);
}

/* As for a caller whose header is from an earlier or a later release. */
static void lists_have_the_callers_stride(void)
{
	struct {
		struct ib_accord_info info;
		__u64 later;
	} wide[2];
	char narrow[2][24];

	start();
	bind_in(fd, NULL);
	bind_in(fd, NULL);
	memset(wide, 0xff, sizeof(wide));
	DO(fd, MODULE, QUERY, 0, BUFFER(OUT_OBJECTS, wide, sizeof(wide)),
	   NUMBER(OBJECT_STRIDE, sizeof(wide[0])));
	DO(fd, MODULE, QUERY, 0, BUFFER(OUT_OBJECTS, narrow, sizeof(narrow)),
	   NUMBER(OBJECT_STRIDE, sizeof(narrow[0])));
	for (size_t i = 0; i < COUNT(wide); i++) {
		CHECK_EQ(wide[i].info.pid, getpid());
		CHECK_EQ(wide[i].later, 0);
		CHECK(!memcmp(narrow[i], &wide[i], sizeof(narrow[i])));
	}
}

static void endpoint_methods(void)
{
	__u64 endpoint, next;

	start();
	endpoint = CHECK_METHOD(ENDPOINT, BIND, 0, REQUIRED(ADDR(LOCAL, HERE, 7000)),
				RANGE(PROFILE, IB_ACCORD_PROFILE_RFC4755, 0, 3),
				RANGE(FLAGS, 0, 0, 31), RANGE(RECV_MTU, 2044, 1, ANY_U32),
				RANGE(OUT_PORT, 0, 0, ANY_U64));
	CHECK_METHOD(ENDPOINT, LISTEN, endpoint, RANGE(BACKLOG, 1, 0, IB_ACCORD_MAX_BACKLOG),
		     DEADLINE);
	REFUSED(CALL(CONN, CLOSE, endpoint), ENOENT, BAD_HANDLE, 0);
	REFUSED(CALL(ROUTE, CLOSE, endpoint), ENOENT, BAD_HANDLE, 0);
	REFUSED(CALL(GROUP, LEAVE, endpoint), ENOENT, BAD_HANDLE, 0);
	CHECK_EQ(run(open_accord(0), CALL(ENDPOINT, DESTROY, endpoint)), ENOENT);
	REFUSED(CALL(ENDPOINT, DESTROY, endpoint, NUMBER(FLAGS, IB_ACCORD_DESTROY_KEEP_CONNS)),
		EOPNOTSUPP, NOT_IN_PROFILE, AT(FLAGS));
	CHECK_METHOD(ENDPOINT, DESTROY, endpoint, RANGE(FLAGS, 0, 0, 1));

	next = bind_in(fd, NULL).endpoint;
	CHECK(next != endpoint);
	REFUSED(CALL(ENDPOINT, DESTROY, endpoint), ENOENT, BAD_HANDLE, 0);
	CHECK_METHOD(ENDPOINT, CONNECT, next, REQUIRED(ADDR(PEER, HERE, 7000)),
		     OPTIONAL(ADDR(LOCAL, HERE, 0)), RANGE(KEY, 1, 0, ANY_U64),
		     OPTIONAL(BUFFER(DATA, bytes, 1)), RANGE(LANES, 2, 1, IB_ACCORD_MAX_LANES),
		     RANGE(FLAGS, 1, 0, 1), DEADLINE, RANGE(CM_TIMEOUT, 19, 8, 24),
		     RANGE(CM_RETRIES, 1, 1, 15), RANGE(RESPONDER_RESOURCES, 1, 0, 255),
		     RANGE(INITIATOR_DEPTH, 1, 0, 255), RANGE(RETRY_COUNT, 7, 0, 7),
		     RANGE(RNR_RETRY_COUNT, 7, 0, 7), RANGE(ACK_TIMEOUT, 14, 1, 31),
		     RANGE(TOS, 0, 0, 255), RANGE(FLOW_LABEL, 1, 0, 0xfffff),
		     RANGE(MTU, 512, 256, 4096), RANGE(OUT_EXISTING, 0, 0, ANY_U64),
		     RANGE(KEEPALIVE_MS, 0, 0, ANY_U32));
}

#define BIND(address, port, ...) CALL(ENDPOINT, BIND, 0, ADDR(LOCAL, address, port), __VA_ARGS__)

static void binds_that_cannot_be(void)
{
	start();
	REFUSED(BIND(NULL, 65536), EINVAL, BAD_VALUE, AT(LOCAL));
	REFUSED(BIND(NULL, 0, NUMBER(PROFILE, IB_ACCORD_PROFILE_RFC4755)), EINVAL, BAD_VALUE,
		AT(LOCAL));
	REFUSED(BIND(NULL, 7000, NUMBER(RECV_MTU, 2044)), EOPNOTSUPP, NOT_IN_PROFILE, AT(RECV_MTU));
	REFUSED(BIND(NULL, 7000, NUMBER(PROFILE, IB_ACCORD_PROFILE_RFC4755),
		     NUMBER(FLAGS, IB_ACCORD_BIND_DATAGRAM)), EOPNOTSUPP, NOT_IN_PROFILE, AT(FLAGS));
	REFUSED(BIND("192.0.2.2", 7000), EADDRNOTAVAIL, NOT_LOCAL, AT(LOCAL));
	REFUSED(BIND("127.0.0.1", 7000), ENODEV, NO_DEVICE, AT(LOCAL));
	REFUSED(BIND("fe80::1", 7000), EINVAL, NEEDS_ZONE, AT(LOCAL));
	REFUSED(BIND(HERE, bind_in(fd, NULL).port), EADDRINUSE, PORT_IN_USE, AT(LOCAL));
	CHECK_EQ(setuid(65534), 0);
	REFUSED(BIND(NULL, 1023), EACCES, PRIVILEGED_PORT, AT(LOCAL));
	REFUSED(BIND(NULL, 7000, NUMBER(PROFILE, IB_ACCORD_PROFILE_RFC4755_LINUX)), EACCES,
		PRIVILEGED_PORT, AT(LOCAL));
}

#define CONNECT(address, port, ...) \
	CALL(ENDPOINT, CONNECT, us.endpoint, ADDR(PEER, address, port), __VA_ARGS__)

static void connects_that_cannot_be(void)
{
	__u32 two[] = { 7, 8 };
	struct side us;

	start();
	us = bind_in(fd, NULL);
	REFUSED(CONNECT(HERE, 0), EINVAL, BAD_VALUE, AT(PEER));
	REFUSED(CONNECT(HERE, 65536), EINVAL, BAD_VALUE, AT(PEER));
	REFUSED(CONNECT(NULL, 7000), EINVAL, BAD_VALUE, AT(PEER));
	REFUSED(CONNECT(IP_GROUP, 7000), EINVAL, BAD_VALUE, AT(PEER));
	REFUSED(CONNECT("192.0.2.255", 7000), EINVAL, BAD_VALUE, AT(PEER));
	REFUSED(CONNECT("fe80::2", 7000), EINVAL, NEEDS_ZONE, AT(PEER));
	REFUSED(CONNECT("203.0.113.1", 7000), ENETUNREACH, NO_ROUTE, AT(PEER));
	REFUSED(CONNECT("127.0.0.1", 7000), ENODEV, NO_DEVICE, AT(PEER));
	REFUSED(CONNECT(HERE, us.port), ELOOP, SELF, AT(PEER));
	REFUSED(CONNECT(HERE, 7000, ADDR(LOCAL, HERE, 1)), EINVAL, BAD_VALUE, AT(LOCAL));
	REFUSED(CONNECT(HERE, 7000, ADDR(LOCAL, "192.0.2.2", 0)), EADDRNOTAVAIL, NOT_LOCAL,
		AT(LOCAL));
	REFUSED(CONNECT(HERE, 7000, NUMBER(MTU, 1500)), EINVAL, BAD_VALUE, AT(MTU));
	REFUSED(CONNECT(HERE, 7000, BUFFER(DATA, bytes, 92)), EMSGSIZE, DATA_TOO_LONG, AT(DATA));
	REFUSED(CONNECT(NULL, 7000, NUMBER(ROUTE, us.endpoint)), ENOENT, BAD_HANDLE, AT(ROUTE));
	REFUSED(CONNECT(HERE, 7000, NEW_QP, NUMBER(DEVICE, 0)), EOPNOTSUPP, NOT_IN_PROFILE,
		AT(QPNS));

	us.endpoint = must(fd, BIND(NULL, 0, NUMBER(PROFILE, IB_ACCORD_PROFILE_RDMA_CM),
				    NUMBER(FLAGS, IB_ACCORD_BIND_REUSEADDR)), __FILE__, __LINE__);
	REFUSED(CALL(ENDPOINT, LISTEN, us.endpoint), EBADFD, WRONG_STATE, 0);
	REFUSED(CONNECT(HERE, 7000, BUFFER(QPNS, two, sizeof(two)), NUMBER(DEVICE, 0)), EINVAL,
		BAD_LENGTH, AT(QPNS));
	REFUSED(CONNECT(HERE, 7000, NUMBER(KEY, 1)), EOPNOTSUPP, NOT_IN_PROFILE, AT(KEY));
	REFUSED(CONNECT(HERE, 7000, NUMBER(LANES, 2)), EOPNOTSUPP, NOT_IN_PROFILE, AT(LANES));

	/* A request must not name a QP of another device. */
	must(fd, CONNECT(HERE, 7000, NEW_QP, NUMBER(DEVICE, 1 << 20)), __FILE__, __LINE__);
	CHECK_EQ(expect(fd, IB_ACCORD_EVENT_FAILED, __FILE__, __LINE__).conn.cause,
		 IB_ACCORD_CAUSE_GID_CHANGED);
}

#define ANSWER(name, prompt, ...) \
	CALL(CONN, name, (prompt).hdr.handle, NUMBER(EXCHANGE, (prompt).conn.exchange), __VA_ARGS__)
#define CHECK_WITH_QPS(name, prompt, ...)						\
	CHECK_METHOD(CONN, name, (prompt).hdr.handle, EXCHANGE(prompt), REQUIRED(NEW_QP), \
		     RANGE(FLAGS, 0, 0, 7), RANGE(ECE_VENDOR, 1, 0, 0xffffff),		\
		     RANGE(ECE_OPTIONS, 1, 0, ANY_U32), __VA_ARGS__)

static void connection_methods(void)
{
	struct side client, server;
	union event ours, theirs;
	__u32 two[] = { 7, 8 };

	start();
	client = bind_in(fd, NULL);
	server = listen_in(open_accord(0), NULL);
	ours = reach(client, HERE, server, PROMPTED).client;
	REFUSED(ANSWER(READY, ours), EBADFD, WRONG_STATE, 0);
	REFUSED(ANSWER(ACCEPT, ours, NEW_QP), EBADFD, WRONG_STATE, 0);
	REFUSED(ANSWER(OFFER, ours, BUFFER(QPNS, two, sizeof(two))), EINVAL, BAD_LENGTH, AT(QPNS));
	two[1] = two[0];
	REFUSED(ANSWER(OFFER, ours, BUFFER(QPNS, two, sizeof(two))), EINVAL, BAD_VALUE, AT(QPNS));
	REFUSED(CALL(CONN, OFFER, ours.hdr.handle, NUMBER(EXCHANGE, ours.conn.exchange + 1), NEW_QP),
		ESTALE, SUPERSEDED, AT(EXCHANGE));
	REFUSED(CALL(ENDPOINT, DESTROY, ours.hdr.handle), ENOENT, BAD_HANDLE, 0);
	CHECK_WITH_QPS(OFFER, ours);
	theirs = EXPECT(server.fd, REQUEST);
	REFUSED(ANSWER(OFFER, ours, NEW_QP), EBADFD, WRONG_STATE, 0);

	fd = server.fd;
	REFUSED(ANSWER(ACCEPT, theirs, NEW_QP, NUMBER(QKEY, 1)), EOPNOTSUPP, NOT_IN_PROFILE,
		AT(QKEY));
	REFUSED(ANSWER(ACCEPT, theirs, NEW_QP, BUFFER(DATA, bytes, IB_ACCORD_MAX_DATA)), EMSGSIZE,
		DATA_TOO_LONG, AT(DATA));
	CHECK_WITH_QPS(ACCEPT, theirs, OPTIONAL(BUFFER(DATA, bytes, 1)),
		       RANGE(RESPONDER_RESOURCES, 1, 0, 255), RANGE(INITIATOR_DEPTH, 1, 0, 255),
		       RANGE(RNR_RETRY_COUNT, 7, 0, 7), RANGE(KEEPALIVE_MS, 0, 0, ANY_U32));

	fd = client.fd;
	ours = EXPECT(fd, REPLIED);
	CHECK_METHOD(CONN, READY, ours.hdr.handle, EXCHANGE(ours));
	EXPECT(fd, UP);
	EXPECT(server.fd, UP);
	CHECK_METHOD(CONN, NOTIFY, ours.hdr.handle);
	CHECK_METHOD(CONN, CLOSE, ours.hdr.handle);

	/* Reading the last event frees the handle. */
	CHECK(is_readable(fd, PATIENCE_MS));
	DO(fd, CONN, CLOSE, ours.hdr.handle);
	EXPECT(fd, DOWN);
	EXPECT(server.fd, DOWN);
	theirs = reach(client, HERE, server, OFFERED).server;
	REFUSED(CALL(CONN, CLOSE, ours.hdr.handle), ENOENT, BAD_HANDLE, 0);

	fd = server.fd;
	REFUSED(ANSWER(REJECT, theirs, NUMBER(REASON, 35)), EOPNOTSUPP, NOT_IN_PROFILE, AT(REASON));
	CHECK_METHOD(CONN, REJECT, theirs.hdr.handle, EXCHANGE(theirs),
		     OPTIONAL(BUFFER(DATA, bytes, 1)));
	CHECK_EQ(EXPECT(client.fd, REJECTED).conn.data_len, 1);
}

static void a_spent_qp_is_refused(void)
{
	struct side client, server;
	union event prompt;
	__u32 qpn = new_qpn();

	start();
	client = bind_in(fd, NULL);
	server = listen_in(open_accord(0), NULL);
	prompt = reach(client, HERE, server, PROMPTED).client;
	CHECK_EQ(run(fd, ANSWER(OFFER, prompt, BUFFER(QPNS, &qpn, sizeof(qpn)))), 0);
	CHECK_EQ(agree(server.fd, EXPECT(server.fd, REQUEST)), 0);
	EXPECT(fd, REPLIED);

	/* The peer takes its REP back, so the connect goes on to another exchange. */
	close(server.fd);
	prompt = EXPECT(fd, NEED_QP);
	REFUSED(ANSWER(OFFER, prompt, BUFFER(QPNS, &qpn, sizeof(qpn))), EBUSY, QPN_SPENT, AT(QPNS));
	CHECK_EQ(agree(fd, prompt), 0);
}

static void route_methods(void)
{
	struct side us;
	__u64 route;

	start();
	us = bind_in(fd, NULL);
	REFUSED(CALL(ROUTE, RESOLVE, 0, ADDR(PEER, HERE, 0), ADDR(LOCAL, HERE, 1)), EINVAL,
		BAD_VALUE, AT(LOCAL));
	REFUSED(CALL(ROUTE, RESOLVE, 0, ADDR(PEER, HERE, 0),
		     NUMBER(FLAGS, IB_ACCORD_RESOLVE_ROCE_V1 | IB_ACCORD_RESOLVE_ROCE_V2)),
		EINVAL, BAD_VALUE, AT(FLAGS));
	route = CHECK_METHOD(ROUTE, RESOLVE, 0, REQUIRED(ADDR(PEER, HERE, 0)),
			     OPTIONAL(ADDR(LOCAL, HERE, 0)), RANGE(FLAGS, 0, 0, 63),
			     RANGE(SERVICE_ID, 1, 0, ANY_U64),
			     RANGE(TOS, 0, 0, 255), DEADLINE);
	CHECK_EQ(EXPECT(fd, RESOLVED).hdr.handle, route);
	REFUSED(CONNECT("192.0.2.2", 7000, NUMBER(ROUTE, route)), EINVAL, BAD_VALUE, AT(PEER));
	CHECK_METHOD(ROUTE, CLOSE, route);
	CHECK_EQ(run(fd, CONNECT(NULL, 7000, NUMBER(ROUTE, route))), EBADFD);
	DO(fd, ROUTE, CLOSE, route);
	CHECK_EQ(EXPECT(fd, DOWN).route.cause, IB_ACCORD_CAUSE_CLOSED);
	REFUSED(CALL(ROUTE, CLOSE, route), ENOENT, BAD_HANDLE, 0);
}

#define JOIN(group, ...) \
	CALL(GROUP, JOIN, 0, ADDR(GROUP, group, 0), NUMBER(IFINDEX, interface_of(1)), __VA_ARGS__)

static void group_methods(void)
{
	__u8 sources[IB_ACCORD_MAX_SOURCES + 1][16];
	struct ib_accord_addr source;
	__u64 group;

	start();
	for (size_t i = 0; i < COUNT(sources); i++)
		memcpy(sources[i], ip_in(&source, "192.0.2.2", 0)->addr, 16);
	REFUSED(JOIN(HERE), EINVAL, BAD_VALUE, AT(GROUP));
	REFUSED(CALL(GROUP, JOIN, 0, ADDR(GROUP, IP_GROUP, 1)), EINVAL, BAD_VALUE, AT(GROUP));
	REFUSED(CALL(GROUP, JOIN, 0, ADDR(GROUP, IP_GROUP, 0), NUMBER(IFINDEX, 1 << 30)), ENODEV,
		NO_INTERFACE, AT(IFINDEX));
	REFUSED(JOIN("224.0.0.1"), EPERM, HOST_GROUP, AT(GROUP));
	REFUSED(JOIN(IP_GROUP, BUFFER(SOURCES, sources, 15)), EINVAL, BAD_LENGTH, AT(SOURCES));
	REFUSED(JOIN(IP_GROUP, BUFFER(SOURCES, sources, sizeof(sources))), ENOBUFS, TOO_MANY_SOURCES,
		AT(SOURCES));
	REFUSED(JOIN("ff05::99", BUFFER(SOURCES, sources, 16)), EINVAL, BAD_VALUE, AT(SOURCES));
	REFUSED(JOIN(IP_GROUP, NUMBER(FLAGS, IB_ACCORD_JOIN_NO_ANNOUNCE),
		     NUMBER(TERMS, IB_ACCORD_TERMS_SHARE)), EINVAL, BAD_VALUE, AT(TERMS));

	group = CHECK_METHOD(GROUP, JOIN, 0, REQUIRED(ADDR(GROUP, IP_GROUP, 0)),
			     RANGE(IFINDEX, interface_of(1), 0, INT32_MAX), RANGE(FLAGS, 0, 0, 7),
			     RANGE(TERMS, 0, 0, 2), OPTIONAL(BUFFER(SOURCES, sources, 16)),
			     DEADLINE);
	CHECK_EQ(EXPECT(fd, JOINED).hdr.handle, group);
	CHECK_METHOD(GROUP, QUERY, group, RANGE(OUT_IPOIB, 0, 0, ANY_U64));
	CHECK_METHOD(GROUP, LEAVE, group);
	DO(fd, GROUP, LEAVE, group);
	CHECK_EQ(EXPECT(fd, DOWN).group.cause, IB_ACCORD_CAUSE_CLOSED);
	REFUSED(CALL(GROUP, LEAVE, group), ENOENT, BAD_HANDLE, 0);

	CHECK_EQ(setuid(65534), 0);
	REFUSED(JOIN(IP_GROUP, NUMBER(TERMS, IB_ACCORD_TERMS_EXCLUSIVE)), EPERM, NEEDS_ADMIN,
		AT(TERMS));
}

int main(void)
{
	static const struct test tests[] = {
		TEST(module_methods),
		TEST(lists_have_the_callers_stride),
		TEST(endpoint_methods),
		TEST(binds_that_cannot_be),
		TEST(connects_that_cannot_be),
		TEST(connection_methods),
		TEST(a_spent_qp_is_refused),
		TEST(route_methods),
		TEST(group_methods),
	};

	return run_tests(tests, COUNT(tests));
}
