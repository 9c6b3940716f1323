// SPDX-License-Identifier: GPL-2.0
/*
 * Runs whole jobs through the raw ABI, and checks that they leave nothing behind. On a kernel with
 * CONFIG_FAILSLAB, each job is run again for each allocation of its calls, with that one failing.
 */

#include "accord.h"

#define HERE "192.0.2.1"
#define DEBUGFS "/sys/kernel/debug/"

#define TRY(fd, ...) try_call(fd, CALL(__VA_ARGS__))

/* A failed copy from or to user space would be a second kind of fault, so a filter hides those. */
static struct knob {
	const char *path, *value;
	char before[32];
} knobs[] = {
	{ .path = DEBUGFS "failslab/ignore-gfp-wait", .value = "N" },
	{ .path = DEBUGFS "failslab/verbose", .value = "0" },
	{ .path = DEBUGFS "fail_usercopy/require-end", .value = "0" },
};

/* The number of the allocation that is to fail, counted from the next. 0 if none is. */
static int countdown;
static int fail_nth = -1, observer;

static void set_knobs(bool restore)
{
	for (struct knob *knob = knobs; knob < knobs + COUNT(knobs); knob++) {
		const char *value = restore ? knob->before : knob->value;
		int fd = open(knob->path, O_RDWR);

		if (fd < 0)
			continue;
		CHECK(restore || read(fd, knob->before, sizeof(knob->before) - 1) > 0);
		CHECK(write(fd, value, strlen(value)) > 0);
		close(fd);
	}
}

static void arm(void)
{
	if (countdown)
		dprintf(fail_nth, "%d", countdown);
}

/* Returns whether an allocation has failed since arm(). */
static bool disarm(void)
{
	int error = errno;
	char text[16] = {};

	if (!countdown)
		return false;
	CHECK(pread(fail_nth, text, sizeof(text) - 1, 0) > 0);
	CHECK_EQ(write(fail_nth, "0", 1), 1);
	countdown = atoi(text);
	errno = error;
	return !countdown;
}

static int try_open(void)
{
	struct snapshot before;
	bool failed;
	int fd;

	take_snapshot(observer, &before);
	arm();
	fd = open("/dev/infiniband/accord", O_RDWR | O_NONBLOCK);
	failed = disarm();
	if (fd >= 0)
		return fd;
	CHECK(failed);
	CHECK_EQ(errno, ENOMEM);
	CHECK(is_unchanged(observer, &before));
	return open_accord(O_NONBLOCK);
}

/* A call may fail only for lack of memory, with no effect, and must then work at the next try. */
static __u64 try_call(int fd, struct ib_accord_call *call)
{
	struct snapshot before;
	bool failed;
	int error;

	take_snapshot(observer, &before);
	arm();
	error = run(fd, call);
	failed = disarm();
	if (!error)
		return call->result;
	CHECK_EQ(call->cause, IB_ACCORD_CAUSE_NO_MEMORY);
	CHECK(failed && error == ENOMEM && !call->bad_attr && !call->result);
	CHECK(is_unchanged(observer, &before));
	return must(fd, call, __FILE__, __LINE__);
}

static union event try_read(int fd)
{
	union event event;
	ssize_t length;
	bool failed;

	CHECK(is_readable(fd, PATIENCE_MS));
	arm();
	length = read(fd, &event, sizeof(event.hdr));
	failed = disarm();
	CHECK(length < 0 && (errno == ENOSPC || (failed && errno == ENOMEM)));
	return next_event(fd);
}

static void try_agree(int fd, union event prompt, int method)
{
	struct ib_accord_call *call = CALL(CONN, OFFER, prompt.hdr.handle,
					   NUMBER(EXCHANGE, prompt.conn.exchange), NEW_QP);

	call->method = method;
	try_call(fd, call);
}

/* Whether the job goes on. It may end early only where a message could not be sent. */
static bool arrives(int fd, int sender, union event *event, int type)
{
	struct pollfd both[] = { { .fd = fd, .events = POLLIN }, { .fd = sender, .events = POLLIN } };

	CHECK(poll(both, COUNT(both), PATIENCE_MS) > 0);
	/* The sender hears first of a failure. What the other side then gets is a consequence. */
	*event = try_read(both[1].revents ? sender : fd);
	if (event->hdr.type == type)
		return true;
	CHECK(fail_nth >= 0 && !countdown);
	if (event->hdr.type != IB_ACCORD_EVENT_NEED_QP) {
		check_type(event, IB_ACCORD_EVENT_FAILED, __FILE__, __LINE__);
		CHECK_EQ(event->conn.cause, IB_ACCORD_CAUSE_SEND_FAILED);
	}
	return false;
}

static void connection(int client, int server, int profile)
{
	__u64 ours = TRY(client, ENDPOINT, BIND, 0, ADDR(LOCAL, HERE, 0), NUMBER(PROFILE, profile));
	__u64 theirs = TRY(server, ENDPOINT, BIND, 0, ADDR(LOCAL, NULL, 7000),
			   NUMBER(PROFILE, profile));
	union event event;

	TRY(server, ENDPOINT, LISTEN, theirs);
	TRY(client, ENDPOINT, CONNECT, ours, ADDR(PEER, HERE, 7000), BUFFER(DATA, "data", 4),
	    NUMBER(CM_TIMEOUT, 16), NUMBER(ACK_TIMEOUT, 12));
	event = try_read(client);
	CHECK_EQ(event.hdr.type, IB_ACCORD_EVENT_NEED_QP);
	try_agree(client, event, IB_ACCORD_CONN_OFFER);
	if (!arrives(server, client, &event, IB_ACCORD_EVENT_REQUEST))
		return;
	try_agree(server, event, IB_ACCORD_CONN_ACCEPT);
	if (!arrives(client, server, &event, IB_ACCORD_EVENT_REPLIED))
		return;
	try_agree(client, event, IB_ACCORD_CONN_READY);
	if (!arrives(client, -1, &event, IB_ACCORD_EVENT_UP))
		return;
	EXPECT(server, UP);
	TRY(client, CONN, CLOSE, event.hdr.handle);
	EXPECT(client, DOWN);
	TRY(server, ENDPOINT, DESTROY, theirs);
	EXPECT(server, DOWN);
}

static void native(int client, int server)
{
	connection(client, server, IB_ACCORD_PROFILE_NATIVE);
}

static void rdma_cm(int client, int server)
{
	connection(client, server, IB_ACCORD_PROFILE_RDMA_CM);
}

static void watched_route(int fd, int monitor)
{
	static char list[1 << 16];
	union event event;
	__u64 route;

	TRY(monitor, MODULE, MONITOR, 0);
	route = TRY(fd, ROUTE, RESOLVE, 0, ADDR(PEER, HERE, 0));
	event = try_read(fd);
	if (event.hdr.type != IB_ACCORD_EVENT_RESOLVED) {
		CHECK(fail_nth >= 0 && !countdown);
		CHECK_EQ(event.route.cause, IB_ACCORD_CAUSE_NO_MEMORY);
		return;
	}
	TRY(monitor, MODULE, QUERY, 0, BUFFER(OUT_PORTS, list, sizeof(list)),
	    BUFFER(OUT_OBJECTS, list, sizeof(list)));
	TRY(fd, ROUTE, CLOSE, route);
	EXPECT(fd, DOWN);
}

/* Whether the IP stack has 239.1.2.4, which the file shows as a number in network order. */
static bool is_announced(void)
{
	FILE *groups = fopen("/proc/net/igmp", "r");
	char word[32], ours[16];
	bool found = false;

	CHECK(groups);
	snprintf(ours, sizeof(ours), "%08X", inet_addr("239.1.2.4"));
	while (!found && fscanf(groups, "%31s", word) == 1)
		found = !strcmp(word, ours);
	fclose(groups);
	return found;
}

static void groups(int one, int two)
{
	struct ib_accord_addr source;
	__u64 group = TRY(one, GROUP, JOIN, 0, ADDR(GROUP, "239.1.2.4", 0),
			  NUMBER(IFINDEX, interface_of(1)));

	EXPECT(one, JOINED);
	CHECK(is_announced());
	TRY(two, GROUP, JOIN, 0, ADDR(GROUP, "ff35::99", 0), NUMBER(IFINDEX, interface_of(1)),
	    BUFFER(SOURCES, ip_in(&source, "2001:db8::2", 0)->addr, 16));
	EXPECT(two, JOINED);
	TRY(one, GROUP, LEAVE, group);
	EXPECT(one, DOWN);
}

static void check_idle(void)
{
	static const int gauges[] = {
		IB_ACCORD_COUNTER_ENDPOINTS, IB_ACCORD_COUNTER_CONNS, IB_ACCORD_COUNTER_CM_IDS,
		IB_ACCORD_COUNTER_GROUPS, IB_ACCORD_COUNTER_ROUTES,
	};

	CHECK_EQ(counter(observer, IB_ACCORD_COUNTER_FILES), 1);
	for (size_t i = 0; i < COUNT(gauges); i++)
		CHECK_EQ(counter(observer, gauges[i]), 0);
}

static void run_job(void (*job)(int, int))
{
	int one = try_open(), two = try_open();

	job(one, two);
	arm();
	close(one);
	close(two);
	disarm();
	check_idle();
}

static void exhaust(void (*job)(int, int))
{
	int nth = 0;

	enter_node(1);
	observer = open_accord(0);
	run_job(job);
	if (access(knobs[0].path, W_OK))
		return;
	fail_nth = open("/proc/thread-self/fail-nth", O_RDWR);
	CHECK(fail_nth >= 0);
	while (!countdown) {
		alarm(DEADLINE_S);
		countdown = ++nth;
		run_job(job);
	}
	CHECK(nth > 10);
	printf("# %d allocations failed in turn\n", nth - 1);
}

static void a_native_connection_leaves_nothing(void)
{
	exhaust(native);
}

static void an_rdma_cm_connection_leaves_nothing(void)
{
	exhaust(rdma_cm);
}

static void a_route_and_a_monitor_leave_nothing(void)
{
	exhaust(watched_route);
}

static void groups_leave_nothing(void)
{
	exhaust(groups);
}

int main(void)
{
	static const struct test tests[] = {
		TEST(a_native_connection_leaves_nothing),
		TEST(an_rdma_cm_connection_leaves_nothing),
		TEST(a_route_and_a_monitor_leave_nothing),
		TEST(groups_leave_nothing),
	};
	int status;

	set_knobs(false);
	status = run_tests(tests, COUNT(tests));
	set_knobs(true);
	return status;
}
