/* SPDX-License-Identifier: GPL-2.0 */
/* The raw ABI, for tests that use nothing but its header. They need root, and an idle module. */
#ifndef ACCORD_H
#define ACCORD_H

#include <arpa/inet.h>
#include <fcntl.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <time.h>

#include <rdma/ib_accord.h>

#include "../harness.h"

#define PATIENCE_MS 60000

#define NUMBER(name, value) { .id = IB_ACCORD_ATTR_##name, .data = (value) }
#define BUFFER(name, start, length) \
	{ .id = IB_ACCORD_ATTR_##name, .len = (length), .data = (uintptr_t)(start) }
#define ADDR(name, text, port) BUFFER(name, ip_in(&(struct ib_accord_addr){}, text, port), \
				      sizeof(struct ib_accord_addr))
#define NEW_QP BUFFER(QPNS, &(__u32){ new_qpn() }, sizeof(__u32))

/* These live until the end of the enclosing block. */
#define ATTRS(...) ((struct ib_accord_attr[]){ __VA_ARGS__ })
#define CALL(type, name, target, ...) (&(struct ib_accord_call){			\
	.object = IB_ACCORD_OBJECT_##type, .method = IB_ACCORD_##type##_##name,		\
	.handle = (target), .attrs = (uintptr_t)ATTRS(__VA_ARGS__),			\
	.num_attrs = sizeof(ATTRS(__VA_ARGS__)) / sizeof(struct ib_accord_attr) })

#define DO(fd, ...) must(fd, CALL(__VA_ARGS__), __FILE__, __LINE__)
#define EXPECT(fd, type) expect(fd, IB_ACCORD_EVENT_##type, __FILE__, __LINE__)

union event {
	struct ib_accord_event hdr;
	struct ib_accord_conn_event conn;
	struct ib_accord_endpoint_event endpoint;
	struct ib_accord_group_event group;
	struct ib_accord_route_event route;
	struct ib_accord_state_event state;
	char bytes[IB_ACCORD_MAX_EVENT];
};

/* What a call that fails must leave as it is. */
struct snapshot {
	/* The later counters are of peers, which change in the background. */
	__u64 counters[IB_ACCORD_COUNTER_REJOINS + 1];
	struct ib_accord_info objects[32];
};

static inline bool on_infiniband(void)
{
	return !strcmp(getenv("LAB_FABRIC") ?: "", "ib");
}

/* Outside the lab there is only node 1, which goes with this process. */
static inline void enter_node(int node)
{
	char text[400];
	int fd;

	if (getenv("LAB_FABRIC")) {
		sprintf(text, "/run/netns/node%d", node);
		fd = open(text, O_RDONLY);
		CHECK_EQ(setns(fd, CLONE_NEWNET), 0);
		close(fd);
		return;
	}
	CHECK_EQ(unshare(CLONE_NEWNET), 0);
	sprintf(text, "set -e; ip link set lo up; ip link add eth1 up type veth peer port1\n"
		"ip link set port1 up; ip address add 192.0.2.1/24 dev eth1\n"
		"rdma link add accord%d type rxe netdev eth1\n"
		"until grep -qs c000:0201 /sys/class/infiniband/accord%d/ports/1/gids/?\n"
		"do sleep 0.1; done", getpid(), getpid());
	CHECK_EQ(system(text), 0);
}

static inline __u32 interface_of(int node)
{
	char name[IF_NAMESIZE];

	snprintf(name, sizeof(name), "%s%d", on_infiniband() ? "ib" : "eth", node);
	return if_nametoindex(name);
}

static inline int open_accord(int flags)
{
	int fd = open("/dev/infiniband/accord", O_RDWR | O_CLOEXEC | flags);

	CHECK(fd >= 0);
	return fd;
}

/* NULL is the wildcard. */
static inline struct ib_accord_addr *ip_in(struct ib_accord_addr *addr, const char *text,
					   __u32 port)
{
	*addr = (struct ib_accord_addr){ .port = port };
	if (!text)
		return addr;
	addr->family = IB_ACCORD_FAMILY_IP;
	if (inet_pton(AF_INET, text, &addr->addr[12]) == 1)
		memset(&addr->addr[10], 0xff, 2);
	else
		CHECK_EQ(inet_pton(AF_INET6, text, addr->addr), 1);
	return addr;
}

/* The CM remembers a QPN for a while, so the clock keeps one process from repeating another's. */
static inline __u32 new_qpn(void)
{
	static __u64 last;
	struct timespec now;
	__u64 ticks;

	clock_gettime(CLOCK_MONOTONIC, &now);
	ticks = now.tv_sec * 10000 + now.tv_nsec / 100000;
	last = ticks > last ? ticks : last + 1;
	return 0x100000 + last % 0xe00000;
}

static inline struct ib_accord_attr *attrs_of(const struct ib_accord_call *call)
{
	return (struct ib_accord_attr *)(uintptr_t)call->attrs;
}

/* Returns the errno, or 0. */
static inline int run_batch(int fd, struct ib_accord_call *calls, __u32 count, __u32 *done)
{
	struct ib_accord_batch batch = {
		.calls = (uintptr_t)calls, .num_calls = count, .num_done = ~0,
	};
	int error = ioctl(fd, IB_ACCORD_IOCTL, &batch) ? errno : 0;

	*done = batch.num_done;
	return error;
}

static inline int run(int fd, struct ib_accord_call *call)
{
	__u32 done;
	int error = run_batch(fd, call, 1, &done);

	CHECK_EQ(done, !error);
	return error;
}

static inline __u64 must(int fd, struct ib_accord_call *call, const char *file, int line)
{
	int error = run(fd, call);

	check_eq(call->cause, 0, "the call's cause", file, line);
	check_eq(error, 0, "the call's errno", file, line);
	return call->result;
}

static inline bool is_readable(int fd, int timeout_ms)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, timeout_ms) == 1;
}

/* Takes exactly one event, by offering ever more room. */
static inline union event next_event(int fd)
{
	union event event = {};
	ssize_t length = -1;

	CHECK(is_readable(fd, PATIENCE_MS));
	for (size_t room = sizeof(event.hdr); length < 0; room += 32) {
		CHECK(room <= sizeof(event));
		length = read(fd, &event, room);
		CHECK(length > 0 || errno == ENOSPC);
	}
	CHECK_EQ(length, event.hdr.length);
	return event;
}

static inline void check_type(const union event *event, int type, const char *file, int line)
{
	if (event->hdr.type != type && event->hdr.object == IB_ACCORD_OBJECT_CONN)
		printf("# cause %d, reason %d\n", event->conn.cause, event->conn.reason);
	if (event->hdr.type != type && event->hdr.object == IB_ACCORD_OBJECT_GROUP)
		printf("# cause %d\n", event->group.cause);
	check_eq(event->hdr.type, type, "the event's type", file, line);
}

static inline union event expect(int fd, int type, const char *file, int line)
{
	union event event = next_event(fd);

	check_type(&event, type, file, line);
	return event;
}

static inline __u64 counter(int fd, enum ib_accord_counter which)
{
	__u64 counters[IB_ACCORD_COUNTER_LOSSES + 1] = {};

	DO(fd, MODULE, QUERY, 0, BUFFER(OUT_COUNTERS, counters, sizeof(counters)));
	return counters[which];
}

static inline void take_snapshot(int fd, struct snapshot *it)
{
	memset(it, 0, sizeof(*it));
	DO(fd, MODULE, QUERY, 0, BUFFER(OUT_COUNTERS, it->counters, sizeof(it->counters)),
	   BUFFER(OUT_OBJECTS, it->objects, sizeof(it->objects)));
	/* Ids are destroyed, and the SA is asked, in the background. */
	it->counters[IB_ACCORD_COUNTER_CM_IDS] = 0;
	it->counters[IB_ACCORD_COUNTER_PATH_QUERIES] = 0;
	/* These follow the clock and the network. */
	for (size_t i = 0; i < sizeof(it->objects) / sizeof(*it->objects); i++) {
		it->objects[i].age_ms = 0;
		it->objects[i].obstacle = 0;
	}
}

static inline bool is_unchanged(int fd, const struct snapshot *before)
{
	struct snapshot now;

	take_snapshot(fd, &now);
	return !memcmp(&now, before, sizeof(now));
}

/* An endpoint, and the file that it is in. */
struct side {
	int fd;
	__u64 endpoint;
	__u32 port;
};

/* Binds a free port, in the caller's namespace. */
static inline struct side bind_in(int fd, const char *address)
{
	struct ib_accord_call *call = CALL(ENDPOINT, BIND, 0, NUMBER(OUT_PORT, 0),
					   ADDR(LOCAL, address, 0));
	__u64 endpoint = must(fd, call, __FILE__, __LINE__);

	return (struct side){ fd, endpoint, attrs_of(call)->data };
}

static inline struct side listen_in(int fd, const char *address)
{
	struct side side = bind_in(fd, address);

	DO(fd, ENDPOINT, LISTEN, side.endpoint, NUMBER(DEADLINE_MS, 1000 * DEADLINE_S));
	return side;
}

/* Connects with a new key, and repeats no CM message in the time that a test takes. */
static inline __u64 dial(struct side from, const char *address, __u32 port)
{
	return DO(from.fd, ENDPOINT, CONNECT, from.endpoint, ADDR(PEER, address, port),
		  NUMBER(KEY, new_qpn()), NUMBER(CM_TIMEOUT, 24),
		  NUMBER(DEADLINE_MS, 1000 * DEADLINE_S));
}

/* Says yes to a prompt. */
static inline int agree(int fd, union event prompt)
{
	struct ib_accord_call *call = CALL(CONN, OFFER, prompt.hdr.handle,
					   NUMBER(EXCHANGE, prompt.conn.exchange), NEW_QP);

	if (prompt.hdr.type == IB_ACCORD_EVENT_REPLIED)
		call->method = IB_ACCORD_CONN_READY;
	else if (prompt.hdr.type != IB_ACCORD_EVENT_NEED_QP)
		call->method = IB_ACCORD_CONN_ACCEPT;
	return run(fd, call);
}

enum stage { PROMPTED, OFFERED, ANSWERED, ESTABLISHED };

/* The latest event of each end of a connection. */
struct ends {
	union event client, server;
};

/* Takes a connection whose NEED_QP has been read to a later stage. */
static inline struct ends advance(int client, int server, union event prompt, enum stage stage)
{
	struct ends ends = { .client = prompt };

	if (stage >= OFFERED) {
		CHECK_EQ(agree(client, ends.client), 0);
		ends.server = EXPECT(server, REQUEST);
	}
	if (stage >= ANSWERED) {
		CHECK_EQ(agree(server, ends.server), 0);
		ends.client = EXPECT(client, REPLIED);
	}
	if (stage >= ESTABLISHED) {
		CHECK_EQ(agree(client, ends.client), 0);
		ends.client = EXPECT(client, UP);
		ends.server = EXPECT(server, UP);
	}
	return ends;
}

static inline struct ends reach(struct side client, const char *address, struct side server,
				enum stage stage)
{
	dial(client, address, server.port);
	return advance(client.fd, server.fd, EXPECT(client.fd, NEED_QP), stage);
}

#endif
