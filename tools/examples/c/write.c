// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Each side writes a text into the other's memory, with an RDMA WRITE. The address and the rkey
 * travel as private data, and the QPs are made beforehand and handed over.
 *
 * usage: accord-c-write PEER:PORT TEXT    on both sides, with the same port
 */

#include <endian.h>
#include <err.h>
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include <ibaccord.h>

/* Where the peer may write, in network byte order. */
struct window {
	uint64_t addr;
	uint32_t rkey;
	uint32_t size;
};

static char inbox[256], outbox[256];
static struct ibaccord *accord;
static struct ibv_pd *pd;
static struct ibv_cq *cq;

static const struct ibaccord_event *await(uint32_t type)
{
	for (;;) {
		const struct ibaccord_event *event = ibaccord_get_event(accord, -1);

		if (!event)
			errx(1, "%s", ibaccord_error());
		if (event->type == type)
			return event;
		if (event->error)
			errx(1, "%s", event->error);
	}
}

static void open_device(uint32_t index)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	struct ibv_context *context = NULL;

	for (int i = 0; list && list[i]; i++)
		if (ibv_get_device_index(list[i]) == (int)index)
			context = ibv_open_device(list[i]);
	pd = context ? ibv_alloc_pd(context) : NULL;
	cq = pd ? ibv_create_cq(context, 8, NULL, NULL, 0) : NULL;
	if (!cq)
		err(1, "cannot open the device");
	ibv_free_device_list(list);
}

/* In INIT, with the receive that the peer's immediate data will take. */
static struct ibv_qp *make_qp(const struct ibaccord_path *path)
{
	struct ibv_qp_init_attr init = { .send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_RC,
					 .sq_sig_all = 1, .cap = { 1, 1, 1, 1, 0 } };
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = path->port_num,
				    .pkey_index = path->qp.pkey_index };
	int mask = IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_ACCESS_FLAGS;
	struct ibv_qp *qp = ibv_create_qp(pd, &init);
	struct ibv_recv_wr wr = { 0 }, *bad;

	if (!qp || ibv_modify_qp(qp, &attr, mask) || ibv_post_recv(qp, &wr, &bad))
		errx(1, "cannot make a QP");
	return qp;
}

static void write_text(struct ibv_qp *qp, const struct window *to, const char *text)
{
	struct ibv_mr *mr = ibv_reg_mr(pd, outbox, sizeof(outbox), 0);
	struct ibv_sge sge = { .addr = (uintptr_t)outbox, .length = strlen(text) };
	struct ibv_send_wr wr = {
		.opcode = IBV_WR_RDMA_WRITE_WITH_IMM, .sg_list = &sge, .num_sge = 1,
		.wr.rdma = { .remote_addr = be64toh(to->addr), .rkey = be32toh(to->rkey) },
	}, *bad;

	if (!mr)
		err(1, "ibv_reg_mr");
	if (sge.length > sizeof(outbox) || sge.length > be32toh(to->size))
		errx(1, "the text is too long");
	memcpy(outbox, text, sge.length);
	sge.lkey = mr->lkey;
	if (ibv_post_send(qp, &wr, &bad))
		errx(1, "cannot post the write");
}

/*
 * Waits for the peer's write and for ours. A peer that has both closes, perhaps before its
 * acknowledgement has left. A QP that lost the crossing flushes its receive meanwhile.
 */
static void complete(uint32_t qpn)
{
	bool received = false, written = false, down = false;
	const struct ibaccord_event *event;
	struct ibv_wc wc;

	while (!received || !(written || down)) {
		int polled = ibv_poll_cq(cq, 1, &wc);

		if (polled < 0)
			errx(1, "cannot poll the CQ");
		if (!polled) {
			if (down)
				errx(1, "the peer left before it wrote");
			event = ibaccord_get_event(accord, 1);
			if (!event && errno != EAGAIN)
				errx(1, "%s", ibaccord_error());
			down = event && event->type == IBACCORD_EVENT_DOWN;
		} else if (wc.qp_num == qpn && !wc.status) {
			received |= wc.opcode == IBV_WC_RECV_RDMA_WITH_IMM;
			written |= wc.opcode == IBV_WC_RDMA_WRITE;
		} else if (wc.qp_num == qpn && !down) {
			errx(1, "%s", ibv_wc_status_str(wc.status));
		}
	}
}

int main(int argc, char **argv)
{
	struct ib_accord_addr peer, local = { 0 };
	const struct ibaccord_event *event;
	struct ibaccord_connect_attr attr;
	struct window ours, theirs;
	struct ibv_qp *qps[2];
	uint64_t endpoint;
	struct ibv_mr *mr;

	if (argc != 3)
		errx(2, "usage: accord-c-write PEER:PORT TEXT");
	accord = ibaccord_open(NULL);
	if (!accord || ibaccord_parse_addr(argv[1], &peer) ||
	    ibaccord_resolve(accord, &peer, NULL, NULL))
		errx(1, "%s", ibaccord_error());

	/* The path names the device. Both sides call, and the loser of a crossing needs two QPs. */
	event = await(IBACCORD_EVENT_RESOLVED);
	open_device(event->path->device);
	qps[0] = make_qp(event->path);
	qps[1] = make_qp(event->path);
	mr = ibv_reg_mr(pd, inbox, sizeof(inbox), IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
	if (!mr)
		err(1, "ibv_reg_mr");

	ours = (struct window){ htobe64((uintptr_t)inbox), htobe32(mr->rkey), htobe32(mr->length) };
	attr = (struct ibaccord_connect_attr){
		.comp_mask = IBACCORD_CONN_QPS, .qps = qps, .num_qps = 2,
		.data = &ours, .data_len = sizeof(ours),
	};
	local.port = peer.port;
	if (ibaccord_bind(accord, &local, NULL, &endpoint) < 0 ||
	    ibaccord_connect(accord, endpoint, &peer, &attr, NULL) < 0)
		errx(1, "%s", ibaccord_error());

	event = await(IBACCORD_EVENT_UP);
	if (event->conn->data_len != sizeof(theirs))
		errx(1, "the peer is another program");
	memcpy(&theirs, event->conn->data, sizeof(theirs));
	write_text(ibaccord_qp(accord, event->handle, 0), &theirs, argv[2]);

	complete(event->conn->local_qpns[0]);
	printf("%.*s\n", (int)strnlen(inbox, sizeof(inbox)), inbox);

	/* After the close, both QPs are ours again. */
	return ibaccord_close(accord) || ibv_destroy_qp(qps[0]) || ibv_destroy_qp(qps[1]);
}
