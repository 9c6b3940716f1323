// SPDX-License-Identifier: GPL-2.0
/*
 * usage: racer SECONDS SEED
 * For races.sh. Threads make random calls on shared files and handles, and close the files under
 * each other, until their process is killed; then another starts. The kernel's checkers are the
 * judge. Here, each refusal must have a cause, and nothing that is read may hold a kernel address.
 */

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "accord.h"

#define THREADS 4
#define FILES 3
#define KEPT 4
#define KINDS (IB_ACCORD_OBJECT_ROUTE + 1)
#define METHODS (IB_ACCORD_CONN_CLOSE + 1)

#define PICK(array) ((array)[roll(COUNT(array))])
#define ATTEMPT(...) attempt(file, CALL(__VA_ARGS__))

/* Node 100 comes and goes. */
static const char *const nodes[] = { "1", "2", "1", "2", "100" };
static const char *const peers[] = { "192.0.2.1", "192.0.2.2", "192.0.2.100", "2001:db8::2" };
static const char *const groups[] = { "239.1.2.1", "239.1.2.2", "ff35::1" };
static const int methods_of[KINDS] = {
	[IB_ACCORD_OBJECT_MODULE] = IB_ACCORD_MODULE_MONITOR,
	[IB_ACCORD_OBJECT_ENDPOINT] = IB_ACCORD_ENDPOINT_DESTROY,
	[IB_ACCORD_OBJECT_CONN] = IB_ACCORD_CONN_CLOSE,
	[IB_ACCORD_OBJECT_GROUP] = IB_ACCORD_GROUP_QUERY,
	[IB_ACCORD_OBJECT_ROUTE] = IB_ACCORD_ROUTE_CLOSE,
};

static struct file {
	atomic_ullong handles[KINDS][KEPT];
	int fd;
} files[FILES];

/* Shared by all the processes. */
static struct tally {
	atomic_long done[KINDS][METHODS], calls, ups, closes;
} *tally;

static __thread unsigned int seed;

static unsigned int roll(unsigned int sides)
{
	return rand_r(&seed) / 16 % sides;
}

static __u64 any(struct file *file, int kind)
{
	return file->handles[kind][roll(KEPT)];
}

static void keep(struct file *file, int kind, __u64 handle)
{
	file->handles[kind][roll(KEPT)] = handle;
	file->handles[kind][roll(KEPT)] = handle;
}

static void check_no_address(const void *start, size_t length)
{
	for (const __u64 *word = start; length >= sizeof(*word); word++, length -= sizeof(*word))
		CHECK(*word < 0xffff800000000000);
}

static __u64 attempt(struct file *file, struct ib_accord_call *call)
{
	int error = run(file->fd, call);

	tally->calls++;
	CHECK_EQ(!error, !call->cause);
	CHECK(error != EIO && error != EFAULT);
	if (!error)
		tally->done[call->object][call->method]++;
	return call->result;
}

static void answer(struct file *file, const struct ib_accord_conn_event *prompt)
{
	__u32 qpns[2] = { 0x100000 + 2 * roll(0x700000) };
	struct ib_accord_call *call = CALL(CONN, ACCEPT, prompt->hdr.handle,
					   NUMBER(EXCHANGE, prompt->exchange),
					   BUFFER(QPNS, qpns, prompt->lanes * sizeof(*qpns)));

	CHECK(prompt->lanes <= COUNT(qpns));
	qpns[1] = qpns[0] + 1;
	if (prompt->hdr.type == IB_ACCORD_EVENT_NEED_QP)
		call->method = IB_ACCORD_CONN_OFFER;
	else if (!roll(6))
		call->method = IB_ACCORD_CONN_REJECT;
	else if (prompt->hdr.type == IB_ACCORD_EVENT_REPLIED)
		call->method = IB_ACCORD_CONN_READY;
	attempt(file, call);
}

static void read_events(struct file *file)
{
	union event events[4], *event;
	ssize_t length;

	is_readable(file->fd, 1);
	length = read(file->fd, events, roll(8) ? sizeof(events) : roll(sizeof(*events)));
	CHECK(length > 0 || errno == EAGAIN || errno == ENOSPC);
	for (ssize_t at = 0; at < length; at += event->hdr.length) {
		event = (void *)events + at;
		CHECK(event->hdr.length && at + event->hdr.length <= length);
		check_no_address(event, event->hdr.length);
		if (event->hdr.object != IB_ACCORD_OBJECT_CONN)
			continue;
		keep(file, IB_ACCORD_OBJECT_CONN, event->hdr.handle);
		tally->ups += event->hdr.type == IB_ACCORD_EVENT_UP;
		if (event->hdr.type <= IB_ACCORD_EVENT_REQUEST && roll(10))
			answer(file, &event->conn);
	}
}

static void query(struct file *file)
{
	__u64 ports[1024] = {}, objects[4096] = {};

	ATTEMPT(MODULE, QUERY, 0, BUFFER(OUT_PORTS, ports, sizeof(ports)),
		BUFFER(OUT_OBJECTS, objects, sizeof(objects)));
	check_no_address(ports, sizeof(ports));
	check_no_address(objects, sizeof(objects));
}

static void make_object(struct file *file, int node)
{
	__u64 endpoint = any(file, IB_ACCORD_OBJECT_ENDPOINT), made;
	int kind = 2 + roll(KINDS - 2), port = 7000 + roll(2);

	if (kind == IB_ACCORD_OBJECT_ENDPOINT) {
		made = ATTEMPT(ENDPOINT, BIND, 0, ADDR(LOCAL, roll(4) ? NULL : PICK(peers), port),
			       NUMBER(PROFILE, roll(3) ? IB_ACCORD_PROFILE_NATIVE : roll(4)));
		ATTEMPT(ENDPOINT, LISTEN, made ?: endpoint, NUMBER(BACKLOG, roll(8)));
	} else if (kind == IB_ACCORD_OBJECT_CONN) {
		made = ATTEMPT(ENDPOINT, CONNECT, endpoint, ADDR(PEER, PICK(peers), port),
			       NUMBER(KEY, roll(2)), NUMBER(LANES, 1 + !roll(4)),
			       NUMBER(CM_TIMEOUT, 14 + roll(4)), NUMBER(ACK_TIMEOUT, 12),
			       NUMBER(DEADLINE_MS, 1 << roll(14)));
	} else if (kind == IB_ACCORD_OBJECT_GROUP) {
		made = ATTEMPT(GROUP, JOIN, 0, ADDR(GROUP, PICK(groups), 0),
			       NUMBER(IFINDEX, interface_of(node)), NUMBER(TERMS, roll(3)));
	} else {
		made = ATTEMPT(ROUTE, RESOLVE, 0, ADDR(PEER, PICK(peers), 0));
	}
	if (made)
		keep(file, kind, made);
}

static void use_object(struct file *file)
{
	__u64 conn = any(file, IB_ACCORD_OBJECT_CONN), group = any(file, IB_ACCORD_OBJECT_GROUP);
	__u64 endpoint = any(file, IB_ACCORD_OBJECT_ENDPOINT);
	__u64 route = any(file, IB_ACCORD_OBJECT_ROUTE);
	struct ib_accord_call *calls[] = {
		CALL(CONN, NOTIFY, conn),
		CALL(CONN, CLOSE, conn),
		CALL(GROUP, QUERY, group),
		CALL(GROUP, LEAVE, group),
		CALL(ROUTE, CLOSE, route),
		CALL(ENDPOINT, CONNECT, endpoint, ADDR(PEER, NULL, 7000), NUMBER(ROUTE, route)),
		roll(4) ? CALL(GROUP, LEAVE, group) : CALL(ENDPOINT, DESTROY, endpoint),
		roll(4) ? CALL(ROUTE, CLOSE, route) : CALL(MODULE, MONITOR, 0),
	};

	attempt(file, PICK(calls));
}

static void replace(struct file *file)
{
	int fd = open_accord(O_NONBLOCK);

	CHECK_EQ(dup2(fd, file->fd), file->fd);
	close(fd);
	tally->closes++;
}

/* Returns the node that this thread is now in. */
static int wander(int node)
{
	const char *name = PICK(nodes);
	char path[32];
	int fd;

	sprintf(path, "/run/netns/node%s", name);
	fd = open(path, O_RDONLY);
	if (fd >= 0 && !setns(fd, CLONE_NEWNET))
		node = atoi(name);
	close(fd);
	return node;
}

static void *race(void *start)
{
	seed = (uintptr_t)start;
	for (int node = 1;;) {
		struct file *file = &PICK(files);
		int what = roll(200);

		if (what < 1)
			replace(file);
		else if (what < 4)
			query(file);
		else if (what < 20)
			node = wander(node);
		else if (what < 45)
			use_object(file);
		else if (what < 110)
			make_object(file, node);
		else
			read_events(file);
	}
	return NULL;
}

static pid_t start_process(void)
{
	unsigned int first = rand_r(&seed);
	pid_t pid = fork();
	pthread_t thread;

	if (pid)
		return pid;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	enter_node(1);
	for (int i = 0; i < FILES; i++)
		files[i].fd = open_accord(O_NONBLOCK);
	for (int i = 1; i < THREADS; i++)
		CHECK_EQ(pthread_create(&thread, NULL, race, (void *)(uintptr_t)(first + i)), 0);
	race((void *)(uintptr_t)first);
	exit(1);
}

static bool has_done_everything(void)
{
	for (int kind = 1; kind < KINDS; kind++)
		for (int method = 1; method <= methods_of[kind]; method++)
			if (!tally->done[kind][method])
				return false;
	return tally->ups && tally->closes;
}

int main(int argc, char **argv)
{
	int rounds = 0, status;
	time_t end;

	CHECK_EQ(argc, 3);
	setlinebuf(stdout);
	end = time(NULL) + atoi(argv[1]);
	seed = atoi(argv[2]);
	alarm(atoi(argv[1]) + 5 * DEADLINE_S);
	tally = mmap(NULL, sizeof(*tally), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0);
	CHECK(tally != MAP_FAILED);
	for (; time(NULL) < end || !has_done_everything(); rounds++) {
		long until = tally->calls + (10 << roll(9));
		pid_t pid = start_process();

		while (tally->calls < until) {
			CHECK_EQ(waitpid(pid, &status, WNOHANG), 0);
			usleep(20000);
		}
		kill(pid, SIGKILL);
		CHECK_EQ(waitpid(pid, &status, 0), pid);
		CHECK_EQ(status, SIGKILL);
	}
	printf("%ld calls, %ld UP events, %ld closes and %d kills", tally->calls, tally->ups,
	       tally->closes, rounds);
	return 0;
}
