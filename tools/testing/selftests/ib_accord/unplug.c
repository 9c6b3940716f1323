// SPDX-License-Identifier: GPL-2.0
/*
 * usage: unplug UNPLUG-COMMAND PLUG-COMMAND
 * For lifecycle.sh: has node 1's device removed under a file that holds objects in every state,
 * and more on node 2's device. Node 2's DREPs must be lost on their way to node 1.
 */

#include <signal.h>
#include <sys/prctl.h>

#include "accord.h"

#define ONE "192.0.2.1"
#define TWO "192.0.2.2"
#define NOBODY "192.0.2.99"

#define HOLD(handle, state) hold(handle, IB_ACCORD_STATE_##state)

/* The objects on node 1's device that are still to get their last event. */
static struct held {
	__u64 handle;
	int state;
} held[16];
static size_t num_held;
static int fd;

static int state_of(__u64 handle)
{
	struct snapshot now;

	take_snapshot(fd, &now);
	for (size_t i = 0; i < COUNT(now.objects); i++)
		if (now.objects[i].handle == handle)
			return now.objects[i].state;
	return -1;
}

/* One sighting counts: a refused connect leaves its state each time that it asks again. */
static void hold(__u64 handle, int state)
{
	int seen;

	for (int ms = 0; (seen = state_of(handle)) != state && ms < PATIENCE_MS; ms += 10)
		usleep(10000);
	CHECK_EQ(seen, state);
	held[num_held++] = (struct held){ handle, state };
}

static void hold_every_state(struct side us, struct side them)
{
	union event event;
	__u64 closing;

	HOLD(reach(us, TWO, them, PROMPTED).client.hdr.handle, AWAITING_QP);
	HOLD(reach(us, TWO, them, OFFERED).client.hdr.handle, REQUESTING);
	HOLD(reach(us, TWO, them, ANSWERED).client.hdr.handle, REPLIED);
	HOLD(reach(us, TWO, them, ESTABLISHED).client.hdr.handle, UP);
	HOLD(reach(them, ONE, us, OFFERED).server.hdr.handle, REQUESTED);
	HOLD(reach(them, ONE, us, ANSWERED).server.hdr.handle, ACCEPTED);
	HOLD(reach(them, ONE, us, ESTABLISHED).server.hdr.handle, UP);

	closing = reach(us, TWO, them, ESTABLISHED).client.hdr.handle;

	dial(us, TWO, 7000);
	event = EXPECT(fd, NEED_QP);
	CHECK_EQ(agree(fd, event), 0);
	HOLD(event.hdr.handle, REFUSED);

	DO(fd, ROUTE, RESOLVE, 0, ADDR(PEER, TWO, 0));
	HOLD(EXPECT(fd, RESOLVED).hdr.handle, RESOLVED);
	DO(fd, GROUP, JOIN, 0, ADDR(GROUP, "239.1.2.5", 0), NUMBER(IFINDEX, interface_of(1)));
	HOLD(EXPECT(fd, JOINED).hdr.handle, JOINED);
	HOLD(dial(us, NOBODY, 7000), RESOLVING);
	HOLD(DO(fd, ROUTE, RESOLVE, 0, ADDR(PEER, NOBODY, 0)), RESOLVING);

	/* A probe may end this at any time, so no other event is awaited after it. */
	DO(fd, CONN, CLOSE, closing);
	held[num_held++] = (struct held){ closing, IB_ACCORD_STATE_CLOSING };
}

/* An HCA that is pulled loses its link, and its IPoIB interface, before the module is told. */
static bool may_come_first(const union event *event, int cause)
{
	switch (event->hdr.object) {
	case IB_ACCORD_OBJECT_GROUP:
		return cause == IB_ACCORD_CAUSE_NO_INTERFACE;
	case IB_ACCORD_OBJECT_ROUTE:
		return cause == IB_ACCORD_CAUSE_NOT_LOCAL || cause == IB_ACCORD_CAUSE_PORT_DOWN;
	default:
		return cause == IB_ACCORD_CAUSE_NOT_LOCAL;
	}
}

static void check_last_event(const union event *event, int state)
{
	bool was_up = state == IB_ACCORD_STATE_UP || state == IB_ACCORD_STATE_CLOSING ||
		      state == IB_ACCORD_STATE_RESOLVED || state == IB_ACCORD_STATE_JOINED;
	int cause = event->hdr.object == IB_ACCORD_OBJECT_CONN ? event->conn.cause :
		    event->hdr.object == IB_ACCORD_OBJECT_ROUTE ? event->route.cause :
								  event->group.cause;

	printf("object %d in state %d: event %d, cause %d\n", event->hdr.object, state,
	       event->hdr.type, cause);
	CHECK_EQ(event->hdr.type, was_up ? IB_ACCORD_EVENT_DOWN : IB_ACCORD_EVENT_FAILED);
	if (state == IB_ACCORD_STATE_CLOSING)
		CHECK_EQ(cause, IB_ACCORD_CAUSE_CLOSED);
	else if (!on_infiniband() || state == IB_ACCORD_STATE_UP || !may_come_first(event, cause))
		CHECK_EQ(cause, IB_ACCORD_CAUSE_DEVICE_REMOVED);
}

/* Each has one last event by the time that the removal returns, and nothing else has any. */
static void check_all_ended(void)
{
	while (num_held) {
		union event event;
		size_t i = 0;

		CHECK(is_readable(fd, 0));
		event = next_event(fd);
		while (held[i].handle != event.hdr.handle)
			CHECK(++i < num_held);
		if (event.hdr.type == IB_ACCORD_EVENT_CHANGED || event.hdr.type == IB_ACCORD_EVENT_LOST)
			continue;
		check_last_event(&event, held[i].state);
		held[i] = held[--num_held];
	}
	CHECK(!is_readable(fd, 0));
}

/* Makes and drops objects on node 1 until it is killed, so that the removal meets calls midway. */
static pid_t start_churn(void)
{
	pid_t pid = fork();

	if (pid)
		return pid;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	closefrom(3);
	for (;;) {
		struct side side = listen_in(open_accord(O_NONBLOCK), NULL);
		union event event;

		run(side.fd, CALL(ENDPOINT, CONNECT, side.endpoint, ADDR(PEER, TWO, 7000)));
		if (read(side.fd, &event, sizeof(event)) > 0)
			agree(side.fd, event);
		run(side.fd, CALL(ROUTE, RESOLVE, 0, ADDR(PEER, TWO, 0)));
		close(side.fd);
	}
}

static void stop_churn(pid_t pid)
{
	int status;

	kill(pid, SIGKILL);
	CHECK_EQ(waitpid(pid, &status, 0), pid);
	CHECK_EQ(status, SIGKILL);
}

int main(int argc, char **argv)
{
	struct side us, bound, them, aside, neighbour;
	struct ends up, prompted;
	__u64 route, group;
	pid_t churn;

	CHECK_EQ(argc, 3);
	setlinebuf(stdout);
	alarm(5 * DEADLINE_S);
	fd = open_accord(0);

	enter_node(2);
	them = listen_in(open_accord(0), NULL);
	neighbour = listen_in(open_accord(0), NULL);
	aside = bind_in(fd, TWO);
	up = reach(aside, TWO, neighbour, ESTABLISHED);
	prompted = reach(aside, TWO, neighbour, PROMPTED);
	route = DO(fd, ROUTE, RESOLVE, 0, ADDR(PEER, TWO, 0));
	EXPECT(fd, RESOLVED);
	group = DO(fd, GROUP, JOIN, 0, ADDR(GROUP, "239.1.2.5", 0), NUMBER(IFINDEX, interface_of(2)));
	EXPECT(fd, JOINED);

	enter_node(1);
	us = listen_in(fd, NULL);
	bound = listen_in(open_accord(0), ONE);
	hold_every_state(us, them);
	churn = start_churn();
	CHECK_EQ(system(argv[1]), 0);
	stop_churn(churn);
	check_all_ended();
	CHECK(run(fd, CALL(ENDPOINT, CONNECT, us.endpoint, ADDR(PEER, TWO, 7000))));
	CHECK(EXPECT(bound.fd, CHANGED).endpoint.cause);

	enter_node(2);
	CHECK_EQ(state_of(route), IB_ACCORD_STATE_RESOLVED);
	CHECK_EQ(state_of(group), IB_ACCORD_STATE_JOINED);
	advance(fd, neighbour.fd, prompted.client, ESTABLISHED);
	DO(neighbour.fd, CONN, CLOSE, up.server.hdr.handle);
	CHECK_EQ(EXPECT(fd, DOWN).conn.cause, IB_ACCORD_CAUSE_PEER_CLOSED);

	/* The endpoints from before serve on the new device. */
	close(them.fd);
	CHECK_EQ(system(argv[2]), 0);
	while (EXPECT(bound.fd, CHANGED).endpoint.cause)
		;
	them = listen_in(open_accord(0), NULL);
	reach(us, TWO, them, ESTABLISHED);
	reach(them, ONE, us, ESTABLISHED);
	reach(them, ONE, bound, ESTABLISHED);
	return 0;
}
