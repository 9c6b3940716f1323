// SPDX-License-Identifier: GPL-2.0
/*
 * Eight threads connect, accept, send, close and wait in one context, which has an endpoint in each
 * of two nodes. No wait has a timeout, so a lost wake-up hangs. helgrind.sh runs this too.
 */

#include <pthread.h>

#include "c_library.h"

#define THREADS 8
#define CONNECTS 48

/* One end of a connection. Each has its own lock: a common one would hide races from helgrind. */
static struct record {
	pthread_mutex_t lock;
	uint64_t handle;
	uint64_t seen;		/* a bit for each event's sequence number */
	uint64_t all;		/* those bits, once the last event has come */
} clients[CONNECTS], servers[CONNECTS];

static _Atomic unsigned int started, finished, messages;
static pthread_barrier_t barrier;
static struct ibaccord *accord;

static void connect_next(void)
{
	struct ibaccord_connect_attr attr = {
		.comp_mask = IBACCORD_CONN_USER_DATA, .key = started++,
	};

	if (attr.key >= CONNECTS)
		return;
	attr.user_data = &clients[attr.key];
	CHECK_EQ(ibaccord_connect(accord, one.endpoint, &two.addr, &attr, NULL), 0);
}

/* Returns whether this was the last of the record's events to be handled. */
static bool count(struct record *record, const struct ibaccord_event *event)
{
	uint64_t bit = 1ULL << event->sequence;
	bool is_complete;

	pthread_mutex_lock(&record->lock);
	record->handle = record->handle ?: event->handle;
	CHECK(record->handle == event->handle && !(record->seen & bit));
	record->seen |= bit;
	if (event->type == IBACCORD_EVENT_DOWN)
		record->all = 2 * bit - 1;
	is_complete = record->seen == record->all;
	pthread_mutex_unlock(&record->lock);
	return is_complete;
}

static void handle(const struct ibaccord_event *event)
{
	struct ibaccord_accept_attr attr = { .comp_mask = IBACCORD_CONN_USER_DATA };
	struct record *record = event->user_data;
	size_t key;

	switch (event->type) {
	case IBACCORD_EVENT_REQUEST:
		CHECK(event->user_data == &two);
		record = &servers[event->conn->key];
		attr.user_data = record;
		OK(ibaccord_accept(accord, event->handle, &attr));
		break;
	case IBACCORD_EVENT_UP:
		key = event->conn->key;
		if (record == &clients[key])
			OK(ibaccord_send(accord, event->handle, 0, &key, sizeof(key)));
		break;
	case IBACCORD_EVENT_MESSAGE:
		memcpy(&key, event->data, sizeof(key));
		CHECK(record == &servers[key]);
		messages++;
		OK(ibaccord_disconnect(accord, event->handle));
		break;
	case IBACCORD_EVENT_DOWN:
		if (record == &clients[event->conn->key])
			connect_next();
		OK(ibaccord_wake(accord));
		break;
	default:
		if (event->error)
			printf("# %s\n", event->error);
		CHECK_EQ(event->type, IBACCORD_EVENT_SENT);
	}
	if (count(record, event) && ++finished == 2 * CONNECTS)
		OK(ibaccord_shutdown(accord));
}

/* Half of them block in the library, and half in an epoll set of their own, by edge. */
static void *work(void *arg)
{
	struct epoll_event edge = { .events = EPOLLIN | EPOLLET };
	int epoll = (uintptr_t)arg % 2 ? epoll_create1(0) : -1;

	CHECK(epoll < 0 || !epoll_ctl(epoll, EPOLL_CTL_ADD, ibaccord_fd(accord), &edge));
	pthread_barrier_wait(&barrier);
	connect_next();
	for (;;) {
		const struct ibaccord_event *event = ibaccord_get_event(accord, epoll < 0 ? -1 : 0);

		if (event)
			handle(event);
		else if (errno == ECANCELED)
			return NULL;
		else if (errno == EAGAIN)
			CHECK_EQ(epoll_wait(epoll, &edge, 1, -1), 1);
		else
			CHECK_EQ(errno, EINTR);
	}
}

static void eight_threads_connect_close_and_wait(void)
{
	struct ibaccord_verbs_attr small = { .message_size = 64, .depth = 1 };
	struct ibaccord_bind_attr attr = { .comp_mask = IBACCORD_BIND_USER_DATA, .user_data = &two };
	pthread_t threads[THREADS];

	accord = ibaccord_open_verbs(&small);
	start(&one, accord, NULL);
	enter_node(2);
	two.addr = parsed("192.0.2.2:0");
	two.addr.port = OK(ibaccord_bind(accord, &two.addr, &attr, &two.endpoint));
	OK(ibaccord_listen(accord, two.endpoint, NULL));

	pthread_barrier_init(&barrier, NULL, THREADS);
	for (uintptr_t i = 0; i < THREADS; i++)
		CHECK_EQ(pthread_create(&threads[i], NULL, work, (void *)i), 0);
	for (int i = 0; i < THREADS; i++)
		CHECK_EQ(pthread_join(threads[i], NULL), 0);
	CHECK_EQ(messages, CONNECTS);
	OK(ibaccord_close(accord));
}

int main(void)
{
	static const struct test tests[] = {
		TEST(eight_threads_connect_close_and_wait),
	};

	return run_tests(tests, COUNT(tests));
}
