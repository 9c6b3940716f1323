// SPDX-License-Identifier: GPL-2.0
/* What a process writes in its own rings, bypassing libibverbs, harms only its own QP. */

#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_rxe.h>
#include <stddef.h>
#include <sys/mman.h>

#include "endpoint.h"

/* The rings of an endpoint, in the order of their offsets. Each fills one page. */
enum ring { CQ, SQ, RQ };

#define PAGE 4096

static struct end a, b;

static struct rxe_queue_buf *try_map(struct end *end, off_t offset, size_t size)
{
	return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, end->context->cmd_fd, offset);
}

static struct rxe_queue_buf *map(struct end *end, enum ring ring)
{
	struct rxe_queue_buf *queue = try_map(end, ring * PAGE, PAGE);

	CHECK(queue != MAP_FAILED);
	return queue;
}

static void ready(enum ibv_qp_type type)
{
	a = open_node(1);
	b = open_node(2);
	pair(&a, &b, type);
	start(&a, &b);
}

/* The POST_SEND command, with one request of its own if @with_request. Returns its errno. */
static int doorbell(struct end *end, bool with_request)
{
	struct ib_uverbs_post_send_resp response;
	struct command {
		struct ib_uverbs_cmd_hdr header;
		__u64 response;
		__u32 qp, requests, sges, request_size;
		struct ib_uverbs_send_wr request;
		struct ib_uverbs_sge sge;
	} command = {
		{ IB_USER_VERBS_CMD_POST_SEND, 0, sizeof(response) / 4 },
		(uintptr_t)&response,
		end->qp->handle, with_request, with_request, sizeof(command.request),
		{ .opcode = IBV_WR_SEND, .num_sge = 1 },
		{ .addr = (uintptr_t)end->buffer, .length = 8, .lkey = 1 },
	};
	size_t size = with_request ? sizeof(command) : offsetof(struct command, request);

	command.header.in_words = size / 4;
	return write(end->context->cmd_fd, &command, size) < 0 ? errno : 0;
}

/* Posts @wqe by hand on a new pair of QPs, and returns how it ended. */
static enum ibv_wc_status post_raw(enum ibv_qp_type type, struct rxe_send_wqe *wqe)
{
	ready(type);
	struct rxe_queue_buf *queue = map(&a, SQ);

	receive(&b, 0, BUFFER);
	wqe->wr.send_flags |= IBV_SEND_SIGNALED;
	memcpy(queue->data, wqe, sizeof(*wqe));
	queue->producer_index = 1;
	CHECK_EQ(doorbell(&a, false), 0);
	return completion(&a).status;
}

static void malformed_sends_fail(void)
{
	struct rxe_send_wqe good = { .wr.opcode = IBV_WR_SEND }, wqe = good;

	CHECK_EQ(post_raw(IBV_QPT_RC, &wqe), IBV_WC_SUCCESS);
	wqe.dma.num_sge = 4;
	CHECK_EQ(post_raw(IBV_QPT_RC, &wqe), IBV_WC_LOC_QP_OP_ERR);
	wqe.dma.num_sge = ~0U;
	CHECK_EQ(post_raw(IBV_QPT_RC, &wqe), IBV_WC_LOC_QP_OP_ERR);

	wqe = good;
	wqe.wr.send_flags = IBV_SEND_INLINE;
	wqe.dma.length = 49;
	CHECK_EQ(post_raw(IBV_QPT_RC, &wqe), IBV_WC_LOC_QP_OP_ERR);

	/* The kernel's opcode for registering memory, which holds a pointer. */
	wqe = good;
	wqe.wr.opcode = 0x20;
	CHECK_EQ(post_raw(IBV_QPT_RC, &wqe), IBV_WC_LOC_QP_OP_ERR);

	wqe.wr.opcode = IBV_WR_RDMA_WRITE;
	CHECK_EQ(post_raw(IBV_QPT_UD, &wqe), IBV_WC_LOC_QP_OP_ERR);
	/* It has no address handle. */
	CHECK_EQ(post_raw(IBV_QPT_UD, &good), IBV_WC_LOC_QP_OP_ERR);
}

static void malformed_receive_fails(void)
{
	ready(IBV_QPT_RC);
	struct rxe_recv_wqe *wqe = (void *)map(&b, RQ)->data;

	receive(&b, 0, 100);
	wqe->dma.num_sge = ~0U;
	CHECK_EQ(send_bytes(&a, 8), IBV_WC_REM_OP_ERR);
	CHECK_EQ(completion(&b).status, IBV_WC_LOC_QP_OP_ERR);
}

static void kernel_keeps_its_own_geometry(void)
{
	ready(IBV_QPT_RC);
	struct rxe_queue_buf *rq = map(&b, RQ), *cq = map(&b, CQ);
	struct ib_uverbs_wc *wc = (void *)cq->data;

	receive(&b, 42, 100);
	rq->log2_elem_size = cq->log2_elem_size = 31;
	rq->index_mask = cq->index_mask = ~0U;
	rq->consumer_index = cq->producer_index = 0x7fffffff;
	rq->producer_index |= 0xffffff00;
	CHECK_EQ(send_bytes(&a, 8), IBV_WC_SUCCESS);
	CHECK(wc->wr_id == 42 && !wc->status && wc->byte_len == 8);
	CHECK(cq->producer_index == 1 && rq->consumer_index == 1);
}

static void requests_cannot_come_by_system_call(void)
{
	ready(IBV_QPT_RC);
	CHECK_EQ(doorbell(&a, true), EINVAL);
	CHECK_EQ(qp_count(&a, "sent"), 0);
}

static void only_live_rings_can_be_mapped(void)
{
	ready(IBV_QPT_RC);
	struct rxe_queue_buf *sq = map(&a, SQ);

	CHECK(try_map(&a, 0, 2 * PAGE) == MAP_FAILED);
	CHECK(try_map(&a, 100 * PAGE, PAGE) == MAP_FAILED);
	CHECK_EQ(ibv_destroy_qp(a.qp), 0);
	CHECK(try_map(&a, SQ * PAGE, PAGE) == MAP_FAILED);
	/* A mapping that outlives its ring is plain memory. */
	CHECK_EQ(sq->index_mask, DEPTH);
	memset(sq, 0xff, PAGE);
}

static void sizes_are_limited(void)
{
	struct ibv_device_attr max;

	a = open_node(1);
	CHECK_EQ(ibv_query_device(a.context, &max), 0);
	const struct ibv_qp_cap caps[] = {
		{ .max_send_wr = max.max_qp_wr + 1 }, { .max_recv_wr = ~0U },
		{ .max_send_sge = max.max_sge + 1 }, { .max_recv_sge = ~0U },
		{ .max_inline_data = ~0U },
	};

	for (size_t i = 0; i < COUNT(caps); i++) {
		struct ibv_qp_init_attr init = {
			.qp_type = IBV_QPT_RC, .send_cq = a.cq, .recv_cq = a.cq, .cap = caps[i],
		};

		CHECK(!ibv_create_qp(a.pd, &init) && errno == EINVAL);
	}
	CHECK(!ibv_create_cq(a.context, max.max_cqe + 1, NULL, NULL, 0) && errno == EINVAL);
}

/* Mostly values that get past the first checks. */
static uint32_t plausible(const struct end *end)
{
	const uint32_t values[] = { 0, 0, 0, 1, 2, 4, 8, 5000, ~0U, end->mr->lkey, random() };

	return values[random() % COUNT(values)];
}

static void scribble(struct end *end, struct rxe_queue_buf *queue)
{
	for (size_t i = 0; i < PAGE / 8; i++)
		((uint64_t *)queue)[i] = random() % 4 ?
			(uint64_t)plausible(end) << 32 | plausible(end) : (uintptr_t)end->buffer;
}

static void garbage_harms_no_other_qp(void)
{
	ready(IBV_QPT_RC);
	struct end victim_a = a, victim_b = b;

	srandom(1);
	for (int type = 0; type < 2; type++) {
		ready(type ? IBV_QPT_UD : IBV_QPT_RC);
		struct rxe_queue_buf *sq = map(&a, SQ), *rq = map(&b, RQ), *cq = map(&b, CQ);

		message(&a);
		for (int round = 0; round < 100; round++) {
			scribble(&a, sq);
			scribble(&b, rq);
			scribble(&b, cq);
			CHECK_EQ(doorbell(&a, false), 0);
			CHECK(!try_enter(&b, IBV_QPS_ERR) && !try_enter(&b, IBV_QPS_RESET));
			CHECK_EQ(try_enter(&a, IBV_QPS_RESET), 0);
			start(&a, &b);
		}
	}
	receive(&victim_b, 0, 100);
	CHECK_EQ(send_bytes(&victim_a, 8), IBV_WC_SUCCESS);
	CHECK(is_blank(&victim_a, 0) && is_blank(&victim_b, 0));
}

int main(void)
{
	static const struct test tests[] = {
		TEST(malformed_sends_fail),
		TEST(malformed_receive_fails),
		TEST(kernel_keeps_its_own_geometry),
		TEST(requests_cannot_come_by_system_call),
		TEST(only_live_rings_can_be_mapped),
		TEST(sizes_are_limited),
		TEST(garbage_harms_no_other_qp),
	};

	device_of(1);
	return run_tests(tests, COUNT(tests));
}
