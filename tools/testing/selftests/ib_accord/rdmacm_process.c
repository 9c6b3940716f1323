// SPDX-License-Identifier: GPL-2.0
/*
 * What a librdmacm program may rely on as a process: waiting, threads, signals, fork and exec.
 * run.sh runs it on stock rdma_cm, and under `ibaccord run`. It starts in node 1.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/time.h>
#include <rdma/rdma_cma.h>

#include "../harness.h"

#define THREADS	4
#define ROUNDS	25

static struct sockaddr_in server = { .sin_family = AF_INET };

static void enter(const char *node)
{
	int fd = open(node, O_RDONLY);

	CHECK_EQ(setns(fd, CLONE_NEWNET), 0);
	close(fd);
}

/* Returns the event's id. */
static struct rdma_cm_id *expect(struct rdma_event_channel *channel, enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;

	CHECK_EQ(rdma_get_cm_event(channel, &event), 0);
	CHECK_EQ(event->event, type);
	id = event->id;
	rdma_ack_cm_event(event);
	return id;
}

static struct rdma_cm_id *new_id(void)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();
	struct rdma_cm_id *id;

	CHECK(channel);
	CHECK_EQ(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP), 0);
	return id;
}

static struct rdma_cm_id *new_listener(void)
{
	struct rdma_cm_id *id;

	enter("/run/netns/node2");
	id = new_id();
	inet_pton(AF_INET, "192.0.2.2", &server.sin_addr);
	server.sin_port = 0;
	CHECK_EQ(rdma_bind_addr(id, (void *)&server), 0);
	CHECK_EQ(rdma_listen(id, 0), 0);
	server.sin_port = rdma_get_src_port(id);
	enter("/run/netns/node1");
	return id;
}

static struct rdma_conn_param parameters(void)
{
	static unsigned int count;

	return (struct rdma_conn_param){
		.qp_num = 0x400000 | (getpid() % 4096) << 10 |
			  __atomic_add_fetch(&count, 1, __ATOMIC_RELAXED),
	};
}

static void call(struct rdma_cm_id *id)
{
	struct rdma_conn_param param = parameters();

	CHECK_EQ(rdma_resolve_addr(id, NULL, (void *)&server, 30000), 0);
	if (!id->event)
		expect(id->channel, RDMA_CM_EVENT_ADDR_RESOLVED);
	CHECK_EQ(rdma_resolve_route(id, 30000), 0);
	if (!id->event)
		expect(id->channel, RDMA_CM_EVENT_ROUTE_RESOLVED);
	CHECK_EQ(rdma_connect(id, &param), 0);
}

/* Returns the passive end. */
static struct rdma_cm_id *pair_up(struct rdma_cm_id *listener, struct rdma_cm_id *active)
{
	struct rdma_conn_param param = parameters();

	call(active);
	CHECK_EQ(rdma_accept(expect(listener->channel, RDMA_CM_EVENT_CONNECT_REQUEST), &param), 0);
	expect(active->channel, RDMA_CM_EVENT_CONNECT_RESPONSE);
	CHECK_EQ(rdma_establish(active), 0);
	return expect(listener->channel, RDMA_CM_EVENT_ESTABLISHED);
}

static void a_channel_is_readable_while_it_has_events(void)
{
	struct rdma_cm_id *listener = new_listener();
	struct pollfd pollfd = { listener->channel->fd, POLLIN, 0 };
	struct epoll_event edge = { .events = EPOLLIN | EPOLLET };
	int epoll = epoll_create1(0);
	struct rdma_cm_event *event;

	CHECK_EQ(fcntl(pollfd.fd, F_SETFL, O_NONBLOCK), 0);
	CHECK_EQ(epoll_ctl(epoll, EPOLL_CTL_ADD, pollfd.fd, &edge), 0);
	for (int i = 0; i < 2; i++) {
		CHECK_EQ(poll(&pollfd, 1, 0), 0);
		CHECK_EQ(rdma_get_cm_event(listener->channel, &event), -1);
		CHECK_EQ(errno, EAGAIN);
		call(new_id());
		CHECK_EQ(epoll_wait(epoll, &edge, 1, -1), 1);
		CHECK_EQ(poll(&pollfd, 1, 0), 1);
		expect(listener->channel, RDMA_CM_EVENT_CONNECT_REQUEST);
	}
	/* An id's unread events go with it. */
	call(new_id());
	CHECK_EQ(poll(&pollfd, 1, -1), 1);
	CHECK_EQ(rdma_destroy_id(listener), 0);
	CHECK_EQ(poll(&pollfd, 1, 0), 0);
}

static void a_connection_ends_in_timewait(void)
{
	struct rdma_cm_id *listener = new_listener(), *active = new_id();
	struct rdma_cm_id *passive = pair_up(listener, active);

	CHECK_EQ(rdma_destroy_id(listener), 0);
	CHECK_EQ(rdma_disconnect(active), 0);
	expect(passive->channel, RDMA_CM_EVENT_DISCONNECTED);
	CHECK_EQ(rdma_disconnect(passive), 0);
	expect(active->channel, RDMA_CM_EVENT_DISCONNECTED);
	expect(active->channel, RDMA_CM_EVENT_TIMEWAIT_EXIT);
	expect(passive->channel, RDMA_CM_EVENT_TIMEWAIT_EXIT);
}

static void *call_synchronously(void *unused)
{
	struct rdma_cm_id *id;

	for (int i = 0; i < ROUNDS; i++) {
		CHECK_EQ(rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP), 0);
		call(id);
		CHECK_EQ(rdma_establish(id), 0);
		CHECK_EQ(rdma_disconnect(id), 0);
		CHECK_EQ(id->event->event, RDMA_CM_EVENT_DISCONNECTED);
		CHECK_EQ(rdma_destroy_id(id), 0);
	}
	return unused;
}

static void *serve(void *channel)
{
	struct rdma_conn_param param;
	struct rdma_cm_event *event;

	while (!rdma_get_cm_event(channel, &event)) {
		param = parameters();
		if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
			CHECK_EQ(rdma_accept(event->id, &param), 0);
		if (event->event == RDMA_CM_EVENT_DISCONNECTED)
			CHECK_EQ(rdma_disconnect(event->id), 0);
		rdma_ack_cm_event(event);
	}
	exit(1);
}

static void threads_share_a_channel_and_can_be_cancelled(void)
{
	struct rdma_cm_id *listener = new_listener();
	pthread_t servers[THREADS], callers[THREADS];

	for (int i = 0; i < THREADS; i++) {
		CHECK_EQ(pthread_create(&servers[i], NULL, serve, listener->channel), 0);
		CHECK_EQ(pthread_create(&callers[i], NULL, call_synchronously, NULL), 0);
	}
	for (int i = 0; i < THREADS; i++)
		CHECK_EQ(pthread_join(callers[i], NULL), 0);
	for (int i = 0; i < THREADS; i++) {
		CHECK_EQ(pthread_cancel(servers[i]), 0);
		CHECK_EQ(pthread_join(servers[i], NULL), 0);
	}
	listener = new_listener();
	pair_up(listener, new_id());
}

static void handle(int signal)
{
	(void)signal;
}

static void signals_are_the_programs(void)
{
	struct itimerval often = { { 0, 20000 }, { 0, 20000 } }, never = {};
	struct sigaction action = { .sa_handler = handle };
	struct rdma_cm_id *listener = new_listener();
	struct rdma_cm_event *event;
	sigset_t set;

	/* It would kill us if another thread had it unblocked. */
	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	sigprocmask(SIG_BLOCK, &set, NULL);
	kill(getpid(), SIGUSR1);
	CHECK_EQ(sigwaitinfo(&set, NULL), SIGUSR1);

	sigaction(SIGALRM, &action, NULL);
	setitimer(ITIMER_REAL, &often, NULL);
	CHECK_EQ(rdma_get_cm_event(listener->channel, &event), -1);
	CHECK_EQ(errno, EINTR);
	setitimer(ITIMER_REAL, &never, NULL);
	signal(SIGALRM, SIG_DFL);
	alarm(DEADLINE_S);
	pair_up(listener, new_id());
}

static void a_child_has_only_its_own_ids(void)
{
	struct rdma_cm_id *listener = new_listener(), *active = new_id();
	struct rdma_cm_id *passive = pair_up(listener, active);
	int status;

	if (!fork()) {
		CHECK_EQ(rdma_disconnect(active), -1);
		CHECK_EQ(errno, EACCES);
		close(active->channel->fd);
		listener = new_listener();
		pair_up(listener, new_id());
		exit(0);
	}
	CHECK(wait(&status) > 0);
	CHECK_EQ(status, 0);
	CHECK_EQ(poll(&(struct pollfd){ passive->channel->fd, POLLIN, 0 }, 1, 0), 0);
	CHECK_EQ(rdma_disconnect(active), 0);
	expect(passive->channel, RDMA_CM_EVENT_DISCONNECTED);
}

static void exec_ends_the_connections(void)
{
	struct rdma_conn_param param = parameters();
	struct rdma_cm_id *listener = new_listener(), *active;
	pid_t child = fork();

	if (!child) {
		active = new_id();
		call(active);
		expect(active->channel, RDMA_CM_EVENT_CONNECT_RESPONSE);
		CHECK_EQ(rdma_establish(active), 0);
		raise(SIGSTOP);
		execlp("sleep", "sleep", "120", NULL);
		exit(1);
	}
	CHECK_EQ(rdma_accept(expect(listener->channel, RDMA_CM_EVENT_CONNECT_REQUEST), &param), 0);
	expect(listener->channel, RDMA_CM_EVENT_ESTABLISHED);
	CHECK_EQ(waitpid(child, NULL, WUNTRACED), child);
	kill(child, SIGCONT);
	expect(listener->channel, RDMA_CM_EVENT_DISCONNECTED);
	CHECK_EQ(waitpid(child, NULL, WNOHANG), 0);
	kill(child, SIGKILL);
}

static void closing_a_channel_ends_its_ids(void)
{
	struct rdma_cm_id *listener = new_listener(), *active = new_id();

	pair_up(listener, active);
	close(active->channel->fd);
	expect(listener->channel, RDMA_CM_EVENT_DISCONNECTED);
}

static void a_disconnect_may_follow_a_notify(void)
{
	struct rdma_cm_id *listener = new_listener(), *active = new_id(), *passive;
	struct rdma_conn_param param = parameters();

	call(active);
	passive = expect(listener->channel, RDMA_CM_EVENT_CONNECT_REQUEST);
	CHECK_EQ(rdma_accept(passive, &param), 0);
	expect(active->channel, RDMA_CM_EVENT_CONNECT_RESPONSE);
	CHECK_EQ(rdma_notify(passive, IBV_EVENT_COMM_EST), 0);
	CHECK_EQ(rdma_disconnect(passive), 0);
	/* Whether this comes before the ending or after, the caller must hear of that. */
	rdma_establish(active);
	CHECK_EQ(poll(&(struct pollfd){ active->channel->fd, POLLIN, 0 }, 1, 30000), 1);
}

static pthread_barrier_t barrier;

static void *call_after_setuid(void *unused)
{
	struct rdma_cm_id *id;

	pthread_barrier_wait(&barrier);
	id = new_id();
	pthread_barrier_wait(&barrier);
	call(id);
	expect(id->channel, RDMA_CM_EVENT_CONNECT_RESPONSE);
	return unused;
}

/* Each thread then has credentials of its own, and only it may use the channels that it opens. */
static void a_daemon_may_drop_root(void)
{
	struct rdma_cm_id *listener = new_listener();
	struct rdma_conn_param param;
	pthread_t thread;
	int status;

	if (!fork()) {
		alarm(DEADLINE_S);
		/* As a library does that looks at the devices first. */
		CHECK_EQ(rdma_resolve_addr(new_id(), NULL, (void *)&server, 30000), 0);
		pthread_barrier_init(&barrier, NULL, 2);
		CHECK_EQ(pthread_create(&thread, NULL, call_after_setuid, NULL), 0);
		CHECK_EQ(setuid(65534), 0);
		call_after_setuid(NULL);
		exit(pthread_join(thread, NULL));
	}
	for (int i = 0; i < 2; i++) {
		param = parameters();
		CHECK_EQ(rdma_accept(expect(listener->channel, RDMA_CM_EVENT_CONNECT_REQUEST),
				     &param), 0);
	}
	CHECK(wait(&status) > 0);
	CHECK_EQ(status, 0);
}

int main(void)
{
	static const struct test tests[] = {
		TEST(a_channel_is_readable_while_it_has_events),
		TEST(a_connection_ends_in_timewait),
		TEST(threads_share_a_channel_and_can_be_cancelled),
		TEST(signals_are_the_programs),
		TEST(a_child_has_only_its_own_ids),
		TEST(exec_ends_the_connections),
		TEST(closing_a_channel_ends_its_ids),
		TEST(a_disconnect_may_follow_a_notify),
		TEST(a_daemon_may_drop_root),
	};

	return run_tests(tests, COUNT(tests));
}
