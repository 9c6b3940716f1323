// SPDX-License-Identifier: GPL-2.0
/*
 * Runs whole jobs through the raw ABI, once for each allocation that they make, with that one
 * failing. Allocations are either a call's own, or made for the module by a CM handler or a worker.
 */

#include "accord.h"

#define HERE "192.0.2.1"
#define DEBUGFS "/sys/kernel/debug/"
#define FAILSLAB DEBUGFS "failslab/"
#define PLENTY (1 << 30)
#define KSFT_SKIP 4

#define TRY(fd, ...) try_call(fd, CALL(__VA_ARGS__))

/* What each test starts with. */
static struct knob {
	const char *path, *value;
	char before[32];
} knobs[] = {
	{ .path = FAILSLAB "probability", .value = "0" },
	{ .path = FAILSLAB "ignore-gfp-wait", .value = "N" },
	{ .path = FAILSLAB "verbose", .value = "0" },
	{ .path = FAILSLAB "require-start", .value = "0" },
	{ .path = FAILSLAB "require-end", .value = "0xffffffffffffffff" },
	{ .path = FAILSLAB "space", .value = "0" },
	{ .path = FAILSLAB "times", .value = "0" },
	/* A failed copy from or to user space would be a second kind of fault. */
	{ .path = DEBUGFS "fail_usercopy/require-end", .value = "0" },
};

/* The number of the allocation that is to fail, counted from the next. 0 if none is. */
static int countdown;
/* Open while calls are made to fail. */
static int fail_nth = -1;
static int observer;

static void get(const char *path, char text[32])
{
	int fd = open(path, O_RDONLY);

	memset(text, 0, 32);
	CHECK(read(fd, text, 31) > 0);
	close(fd);
}

static void set(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY);

	CHECK(write(fd, text, strlen(text)) > 0);
	close(fd);
}

static int get_number(const char *path)
{
	char text[32];

	get(path, text);
	return atoi(text);
}

static void set_number(const char *path, unsigned long number)
{
	char text[32];

	snprintf(text, sizeof(text), "%lu", number);
	set(path, text);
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

static void lookup(int client, int server)
{
	__u64 ours = TRY(client, ENDPOINT, BIND, 0, ADDR(LOCAL, HERE, 0),
			 NUMBER(FLAGS, IB_ACCORD_BIND_DATAGRAM));
	__u64 theirs = TRY(server, ENDPOINT, BIND, 0, ADDR(LOCAL, NULL, 7000),
			   NUMBER(FLAGS, IB_ACCORD_BIND_DATAGRAM));
	union event event;

	TRY(server, ENDPOINT, LISTEN, theirs);
	TRY(client, ENDPOINT, CONNECT, ours, ADDR(PEER, HERE, 7000), NUMBER(CM_TIMEOUT, 20));
	event = EXPECT(server, REQUEST);
	TRY(server, CONN, ACCEPT, event.hdr.handle, NUMBER(EXCHANGE, event.conn.exchange), NEW_QP,
	    NUMBER(QKEY, 7));
	EXPECT(server, FOUND);
	EXPECT(client, FOUND);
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

static bool has_word(const char *path, const char *wanted)
{
	FILE *file = fopen(path, "r");
	bool found = false;
	char word[32];

	CHECK(file);
	while (!found && fscanf(file, "%31s", word) == 1)
		found = !strcmp(word, wanted);
	fclose(file);
	return found;
}

/* Whether the IP stack has 239.1.2.4, which the file shows as a number in network order. */
static bool is_announced(void)
{
	char ours[16];

	snprintf(ours, sizeof(ours), "%08X", inet_addr("239.1.2.4"));
	return has_word("/proc/net/igmp", ours);
}

/* The module's poll opens an IGMP socket to hear leaves, and tries again if it has no memory. */
static void await_the_poll(void)
{
	for (int ms = 0; !has_word("/proc/net/raw", "00000000:0002"); ms += 5) {
		CHECK(ms < PATIENCE_MS);
		usleep(5000);
	}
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
	/* Only the poll allocates outside the calls, and a quick job would end before it came. */
	if (fail_nth < 0 && on_infiniband())
		await_the_poll();
	TRY(one, GROUP, LEAVE, group);
	EXPECT(one, DOWN);
}

static void check_idle(void)
{
	static const int gauges[] = {
		IB_ACCORD_COUNTER_ENDPOINTS, IB_ACCORD_COUNTER_CONNS, IB_ACCORD_COUNTER_CM_IDS,
		IB_ACCORD_COUNTER_GROUPS, IB_ACCORD_COUNTER_ROUTES, IB_ACCORD_COUNTER_ENDINGS,
	};

	CHECK_EQ(counter(observer, IB_ACCORD_COUNTER_FILES), 1);
	for (size_t i = 0; i < COUNT(gauges); i++) {
		/* An ending outlives its file, until the peer has answered. */
		for (int ms = 0; counter(observer, gauges[i]) && ms < PATIENCE_MS; ms += 5)
			usleep(5000);
		CHECK_EQ(counter(observer, gauges[i]), 0);
	}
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

/* The first run, in which nothing fails, finds the path. */
static void prepare(void (*job)(int, int))
{
	for (struct knob *knob = knobs; knob < knobs + COUNT(knobs); knob++)
		set(knob->path, knob->value);
	enter_node(1);
	observer = open_accord(0);
	run_job(job);
}

static void fail_calls(void (*job)(int, int))
{
	int nth = 0;

	prepare(job);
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

/* From now on, only an allocation with the module on its stack can fail. */
static void aim_at_the_module(void)
{
	FILE *symbols = fopen("/proc/kallsyms", "r");
	unsigned long start = -1, end = 0;
	size_t size = 0;
	char *line = NULL;

	CHECK(symbols);
	while (getline(&line, &size, symbols) > 0) {
		char *rest;
		unsigned long address = strtoul(line, &rest, 16);

		if (strchr("tT", rest[1]) && strstr(rest, "[ib_accord]")) {
			start = address < start ? address : start;
			end = address > end ? address : end;
		}
	}
	free(line);
	fclose(symbols);
	CHECK(start < end);
	set_number(FAILSLAB "require-start", start);
	set_number(FAILSLAB "require-end", end | (getpagesize() - 1));
}

/*
 * No caller could be told of these failures, so the job must end as if there had been none.
 *
 * failslab lets allocations pass while they fit in `space`, from which it takes their sizes. So
 * what a run has used is the space with which the next one fails an allocation earlier.
 */
static void fail_the_rest(void (*job)(int, int))
{
	int failures = 0;
	__u64 rejects;

	prepare(job);
	rejects = counter(observer, IB_ACCORD_COUNTER_REJECTS);
	aim_at_the_module();
	/* A task that has a countdown is spared all other failures. */
	set_number("/proc/thread-self/fail-nth", PLENTY);
	for (int space = PLENTY; space; space -= get_number(FAILSLAB "space")) {
		alarm(DEADLINE_S);
		set_number(FAILSLAB "space", space);
		set_number(FAILSLAB "times", 1);
		set_number(FAILSLAB "probability", 100);
		run_job(job);
		set_number(FAILSLAB "probability", 0);
		failures += !get_number(FAILSLAB "times");
	}
	CHECK_EQ(counter(observer, IB_ACCORD_COUNTER_REJECTS), rejects);
	CHECK(failures > 1);
	printf("# %d allocations failed in turn\n", failures);
}

#define JOB(how, job) static void how##_of_##job(void) { how(job); }

JOB(fail_calls, native)
JOB(fail_calls, rdma_cm)
JOB(fail_calls, watched_route)
JOB(fail_calls, groups)
JOB(fail_the_rest, native)
JOB(fail_the_rest, rdma_cm)
JOB(fail_the_rest, lookup)
JOB(fail_the_rest, groups)

int main(void)
{
	static const struct test tests[] = {
		TEST(fail_calls_of_native),
		TEST(fail_calls_of_rdma_cm),
		TEST(fail_calls_of_watched_route),
		TEST(fail_calls_of_groups),
		TEST(fail_the_rest_of_native),
		TEST(fail_the_rest_of_rdma_cm),
		TEST(fail_the_rest_of_lookup),
		TEST(fail_the_rest_of_groups),
	};
	int status;

	for (struct knob *knob = knobs; knob < knobs + COUNT(knobs); knob++) {
		if (access(knob->path, W_OK)) {
			printf("KTAP version 1\n1..0 # SKIP cannot write %s\n", knob->path);
			return KSFT_SKIP;
		}
		get(knob->path, knob->before);
	}
	/* The last is for InfiniBand: on RoCE a join is complete when its call returns. */
	status = run_tests(tests, COUNT(tests) - !on_infiniband());
	for (struct knob *knob = knobs; knob < knobs + COUNT(knobs); knob++)
		set(knob->path, knob->before);
	return status;
}
