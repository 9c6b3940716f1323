// SPDX-License-Identifier: GPL-2.0
/* What libibaccord holds of the caller's own: its pointers, and the QPs that it hands over. */

#include <poll.h>

#include "c_library.h"

static char tags[8];

static struct ibaccord_bind_attr *tagged_bind(int tag, uint32_t flags)
{
	static struct ibaccord_bind_attr attr = { .comp_mask = IBACCORD_BIND_USER_DATA };

	attr.user_data = &tags[tag];
	attr.flags = flags;
	return &attr;
}

static int tag_of(const struct ibaccord_event *event)
{
	CHECK(!event->conn || event->conn->user_data == event->user_data);
	CHECK(!event->group || event->group->user_data == event->user_data);
	CHECK(!event->path || event->path->user_data == event->user_data);
	return event->user_data ? (char *)event->user_data - tags : -1;
}

static void a_connection_carries_its_pointer_to_the_end(void)
{
	struct ibaccord_connect_attr attr = {
		.comp_mask = IBACCORD_CONN_USER_DATA, .user_data = &tags[1],
	};
	struct ibaccord_accept_attr accept = {
		.comp_mask = attr.comp_mask, .user_data = &tags[2], .data_len = 300,
	};
	const struct ibaccord_event *event;
	uint64_t ours, theirs;
	char data[300] = "";
	void *pointer;

	start_both(tagged_bind(0, 0));
	FAILS(ibaccord_listen(two.accord, two.endpoint,
			      &(struct ibaccord_listen_attr){ .accept = &accept }), EINVAL);
	OK(ibaccord_listen(two.accord, two.endpoint, NULL));
	OK(ibaccord_connect(one.accord, one.endpoint, &two.addr, &attr, &ours));
	event = NEXT(&two, REQUEST);
	CHECK_EQ(tag_of(event), 0);
	theirs = event->handle;

	accept.data = data;
	FAILS(ibaccord_accept(two.accord, theirs, &accept), EMSGSIZE);
	OK(ibaccord_get_user_data(two.accord, theirs, &pointer));
	CHECK(pointer == &tags[0]);
	accept.data_len = 0;
	OK(ibaccord_accept(two.accord, theirs, &accept));
	CHECK_EQ(tag_of(NEXT(&two, UP)), 2);
	CHECK_EQ(tag_of(NEXT(&one, UP)), 1);

	attr.user_data = &tags[3];
	CHECK_EQ(ibaccord_connect(one.accord, one.endpoint, &two.addr, &attr, NULL), 1);
	OK(ibaccord_set_user_data(two.accord, theirs, &tags[4]));
	OK(ibaccord_send(one.accord, ours, 0, "", 0));
	CHECK_EQ(tag_of(NEXT(&two, MESSAGE)), 4);
	CHECK_EQ(tag_of(NEXT(&one, SENT)), 1);
	OK(ibaccord_disconnect(one.accord, ours));
	event = NEXT(&two, DOWN);
	CHECK(tag_of(event) == 4 && event->sequence == 3);
	FAILS(ibaccord_set_user_data(two.accord, theirs, NULL), ENOENT);
	CHECK_EQ(tag_of(NEXT(&one, DOWN)), 1);
}

static void endpoints_groups_and_routes_carry_theirs(void)
{
	struct ibaccord_resolve_attr resolve = {
		.comp_mask = IBACCORD_RESOLVE_USER_DATA, .user_data = &tags[1],
	};
	struct ibaccord_join_attr join = {
		.comp_mask = IBACCORD_JOIN_USER_DATA, .user_data = &tags[2],
	};
	struct ibaccord_listen_attr listen = { .accept = &(struct ibaccord_accept_attr){} };
	struct ibaccord_item item = { .addr = parsed("239.1.2.9:0") };
	struct ibaccord_destination service;
	uint64_t route;

	start_both(tagged_bind(0, IB_ACCORD_BIND_DATAGRAM));
	OK(ibaccord_listen(two.accord, two.endpoint, &listen));
	OK(ibaccord_connect(one.accord, one.endpoint, &two.addr, NULL, NULL));
	CHECK_EQ(tag_of(NEXT(&two, FOUND)), 0);
	service = *NEXT(&one, FOUND)->destination;
	OK(ibaccord_send_to(one.accord, &service, "", 0));
	CHECK_EQ(tag_of(NEXT(&two, DATAGRAM)), 0);

	OK(ibaccord_resolve(two.accord, &one.addr, &resolve, &route));
	CHECK_EQ(tag_of(NEXT(&two, RESOLVED)), 1);
	OK(ibaccord_close_route(two.accord, route));
	CHECK_EQ(tag_of(NEXT(&two, STALE)), 1);

	join.ifindex = interface_of(2);
	OK(ibaccord_join_all(two.accord, &item, 1, &join));
	CHECK_EQ(tag_of(NEXT(&two, JOINED)), 2);
	OK(ibaccord_multicast(two.accord, item.handle, "", 0));
	CHECK_EQ(tag_of(NEXT(&two, MULTICAST_SENT)), 2);
	OK(ibaccord_leave(two.accord, item.handle));
	CHECK_EQ(tag_of(NEXT(&two, LEFT)), 2);
}

/* The tag that each callback was given, in order. */
static char heard[8];

static void hear(void *arg, struct ibv_qp *qp)
{
	CHECK(arg && qp && strlen(heard) < sizeof(heard) - 1);
	heard[strlen(heard)] = '0' + (char *)ibaccord_callback_user_data() - tags;
}

static int hear_and_post(void *arg, struct ibv_qp *qp)
{
	hear(arg, qp);
	return 0;
}

static struct ibv_qp *hear_and_supply(void *arg, const struct ibaccord_need *need)
{
	struct ibv_qp *qp = new_qp(arg, IBV_QPT_RC);

	CHECK(need->user_data == &tags[1] && need->conn->user_data == &tags[1]);
	CHECK_EQ(need->handle, need->conn->handle);
	hear(arg, qp);
	return qp;
}

static void each_callback_gets_the_pointer(void)
{
	struct ibaccord_accept_attr accept = {
		.comp_mask = IBACCORD_CONN_USER_DATA, .user_data = &tags[1],
	};

	start(&one, ibaccord_open_verbs(NULL), NULL);
	start(&two, ibaccord_open(&(struct ibaccord_supplier){
		.arg = &two, .supply = hear_and_supply, .post_receives = hear_and_post,
		.retire = hear, .take_back = hear,
	}), tagged_bind(0, 0));
	OK(ibaccord_listen(two.accord, two.endpoint, NULL));
	OK(ibaccord_connect(one.accord, one.endpoint, &two.addr, NULL, NULL));
	OK(ibaccord_accept(two.accord, NEXT(&two, REQUEST)->handle, &accept));
	OK(ibaccord_set_user_data(two.accord, NEXT(&two, UP)->handle, &tags[2]));
	OK(ibaccord_disconnect(one.accord, NEXT(&one, UP)->handle));
	NEXT(&two, DOWN);
	OK(ibaccord_close(two.accord));
	CHECK(!strcmp(heard, "1122") && !ibaccord_callback_user_data());
}

/* What both ends have had. */
static struct {
	int ups, downs, used, unused;
	uint64_t conns[3];
	char failure[300];
} had;

static void take_all(struct end *end)
{
	const struct ibaccord_event *event;

	while ((event = ibaccord_get_event(end->accord, 0))) {
		had.ups += event->type == IBACCORD_EVENT_UP;
		had.downs += event->type == IBACCORD_EVENT_DOWN;
		if (event->type == IBACCORD_EVENT_FAILED && !had.failure[0])
			snprintf(had.failure, sizeof(had.failure), "%s", event->error);
		if (event->type != IBACCORD_EVENT_QP_RETURNED)
			continue;
		CHECK(event->qp->qp_context == end);
		CHECK_EQ(attr_of(event->qp).qp_state, event->qp_was_used ? IBV_QPS_ERR : IBV_QPS_RESET);
		CHECK_EQ(ibv_destroy_qp(event->qp), 0);
		had.used += event->qp_was_used;
		had.unused += !event->qp_was_used;
	}
}

static void take_until(const int *count, int wanted)
{
	struct epoll_event ready;

	for (;;) {
		take_all(&one);
		take_all(&two);
		if (count ? *count >= wanted : had.failure[0])
			return;
		CHECK(epoll_wait(poller, &ready, 1, PATIENCE_MS) > 0);
	}
}

static void await_work(struct end *end)
{
	struct pollfd fd = { .fd = ibaccord_fd(end->accord), .events = POLLIN };

	CHECK_EQ(poll(&fd, 1, PATIENCE_MS), 1);
}

/* Holds one's offer back until two's request has come, so that its first QP is spent in vain. */
static void let_two_overtake(void *arg, const struct ibaccord_step *step)
{
	if (step->type != IBACCORD_STEP_PROMPT || step->code != IB_ACCORD_EVENT_NEED_QP)
		return;
	while (!two.offers) {
		await_work(&two);
		take_all(&two);
	}
	await_work(arg);
}

static void cross(size_t num_qps)
{
	struct ibv_qp *qps[2];
	struct ibaccord_connect_attr attr = {
		.comp_mask = IBACCORD_CONN_QPS, .qps = qps, .num_qps = num_qps,
		.cm_timeout = 17, .cm_retries = 5,
	};

	start(&one, ibaccord_open(NULL), NULL);
	start(&two, ibaccord_open(NULL), NULL);
	OK(ibaccord_observe(one.accord, let_two_overtake, &one));
	OK(ibaccord_observe(two.accord, observe, &two));
	for (struct end *end = &one; end; end = end == &one ? &two : NULL) {
		for (size_t i = 0; i < num_qps; i++)
			qps[i] = new_qp(end, IBV_QPT_RC);
		OK(ibaccord_connect(end->accord, end->endpoint, end == &one ? &two.addr : &one.addr,
				    &attr, &had.conns[end->node]));
	}
	await_work(&one);
}

static void the_loser_takes_a_second_qp_and_each_comes_back_once(void)
{
	cross(2);
	take_until(&had.ups, 2);
	CHECK_EQ(had.unused, 1);
	CHECK_EQ(attr_of(ibaccord_qp(one.accord, had.conns[1], 0)).qp_state, IBV_QPS_RTS);
	OK(ibaccord_disconnect(one.accord, had.conns[1]));
	take_until(&had.used, 3);
	CHECK(had.downs == 2 && had.used == 3 && had.unused == 1);
	CHECK(!ibaccord_resting(one.accord) && !ibaccord_resting(two.accord));
}

static void a_loser_without_a_second_qp_is_told_why(void)
{
	cross(1);
	take_until(NULL, 0);
	CHECK(strstr(had.failure, "the loser of a crossing needs a second QP"));
}

static void a_server_takes_the_requests_qp_and_then_the_endpoints(void)
{
	struct ibaccord_connect_attr attr = { .lanes = 2 };
	struct ibv_qp *own, *spares[2];
	uint64_t conn;

	start(&one, ibaccord_open_verbs(NULL), NULL);
	start(&two, ibaccord_open(NULL), NULL);
	OK(ibaccord_listen(two.accord, two.endpoint, NULL));
	OK(ibaccord_connect(one.accord, one.endpoint, &two.addr, &attr, NULL));
	conn = NEXT(&two, REQUEST)->handle;
	FAILS(ibaccord_accept(two.accord, conn, NULL), EIO);
	CHECK(strstr(ibaccord_error(), "hand some over first"));

	spares[0] = new_qp(&one, IBV_QPT_RC);
	OK(ibaccord_hand_over(two.accord, two.endpoint, spares, 1));
	FAILS(ibaccord_accept(two.accord, conn, NULL), EINVAL);
	CHECK(strstr(ibaccord_error(), "are not on"));

	own = new_qp(&two, IBV_QPT_RC);
	spares[1] = new_qp(&two, IBV_QPT_RC);
	OK(ibaccord_hand_over(two.accord, two.endpoint, &spares[1], 1));
	OK(ibaccord_hand_over(two.accord, conn, &own, 1));
	OK(ibaccord_accept(two.accord, conn, NULL));
	NEXT(&two, UP);
	CHECK(ibaccord_qp(two.accord, conn, 0) == own && ibaccord_qp(two.accord, conn, 1) == spares[1]);

	/* The close destroys none, and leaves those that were used in ERR. */
	OK(ibaccord_close(two.accord));
	CHECK(attr_of(own).qp_state == IBV_QPS_ERR && attr_of(spares[0]).qp_state == IBV_QPS_RESET);
}

static void too_few_qps_for_the_lanes_are_left_untouched(void)
{
	struct ibaccord_connect_attr attr = { .lanes = 2 };
	struct ibv_qp *qps[2];
	uint64_t conn;

	start(&one, ibaccord_open_verbs(NULL), NULL);
	start(&two, ibaccord_open(NULL), NULL);
	OK(ibaccord_listen(two.accord, two.endpoint, NULL));
	OK(ibaccord_connect(one.accord, one.endpoint, &two.addr, &attr, NULL));
	conn = NEXT(&two, REQUEST)->handle;
	qps[0] = new_qp(&two, IBV_QPT_RC);
	qps[1] = new_qp(&two, IBV_QPT_RC);
	OK(ibaccord_hand_over(two.accord, conn, &qps[0], 1));
	FAILS(ibaccord_accept(two.accord, conn, NULL), EINVAL);
	CHECK(strstr(ibaccord_error(), "2 lanes need as many QPs, not 1"));
	CHECK_EQ(attr_of(qps[0]).qp_state, IBV_QPS_RESET);

	OK(ibaccord_hand_over(two.accord, conn, &qps[1], 1));
	OK(ibaccord_accept(two.accord, conn, NULL));
	NEXT(&two, UP);
	CHECK(ibaccord_qp(two.accord, conn, 0) == qps[0] && ibaccord_qp(two.accord, conn, 1) == qps[1]);
}

static void a_hand_over_that_is_refused_changes_nothing(void)
{
	struct ibv_qp *qps[2];
	struct ibaccord_connect_attr attr = {
		.comp_mask = IBACCORD_CONN_QPS, .qps = qps, .num_qps = 1,
	};

	start(&one, ibaccord_open_verbs(NULL), NULL);
	start(&two, ibaccord_open(NULL), NULL);
	qps[0] = new_qp(&two, IBV_QPT_RC);
	qps[1] = NULL;
	FAILS(ibaccord_hand_over(two.accord, two.endpoint, qps, 2), EINVAL);
	qps[1] = qps[0];
	FAILS(ibaccord_hand_over(two.accord, two.endpoint, qps, 2), EINVAL);
	CHECK(strstr(ibaccord_error(), "handed over already"));
	qps[1] = new_qp(&two, IBV_QPT_UD);
	FAILS(ibaccord_hand_over(two.accord, two.endpoint, qps, 2), EINVAL);
	CHECK(strstr(ibaccord_error(), "not an RC QP"));
	FAILS(ibaccord_hand_over(two.accord, 0, qps, 1), ENOENT);
	FAILS(ibaccord_hand_over(one.accord, one.endpoint, qps, 1), EOPNOTSUPP);
	FAILS(ibaccord_connect(one.accord, one.endpoint, &two.addr, &attr, NULL), EOPNOTSUPP);
	FAILS(ibaccord_connect(two.accord, two.endpoint, &two.addr, &attr, NULL), ELOOP);
	CHECK(!ibaccord_mesh(two.accord, two.endpoint, 0, &two.addr, 1,
			     &(struct ibaccord_mesh_attr){ .connect = &attr }) && errno == EINVAL);

	OK(ibaccord_hand_over(two.accord, two.endpoint, qps, 1));
	OK(ibaccord_unbind(two.accord, two.endpoint));
	take_all(&two);
	CHECK(had.unused == 1 && !had.used);
}

int main(void)
{
	static const struct test tests[] = {
		TEST(a_connection_carries_its_pointer_to_the_end),
		TEST(endpoints_groups_and_routes_carry_theirs),
		TEST(each_callback_gets_the_pointer),
		TEST(the_loser_takes_a_second_qp_and_each_comes_back_once),
		TEST(a_loser_without_a_second_qp_is_told_why),
		TEST(a_server_takes_the_requests_qp_and_then_the_endpoints),
		TEST(too_few_qps_for_the_lanes_are_left_untouched),
		TEST(a_hand_over_that_is_refused_changes_nothing),
	};

	return run_tests(tests, COUNT(tests));
}
