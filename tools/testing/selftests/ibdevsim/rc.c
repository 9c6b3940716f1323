// SPDX-License-Identifier: GPL-2.0
/* Reliable connections: what they carry, and what they refuse. */

#include "endpoint.h"

static struct end a, b;

static void prepare(void)
{
	a = open_node(1);
	b = open_node(2);
	pair(&a, &b, IBV_QPT_RC);
	fill(&a);
}

static void connected(void)
{
	prepare();
	start(&a, &b);
}

/* Makes new QPs, for a test that breaks one pair after another. */
static void again(void)
{
	pair(&a, &b, IBV_QPT_RC);
	start(&a, &b);
}

static struct ibv_send_wr rdma(enum ibv_wr_opcode opcode, long offset, uint32_t rkey)
{
	return (struct ibv_send_wr){
		.opcode = opcode,
		.wr.rdma = { (uintptr_t)b.buffer + offset, rkey },
	};
}

static void send_gathers_and_scatters(void)
{
	connected();
	struct ibv_sge from[] = { sge(&a, 0, 1), sge(&a, 100, 0), sge(&a, 5000, 9000) };
	struct ibv_sge to[] = { sge(&b, 0, 1500), sge(&b, 2000, 20000) };
	struct ibv_send_wr wr = {
		.opcode = IBV_WR_SEND_WITH_IMM, .imm_data = 77, .sg_list = from, .num_sge = 3,
	};

	receive_into(&b, 5, to, 2);
	CHECK_EQ(perform(&a, wr, 0), IBV_WC_SUCCESS);
	struct ibv_wc wc = completion(&b);

	CHECK(!wc.status && wc.opcode == IBV_WC_RECV && wc.wr_id == 5);
	CHECK(wc.wc_flags == IBV_WC_WITH_IMM && wc.imm_data == 77 && wc.qp_num == b.qp->qp_num);
	CHECK_EQ(wc.byte_len, 9001);
	CHECK(b.buffer[0] == a.buffer[0] && !memcmp(b.buffer + 1, a.buffer + 5000, 1499));
	CHECK(!b.buffer[1500] && !memcmp(b.buffer + 2000, a.buffer + 6499, 7501));
	CHECK(is_blank(&b, 9501));
	/* Nine packets, from two before the PSN wraps. */
	CHECK_EQ(qp_count(&a, "sent"), 9);
	CHECK_EQ(qp_count(&b, "received"), 9);
	CHECK_EQ(attr_of(&b).rq_psn, 7);
}

static void inline_data_needs_no_key(void)
{
	char text[] = "inline";
	struct ibv_sge from = { (uintptr_t)text, sizeof(text), 0 };
	struct ibv_send_wr wr = {
		.opcode = IBV_WR_SEND, .send_flags = IBV_SEND_INLINE, .sg_list = &from, .num_sge = 1,
	};

	connected();
	receive(&b, 0, 100);
	CHECK_EQ(perform(&a, wr, 0), IBV_WC_SUCCESS);
	CHECK_EQ(completion(&b).byte_len, sizeof(text));
	CHECK(!strcmp((char *)b.buffer, text));
}

static void write_and_read(void)
{
	connected();
	CHECK_EQ(perform(&a, rdma(IBV_WR_RDMA_WRITE, 3, b.mr->rkey), 10000), IBV_WC_SUCCESS);
	CHECK(!memcmp(b.buffer + 3, a.buffer, 10000) && is_blank(&b, 10003) && is_quiet(&b));

	memset(a.buffer, 0, BUFFER);
	CHECK_EQ(perform(&a, rdma(IBV_WR_RDMA_READ, 10, b.mr->rkey), 5000), IBV_WC_SUCCESS);
	CHECK(!memcmp(a.buffer, b.buffer + 10, 5000) && is_blank(&a, 5000));

	receive(&b, 9, 0);
	CHECK_EQ(perform(&a, rdma(IBV_WR_RDMA_WRITE_WITH_IMM, 0, b.mr->rkey), 3000), 0);
	struct ibv_wc wc = completion(&b);

	CHECK(wc.opcode == IBV_WC_RECV_RDMA_WITH_IMM && wc.byte_len == 3000 && wc.wr_id == 9);
	/* An empty write touches no memory, so its key is not looked at. */
	CHECK_EQ(perform(&a, rdma(IBV_WR_RDMA_WRITE, 0, 0), 0), IBV_WC_SUCCESS);
}

static void remote_keys_and_bounds(void)
{
	prepare();
	struct ibv_mr *gone = region(&b, b.pd, BUFFER, ALL_ACCESS);
	uint32_t local = region(&b, b.pd, BUFFER, IBV_ACCESS_LOCAL_WRITE)->rkey;
	uint32_t foreign = region(&b, ibv_alloc_pd(b.context), BUFFER, ALL_ACCESS)->rkey;
	const struct { long offset; uint32_t rkey; } cases[] = {
		{ 0, b.mr->rkey + 1 }, { 0, gone->rkey }, { 0, local }, { 0, foreign }, { 0, 1 },
		{ -1, b.mr->rkey }, { BUFFER - 2999, b.mr->rkey },
		{ -(long)b.buffer - 1, b.mr->rkey },
	};

	CHECK_EQ(ibv_dereg_mr(gone), 0);
	for (size_t i = 0; i < 2 * COUNT(cases); i++) {
		enum ibv_wr_opcode opcode = i % 2 ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE;

		again();
		CHECK_EQ(perform(&a, rdma(opcode, cases[i / 2].offset, cases[i / 2].rkey), 3000),
			 IBV_WC_REM_ACCESS_ERR);
		CHECK_EQ(next_event(&b), IBV_EVENT_QP_ACCESS_ERR);
		CHECK(attr_of(&a).qp_state == IBV_QPS_ERR && attr_of(&b).qp_state == IBV_QPS_ERR);
		CHECK(is_blank(&b, 0) && a.buffer[0]);
	}
	again();
	CHECK_EQ(perform(&a, rdma(IBV_WR_RDMA_WRITE, BUFFER - 3000, b.mr->rkey), 3000), 0);
}

static void qp_must_allow_remote_access(void)
{
	prepare();
	b.attr.qp_access_flags = IBV_ACCESS_REMOTE_READ;
	b.attr.max_dest_rd_atomic = 0;
	for (int read = 0; read < 2; read++) {
		enum ibv_wr_opcode opcode = read ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE;

		again();
		CHECK_EQ(perform(&a, rdma(opcode, 0, b.mr->rkey), 8), IBV_WC_REM_INV_REQ_ERR);
		CHECK_EQ(next_event(&b), IBV_EVENT_QP_REQ_ERR);
	}
	CHECK(is_blank(&b, 0));
}

static void local_keys_and_bounds(void)
{
	prepare();
	struct ibv_sge cases[] = { sge(&a, BUFFER - 7, 8), sge(&a, -1, 8), sge(&a, 0, 8),
				   sge(&a, 0, 8), sge(&a, 0, 8) };

	cases[2].lkey++;
	cases[3].lkey = region(&a, ibv_alloc_pd(a.context), BUFFER, ALL_ACCESS)->lkey;
	/* The key with which the kernel's own requests give plain addresses. */
	cases[4].lkey = 1;
	for (size_t i = 0; i < COUNT(cases); i++) {
		struct ibv_send_wr wr = { .opcode = IBV_WR_SEND, .sg_list = &cases[i], .num_sge = 1 };

		again();
		CHECK_EQ(perform(&a, wr, 0), IBV_WC_LOC_PROT_ERR);
		CHECK_EQ(qp_count(&a, "sent"), 0);
	}
}

static void read_only_memory_is_not_written(void)
{
	connected();
	b.mr = region(&b, b.pd, BUFFER, IBV_ACCESS_REMOTE_READ);
	receive(&b, 0, 100);
	CHECK_EQ(send_bytes(&a, 8), IBV_WC_REM_OP_ERR);
	CHECK_EQ(completion(&b).status, IBV_WC_LOC_PROT_ERR);
	CHECK(is_blank(&b, 0));

	again();
	a.mr = region(&a, a.pd, BUFFER, 0);
	CHECK_EQ(perform(&a, rdma(IBV_WR_RDMA_READ, 0, b.mr->rkey), 8), IBV_WC_LOC_PROT_ERR);
	CHECK(a.buffer[0]);
}

static void message_longer_than_the_receive(void)
{
	connected();
	receive(&b, 0, 2000);
	CHECK_EQ(send_bytes(&a, 2001), IBV_WC_REM_INV_REQ_ERR);
	CHECK_EQ(completion(&b).status, IBV_WC_LOC_LEN_ERR);
	CHECK(is_blank(&b, 2000));
}

static void mtus_must_agree(void)
{
	prepare();
	b.attr.path_mtu = IBV_MTU_512;
	start(&a, &b);
	receive(&b, 0, 2000);
	CHECK_EQ(send_bytes(&a, 513), IBV_WC_REM_INV_REQ_ERR);
}

static void set_quirks(const char *text)
{
	for (int node = 1; node <= 2; node++) {
		char path[64];
		FILE *file;

		snprintf(path, sizeof(path), "/sys/kernel/config/ibdevsim/sim%d/quirks", node);
		file = fopen(path, "w");
		CHECK(file && fputs(text, file) > 0 && !fclose(file));
	}
}

static void opa_mtus_need_their_quirk(void)
{
	int results[2];

	prepare();
	a.attr.path_mtu = 7;
	b.attr.path_mtu = 6;
	advance(&a, IBV_QPS_INIT);
	advance(&b, IBV_QPS_INIT);
	CHECK_EQ(try_enter(&a, IBV_QPS_RTR), EINVAL);
	CHECK_EQ(try_enter(&b, IBV_QPS_RTR), EINVAL);
	set_quirks("opa_mtu");
	results[0] = try_enter(&a, IBV_QPS_RTR);
	results[1] = try_enter(&b, IBV_QPS_RTR);
	set_quirks("none");
	CHECK(!results[0] && !results[1]);
	start(&a, &b);
	receive(&b, 0, BUFFER);
	CHECK_EQ(send_bytes(&a, 2 * 8192 + 1), IBV_WC_SUCCESS);
	CHECK_EQ(qp_count(&a, "sent"), 3);
	CHECK(!memcmp(b.buffer, a.buffer, 2 * 8192 + 1));
}

static void nothing_is_received_before_rtr(void)
{
	prepare();
	advance(&a, IBV_QPS_RTS);
	advance(&b, IBV_QPS_INIT);
	receive(&b, 0, 100);
	CHECK_EQ(send_bytes(&a, 8), IBV_WC_RETRY_EXC_ERR);
	CHECK_EQ(qp_count(&a, "retries"), a.attr.retry_cnt);
	CHECK_EQ(qp_count(&b, "dropped"), a.attr.retry_cnt + 1);
	CHECK(is_quiet(&b) && is_blank(&b, 0));
}

static void first_packet_in_rtr_raises_comm_est(void)
{
	prepare();
	a.attr.timeout = 18;
	a.attr.retry_cnt = 7;
	advance(&a, IBV_QPS_RTS);
	advance(&b, IBV_QPS_INIT);
	receive(&b, 1, 100);
	receive(&b, 2, 100);
	/* It is a retry that gets through. */
	CHECK_EQ(try_post(&a, message(&a), 8), 0);
	advance(&b, IBV_QPS_RTR);
	CHECK_EQ(completion(&a).status, IBV_WC_SUCCESS);
	CHECK_EQ(next_event(&b), IBV_EVENT_COMM_EST);
	CHECK_EQ(send_bytes(&a, 8), IBV_WC_SUCCESS);
	/* The next event is this failure's, so the second packet raised none. */
	CHECK_EQ(perform(&a, rdma(IBV_WR_RDMA_WRITE, 0, 0), 8), IBV_WC_REM_ACCESS_ERR);
	CHECK_EQ(next_event(&b), IBV_EVENT_QP_ACCESS_ERR);
}

static void nothing_is_sent_before_rts(void)
{
	prepare();
	advance(&a, IBV_QPS_RTR);
	advance(&b, IBV_QPS_RTS);
	receive(&b, 0, 100);
	CHECK_EQ(try_post(&a, message(&a), 1), EINVAL);
	advance(&a, IBV_QPS_RTS);
	CHECK_EQ(send_bytes(&a, 2), IBV_WC_SUCCESS);
	CHECK_EQ(completion(&b).byte_len, 2);
}

static void invalid_transitions_change_nothing(void)
{
	prepare();
	CHECK_EQ(try_enter(&a, IBV_QPS_RTS), EINVAL);
	a.attr.pkey_index = port_of(&a).pkey_tbl_len;
	CHECK_EQ(try_enter(&a, IBV_QPS_INIT), EINVAL);
	a.attr.pkey_index = 0;
	advance(&a, IBV_QPS_RTR);
	a.attr.retry_cnt = 8;
	CHECK_EQ(try_enter(&a, IBV_QPS_RTS), EINVAL);
	CHECK(attr_of(&a).qp_state == IBV_QPS_RTR && !attr_of(&a).timeout);
}

static void psns_must_agree(void)
{
	prepare();
	for (int offset = -5; offset <= 5; offset += 10) {
		b.attr.rq_psn = (a.attr.sq_psn + offset) & 0xffffff;
		again();
		receive(&b, 0, 100);
		CHECK_EQ(send_bytes(&a, 8), IBV_WC_RETRY_EXC_ERR);
		CHECK(is_quiet(&b));
	}
}

static void a_stranger_is_not_heard(void)
{
	prepare();
	b.attr.ah_attr.dlid = port_of(&b).sm_lid;
	start(&a, &b);
	receive(&b, 0, 100);
	CHECK_EQ(send_bytes(&a, 8), IBV_WC_RETRY_EXC_ERR);
	CHECK(is_quiet(&b));
}

static void lost_acks_do_not_repeat_a_message(void)
{
	prepare();
	b.attr.dest_qp_num++;
	start(&a, &b);
	receive(&b, 1, 100);
	receive(&b, 2, 100);
	CHECK_EQ(send_bytes(&a, 8), IBV_WC_RETRY_EXC_ERR);
	CHECK_EQ(completion(&b).wr_id, 1);
	CHECK(is_quiet(&b));
}

static void rnr_retries_are_counted(void)
{
	connected();
	CHECK_EQ(send_bytes(&a, 8), IBV_WC_RNR_RETRY_EXC_ERR);
	CHECK_EQ(qp_count(&a, "retries"), a.attr.rnr_retry);

	a.attr.rnr_retry = 7;
	again();
	CHECK_EQ(try_post(&a, message(&a), 8), 0);
	while (qp_count(&a, "retries") < 10)
		CHECK(is_quiet(&a));
	receive(&b, 0, 100);
	CHECK_EQ(completion(&a).status, IBV_WC_SUCCESS);
	CHECK_EQ(completion(&b).byte_len, 8);
}

static void error_flushes_in_order(void)
{
	prepare();
	a.attr.rnr_retry = 7;
	start(&a, &b);
	for (uint64_t id = 0; id < 3; id++) {
		struct ibv_send_wr unsignaled = { .wr_id = id, .opcode = IBV_WR_SEND }, *bad;

		CHECK_EQ(ibv_post_send(a.qp, &unsignaled, &bad), 0);
		receive(&a, 3 + id, 100);
	}
	CHECK_EQ(try_enter(&a, IBV_QPS_ERR), 0);
	for (uint64_t id = 0; id < 6; id++) {
		struct ibv_wc wc = completion(&a);

		CHECK(wc.status == IBV_WC_WR_FLUSH_ERR && wc.wr_id == id);
	}
	CHECK_EQ(send_bytes(&a, 8), IBV_WC_WR_FLUSH_ERR);
}

static void reset_forgets_requests(void)
{
	connected();
	receive(&b, 1, 100);
	CHECK_EQ(try_enter(&b, IBV_QPS_RESET), 0);
	advance(&b, IBV_QPS_RTS);
	receive(&b, 2, 100);
	CHECK_EQ(send_bytes(&a, 8), IBV_WC_SUCCESS);
	CHECK_EQ(completion(&b).wr_id, 2);
}

static void srq_limit_and_last_wqe(void)
{
	struct ibv_srq_init_attr init = { .attr = { .max_wr = DEPTH, .max_sge = 1 } };
	struct ibv_srq_attr limit = { .srq_limit = 2 };

	prepare();
	b.srq = ibv_create_srq(b.pd, &init);
	CHECK(b.srq);
	again();
	for (int id = 1; id <= 3; id++)
		receive(&b, id, 100);
	CHECK_EQ(ibv_modify_srq(b.srq, &limit, IBV_SRQ_LIMIT), 0);
	CHECK_EQ(send_bytes(&a, 8), IBV_WC_SUCCESS);
	CHECK_EQ(completion(&b).wr_id, 1);

	/* A QP that fails leaves the SRQ's requests to the others. */
	CHECK_EQ(try_enter(&b, IBV_QPS_ERR), 0);
	CHECK_EQ(next_event(&b), IBV_EVENT_QP_LAST_WQE_REACHED);
	again();
	CHECK_EQ(send_bytes(&a, 8), IBV_WC_SUCCESS);
	CHECK_EQ(completion(&b).wr_id, 2);
	CHECK_EQ(next_event(&b), IBV_EVENT_SRQ_LIMIT_REACHED);
	CHECK(!ibv_query_srq(b.srq, &limit) && !limit.srq_limit);
}

int main(void)
{
	static const struct test tests[] = {
		TEST(send_gathers_and_scatters),
		TEST(inline_data_needs_no_key),
		TEST(write_and_read),
		TEST(remote_keys_and_bounds),
		TEST(qp_must_allow_remote_access),
		TEST(local_keys_and_bounds),
		TEST(read_only_memory_is_not_written),
		TEST(message_longer_than_the_receive),
		TEST(mtus_must_agree),
		TEST(opa_mtus_need_their_quirk),
		TEST(nothing_is_received_before_rtr),
		TEST(first_packet_in_rtr_raises_comm_est),
		TEST(nothing_is_sent_before_rts),
		TEST(invalid_transitions_change_nothing),
		TEST(psns_must_agree),
		TEST(a_stranger_is_not_heard),
		TEST(lost_acks_do_not_repeat_a_message),
		TEST(rnr_retries_are_counted),
		TEST(error_flushes_in_order),
		TEST(reset_forgets_requests),
		TEST(srq_limit_and_last_wqe),
	};

	device_of(1);
	return run_tests(tests, COUNT(tests));
}
