/* SPDX-License-Identifier: GPL-2.0 */
/* One QP on a node's HCA, with a CQ and a registered buffer. */
#ifndef ENDPOINT_H
#define ENDPOINT_H

#include <infiniband/verbs.h>
#include <poll.h>

#include "../harness.h"

#define BUFFER 32768
#define GRH 40
#define QKEY 0x1234
#define DEPTH 7
#define ALL_ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ)

struct end {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_srq *srq;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	unsigned char *buffer;
	/* What the QP is given as it goes through its states. */
	struct ibv_qp_attr attr;
};

static inline struct ibv_port_attr port_of(const struct end *end)
{
	struct ibv_port_attr port;

	CHECK_EQ(ibv_query_port(end->context, 1, &port), 0);
	return port;
}

/* Listing the devices is slow under emulation, so main() does it once for all tests. */
static inline struct ibv_device *device_of(int node)
{
	static struct ibv_device **devices;
	char name[16];

	devices = devices ?: ibv_get_device_list(NULL);
	CHECK(devices);
	snprintf(name, sizeof(name), "sim%d", node);
	for (int i = 0; devices[i]; i++)
		if (!strcmp(ibv_get_device_name(devices[i]), name))
			return devices[i];
	printf("# there is no %s: run this with --fabric ib\n", name);
	exit(1);
}

static inline struct ibv_mr *region(const struct end *end, struct ibv_pd *pd, size_t size,
				    int access)
{
	struct ibv_mr *mr = ibv_reg_mr(pd, end->buffer, size, access);

	CHECK(mr);
	return mr;
}

/* Everything but the QP. The buffer does not start at a page, so that copies are split. */
static inline struct end open_node(int node)
{
	struct end end = {
		.context = ibv_open_device(device_of(node)),
		.buffer = (unsigned char *)calloc(1, BUFFER + 1) + 1,
		.attr = {
			.port_num = 1,
			.qkey = QKEY,
			.qp_access_flags = ALL_ACCESS,
			.path_mtu = IBV_MTU_1024,
			.ah_attr.port_num = 1,
			/* The first message that is longer than two packets wraps. */
			.sq_psn = 0xfffffe,
			.rq_psn = 0xfffffe,
			.timeout = 8,
			.retry_cnt = 2,
			.rnr_retry = 3,
			.min_rnr_timer = 1,
			.max_rd_atomic = 1,
			.max_dest_rd_atomic = 1,
		},
	};

	CHECK(end.context);
	end.pd = ibv_alloc_pd(end.context);
	end.cq = ibv_create_cq(end.context, 31, NULL, NULL, 0);
	CHECK(end.pd && end.cq);
	end.mr = region(&end, end.pd, BUFFER, ALL_ACCESS);
	return end;
}

static inline void create_qp(struct end *end, enum ibv_qp_type type)
{
	struct ibv_qp_init_attr init = {
		.qp_type = type,
		.send_cq = end->cq,
		.recv_cq = end->cq,
		.srq = end->srq,
		.cap = { DEPTH, DEPTH, 3, 3, 48 },
	};

	end->qp = ibv_create_qp(end->pd, &init);
	CHECK(end->qp);
}

static inline int try_enter(struct end *end, enum ibv_qp_state state)
{
	static const int rc[IBV_QPS_UNKNOWN] = {
		[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		[IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		[IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
	};
	static const int ud[IBV_QPS_UNKNOWN] = {
		[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY,
		[IBV_QPS_RTS] = IBV_QP_SQ_PSN,
	};
	const int *masks = end->qp->qp_type == IBV_QPT_RC ? rc : ud;

	end->attr.qp_state = state;
	return ibv_modify_qp(end->qp, &end->attr, IBV_QP_STATE | masks[state]);
}

static inline struct ibv_qp_attr attr_of(const struct end *end)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	CHECK_EQ(ibv_query_qp(end->qp, &attr, IBV_QP_STATE | IBV_QP_RQ_PSN, &init), 0);
	return attr;
}

/* Takes the QP through each state up to @state. */
static inline void advance(struct end *end, enum ibv_qp_state state)
{
	for (enum ibv_qp_state next = attr_of(end).qp_state + 1; next <= state; next++)
		CHECK_EQ(try_enter(end, next), 0);
}

static inline void aim(struct end *from, const struct end *to)
{
	from->attr.dest_qp_num = to->qp->qp_num;
	from->attr.ah_attr.dlid = port_of(to).lid;
}

/* Two QPs in RESET that are set to talk to each other. */
static inline void pair(struct end *a, struct end *b, enum ibv_qp_type type)
{
	create_qp(a, type);
	create_qp(b, type);
	aim(a, b);
	aim(b, a);
}

static inline void start(struct end *a, struct end *b)
{
	advance(a, IBV_QPS_RTS);
	advance(b, IBV_QPS_RTS);
}

static inline struct ibv_sge sge(const struct end *end, size_t offset, uint32_t length)
{
	return (struct ibv_sge){ (uintptr_t)end->buffer + offset, length, end->mr->lkey };
}

static inline void receive_into(struct end *end, uint64_t id, struct ibv_sge *list, int count)
{
	struct ibv_recv_wr wr = { .wr_id = id, .sg_list = list, .num_sge = count }, *bad;

	if (end->srq)
		CHECK_EQ(ibv_post_srq_recv(end->srq, &wr, &bad), 0);
	else
		CHECK_EQ(ibv_post_recv(end->qp, &wr, &bad), 0);
}

static inline void receive(struct end *end, uint64_t id, uint32_t length)
{
	struct ibv_sge one = sge(end, 0, length);

	receive_into(end, id, &one, 1);
}

/* Posts @wr, signaled, with @length bytes of the buffer unless it has a list of its own. */
static inline int try_post(struct end *end, struct ibv_send_wr wr, uint32_t length)
{
	struct ibv_sge one = sge(end, 0, length);
	struct ibv_send_wr *bad;

	wr.send_flags |= IBV_SEND_SIGNALED;
	if (!wr.sg_list) {
		wr.sg_list = &one;
		wr.num_sge = 1;
	}
	return ibv_post_send(end->qp, &wr, &bad);
}

/* A send to where the QP is aimed. */
static inline struct ibv_send_wr message(struct end *end)
{
	struct ibv_send_wr wr = { .opcode = IBV_WR_SEND };

	if (end->qp->qp_type == IBV_QPT_UD) {
		wr.wr.ud.ah = ibv_create_ah(end->pd, &end->attr.ah_attr);
		wr.wr.ud.remote_qpn = end->attr.dest_qp_num;
		wr.wr.ud.remote_qkey = QKEY;
		CHECK(wr.wr.ud.ah);
	}
	return wr;
}

static inline struct ibv_wc completion(struct end *end)
{
	struct ibv_wc wc;

	while (!ibv_poll_cq(end->cq, 1, &wc))
		usleep(1000);
	return wc;
}

static inline bool is_quiet(struct end *end)
{
	struct ibv_wc wc;

	return !ibv_poll_cq(end->cq, 1, &wc);
}

/* Posts @wr and returns how it ended. */
static inline enum ibv_wc_status perform(struct end *end, struct ibv_send_wr wr, uint32_t length)
{
	CHECK_EQ(try_post(end, wr, length), 0);
	return completion(end).status;
}

static inline enum ibv_wc_status send_bytes(struct end *end, uint32_t length)
{
	return perform(end, message(end), length);
}

static inline enum ibv_event_type next_event(struct end *end)
{
	struct ibv_async_event event;

	CHECK_EQ(ibv_get_async_event(end->context, &event), 0);
	ibv_ack_async_event(&event);
	return event.event_type;
}

static inline void fill(struct end *end)
{
	for (int i = 0; i < BUFFER; i++)
		end->buffer[i] = 1 + i % 251;
}

static inline bool is_blank(const struct end *end, size_t from)
{
	return !end->buffer[from] &&
	       !memcmp(end->buffer + from, end->buffer + from + 1, BUFFER - from - 1);
}

/* One of the QP's counts in debugfs. */
static inline long qp_count(const struct end *end, const char *key)
{
	char path[128], line[256], start[32];
	FILE *file;

	snprintf(path, sizeof(path), "/sys/kernel/debug/ibdevsim/%s/qps",
		 ibv_get_device_name(end->context->device));
	snprintf(start, sizeof(start), "qpn=0x%06x ", end->qp->qp_num);
	file = fopen(path, "r");
	CHECK(file);
	do
		CHECK(fgets(line, sizeof(line), file));
	while (strncmp(line, start, strlen(start)));
	fclose(file);
	CHECK(strstr(line, key));
	return atol(strstr(line, key) + strlen(key) + 1);
}

#endif
