// SPDX-License-Identifier: GPL-2.0
/* Datagrams, multicast and completion events. */

#include <endian.h>

#include "endpoint.h"

/* OpenSM makes IPoIB's broadcast group first, and every node is a member. */
#define BROADCAST_MLID 0xc000

static struct end a, b;

static void prepare(void)
{
	a = open_node(1);
	b = open_node(2);
	pair(&a, &b, IBV_QPT_UD);
	fill(&a);
}

static void ready(void)
{
	prepare();
	start(&a, &b);
}

/* Checks that @wr is lost: a good datagram that is sent after it is the first to arrive. */
static void check_lost(struct ibv_send_wr wr, struct ibv_send_wr good)
{
	receive(&b, 0, 100);
	CHECK_EQ(perform(&a, wr, 1), IBV_WC_SUCCESS);
	CHECK_EQ(perform(&a, good, 2), IBV_WC_SUCCESS);
	CHECK_EQ(completion(&b).byte_len, GRH + 2);
}

static void completion_names_the_sender(void)
{
	ready();
	a.attr.ah_attr.sl = 5;
	receive(&b, 0, GRH + 4096);
	CHECK_EQ(send_bytes(&a, 4096), IBV_WC_SUCCESS);
	struct ibv_wc wc = completion(&b);

	CHECK(!wc.status && wc.byte_len == GRH + 4096 && !wc.wc_flags && wc.sl == 5);
	CHECK(wc.src_qp == a.qp->qp_num && wc.slid == port_of(&a).lid);
	CHECK(!memcmp(b.buffer + GRH, a.buffer, 4096));
}

static void grh_is_delivered_and_checked(void)
{
	struct ibv_global_route *route = &a.attr.ah_attr.grh;
	struct ibv_send_wr good;
	struct ibv_grh grh;
	union ibv_gid source;

	ready();
	a.attr.ah_attr.is_global = 1;
	*route = (struct ibv_global_route){ .flow_label = 0x12345, .traffic_class = 0x67 };
	CHECK(!ibv_query_gid(b.context, 1, 0, &route->dgid));
	CHECK(!ibv_query_gid(a.context, 1, 0, &source));
	good = message(&a);
	receive(&b, 0, 100);
	CHECK_EQ(perform(&a, good, 5), IBV_WC_SUCCESS);
	CHECK_EQ(completion(&b).wc_flags, IBV_WC_GRH);
	memcpy(&grh, b.buffer, GRH);
	CHECK_EQ(be32toh(grh.version_tclass_flow), 0x66712345);
	CHECK(be16toh(grh.paylen) == 32 && grh.next_hdr == 0x1b);
	CHECK(!memcmp(&grh.sgid, &source, 16) && !memcmp(&grh.dgid, &route->dgid, 16));

	route->dgid.raw[15]++;
	check_lost(message(&a), good);
}

static void qkey_must_match(void)
{
	ready();
	uint32_t violations = port_of(&b).qkey_viol_cntr;
	struct ibv_send_wr wrong = message(&a), own = wrong;

	wrong.wr.ud.remote_qkey++;
	/* With its top bit set, a Q_Key stands for the sending QP's. */
	own.wr.ud.remote_qkey = 0x80000000;
	check_lost(wrong, own);
	CHECK_EQ(port_of(&b).qkey_viol_cntr, violations + 1);
}

static void pkey_must_match(void)
{
	prepare();
	uint32_t violations = port_of(&b).bad_pkey_cntr;

	a.attr.pkey_index = port_of(&a).pkey_tbl_len - 1;
	start(&a, &b);
	receive(&b, 0, 100);
	CHECK_EQ(send_bytes(&a, 1), IBV_WC_SUCCESS);
	CHECK_EQ(port_of(&b).bad_pkey_cntr, violations + 1);
	CHECK(is_quiet(&b));
}

static void lid_must_be_in_the_tables(void)
{
	ready();
	struct ibv_send_wr good = message(&a);

	a.attr.ah_attr.dlid = 0xbfff;
	check_lost(message(&a), good);
}

static void nothing_is_received_before_rtr(void)
{
	prepare();
	advance(&a, IBV_QPS_RTS);
	advance(&b, IBV_QPS_INIT);
	receive(&b, 0, 100);
	CHECK_EQ(send_bytes(&a, 1), IBV_WC_SUCCESS);
	advance(&b, IBV_QPS_RTR);
	CHECK_EQ(send_bytes(&a, 2), IBV_WC_SUCCESS);
	CHECK_EQ(completion(&b).byte_len, GRH + 2);
	CHECK_EQ(qp_count(&b, "dropped"), 1);
}

static void receive_needs_room_for_the_grh(void)
{
	ready();
	receive(&b, 0, GRH + 7);
	CHECK_EQ(send_bytes(&a, 8), IBV_WC_SUCCESS);
	CHECK_EQ(completion(&b).status, IBV_WC_LOC_LEN_ERR);
	CHECK(is_blank(&b, 0));
}

static void failed_send_stops_only_sending(void)
{
	struct ibv_qp_attr resume = { .qp_state = IBV_QPS_RTS };

	ready();
	receive(&a, 0, 100);
	CHECK_EQ(send_bytes(&a, 4097), IBV_WC_LOC_LEN_ERR);
	CHECK_EQ(attr_of(&a).qp_state, IBV_QPS_SQE);
	CHECK_EQ(send_bytes(&a, 1), IBV_WC_WR_FLUSH_ERR);
	CHECK_EQ(send_bytes(&b, 3), IBV_WC_SUCCESS);
	CHECK_EQ(completion(&a).byte_len, GRH + 3);
	CHECK_EQ(ibv_modify_qp(a.qp, &resume, IBV_QP_STATE), 0);
	CHECK_EQ(send_bytes(&a, 1), IBV_WC_SUCCESS);
}

static void address_handle_must_be_of_the_pd(void)
{
	ready();
	a.pd = ibv_alloc_pd(a.context);
	CHECK_EQ(send_bytes(&a, 1), IBV_WC_LOC_QP_OP_ERR);
}

static struct ibv_send_wr to_group(union ibv_gid mgid, uint16_t mlid)
{
	a.attr.dest_qp_num = 0xffffff;
	a.attr.ah_attr.dlid = mlid;
	a.attr.ah_attr.is_global = 1;
	a.attr.ah_attr.grh.dgid = mgid;
	return message(&a);
}

static void only_attached_qps_get_a_group(void)
{
	union ibv_gid mgid = { .raw = { 0xff, 0x12, [15] = 1 } }, other = mgid;

	ready();
	struct ibv_send_wr unicast = message(&a), group = to_group(mgid, BROADCAST_MLID);
	struct end c = b;

	other.raw[15]++;
	check_lost(group, unicast);

	c.cq = ibv_create_cq(c.context, DEPTH, NULL, NULL, 0);
	create_qp(&c, IBV_QPT_UD);
	advance(&c, IBV_QPS_RTR);
	CHECK_EQ(ibv_attach_mcast(b.qp, &mgid, BROADCAST_MLID), 0);
	CHECK_EQ(ibv_attach_mcast(c.qp, &mgid, BROADCAST_MLID), 0);
	receive(&b, 0, 100);
	receive(&c, 0, 100);
	CHECK_EQ(perform(&a, group, 3), IBV_WC_SUCCESS);
	CHECK(completion(&b).byte_len == GRH + 3 && completion(&c).byte_len == GRH + 3);
	CHECK(is_quiet(&b) && is_quiet(&c));

	check_lost(to_group(other, BROADCAST_MLID), unicast);
	CHECK_EQ(ibv_detach_mcast(b.qp, &mgid, BROADCAST_MLID), 0);
	check_lost(group, unicast);
}

static void switch_forwards_only_joined_groups(void)
{
	union ibv_gid mgid = { .raw = { 0xff, 0x12, [15] = 1 } };

	ready();
	struct ibv_send_wr unicast = message(&a), group = to_group(mgid, 0xcfff);

	CHECK_EQ(ibv_attach_mcast(b.qp, &mgid, 0xcfff), 0);
	check_lost(group, unicast);

	/* The sender's own HCA needs no switch. */
	CHECK_EQ(ibv_attach_mcast(a.qp, &mgid, 0xcfff), 0);
	receive(&a, 0, 100);
	CHECK_EQ(perform(&a, group, 3), IBV_WC_SUCCESS);
	CHECK_EQ(completion(&a).byte_len, GRH + 3);
}

static void solicited_event_waits_for_a_solicited_message(void)
{
	struct ibv_cq *cq, *other;
	struct ibv_send_wr wr;
	void *context;

	prepare();
	struct ibv_comp_channel *channel = ibv_create_comp_channel(b.context);
	struct end c = b;

	b.cq = ibv_create_cq(b.context, DEPTH, NULL, channel, 0);
	c.cq = other = ibv_create_cq(b.context, DEPTH, NULL, channel, 0);
	pair(&a, &b, IBV_QPT_UD);
	create_qp(&c, IBV_QPT_UD);
	start(&a, &b);
	advance(&c, IBV_QPS_RTS);
	CHECK(!ibv_req_notify_cq(b.cq, 1) && !ibv_req_notify_cq(other, 0));
	receive(&b, 0, 100);
	receive(&b, 0, 100);

	/* Events come in order, so the other CQ's shows that the first message raised none. */
	wr = message(&a);
	CHECK_EQ(perform(&a, wr, 1), IBV_WC_SUCCESS);
	CHECK_EQ(send_bytes(&c, 1), IBV_WC_SUCCESS);
	CHECK(!ibv_get_cq_event(channel, &cq, &context) && cq == other);
	wr.send_flags = IBV_SEND_SOLICITED;
	CHECK_EQ(perform(&a, wr, 1), IBV_WC_SUCCESS);
	CHECK(!ibv_get_cq_event(channel, &cq, &context) && cq == b.cq);
}

static void cq_overflow_is_reported(void)
{
	ready();
	struct ibv_send_wr wr = message(&a);

	for (int i = 0; i <= a.cq->cqe; i++)
		CHECK_EQ(try_post(&a, wr, 1), 0);
	CHECK_EQ(next_event(&a), IBV_EVENT_CQ_ERR);
}

int main(void)
{
	static const struct test tests[] = {
		TEST(completion_names_the_sender),
		TEST(grh_is_delivered_and_checked),
		TEST(qkey_must_match),
		TEST(pkey_must_match),
		TEST(lid_must_be_in_the_tables),
		TEST(nothing_is_received_before_rtr),
		TEST(receive_needs_room_for_the_grh),
		TEST(failed_send_stops_only_sending),
		TEST(address_handle_must_be_of_the_pd),
		TEST(only_attached_qps_get_a_group),
		TEST(switch_forwards_only_joined_groups),
		TEST(solicited_event_waits_for_a_solicited_message),
		TEST(cq_overflow_is_reported),
	};

	device_of(1);
	return run_tests(tests, COUNT(tests));
}
