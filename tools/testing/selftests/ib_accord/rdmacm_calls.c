// SPDX-License-Identifier: GPL-2.0
/*
 * usage: rdmacm_calls FIRST-SEED SEEDS STEPS
 *
 * Makes random calls of librdmacm in nodes 1 and 2, wrong ones too, and prints what each gives.
 * Each id has a channel of its own, and every event that a call causes is awaited before the next
 * call, so the output depends only on the seeds and on who answers the calls.
 */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <poll.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <rdma/rdma_cma.h>

#include "rdmacm_print.h"

#define SLOTS		8
/* The rest are for requests. */
#define OWN_SLOTS	5
#define PATIENCE_MS	30000
#define PORT		7600

/* What would be the right next call. */
enum stage { FRESH, BOUND, LISTENING, RESOLVED, ROUTED, ASKED, REPLIED, WAITING, UP, OVER };

struct slot {
	struct rdma_cm_id *id;
	struct slot *peer;
	enum stage stage;
	int node;
	/* A request gets no events until it is accepted. */
	bool is_deaf;
	bool has_joined;
};

static struct slot slots[SLOTS];
static int namespaces[2];
static unsigned int seed, next_qpn;
/* What most calls of one seed use, so that they meet. */
static enum rdma_port_space space;
static bool is_ipv6;

static unsigned int below(unsigned int limit)
{
	return rand_r(&seed) % limit;
}

static bool rarely(void)
{
	return !below(8);
}

static bool is_datagram(struct slot *slot)
{
	return slot->id->qp_type == IBV_QPT_UD;
}

static void enter(struct slot *slot)
{
	if (setns(namespaces[slot->node - 1], CLONE_NEWNET))
		err(1, "setns");
}

static bool report(struct slot *slot, const char *call, int result)
{
	printf("%td %s: %s\n", slot - slots, call, result ? strerrorname_np(errno) : "ok");
	return !result;
}

/* Host 0 is the wildcard, and 9 is nobody's. */
static struct sockaddr *address(struct sockaddr_storage *to, int host, int port)
{
	struct sockaddr_in6 *six = (void *)to;
	struct sockaddr_in *four = (void *)to;

	*to = (struct sockaddr_storage){};
	four->sin_port = htons(port);
	if (is_ipv6 != (below(24) == 0)) {
		six->sin6_family = AF_INET6;
		inet_pton(AF_INET6, host ? "2001:db8::" : "::", &six->sin6_addr);
		six->sin6_addr.s6_addr[15] = host;
	} else {
		four->sin_family = AF_INET;
		four->sin_addr.s_addr = host ? htonl(0xc0000200 | host) : 0;
	}
	print_address("  with", (void *)to);
	putchar('\n');
	return (void *)to;
}

static struct rdma_event_channel *new_channel(void)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();

	if (!channel || fcntl(channel->fd, F_SETFL, O_NONBLOCK))
		err(1, "a channel");
	return channel;
}

/* When timewait ends is a matter of time, so that event is passed over. */
static struct rdma_cm_event *unread_event(struct slot *slot)
{
	struct rdma_cm_event *event;

	enter(slot);
	while (!rdma_get_cm_event(slot->id->channel, &event)) {
		if (event->event != RDMA_CM_EVENT_TIMEWAIT_EXIT)
			return event;
		rdma_ack_cm_event(event);
	}
	if (errno != EAGAIN)
		err(1, "rdma_get_cm_event");
	return NULL;
}

static enum rdma_cm_event_type take(struct slot *slot, struct rdma_cm_event *event)
{
	enum rdma_cm_event_type type = event->event;

	printf("%td gets", slot - slots);
	print_event(event);
	rdma_ack_cm_event(event);
	return type;
}

/* Waits for an event of this id, or of any. */
static struct rdma_cm_event *next_event(struct slot *only, struct slot **from)
{
	struct rdma_cm_event *event;
	struct pollfd fds[SLOTS];

	do {
		for (struct slot *slot = slots; slot < slots + SLOTS; slot++) {
			bool counts = slot->id && (!only || slot == only);

			event = counts ? unread_event(slot) : NULL;
			if (event) {
				*from = slot;
				return event;
			}
			fds[slot - slots].fd = counts ? slot->id->channel->fd : -1;
			fds[slot - slots].events = POLLIN;
		}
	} while (poll(fds, SLOTS, PATIENCE_MS) > 0);
	errx(1, "an event has not come");
}

static enum rdma_cm_event_type await(struct slot *slot)
{
	return take(slot, next_event(slot, &slot));
}

/* Whether ib_cm still has the exchange or the connection. */
static bool is_live(struct slot *slot)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT };
	int mask;

	return !rdma_init_qp_attr(slot->id, &attr, &mask);
}

/* An id has ended its exchange: takes what follows from that at its peer. */
static void part(struct slot *slot)
{
	struct slot *peer = slot->peer;

	slot->peer = NULL;
	slot->stage = OVER;
	if (!peer)
		return;
	peer->peer = NULL;
	peer->stage = OVER;
	if (peer->is_deaf) {
		for (int waited = 0; !is_datagram(peer) && is_live(peer); usleep(10000))
			if (++waited > PATIENCE_MS / 10)
				errx(1, "a request has not ended");
	} else if (await(peer) == RDMA_CM_EVENT_DISCONNECTED) {
		report(peer, "disconnect", rdma_disconnect(peer->id));
		if (slot->id)
			await(slot);
	}
}

static void destroy(struct slot *slot)
{
	struct rdma_event_channel *channel = slot->id->channel;

	if (slot->id->qp)
		rdma_destroy_qp(slot->id);
	report(slot, "destroy_id", rdma_destroy_id(slot->id));
	slot->id = NULL;
	part(slot);
	rdma_destroy_event_channel(channel);
}

static void migrate(struct slot *slot)
{
	struct rdma_event_channel *old = slot->id->channel;

	if (!report(slot, "migrate_id", rdma_migrate_id(slot->id, new_channel())))
		exit(1);
	rdma_destroy_event_channel(old);
}

static void bind_addr(struct slot *slot)
{
	int host = rarely() ? 9 : below(2) * slot->node;
	int port = slot->node == 1 && !rarely() ? 0 : PORT + rarely();
	struct sockaddr_storage addr;

	if (report(slot, "bind_addr", rdma_bind_addr(slot->id, address(&addr, host, port))))
		slot->stage = BOUND;
	/* rdma_cm would keep the interface of that address, and take any other address for its. */
	else if (host == slot->node && slot->stage == FRESH)
		destroy(slot);
}

static void start_listening(struct slot *slot)
{
	if (report(slot, "listen", rdma_listen(slot->id, below(2) * 16)))
		slot->stage = LISTENING;
}

static void resolve_addr(struct slot *slot)
{
	struct sockaddr_storage from, to;
	struct sockaddr *src = below(2) ? NULL : address(&from, below(2) * slot->node, 0);
	struct sockaddr *dst = address(&to, 3 - slot->node, PORT + rarely());

	if (report(slot, "resolve_addr", rdma_resolve_addr(slot->id, src, dst, PATIENCE_MS)) &&
	    await(slot) == RDMA_CM_EVENT_ADDR_RESOLVED)
		slot->stage = RESOLVED;
}

static void resolve_route(struct slot *slot)
{
	int timeout = rarely() ? 0 : PATIENCE_MS;

	if (report(slot, "resolve_route", rdma_resolve_route(slot->id, timeout)) &&
	    await(slot) == RDMA_CM_EVENT_ROUTE_RESOLVED)
		slot->stage = ROUTED;
}

static void set_option(struct slot *slot)
{
	int name = below(5), flag = below(2);
	bool is_flag = name == RDMA_OPTION_ID_REUSEADDR || name == RDMA_OPTION_ID_AFONLY;
	uint8_t byte = name == RDMA_OPTION_ID_TOS ? below(256) : 8 + below(12);
	size_t size = rarely() ? 2 : is_flag ? sizeof(flag) : sizeof(byte);
	uint8_t value[sizeof(flag)] = { is_flag ? flag : byte };

	printf("  with option %d = %d in %zu bytes\n", name, value[0], size);
	report(slot, "set_option", rdma_set_option(slot->id, RDMA_OPTION_ID, name, value, size));
}

static void create_qp(struct slot *slot)
{
	struct ibv_qp_init_attr attr = {
		.cap = { .max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1 },
		.qp_type = slot->id->qp_type,
	};

	if (slot->id->verbs && !slot->id->qp)
		report(slot, "create_qp", rdma_create_qp(slot->id, NULL, &attr));
}

/* Mostly up to `limit` bytes. */
static uint8_t fill(uint8_t *data, unsigned int limit)
{
	uint8_t length = rarely() ? limit + below(2) : below(limit);

	for (int i = 0; i < length; i++)
		data[i] = 1 + below(255);
	printf("  with %d bytes\n", length);
	return length;
}

static struct rdma_conn_param *parameters(struct slot *slot, unsigned int limit)
{
	static struct rdma_conn_param param;
	static uint8_t data[256];

	if (below(2))
		create_qp(slot);
	if (slot->id->qp && rarely())
		return NULL;
	param.private_data = data;
	param.private_data_len = fill(data, limit);
	param.responder_resources = rarely() ? RDMA_MAX_RESP_RES : below(5);
	param.initiator_depth = rarely() ? RDMA_MAX_INIT_DEPTH : below(5);
	param.flow_control = below(2);
	param.retry_count = below(9);
	param.rnr_retry_count = below(9);
	param.srq = below(2);
	param.qp_num = next_qpn++;
	return &param;
}

/*
 * Whether its REQ or REP is out. ib_cm would follow that with a REJ that the peer cannot match, or
 * keep the id for a minute. A failed accept sends one too.
 */
static bool is_waiting(struct slot *slot)
{
	return slot->stage == WAITING && !is_datagram(slot);
}

static void reject(struct slot *slot)
{
	uint8_t data[256];
	uint8_t length = fill(data, is_datagram(slot) ? 136 : 148);
	bool is_about_ece = rarely();

	if (is_waiting(slot))
		return;
	if (is_about_ece ? report(slot, "reject_ece", rdma_reject_ece(slot->id, data, length)) :
			   report(slot, "reject", rdma_reject(slot->id, data, length)))
		part(slot);
}

/* Gives a request a slot, in place of an older one if need be. */
static void adopt(struct slot *caller, struct slot *listener, struct rdma_cm_event *event)
{
	struct slot *slot = slots + OWN_SLOTS + below(SLOTS - OWN_SLOTS);
	struct rdma_cm_id *id = event->id;

	take(listener, event);
	if (slot->id)
		destroy(slot);
	*slot = (struct slot){ id, caller, ASKED, listener->node, .is_deaf = true };
	caller->peer = slot;
	caller->stage = WAITING;
	if (rdma_migrate_id(id, new_channel()))
		err(1, "rdma_migrate_id");
	enter(slot);
	print_id(id);
}

static void call(struct slot *slot)
{
	struct rdma_conn_param *param = parameters(slot, is_datagram(slot) ? 180 : 56);
	struct ibv_ece ece = { .vendor_id = 1 + below(0xffffff), .options = below(1 << 30) };
	struct rdma_cm_event *event;
	struct slot *from;

	if (!slot->id->qp && below(2))
		report(slot, "set_local_ece", rdma_set_local_ece(slot->id, &ece));
	if (!report(slot, "connect", rdma_connect(slot->id, param)))
		return;
	event = next_event(NULL, &from);
	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
		return adopt(slot, from, event);
	/* rdma_cm has another status if it listens on the port for another address or namespace. */
	if (event->status == (is_datagram(from) ? 2 : 28))
		event->status = is_datagram(from) ? 1 : 8;
	take(from, event);
	slot->stage = OVER;
}

static void come_up(struct slot *passive)
{
	if (await(passive) != RDMA_CM_EVENT_ESTABLISHED)
		return part(passive);
	passive->stage = UP;
	passive->peer->stage = UP;
	print_id(passive->id);
	print_id(passive->peer->id);
	compare_ends(passive->id, passive->peer->id);
}

static void answer(struct slot *slot)
{
	struct rdma_conn_param *param = parameters(slot, is_datagram(slot) ? 136 : 196);
	bool is_done = !is_waiting(slot) && report(slot, "accept", rdma_accept(slot->id, param));

	if (is_datagram(slot) && slot->is_deaf)
		return part(slot);
	if (!is_done || !slot->peer)
		return;
	slot->is_deaf = false;
	slot->stage = WAITING;
	if (await(slot->peer) == RDMA_CM_EVENT_CONNECT_RESPONSE)
		slot->peer->stage = REPLIED;
	else
		come_up(slot);
}

static void establish(struct slot *slot)
{
	if (is_waiting(slot) || !report(slot, "establish", rdma_establish(slot->id)) || !slot->peer)
		return;
	/* To the kernel it is an accept without parameters, which answers a lookup. */
	if (is_datagram(slot))
		part(slot);
	else
		come_up(slot->peer);
}

static void disconnect(struct slot *slot)
{
	/* On an exchange, it only breaks the QP. */
	if (!slot->id->qp || slot->stage >= UP)
		report(slot, "disconnect", rdma_disconnect(slot->id));
}

static void notify(struct slot *slot)
{
	/* It would race with the RTU. */
	if (slot->stage != WAITING)
		report(slot, "notify", rdma_notify(slot->id, IBV_EVENT_COMM_EST));
}

static void join_or_leave(struct slot *slot)
{
	struct sockaddr_in group = { AF_INET, .sin_addr.s_addr = htonl(0xef010900) };

	if (slot->has_joined || rarely()) {
		report(slot, "leave_multicast", rdma_leave_multicast(slot->id, (void *)&group));
		slot->has_joined = false;
	} else if (!is_ipv6 && rdma_get_local_addr(slot->id)->sa_family != AF_INET6 &&
		   report(slot, "join_multicast", rdma_join_multicast(slot->id, (void *)&group, NULL))) {
		slot->has_joined = true;
		await(slot);
	}
}

static void query(struct slot *slot)
{
	printf("%td is\n", slot - slots);
	print_id(slot->id);
}

static void step(struct slot *slot)
{
	static void (*const any[])(struct slot *) = {
		bind_addr, start_listening, resolve_addr, set_option, set_option,
		reject, establish, notify, join_or_leave, join_or_leave, migrate, query, query,
		destroy,
		/* librdmacm itself crashes in these if the id has no device. */
		resolve_route, call, answer, disconnect,
	};
	static void (*const right[])(struct slot *) = {
		[FRESH] = bind_addr, [BOUND] = start_listening, [LISTENING] = query,
		[RESOLVED] = resolve_route, [ROUTED] = call, [ASKED] = answer,
		[REPLIED] = establish, [WAITING] = query, [UP] = disconnect, [OVER] = destroy,
	};

	enter(slot);
	if (!below(3))
		any[below(sizeof(any) / sizeof(*any) - (slot->id->verbs ? 0 : 4))](slot);
	else if (slot->node == 1 && slot->stage <= BOUND && (slot->stage || below(4)))
		resolve_addr(slot);
	else
		right[slot->stage](slot);
	if (slot->id && slot->peer && !is_datagram(slot) && !is_live(slot))
		part(slot);
}

static void run(int steps)
{
	bool is_ib = !access("/sys/class/infiniband/sim1", F_OK);
	enum rdma_port_space spaces[] = { RDMA_PS_UDP, is_ib ? RDMA_PS_IPOIB : RDMA_PS_UDP };
	struct slot *slot;

	space = below(3) ? RDMA_PS_TCP : spaces[below(2)];
	is_ipv6 = !below(3);
	while (steps--) {
		slot = slots + below(SLOTS);
		if (slot->id) {
			step(slot);
		} else if (slot < slots + OWN_SLOTS) {
			*slot = (struct slot){ .node = slot < slots + 2 ? 2 : 1 };
			enter(slot);
			report(slot, "create_id", rdma_create_id(new_channel(), &slot->id, NULL,
								 rarely() ? spaces[0] : space));
		}
	}
	for (slot = slots; slot < slots + SLOTS; slot++) {
		struct rdma_cm_event *event;

		if (!slot->id)
			continue;
		while ((event = unread_event(slot)))
			take(slot, event);
		destroy(slot);
	}
}

int main(int argc, char **argv)
{
	if (argc != 4)
		errx(2, "usage: rdmacm_calls FIRST-SEED SEEDS STEPS");
	setlinebuf(stdout);
	namespaces[0] = open("/run/netns/node1", O_RDONLY);
	namespaces[1] = open("/run/netns/node2", O_RDONLY);
	/* ib_cm refuses a number that an earlier run has in timewait. */
	next_qpn = 0x800000 | (getpid() % 512) << 14;
	for (int i = 0; i < atoi(argv[2]); i++) {
		seed = atoi(argv[1]) + i;
		printf("seed %u\n", seed);
		run(atoi(argv[3]));
	}
	return 0;
}
