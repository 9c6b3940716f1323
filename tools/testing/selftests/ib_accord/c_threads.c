// SPDX-License-Identifier: GPL-2.0
/* libibaccord, with several threads in one context. */

#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#include "c_library.h"

#define WAITERS 4

/* A thread that makes one call which blocks. */
struct waiter {
	pthread_t thread;
	struct end *end;
	const struct ib_accord_addr *ranks;	/* a mesh of two; without them, it takes an event */
	atomic_int tid;
	struct ibaccord_event event;
	const struct ibaccord_conn *const *peers;
	int error;
};

static void *block(void *arg)
{
	struct waiter *it = arg;
	struct end *end = it->end;
	const struct ibaccord_event *event = NULL;

	it->tid = gettid();
	if (it->ranks)
		it->peers = ibaccord_mesh(end->accord, end->endpoint, end->node - 1, it->ranks, 2,
					  NULL);
	else
		event = ibaccord_get_event(end->accord, -1);
	if (event)
		it->event = *event;
	it->error = event || it->peers ? 0 : errno;
	return NULL;
}

/* Reads the start of a file of a thread's. */
static const char *task_file(pid_t tid, const char *name)
{
	static char text[400];
	int fd, length;

	sprintf(text, "/proc/self/task/%d/%s", tid, name);
	fd = open(text, O_RDONLY);
	length = read(fd, text, sizeof(text) - 1);
	CHECK(length > 0);
	text[length] = 0;
	close(fd);
	return text;
}

/* Returns once it sleeps in epoll. */
static void start_waiter(struct waiter *it, struct end *end, const struct ib_accord_addr *ranks)
{
	*it = (struct waiter){ .end = end, .ranks = ranks };
	CHECK_EQ(pthread_create(&it->thread, NULL, block, it), 0);
	while (!it->tid || !strstr(task_file(it->tid, "wchan"), "poll"))
		usleep(1000);
}

static int outcome(struct waiter *it)
{
	struct timespec deadline = { .tv_sec = time(NULL) + PATIENCE_MS / 1000 };

	CHECK_EQ(pthread_timedjoin_np(it->thread, NULL, &deadline), 0);
	return it->error;
}

static int error_of_a_poll(struct end *end)
{
	return ibaccord_get_event(end->accord, 0) ? 0 : errno;
}

static bool has_work(struct end *end)
{
	return poll(&(struct pollfd){ .fd = ibaccord_fd(end->accord), .events = POLLIN }, 1, 0);
}

static void start_without_qps(void)
{
	start(&one, ibaccord_open_no_qp(new_qpn()), NULL);
	start(&two, ibaccord_open_no_qp(new_qpn() + 0x1000), NULL);
}

static void calls_go_on_while_a_thread_waits(void)
{
	struct waiter waiter;
	uint64_t route;

	start_without_qps();
	start_waiter(&waiter, &two, NULL);
	OK(ibaccord_fd(two.accord));
	OK(ibaccord_resolve(two.accord, &one.addr, NULL, &route));
	CHECK_EQ(outcome(&waiter), 0);
	CHECK(waiter.event.type == IBACCORD_EVENT_RESOLVED && waiter.event.handle == route);
}

static void wake_two(int number)
{
	if (number == SIGUSR1)
		ibaccord_wake(two.accord);
}

static void each_wake_ends_one_wait(void)
{
	struct waiter waiters[WAITERS];

	start_without_qps();
	signal(SIGUSR1, wake_two);
	CHECK(!has_work(&two));
	raise(SIGUSR1);
	OK(ibaccord_wake(two.accord));
	CHECK(has_work(&two));
	CHECK(!ibaccord_get_event(two.accord, -1) && errno == EINTR);
	CHECK_EQ(error_of_a_poll(&two), EINTR);
	CHECK_EQ(error_of_a_poll(&two), EAGAIN);
	CHECK(!has_work(&two));

	for (int i = 0; i < WAITERS; i++)
		start_waiter(&waiters[i], &two, NULL);
	for (int i = 0; i < WAITERS; i++)
		OK(ibaccord_wake(two.accord));
	for (int i = 0; i < WAITERS; i++)
		CHECK_EQ(outcome(&waiters[i]), EINTR);
	CHECK_EQ(error_of_a_poll(&two), EAGAIN);
}

/* The module knows nothing of these events. */
static void queue_events(int count)
{
	uint64_t endpoint;

	OK(ibaccord_bind(two.accord, &(struct ib_accord_addr){}, NULL, &endpoint));
	while (count--)
		OK(ibaccord_hand_over(two.accord, endpoint,
				      &(struct ibv_qp *){ new_qp(&two, IBV_QPT_RC) }, 1));
	OK(ibaccord_unbind(two.accord, endpoint));
}

static void events_that_a_call_queues_wake_as_many_sleepers(void)
{
	struct waiter waiters[WAITERS];

	/* Nobody asks for the descriptor. */
	two.accord = ibaccord_open(NULL);
	for (int i = 0; i < WAITERS; i++)
		start_waiter(&waiters[i], &two, NULL);
	queue_events(WAITERS);
	for (int i = 0; i < WAITERS; i++) {
		CHECK_EQ(outcome(&waiters[i]), 0);
		CHECK(waiters[i].event.qp && (!i || waiters[i].event.qp != waiters[0].event.qp));
	}
}

static void events_that_a_call_queues_make_the_descriptor_readable(void)
{
	struct epoll_event edge;

	start(&two, ibaccord_open(NULL), NULL);
	for (int round = 0; round < 2; round++) {
		CHECK_EQ(error_of_a_poll(&two), EAGAIN);
		CHECK(!has_work(&two) && !epoll_wait(poller, &edge, 1, 0));
		queue_events(1);
		CHECK(has_work(&two) && epoll_wait(poller, &edge, 1, 0) == 1);
		CHECK_EQ(error_of_a_poll(&two), 0);
	}
}

static void the_descriptor_may_be_asked_for_after_the_poll(void)
{
	two.accord = ibaccord_open(NULL);
	CHECK_EQ(error_of_a_poll(&two), EAGAIN);
	queue_events(1);
	CHECK(has_work(&two));
}

static void a_wake_leaves_the_descriptor_readable_for_the_rest(void)
{
	start(&two, ibaccord_open(NULL), NULL);
	OK(ibaccord_wake(two.accord));
	OK(ibaccord_wake(two.accord));
	CHECK_EQ(error_of_a_poll(&two), EINTR);
	CHECK(has_work(&two));
	CHECK_EQ(error_of_a_poll(&two), EINTR);
	queue_events(1);
	CHECK(has_work(&two));
}

static void an_event_is_its_threads_own(void)
{
	const struct ibaccord_event *mine;
	struct waiter waiter;
	uint64_t route;

	/* What is freed is overwritten. */
	mallopt(M_PERTURB, 0x5a);
	start_without_qps();
	OK(ibaccord_resolve(two.accord, &one.addr, NULL, &route));
	mine = ibaccord_get_event(two.accord, -1);
	for (int i = 0; i < WAITERS; i++) {
		start_waiter(&waiter, &two, NULL);
		OK(ibaccord_resolve(two.accord, &two.addr, NULL, NULL));
		CHECK_EQ(outcome(&waiter), 0);
		CHECK(mine->handle == route && mine->path->handle == route);
	}
}

static void a_mesh_keeps_no_thread_out(void)
{
	struct ib_accord_addr ranks[2];
	struct waiter mesher, taker;
	uint64_t conn;

	start_both(NULL);
	ranks[0] = one.addr;
	ranks[1] = two.addr;
	OK(ibaccord_set_user_data(two.accord, two.endpoint, &two));
	start_waiter(&mesher, &two, ranks);
	OK(ibaccord_resolve(two.accord, &one.addr, NULL, NULL));
	CHECK_EQ(ibaccord_get_event(two.accord, -1)->type, IBACCORD_EVENT_RESOLVED);

	/* Either thread may read the mesh's events, and only the message is for the taker. */
	start_waiter(&taker, &two, NULL);
	conn = ibaccord_mesh(one.accord, one.endpoint, 0, ranks, 2, NULL)[1]->handle;
	OK(ibaccord_send(one.accord, conn, 0, "early", 5));
	CHECK(!outcome(&mesher) && !outcome(&taker));
	CHECK_EQ(taker.event.type, IBACCORD_EVENT_MESSAGE);
	/* The newest result has outlived its thread. */
	CHECK(mesher.peers[0]->handle == taker.event.handle && mesher.peers[0]->user_data == &two);
}

static void shutdown_unbind_and_close_end_the_waits(void)
{
	struct waiter waiters[WAITERS];
	struct ib_accord_addr ranks[2];

	start_without_qps();
	ranks[0] = one.addr;
	ranks[1] = two.addr;
	/* Rank 1 calls nobody, so the module has no event that would end these waits. */
	start_waiter(&waiters[0], &two, ranks);
	OK(ibaccord_unbind(two.accord, two.endpoint));
	CHECK_EQ(outcome(&waiters[0]), ECANCELED);

	for (int shuts_down = 0; shuts_down < 2; shuts_down++) {
		start(&two, ibaccord_open(NULL), NULL);
		ranks[1] = two.addr;
		for (int i = 0; i < WAITERS; i++)
			start_waiter(&waiters[i], &two, i ? NULL : ranks);
		OK(shuts_down ? ibaccord_shutdown(two.accord) : ibaccord_close(two.accord));
		for (int i = 0; i < WAITERS; i++)
			CHECK_EQ(outcome(&waiters[i]), ECANCELED);
	}
	CHECK(error_of_a_poll(&two) == ECANCELED && has_work(&two));
	OK(ibaccord_unbind(two.accord, two.endpoint));
}

static struct ibv_qp *call_back(void *arg, const struct ib_accord_port *port)
{
	struct end *end = arg;

	CHECK(port && !ibaccord_get_event(end->accord, -1) && errno == EBUSY);
	CHECK(strstr(ibaccord_error(), "from a callback"));
	FAILS(ibaccord_shutdown(end->accord), EBUSY);
	FAILS(ibaccord_close(end->accord), EBUSY);
	OK(ibaccord_fd(end->accord));
	OK(ibaccord_wake(end->accord));
	errno = ENOSPC;
	return NULL;
}

static struct ibv_qp *call_back_in_supply(void *arg, const struct ibaccord_need *need)
{
	return call_back(arg, need->port);
}

static void a_callback_may_wake_and_cannot_deadlock(void)
{
	struct ib_accord_addr peer = parsed("node2:7000");
	int wakes = 0;

	start(&one, ibaccord_open(&(struct ibaccord_supplier){
		.comp_mask = IBACCORD_SUPPLIER_MAKE, .arg = &one, .supply = call_back_in_supply,
		.make = call_back,
	}), NULL);
	OK(ibaccord_set_workers(one.accord, 1, 0));
	OK(ibaccord_connect(one.accord, one.endpoint, &peer, NULL, NULL));
	while (!ibaccord_get_event(one.accord, -1)) {
		CHECK_EQ(errno, EINTR);
		wakes++;
	}
	while (error_of_a_poll(&one) == EINTR)
		wakes++;
	CHECK_EQ(wakes, 2);
}

/* Returns a pipe that gets all that is written to the process's eventfds from now on. */
static int tap_eventfds(void)
{
	int tap[2];

	CHECK_EQ(pipe2(tap, O_NONBLOCK), 0);
	for (int fd = 0; fd < 256; fd++) {
		char path[32], target[32] = "";

		sprintf(path, "/proc/self/fd/%d", fd);
		if (readlink(path, target, sizeof(target) - 1) > 0 && strstr(target, "[eventfd]"))
			CHECK_EQ(dup2(tap[1], fd), fd);
	}
	return tap[0];
}

/* The library wakes other threads through an eventfd. */
static void one_thread_pays_nothing(void)
{
	struct ibaccord_connect_attr attr = {};
	uint64_t count;
	int tap;

	start_without_qps();
	tap = tap_eventfds();
	OK(ibaccord_listen(two.accord, two.endpoint, NULL));
	for (attr.key = 0; attr.key < 16; attr.key++)
		OK(ibaccord_connect(one.accord, one.endpoint, &two.addr, &attr, NULL));
	for (int ups = 0; ups < 32;) {
		struct epoll_event ready;

		for (struct end *end = &one; end; end = end == &one ? &two : NULL) {
			while ((end->event = ibaccord_get_event(end->accord, 0))) {
				if (end->event->type == IBACCORD_EVENT_REQUEST)
					OK(ibaccord_accept(end->accord, end->event->handle, NULL));
				ups += end->event->type == IBACCORD_EVENT_UP;
			}
		}
		CHECK(ups == 32 || epoll_wait(poller, &ready, 1, PATIENCE_MS) > 0);
	}
	CHECK_EQ(read(tap, &count, sizeof(count)), -1);
	ibaccord_wake(one.accord);
	CHECK_EQ(read(tap, &count, sizeof(count)), sizeof(count));
}

int main(void)
{
	static const struct test tests[] = {
		TEST(calls_go_on_while_a_thread_waits),
		TEST(each_wake_ends_one_wait),
		TEST(events_that_a_call_queues_wake_as_many_sleepers),
		TEST(events_that_a_call_queues_make_the_descriptor_readable),
		TEST(the_descriptor_may_be_asked_for_after_the_poll),
		TEST(a_wake_leaves_the_descriptor_readable_for_the_rest),
		TEST(an_event_is_its_threads_own),
		TEST(a_mesh_keeps_no_thread_out),
		TEST(shutdown_unbind_and_close_end_the_waits),
		TEST(a_callback_may_wake_and_cannot_deadlock),
		TEST(one_thread_pays_nothing),
	};

	return run_tests(tests, COUNT(tests));
}
