// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * A full mesh on QPs of our own, over which every rank sends its number to every other.
 *
 * usage: accord-c-mesh RANK HOST:PORT...    with the same list of all ranks everywhere
 */

#include <err.h>
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <ibaccord.h>

struct peer {
	uint64_t handle;
	bool heard, acknowledged, down;
};

static struct ibaccord *accord;
static struct ibv_pd *pd;
static struct ibv_cq *cq;
static int size;

/* The library says which device leads to the peer. Here, one leads to them all. */
static void open_device(const char *name)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	struct ibv_context *context = NULL;

	for (int i = 0; list && list[i]; i++)
		if (!strcmp(ibv_get_device_name(list[i]), name))
			context = ibv_open_device(list[i]);
	pd = context ? ibv_alloc_pd(context) : NULL;
	cq = pd ? ibv_create_cq(context, 4 * size, NULL, NULL, 0) : NULL;
	if (!cq)
		err(1, "%s", name);
	ibv_free_device_list(list);
}

static struct ibv_qp *supply(void *arg, const struct ibaccord_need *need)
{
	struct ibv_qp_init_attr attr = { .qp_context = arg, .qp_type = IBV_QPT_RC, .sq_sig_all = 1,
					 .cap = { 1, 1, 1, 1, 0 } };

	if (!pd)
		open_device((const char *)need->port->name);
	attr.send_cq = cq;
	attr.recv_cq = cq;
	return ibv_create_qp(pd, &attr);
}

/* The number comes as immediate data, which needs no buffer. */
static int post_receives(void *arg, struct ibv_qp *qp)
{
	struct ibv_recv_wr wr = { .wr_id = (uintptr_t)arg }, *bad;

	return ibv_post_recv(qp, &wr, &bad);
}

/* Takes a completion, or if there is none, an event. Returns whether it took a completion. */
static bool advance(struct peer *peers)
{
	const struct ibaccord_event *event;
	struct ibv_wc wc;
	int polled = ibv_poll_cq(cq, 1, &wc);

	if (polled < 0)
		errx(1, "cannot poll the CQ");
	if (!polled) {
		event = ibaccord_get_event(accord, 1);
		if (!event && errno != EAGAIN)
			errx(1, "%s", ibaccord_error());
		for (int i = 0; event && event->type == IBACCORD_EVENT_DOWN && i < size; i++)
			peers[i].down |= peers[i].handle == event->handle;
		return false;
	}
	if (wc.status == IBV_WC_WR_FLUSH_ERR)
		return true;
	if (wc.status)
		errx(1, "%s", ibv_wc_status_str(wc.status));
	if (wc.opcode != IBV_WC_RECV) {
		peers[wc.wr_id].acknowledged = true;
	} else if (wc.imm_data < (uint32_t)size) {
		printf("hello from rank %u\n", wc.imm_data);
		peers[wc.imm_data].heard = true;
	}
	return true;
}

/* A rank that has heard everybody closes, perhaps before its acknowledgement has left. */
static void await(struct peer *peers, int rank)
{
	const struct peer *peer = &peers[rank];

	while (!peer->heard || !(peer->acknowledged || peer->down)) {
		bool was_down = peer->down;

		if (!advance(peers) && was_down)
			errx(1, "rank %d left before it said hello", rank);
	}
}

int main(int argc, char **argv)
{
	struct ibaccord_supplier supplier = { .supply = supply, .post_receives = post_receives };
	struct ib_accord_addr *ranks = calloc(argc, sizeof(*ranks)), local = { 0 };
	struct peer *peers = calloc(argc, sizeof(*peers));
	const struct ibaccord_conn *const *conns;
	uint64_t endpoint;
	int rank;

	size = argc - 2;
	rank = size > 0 ? atoi(argv[1]) : 0;
	if (!ranks || !peers || rank < 0 || rank >= size)
		errx(2, "usage: accord-c-mesh RANK HOST:PORT...");
	for (int i = 0; i < size; i++)
		if (ibaccord_parse_addr(argv[i + 2], &ranks[i]))
			errx(2, "%s", ibaccord_error());

	local.port = ranks[rank].port;
	accord = ibaccord_open(&supplier);
	if (!accord || ibaccord_bind(accord, &local, NULL, &endpoint) < 0)
		errx(1, "%s", ibaccord_error());
	conns = ibaccord_mesh(accord, endpoint, rank, ranks, size, NULL);
	if (!conns)
		errx(1, "%s", ibaccord_error());

	for (int i = 0; i < size; i++) {
		struct ibv_send_wr wr = { .wr_id = i, .opcode = IBV_WR_SEND_WITH_IMM,
					  .imm_data = rank }, *bad;

		if (i == rank)
			continue;
		peers[i].handle = conns[i]->handle;
		if (ibv_post_send(ibaccord_qp(accord, peers[i].handle, 0), &wr, &bad))
			errx(1, "cannot send to rank %d", i);
	}
	for (int i = 0; i < size; i++)
		if (i != rank)
			await(peers, i);
	return ibaccord_close(accord);
}
