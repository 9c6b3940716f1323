// SPDX-License-Identifier: GPL-2.0
/* Once a call has ended a connection, the peer cannot write to our memory, even if it is silent. */

#include <rdma/rdma_cma.h>

#include "c_library.h"

#define LANES 3
/* A write that nobody acknowledges fails after two seconds. */
#define ACK_TIMEOUT 17
#define RETRIES 3

static char buffer[LANES], payload = 'w';
static struct ibv_qp *ours[LANES], *theirs[LANES];
static struct ibv_mr *target, *source;
static int lanes;

/* The peer writes a byte on each lane. Returns how many of the writes succeeded. */
static int peer_writes(void)
{
	struct ibv_sge sge = { (uintptr_t)&payload, 1, source->lkey };
	struct ibv_send_wr wr = {
		.opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED, .sg_list = &sge,
		.num_sge = 1, .wr.rdma.rkey = target->rkey,
	}, *bad;
	int succeeded = 0;
	struct ibv_wc wc;

	for (int lane = 0; lane < lanes; lane++) {
		wr.wr.rdma.remote_addr = (uintptr_t)&buffer[lane];
		CHECK_EQ(ibv_post_send(theirs[lane], &wr, &bad), 0);
	}
	for (int left = lanes; left;) {
		if (ibv_poll_cq(theirs[0]->send_cq, 1, &wc) != 1) {
			usleep(10000);
		} else if (!wc.wr_id) {
			succeeded += !wc.status;
			left--;
		}
	}
	return succeeded;
}

static void expect_open(void)
{
	target = ibv_reg_mr(ours[0]->pd, buffer, LANES,
			    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
	source = ibv_reg_mr(theirs[0]->pd, &payload, 1, 0);
	CHECK(target && source);
	CHECK_EQ(peer_writes(), lanes);
	CHECK(!memcmp(buffer, "www", lanes));
}

static void expect_shut(void)
{
	int succeeded;

	memset(buffer, 'm', LANES);
	succeeded = peer_writes();
	CHECK(!memcmp(buffer, "mmm", LANES));
	CHECK_EQ(succeeded, 0);
	for (int lane = 0; lane < lanes; lane++)
		CHECK_EQ(attr_of(ours[lane]).qp_state, IBV_QPS_ERR);
}

/* Connects node 1 to node 2, and returns @victim's handle. The other has QPs of its own. */
static uint64_t come_up(struct end *victim)
{
	struct ibaccord_listen_attr listen = { .accept = &(struct ibaccord_accept_attr){} };
	struct ibaccord_connect_attr attr = {
		.comp_mask = IBACCORD_CONN_RETRY_COUNT, .retry_count = RETRIES,
		.ack_timeout = ACK_TIMEOUT, .lanes = LANES,
	};
	struct end *peer = victim == &one ? &two : &one;
	uint64_t near, far;

	start_own(peer);
	OK(ibaccord_listen(two.accord, two.endpoint, &listen));
	OK(ibaccord_connect(one.accord, one.endpoint, &two.addr, &attr, NULL));
	near = NEXT(victim, UP)->handle;
	far = NEXT(peer, UP)->handle;
	for (lanes = 0; lanes < LANES; lanes++) {
		ours[lanes] = ibaccord_qp(victim->accord, near, lanes);
		theirs[lanes] = ibaccord_qp(peer->accord, far, lanes);
	}
	expect_open();
	return near;
}

static void heal(void)
{
	CHECK_EQ(system("bash -c '. ./lose.sh; lose_nothing'"), 0);
}

static void a_disconnect_from_a_silent_peer(void)
{
	uint64_t conn;

	start_own(&one);
	conn = come_up(&one);
	atexit(heal);
	CHECK_EQ(system("bash -ec '. ./lose.sh; defer() { :; }; lose drep'"), 0);
	OK(ibaccord_disconnect(one.accord, conn));
	/* No event has been read, so it is the call that has done it. */
	expect_shut();
}

static void a_disconnect_of_the_librarys_qps(void)
{
	const struct ibaccord_event *down;

	start(&two, ibaccord_open_verbs(NULL), NULL);
	OK(ibaccord_disconnect(two.accord, come_up(&two)));
	expect_shut();
	/* The receives that were flushed are no fault. */
	down = NEXT(&two, DOWN);
	CHECK(!strcmp(down->error, "this side closed it"));
}

static void an_unbind(void)
{
	start_own(&two);
	come_up(&two);
	OK(ibaccord_unbind(two.accord, two.endpoint));
	expect_shut();
}

static void a_close_that_gives_the_qps_back(void)
{
	start_own(&one);
	one.keeps_qps = true;
	come_up(&one);
	OK(ibaccord_close(one.accord));
	expect_shut();
}

static struct rdma_cm_id *stock_event(struct rdma_cm_id *on, enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;

	CHECK_EQ(rdma_get_cm_event(on->channel, &event), 0);
	CHECK_EQ(event->event, type);
	id = event->id;
	rdma_ack_cm_event(event);
	return id;
}

static struct ibv_qp *stock_qp(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr attr = { .qp_type = IBV_QPT_RC, .cap = { 1, 1, 1, 1, 0 } };

	CHECK_EQ(rdma_create_qp(id, NULL, &attr), 0);
	return id->qp;
}

static void rdma_disconnect_does_the_same(void)
{
	struct sockaddr_in addr = { .sin_family = AF_INET, .sin_addr = { inet_addr("192.0.2.2") } };
	struct rdma_conn_param param = { .retry_count = RETRIES };
	struct rdma_cm_id *listener, *client, *server;
	uint8_t timeout = ACK_TIMEOUT;

	enter_node(2);
	CHECK_EQ(rdma_create_id(rdma_create_event_channel(), &listener, NULL, RDMA_PS_TCP), 0);
	CHECK(!rdma_bind_addr(listener, (struct sockaddr *)&addr) && !rdma_listen(listener, 1));
	enter_node(1);
	CHECK_EQ(rdma_create_id(rdma_create_event_channel(), &client, NULL, RDMA_PS_TCP), 0);
	CHECK_EQ(rdma_set_option(client, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout, 1), 0);
	CHECK_EQ(rdma_resolve_addr(client, NULL, rdma_get_local_addr(listener), PATIENCE_MS), 0);
	stock_event(client, RDMA_CM_EVENT_ADDR_RESOLVED);
	CHECK_EQ(rdma_resolve_route(client, PATIENCE_MS), 0);
	stock_event(client, RDMA_CM_EVENT_ROUTE_RESOLVED);
	theirs[0] = stock_qp(client);
	CHECK_EQ(rdma_connect(client, &param), 0);
	server = stock_event(listener, RDMA_CM_EVENT_CONNECT_REQUEST);
	ours[0] = stock_qp(server);
	CHECK_EQ(rdma_accept(server, NULL), 0);
	stock_event(client, RDMA_CM_EVENT_ESTABLISHED);
	stock_event(server, RDMA_CM_EVENT_ESTABLISHED);
	lanes = 1;
	expect_open();
	CHECK_EQ(rdma_disconnect(server), 0);
	expect_shut();
}

int main(void)
{
	static const struct test tests[] = {
		TEST(a_disconnect_from_a_silent_peer),
		TEST(a_disconnect_of_the_librarys_qps),
		TEST(an_unbind),
		TEST(a_close_that_gives_the_qps_back),
		TEST(rdma_disconnect_does_the_same),
	};

	return run_tests(tests, COUNT(tests));
}
