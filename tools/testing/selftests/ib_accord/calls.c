// SPDX-License-Identifier: GPL-2.0
/* Malformed calls get the errno, cause and attribute of Documentation/abi.md, and do nothing. */

#include <sys/mman.h>

#include "accord.h"

#define HERE "192.0.2.1"
#define IP_GROUP "239.1.2.3"
#define ANY_U32 0xffffffffULL
#define ANY_U64 (~0ULL)
#define UNMAPPED ((void *)8)

#define REFUSED(call, error, cause, attr) \
	refused(call, error, IB_ACCORD_CAUSE_##cause, attr, __LINE__)
#define AT(name) IB_ACCORD_ATTR_##name

/* An attribute with a good value. A number may be from @min to @max; for FLAGS @max is a mask. */
struct rule {
	struct ib_accord_attr attr;
	__u64 min, max;
	bool required;
};

#define RANGE(name, good, low, high) { NUMBER(name, good), low, high, false }
#define OPTIONAL(buffer) { buffer, 0, 0, false }
#define REQUIRED(buffer) { buffer, 0, 0, true }
#define EXCHANGE(prompt) { NUMBER(EXCHANGE, (prompt).conn.exchange), 0, ANY_U32, true }
#define DEADLINE RANGE(DEADLINE_MS, 100000, 1, ANY_U32)

#define RULES(...) ((struct rule[]){ __VA_ARGS__ })
#define CHECK_METHOD(type, name, handle, ...)				\
	check_method(*CALL(type, name, handle), RULES(__VA_ARGS__),	\
		     sizeof(RULES(__VA_ARGS__)) / sizeof(struct rule))

static int fd;
static char bytes[IB_ACCORD_MAX_DATA + 1];

static void start(void)
{
	enter_node(1);
	fd = open_accord(0);
}

static void refused(struct ib_accord_call *call, int error, int cause, int attr, int line)
{
	struct snapshot before;
	int got;

	take_snapshot(fd, &before);
	call->result = ~0;
	call->cause = call->bad_attr = ~0;
	got = run(fd, call);
	if (got != error || call->cause != cause || call->bad_attr != attr) {
		printf("# line %d, method %d.%d: errno %d, cause %d, attribute %d; not %d, %d, %d\n",
		       line, call->object, call->method, got, call->cause, call->bad_attr, error,
		       cause, attr);
		exit(1);
	}
	check_eq(call->result, 0, "the result", __FILE__, line);
	check_eq(is_unchanged(fd, &before), true, "all is unchanged", __FILE__, line);
	check_eq(is_readable(fd, 0), false, "there is an event", __FILE__, line);
}

/* Assigns @value to @field for the length of one call, which must be refused. */
#define SPOILT(field, value, ...) do {		\
	__typeof__(field) good = (field);	\
						\
	(field) = (value);			\
	REFUSED(__VA_ARGS__);			\
	(field) = good;				\
} while (0)

static void check_address(struct ib_accord_call *call, struct ib_accord_attr *attr)
{
	struct ib_accord_addr *addr = (void *)(uintptr_t)attr->data;

	SPOILT(attr->len, 0, call, EINVAL, BAD_LENGTH, attr->id);
	SPOILT(attr->len, sizeof(*addr) - 1, call, EINVAL, BAD_LENGTH, attr->id);
	SPOILT(attr->len, sizeof(*addr) + 1, call, EINVAL, BAD_LENGTH, attr->id);
	SPOILT(attr->len, ANY_U32, call, EINVAL, BAD_LENGTH, attr->id);
	SPOILT(addr->reserved, 1, call, EINVAL, RESERVED, attr->id);
	SPOILT(addr->family, 3, call, EINVAL, BAD_VALUE, attr->id);
	SPOILT(addr->family, IB_ACCORD_FAMILY_ANY, call, EINVAL, BAD_VALUE, attr->id);
	SPOILT(addr->pkey, 1, call, EINVAL, BAD_VALUE, attr->id);
	SPOILT(addr->ifindex, 1U << 31, call, EINVAL, BAD_VALUE, attr->id);
}

static void check_buffer(struct ib_accord_call *call, struct ib_accord_attr *attr)
{
	SPOILT(attr->data, 0, call, EFAULT, BAD_POINTER, attr->id);
	SPOILT(attr->data, ANY_U64, call, EFAULT, BAD_POINTER, attr->id);
	switch (attr->id) {
	case AT(LOCAL):
	case AT(PEER):
	case AT(GROUP):
		check_address(call, attr);
		break;
	case AT(DATA):
		SPOILT(attr->len, sizeof(bytes), call, EMSGSIZE, DATA_TOO_LONG, attr->id);
		SPOILT(attr->len, ANY_U32, call, EMSGSIZE, DATA_TOO_LONG, attr->id);
		break;
	case AT(QPNS):
		SPOILT(attr->len, 0, call, EINVAL, BAD_LENGTH, attr->id);
		SPOILT(attr->len, 3, call, EINVAL, BAD_LENGTH, attr->id);
		SPOILT(attr->len, ANY_U32 - 3, call, EINVAL, BAD_LENGTH, attr->id);
		SPOILT(*(__u32 *)(uintptr_t)attr->data, 1, call, EINVAL, BAD_VALUE, attr->id);
		SPOILT(*(__u32 *)(uintptr_t)attr->data, 0xffffff, call, EINVAL, BAD_VALUE, attr->id);
		break;
	}
}

static void check_number(struct ib_accord_call *call, struct ib_accord_attr *attr,
			 const struct rule *rule)
{
	SPOILT(attr->len, 8, call, EINVAL, BAD_LENGTH, attr->id);
	if (attr->id == AT(FLAGS)) {
		SPOILT(attr->data, rule->max + 1, call, EINVAL, RESERVED, attr->id);
		SPOILT(attr->data, 1ULL << 32, call, EINVAL, RESERVED, attr->id);
		return;
	}
	if (rule->min > 0)
		SPOILT(attr->data, rule->min - 1, call, EINVAL, BAD_VALUE, attr->id);
	if (rule->max < ANY_U64) {
		SPOILT(attr->data, rule->max + 1, call, EINVAL, BAD_VALUE, attr->id);
		SPOILT(attr->data, attr->data | 1ULL << 32, call, EINVAL, BAD_VALUE, attr->id);
	}
}

static void check_frame(struct ib_accord_call *call)
{
	SPOILT(call->reserved, 1, call, EINVAL, RESERVED, 0);
	SPOILT(call->reserved2, 1, call, EINVAL, RESERVED, 0);
	SPOILT(call->num_attrs, IB_ACCORD_MAX_ATTRS + 1, call, E2BIG, TOO_MANY_ATTRS, 0);
	SPOILT(call->attrs, 0, call, EFAULT, BAD_POINTER, 0);
	SPOILT(call->attrs, ANY_U64, call, EFAULT, BAD_POINTER, 0);
	for (int bit = 7; bit < 64; bit += 8)
		SPOILT(call->handle, call->handle ^ 1ULL << bit, call, ENOENT, BAD_HANDLE, 0);
	if (call->handle)
		SPOILT(call->handle, 0, call, ENOENT, BAD_HANDLE, 0);
}

/* Spoils a good call in one way at a time. Then it must still work: returns its result. */
static __u64 check_method(struct ib_accord_call good_call, const struct rule *rules, size_t count)
{
	struct ib_accord_attr attrs[IB_ACCORD_MAX_ATTRS + 1] = {}, *extra = &attrs[count];
	const struct ib_accord_attr unknown = { .id = 0x7777, .len = 1 };
	struct ib_accord_call *call = &good_call;

	for (size_t i = 0; i < count; i++) {
		attrs[i] = rules[i].attr;
		attrs[i].flags = IB_ACCORD_ATTR_F_MANDATORY;
	}
	*extra = unknown;
	call->attrs = (uintptr_t)attrs;
	call->num_attrs = count + 1;

	check_frame(call);
	SPOILT(extra->flags, IB_ACCORD_ATTR_F_MANDATORY, call, EPROTONOSUPPORT, UNKNOWN_ATTR,
	       unknown.id);
	for (size_t i = 0; i < count; i++) {
		struct ib_accord_attr *attr = &attrs[i];

		SPOILT(attr->flags, 1 << 2, call, EINVAL, RESERVED, attr->id);
		SPOILT(*extra, *attr, call, EINVAL, DUPLICATE_ATTR, attr->id);
		if (rules[i].required)
			SPOILT(*attr, (struct ib_accord_attr){ .id = 0x7778 }, call, EINVAL,
			       MISSING_ATTR, rules[i].attr.id);
		if (attr->len)
			check_buffer(call, attr);
		else
			check_number(call, attr, &rules[i]);
	}
	return must(fd, call, __FILE__, __LINE__);
}

static void the_ioctl_itself(void)
{
	struct ib_accord_call *bind = CALL(ENDPOINT, BIND, 0, ADDR(LOCAL, NULL, 0));
	struct ib_accord_batch batch = { .calls = (uintptr_t)bind, .num_calls = 1 };
	struct snapshot before;
	__u32 done;

	start();
	take_snapshot(fd, &before);
	CHECK(ioctl(fd, IB_ACCORD_IOCTL + 1, &batch) && errno == ENOTTY);
	CHECK(ioctl(fd, IB_ACCORD_IOCTL + (8 << _IOC_SIZESHIFT), &batch) && errno == ENOTTY);
	CHECK(ioctl(fd, IB_ACCORD_IOCTL, UNMAPPED) && errno == EFAULT);
	batch.reserved = 1;
	CHECK(ioctl(fd, IB_ACCORD_IOCTL, &batch) && errno == EINVAL);
	CHECK_EQ(run_batch(fd, bind, IB_ACCORD_MAX_CALLS + 1, &done), E2BIG);
	CHECK_EQ(done, 0);
	CHECK_EQ(run_batch(fd, UNMAPPED, 1, &done), EFAULT);
	CHECK_EQ(done, 0);
	CHECK_EQ(run_batch(fd, NULL, 0, &done), 0);
	CHECK_EQ(done, 0);
	CHECK(write(fd, "", 1) < 0 && errno == EINVAL);
	CHECK(lseek(fd, 0, SEEK_SET) < 0 && errno == ESPIPE);
	CHECK(is_unchanged(fd, &before));
}

/* A copy that ends where its mapping does. */
static void *mapped(const void *data, size_t size, int protection)
{
	size_t page = getpagesize();
	char *start = mmap(NULL, 2 * page, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(start != MAP_FAILED);
	memcpy(start + page - size, data, size);
	CHECK_EQ(mprotect(start, page, protection), 0);
	CHECK_EQ(mprotect(start + page, page, PROT_NONE), 0);
	return start + page - size;
}

static void an_object_is_not_made_if_it_cannot_be_reported(void)
{
	struct ib_accord_call *bind = CALL(ENDPOINT, BIND, 0, ADDR(LOCAL, NULL, 0),
					   NUMBER(OUT_PORT, 0));
	struct ib_accord_batch batch = { .calls = (uintptr_t)bind, .num_calls = 1 };
	struct ib_accord_attr *attrs = attrs_of(bind);
	struct snapshot before;

	start();
	take_snapshot(fd, &before);
	CHECK(ioctl(fd, IB_ACCORD_IOCTL, mapped(&batch, sizeof(batch), PROT_READ)) &&
	      errno == EFAULT);
	CHECK_EQ(run(fd, mapped(bind, sizeof(*bind), PROT_READ)), EFAULT);
	SPOILT(bind->attrs, (uintptr_t)mapped(attrs, 2 * sizeof(*attrs), PROT_READ), bind, EFAULT,
	       BAD_POINTER, AT(OUT_PORT));
	SPOILT(bind->attrs, (uintptr_t)mapped(attrs, sizeof(*attrs), PROT_WRITE), bind, EFAULT,
	       BAD_POINTER, 0);
	SPOILT(attrs->data, (uintptr_t)mapped(bytes, attrs->len - 1, PROT_READ), bind, EFAULT,
	       BAD_POINTER, AT(LOCAL));
	CHECK(is_unchanged(fd, &before));
}

static void a_batch_stops_at_its_first_failure(void)
{
	static struct ib_accord_call calls[IB_ACCORD_MAX_CALLS];
	struct ib_accord_call *bind = CALL(ENDPOINT, BIND, 0, ADDR(LOCAL, NULL, 0));
	__u64 before;
	__u32 done;

	start();
	before = counter(fd, IB_ACCORD_COUNTER_ENDPOINTS);
	calls[0] = calls[1] = calls[3] = *bind;
	calls[2] = *CALL(ENDPOINT, BIND, 0);
	CHECK_EQ(run_batch(fd, calls, 4, &done), EINVAL);
	CHECK_EQ(done, 2);
	CHECK(calls[0].result && calls[1].result && calls[0].result != calls[1].result);
	CHECK_EQ(calls[2].cause, IB_ACCORD_CAUSE_MISSING_ATTR);
	CHECK_EQ(calls[3].result, 0);
	CHECK_EQ(counter(fd, IB_ACCORD_COUNTER_ENDPOINTS), before + 2);

	CHECK_EQ(run_batch(fd, mapped(bind, sizeof(*bind), PROT_WRITE), 2, &done), EFAULT);
	CHECK_EQ(done, 1);
	CHECK_EQ(counter(fd, IB_ACCORD_COUNTER_ENDPOINTS), before + 3);

	for (size_t i = 0; i < COUNT(calls); i++)
		calls[i] = *CALL(MODULE, QUERY, 0);
	CHECK_EQ(run_batch(fd, calls, COUNT(calls), &done), 0);
	CHECK_EQ(done, COUNT(calls));
}

static void unknown_methods(void)
{
	start();
	for (int object = 0; object <= IB_ACCORD_OBJECT_ROUTE + 1; object++) {
		struct ib_accord_call call = { .object = object };

		REFUSED(&call, EPROTONOSUPPORT, UNKNOWN_METHOD, 0);
		SPOILT(call.method, 0x101, &call, EPROTONOSUPPORT, UNKNOWN_METHOD, 0);
	}
	REFUSED((&(struct ib_accord_call){ .object = 0x101, .method = 1 }), EPROTONOSUPPORT,
		UNKNOWN_METHOD, 0);
}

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
				RANGE(FLAGS, 0, 0, 15), RANGE(RECV_MTU, 2044, 1, ANY_U32),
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
		TEST(the_ioctl_itself),
		TEST(an_object_is_not_made_if_it_cannot_be_reported),
		TEST(a_batch_stops_at_its_first_failure),
		TEST(unknown_methods),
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
