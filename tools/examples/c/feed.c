// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Prints a multicast feed that arrives on a QP, a CQ and buffers of our own. The library keeps the
 * membership and the attachment, and never sees a datagram.
 *
 * usage: accord-c-feed GROUP:PORT INTERFACE COUNT    accord-c-send sends to it
 */

#include <ctype.h>
#include <err.h>
#include <errno.h>
#include <net/if.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

#include <ibaccord.h>

#define DEPTH 64

static struct slot {
	struct ibv_grh grh;
	char frame[4096];
} slots[DEPTH];

static struct ibv_comp_channel *channel;
static struct ibaccord *accord;
static struct ibv_mr *mr;
static struct ibv_cq *cq;
static struct ibv_qp *qp;

static void make_qp(uint32_t device)
{
	struct ibv_qp_init_attr attr = { .qp_type = IBV_QPT_UD, .cap = { 1, DEPTH, 1, 1, 0 } };
	struct ibv_device **list = ibv_get_device_list(NULL);
	struct ibv_context *context = NULL;
	struct ibv_pd *pd;

	for (int i = 0; list && list[i]; i++)
		if (ibv_get_device_index(list[i]) == (int)device)
			context = ibv_open_device(list[i]);
	pd = context ? ibv_alloc_pd(context) : NULL;
	mr = pd ? ibv_reg_mr(pd, slots, sizeof(slots), IBV_ACCESS_LOCAL_WRITE) : NULL;
	channel = mr ? ibv_create_comp_channel(context) : NULL;
	cq = channel ? ibv_create_cq(context, DEPTH, NULL, channel, 0) : NULL;
	attr.send_cq = cq;
	attr.recv_cq = cq;
	qp = cq ? ibv_create_qp(pd, &attr) : NULL;
	if (!qp || ibv_req_notify_cq(cq, 0))
		err(1, "cannot make a QP");
	ibv_free_device_list(list);
}

static void post_slot(uint64_t slot)
{
	struct ibv_sge sge = { (uintptr_t)&slots[slot], sizeof(struct slot), mr->lkey };
	struct ibv_recv_wr wr = { .wr_id = slot, .sg_list = &sge, .num_sge = 1 }, *bad;

	if (ibv_post_recv(qp, &wr, &bad))
		errx(1, "cannot post a receive");
}

/* The library gives the QP the group's port, P_Key and Q_Key, and takes it to RTS. */
static void on_joined(const struct ibaccord_group *group)
{
	uint64_t ud_qp;

	if (group->mtu > sizeof(slots[0].frame))
		errx(1, "the group's MTU is too large");
	make_qp(group->device);
	if (ibaccord_hand_over(accord, group->handle, &qp, 1) ||
	    ibaccord_new_qp(accord, group->handle, &ud_qp))
		errx(1, "%s", ibaccord_error());
	for (int slot = 0; slot < DEPTH; slot++)
		post_slot(slot);
	if (ibaccord_attach(accord, group->handle, ud_qp))
		errx(1, "%s", ibaccord_error());
}

static void take_events(void)
{
	const struct ibaccord_event *event;

	while ((event = ibaccord_get_event(accord, 0))) {
		switch (event->type) {
		case IBACCORD_EVENT_JOINED:
			on_joined(event->group);
			break;
		case IBACCORD_EVENT_LOST:
			warnx("a gap begins: %s", event->error);
			break;
		case IBACCORD_EVENT_REJOINED:
			warnx("the gap is over");
			break;
		case IBACCORD_EVENT_JOIN_FAILED:
		case IBACCORD_EVENT_LEFT:
			errx(1, "%s", event->error);
		}
	}
	if (errno != EAGAIN)
		errx(1, "%s", ibaccord_error());
}

/* Prints up to @left datagrams for @port, and returns how many are then left. */
static int take_datagrams(uint32_t port, int left)
{
	struct ibaccord_udp udp;
	struct ibv_wc wc;
	void *context;
	int polled;

	if (ibv_get_cq_event(channel, &cq, &context) || ibv_req_notify_cq(cq, 0))
		errx(1, "cannot wait for the CQ");
	ibv_ack_cq_events(cq, 1);
	while (left && (polled = ibv_poll_cq(cq, 1, &wc))) {
		if (polled < 0)
			errx(1, "cannot poll the CQ");
		if (wc.status)
			errx(1, "%s", ibv_wc_status_str(wc.status));
		wc.byte_len -= sizeof(struct ibv_grh);
		if (!ibaccord_udp_unframe(slots[wc.wr_id].frame, wc.byte_len, &udp) &&
		    udp.to.port == port) {
			for (const unsigned char *text = udp.data; udp.data_len--; text++)
				putchar(isprint(*text) ? *text : '?');
			putchar('\n');
			left--;
		}
		post_slot(wc.wr_id);
	}
	return left;
}

int main(int argc, char **argv)
{
	struct pollfd fds[2] = { { .events = POLLIN }, { .events = POLLIN } };
	struct ibaccord_join_attr attr = { 0 };
	struct ib_accord_addr feed;

	if (argc != 4)
		errx(2, "usage: accord-c-feed GROUP:PORT INTERFACE COUNT");
	attr.ifindex = if_nametoindex(argv[2]);
	if (!attr.ifindex)
		err(2, "%s", argv[2]);
	accord = ibaccord_open(NULL);
	if (!accord || ibaccord_parse_addr(argv[1], &feed) ||
	    ibaccord_join(accord, &feed, &attr, NULL))
		errx(1, "%s", ibaccord_error());

	fds[0].fd = ibaccord_fd(accord);
	for (int left = atoi(argv[3]); left > 0;) {
		take_events();
		fds[1].fd = channel ? channel->fd : -1;
		if (poll(fds, 2, -1) > 0 && fds[1].revents)
			left = take_datagrams(feed.port, left);
	}

	/* The close detaches the QP, which is then ours again. */
	return ibaccord_close(accord) || (qp && ibv_destroy_qp(qp));
}
