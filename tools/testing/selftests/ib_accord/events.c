// SPDX-License-Identifier: GPL-2.0
/* Reading and polling events through the raw ABI. */

#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>

#include "accord.h"

#define HERE "192.0.2.1"

static struct side us;
static _Alignas(8) char buffer[1 << 17];

static void start(int flags)
{
	enter_node(1);
	us = bind_in(open_accord(flags), NULL);
}

/* Makes a connection whose one event, its last, is there when this returns. */
static __u64 post(void)
{
	__u64 conn = dial(us, HERE, 7000);

	DO(us.fd, CONN, CLOSE, conn);
	return conn;
}

static int read_error(void *to, size_t room)
{
	return read(us.fd, to, room) < 0 ? errno : 0;
}

/* Reads once, and checks that this gives the last events of these connections. Returns how many. */
static size_t take(size_t room, const __u64 *conns)
{
	ssize_t length = read(us.fd, buffer, room), at = 0;
	size_t count = 0;

	CHECK(length > 0 && length <= 64 << 10);
	while (at < length) {
		const struct ib_accord_conn_event *event = (void *)&buffer[at];

		CHECK_EQ(event->hdr.object, IB_ACCORD_OBJECT_CONN);
		CHECK_EQ(event->hdr.type, IB_ACCORD_EVENT_FAILED);
		CHECK_EQ(event->hdr.handle, conns[count++]);
		CHECK_EQ(event->cause, IB_ACCORD_CAUSE_CLOSED);
		CHECK(event->hdr.length >= sizeof(*event) && event->hdr.length % 8 == 0);
		at += event->hdr.length;
	}
	CHECK_EQ(at, length);
	return count;
}

static void a_nonblocking_read_follows_poll(void)
{
	struct pollfd all = { .events = POLLIN | POLLOUT | POLLPRI };
	__u64 conn;

	start(O_NONBLOCK);
	all.fd = us.fd;
	CHECK_EQ(poll(&all, 1, 0), 0);
	CHECK_EQ(read_error(buffer, sizeof(buffer)), EAGAIN);
	conn = post();
	CHECK(poll(&all, 1, 0) == 1 && all.revents == POLLIN);
	CHECK_EQ(take(sizeof(buffer), &conn), 1);
	CHECK_EQ(poll(&all, 1, 0), 0);
	CHECK_EQ(read_error(buffer, sizeof(buffer)), EAGAIN);
}

static void a_short_buffer_gets_whole_events_or_none(void)
{
	__u64 conns[4];
	size_t length;

	start(0);
	for (size_t i = 0; i < COUNT(conns); i++)
		conns[i] = post();
	length = next_event(us.fd).hdr.length;
	CHECK_EQ(read_error(buffer, 1), ENOSPC);
	CHECK_EQ(read_error(buffer, length - 1), ENOSPC);
	CHECK_EQ(take(3 * length - 1, &conns[1]), 2);
	CHECK_EQ(take(length, &conns[3]), 1);
	CHECK(!is_readable(us.fd, 0));
}

static void a_read_that_faults_loses_nothing(void)
{
	void *unmapped = mmap(NULL, sizeof(buffer), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	__u64 conns[3];

	start(O_NONBLOCK);
	conns[0] = post();
	conns[1] = post();
	CHECK_EQ(read_error(unmapped, sizeof(buffer)), EFAULT);
	CHECK(is_readable(us.fd, 0));
	conns[2] = post();
	CHECK_EQ(read_error(buffer, 16), ENOSPC);
	for (size_t i = 0; i < COUNT(conns); i++)
		CHECK_EQ(next_event(us.fd).hdr.handle, conns[i]);
	CHECK(!is_readable(us.fd, 0));
}

static void many_events_come_in_order_and_in_few_reads(void)
{
	__u64 conns[300];
	size_t first;

	start(0);
	for (size_t i = 0; i < COUNT(conns); i++)
		conns[i] = post();
	first = take(sizeof(buffer), conns);
	CHECK_EQ(first + take(sizeof(buffer), &conns[first]), COUNT(conns));
}

static bool is_asleep(pid_t pid)
{
	char text[64], state = 0;
	FILE *file;

	sprintf(text, "/proc/%d/stat", pid);
	file = fopen(text, "r");
	CHECK(file && fscanf(file, "%*d %*s %c", &state) == 1);
	fclose(file);
	return state == 'S';
}

static pid_t start_sleeper(void (*body)(void))
{
	pid_t pid = fork();

	if (!pid) {
		alarm(DEADLINE_S);
		body();
		exit(0);
	}
	while (!is_asleep(pid))
		usleep(1000);
	return pid;
}

static void succeeds(pid_t pid)
{
	int status;

	CHECK_EQ(waitpid(pid, &status, 0), pid);
	CHECK_EQ(status, 0);
}

static void read_one(void)
{
	CHECK_EQ(read_error(buffer, sizeof(buffer)), 0);
}

static void poll_once(void)
{
	CHECK(is_readable(us.fd, PATIENCE_MS));
}

static void an_event_wakes_readers_and_pollers(void)
{
	pid_t pid;

	start(0);
	pid = start_sleeper(read_one);
	dial(us, HERE, 7000);
	succeeds(pid);
	pid = start_sleeper(poll_once);
	dial(us, HERE, 7000);
	succeeds(pid);
}

static void ignore(int signal)
{
	(void)signal;
}

static void read_until_interrupted(void)
{
	CHECK_EQ(read_error(buffer, sizeof(buffer)), EINTR);
}

static void a_signal_interrupts_a_read(void)
{
	pid_t pid;

	start(0);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = ignore }, NULL);
	pid = start_sleeper(read_until_interrupted);
	kill(pid, SIGUSR1);
	succeeds(pid);
}

static void epoll_sees_each_edge_and_outlives_the_file(void)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };
	int epoll = epoll_create1(0);

	start(0);
	CHECK_EQ(epoll_ctl(epoll, EPOLL_CTL_ADD, us.fd, &event), 0);
	for (int i = 0; i < 2; i++) {
		post();
		CHECK_EQ(epoll_wait(epoll, &event, 1, 0), 1);
		CHECK_EQ(epoll_wait(epoll, &event, 1, 0), 0);
	}
	post();
	close(us.fd);
	CHECK_EQ(epoll_wait(epoll, &event, 1, 0), 0);
}

static void a_monitor_counts_what_it_has_no_room_for(void)
{
	const int rounds = IB_ACCORD_MAX_UNREAD / 2 + 5;
	struct ib_accord_state_event *event = NULL;
	int monitor, seen = 0;
	ssize_t length;

	start(0);
	monitor = open_accord(O_NONBLOCK);
	DO(monitor, MODULE, MONITOR, 0);
	for (int i = 0; i < rounds; i++) {
		__u64 endpoint = DO(us.fd, ENDPOINT, BIND, 0, ADDR(LOCAL, NULL, 7000),
				    NUMBER(FLAGS, IB_ACCORD_BIND_DATAGRAM));

		DO(us.fd, ENDPOINT, DESTROY, endpoint);
	}
	while ((length = read(monitor, buffer, sizeof(buffer))) > 0) {
		for (ssize_t at = 0; at < length; at += event->hdr.length) {
			event = (void *)&buffer[at];
			CHECK_EQ(event->hdr.type, IB_ACCORD_EVENT_STATE);
			/* The oldest have made room, and the first that is left tells of them. */
			CHECK_EQ(event->missed, seen ? 0 : 2 * rounds - IB_ACCORD_MAX_UNREAD);
			CHECK_EQ(event->info.state,
				 seen++ % 2 ? IB_ACCORD_STATE_ENDED : IB_ACCORD_STATE_BOUND);
		}
	}
	CHECK_EQ(seen, IB_ACCORD_MAX_UNREAD);
	bind_in(us.fd, NULL);
	CHECK_EQ(EXPECT(monitor, STATE).state.missed, 0);
}

int main(void)
{
	static const struct test tests[] = {
		TEST(a_nonblocking_read_follows_poll),
		TEST(a_short_buffer_gets_whole_events_or_none),
		TEST(a_read_that_faults_loses_nothing),
		TEST(many_events_come_in_order_and_in_few_reads),
		TEST(an_event_wakes_readers_and_pollers),
		TEST(a_signal_interrupts_a_read),
		TEST(epoll_sees_each_edge_and_outlives_the_file),
		TEST(a_monitor_counts_what_it_has_no_room_for),
	};

	return run_tests(tests, COUNT(tests));
}
