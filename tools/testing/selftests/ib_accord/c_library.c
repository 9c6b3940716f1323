// SPDX-License-Identifier: GPL-2.0
/* libibaccord, from C. */

#include <dirent.h>

#include "c_library.h"

static int threads(void)
{
	struct dirent **names;

	return scandir("/proc/self/task", &names, NULL, NULL) - 2;
}

static void both_call_on_qps_of_their_own(void)
{
	struct ibaccord_connect_attr attr = { .key = 1ULL << 40, .lanes = 2, .data = "hi", .data_len = 2 };
	struct ibv_send_wr wr = { .opcode = IBV_WR_SEND_WITH_IMM, .imm_data = 77 }, *bad;
	struct ibaccord_conn up;
	uint64_t ours, theirs;
	struct ibv_wc wc;

	start_own(&one);
	start_own(&two);
	CHECK_EQ(ibaccord_connect(one.accord, one.endpoint, &two.addr, &attr, &ours), 0);
	CHECK_EQ(ibaccord_connect(two.accord, two.endpoint, &one.addr, &attr, &theirs), 0);
	up = *NEXT(&one, UP)->conn;
	CHECK(up.handle == ours && up.key == attr.key && up.lanes == 2);
	CHECK(up.data_len == 2 && !memcmp(up.data, "hi", 2));
	CHECK(!memcmp(&up.peer, &two.addr, sizeof(up.peer)));
	CHECK((NEXT(&two, UP)->conn->flags ^ up.flags) == IB_ACCORD_CONN_F_ACTIVE);
	CHECK_EQ(ibaccord_qp(two.accord, theirs, 1)->qp_num, up.peer_qpns[1]);
	CHECK_EQ(ibaccord_connect(one.accord, one.endpoint, &two.addr, &attr, NULL), 1);
	CHECK(one.offers + two.offers >= 2);

	CHECK_EQ(ibv_post_send(ibaccord_qp(one.accord, ours, 1), &wr, &bad), 0);
	do
		wc.status = IBV_WC_GENERAL_ERR;
	while (!ibv_poll_cq(two.cq, 1, &wc) || wc.status);
	CHECK(wc.imm_data == 77 && wc.qp_num == up.peer_qpns[1]);
	FAILS(ibaccord_send(one.accord, ours, 0, "", 0), EOPNOTSUPP);
	CHECK_EQ(threads(), 1);

	OK(ibaccord_notify(one.accord, ours));
	OK(ibaccord_disconnect(one.accord, ours));
	CHECK_EQ(NEXT(&two, DOWN)->cause, IB_ACCORD_CAUSE_PEER_CLOSED);
	CHECK_EQ(two.retired, two.supplied);
	CHECK_EQ(ibaccord_resting(two.accord), two.supplied - two.returned);
	CHECK_EQ(NEXT(&one, DOWN)->handle, ours);

	attr.key = ENOSPC;
	OK(ibaccord_connect(one.accord, one.endpoint, &two.addr, &attr, NULL));
	CHECK(strstr(NEXT(&one, FAILED)->error, "the supplier gave no QP: No space"));
	OK(ibaccord_close(one.accord));
	CHECK_EQ(one.returned, one.supplied);
}

static void a_server_decides_and_data_flows(void)
{
	struct ibaccord_connect_attr attr = {
		.comp_mask = IBACCORD_CONN_RETRY_COUNT | IBACCORD_CONN_INITIATOR_DEPTH,
		.initiator_depth = 3, .mtu = 512, .ack_timeout = 15,
	};
	struct ibaccord_accept_attr accept = {
		.comp_mask = IBACCORD_CONN_RNR_RETRY_COUNT, .rnr_retry_count = 5,
		.data = "yes", .data_len = 3,
	};
	const struct ibaccord_event *event;
	uint64_t conn;

	start_both(NULL);
	OK(ibaccord_listen(two.accord, two.endpoint, NULL));
	OK(ibaccord_connect(one.accord, one.endpoint, &two.addr, NULL, NULL));
	OK(ibaccord_reject(two.accord, NEXT(&two, REQUEST)->handle, "no", 2));
	NEXT(&two, FAILED);
	event = NEXT(&one, REJECTED);
	CHECK(event->conn->reason == 28 && event->conn->data_len == 2);

	OK(ibaccord_connect(one.accord, one.endpoint, &two.addr, &attr, &conn));
	OK(ibaccord_accept(two.accord, NEXT(&two, REQUEST)->handle, &accept));
	event = NEXT(&one, UP);
	CHECK(event->conn->data_len == 3 && !event->error);
	CHECK(event->conn->qp.retry_cnt == 0 && event->conn->qp.rnr_retry == 5);
	CHECK(event->conn->qp.max_rd_atomic == 3 && event->conn->qp.path_mtu == IBV_MTU_512);
	NEXT(&two, UP);
	OK(ibaccord_send(one.accord, conn, 0, "data", 4));
	event = NEXT(&two, MESSAGE);
	CHECK(event->data_len == 4 && !memcmp(event->data, "data", 4));
	CHECK_EQ(NEXT(&one, SENT)->handle, conn);
	OK(ibaccord_unbind(one.accord, one.endpoint));
	NEXT(&two, DOWN);
}

static int rnr_timer_when_up(struct end *end)
{
	return attr_of(ibaccord_qp(end->accord, NEXT(end, UP)->handle, 0)).min_rnr_timer;
}

static void each_side_sets_its_rnr_timer(void)
{
	struct ibaccord_connect_attr attr = {
		.comp_mask = IBACCORD_CONN_MIN_RNR_TIMER, .min_rnr_timer = 32,
	};
	struct ibaccord_accept_attr accept = { .comp_mask = attr.comp_mask, .min_rnr_timer = 32 };
	uint64_t request;

	start_both(NULL);
	FAILS(ibaccord_connect(one.accord, one.endpoint, &two.addr, &attr, NULL), EINVAL);
	CHECK(strstr(ibaccord_error(), "RNR timer (0 to 31)"));

	/* One of two who call is passive, and keeps its timer all the same. */
	attr.min_rnr_timer = 0;
	OK(ibaccord_connect(one.accord, one.endpoint, &two.addr, &attr, NULL));
	attr.min_rnr_timer = 31;
	OK(ibaccord_connect(two.accord, two.endpoint, &one.addr, &attr, NULL));
	CHECK_EQ(rnr_timer_when_up(&one), 0);
	CHECK_EQ(rnr_timer_when_up(&two), 31);

	OK(ibaccord_listen(two.accord, two.endpoint, NULL));
	attr = (struct ibaccord_connect_attr){ .key = 1 };
	OK(ibaccord_connect(one.accord, one.endpoint, &two.addr, &attr, NULL));
	request = NEXT(&two, REQUEST)->handle;
	FAILS(ibaccord_accept(two.accord, request, &accept), EINVAL);
	accept.min_rnr_timer = 12;
	OK(ibaccord_accept(two.accord, request, &accept));
	CHECK_EQ(rnr_timer_when_up(&one), 18);
	CHECK_EQ(rnr_timer_when_up(&two), 12);
}

static void a_batch_goes_on_past_a_refusal(void)
{
	struct ibaccord_listen_attr listen = { .accept = &(struct ibaccord_accept_attr){} };
	struct ibaccord_item items[3] = {};

	start(&one, ibaccord_open_no_qp(new_qpn()), NULL);
	start(&two, ibaccord_open_no_qp(new_qpn()), NULL);
	OK(ibaccord_listen(two.accord, two.endpoint, &listen));
	OK(ibaccord_set_window(one.accord, 1));
	items[0].addr = parsed("203.0.113.1:7000");
	items[1].addr = two.addr;
	items[2].addr = two.addr;
	FAILS(ibaccord_connect_all(one.accord, one.endpoint, items, 3), ENETUNREACH);
	CHECK(!items[0].handle && items[0].cause == IB_ACCORD_CAUSE_NO_ROUTE);
	CHECK_EQ(NEXT(&one, UP)->handle, items[1].handle);
	CHECK(!items[1].error && !items[1].existing && items[2].existing);
}

static void a_lookup_leads_to_datagrams(void)
{
	struct ibaccord_listen_attr listen = { .accept = &(struct ibaccord_accept_attr){} };
	struct ibaccord_destination service;
	const struct ibaccord_event *event;

	start_both(&(struct ibaccord_bind_attr){
		.comp_mask = IBACCORD_BIND_QKEY, .qkey = 0x1234, .flags = IB_ACCORD_BIND_DATAGRAM,
	});
	OK(ibaccord_listen(two.accord, two.endpoint, &listen));
	OK(ibaccord_connect(one.accord, one.endpoint, &two.addr, NULL, NULL));
	service = *NEXT(&one, FOUND)->destination;
	NEXT(&two, FOUND);
	CHECK_EQ(service.path.qkey, 0x1234);
	OK(ibaccord_send_to(one.accord, &service, "there", 5));
	event = NEXT(&two, DATAGRAM);
	CHECK_EQ(event->data_len, 5);
	CHECK_EQ(event->destination->qpn, ibaccord_datagram_qp(one.accord, &service)->qp_num);
}

static void groups_and_their_qps(void)
{
	struct ibaccord_join_attr attr = { .terms = IB_ACCORD_TERMS_BYPASS };
	struct ibaccord_item item = { .addr = parsed("239.1.2.9:0") };
	uint64_t shared, extra, attached[1];

	start_both(NULL);
	attr.ifindex = interface_of(2);
	OK(ibaccord_join_all(two.accord, &item, 1, &attr));
	CHECK_EQ(NEXT(&two, JOINED)->group->ifindex, attr.ifindex);
	CHECK(!strcmp(shown(&ibaccord_membership(two.accord, item.handle)->local), "192.0.2.2"));
	CHECK_EQ(ibaccord_ipoib(two.accord, item.handle), 0);

	OK(ibaccord_group_qp(two.accord, item.handle, &shared));
	OK(ibaccord_new_qp(two.accord, item.handle, &extra));
	CHECK(ibaccord_ud_qp(two.accord, shared) != ibaccord_ud_qp(two.accord, extra));
	OK(ibaccord_attach(two.accord, item.handle, shared));
	OK(ibaccord_attach(two.accord, item.handle, extra));
	CHECK_EQ(ibaccord_attached(two.accord, item.handle, NULL, 0), 2);
	OK(ibaccord_detach(two.accord, item.handle, shared));
	CHECK_EQ(ibaccord_attached(two.accord, item.handle, attached, 1), 1);
	CHECK_EQ(attached[0], extra);
	FAILS(ibaccord_free_qp(two.accord, shared), EINVAL);
	OK(ibaccord_free_qp(two.accord, extra));
	OK(ibaccord_leave(two.accord, item.handle));
	CHECK_EQ(NEXT(&two, LEFT)->cause, IB_ACCORD_CAUSE_CLOSED);
}

static void routes_and_lists(void)
{
	struct ibaccord_item item = { .addr = parsed("203.0.113.1:0") };
	uint64_t route, counters[IB_ACCORD_COUNTER_ROUTES + 1];
	struct ib_accord_info objects[4];
	struct ib_accord_port ports[40];
	struct ibaccord_gid gids[8];
	struct ibaccord_path path;
	struct ibv_ah_attr ah;
	int count, found = 0;

	start_both(NULL);
	OK(ibaccord_resolve_all(two.accord, &item, 1, NULL));
	CHECK_EQ(NEXT(&two, UNRESOLVED)->cause, IB_ACCORD_CAUSE_NO_ROUTE);
	OK(ibaccord_resolve(two.accord, &one.addr, NULL, &route));
	path = *NEXT(&two, RESOLVED)->path;
	CHECK(!strcmp(shown(&path.next_hop), "192.0.2.1"));
	OK(ibaccord_ah_attr(&path.qp, path.port_num, &ah));
	CHECK(ah.port_num == 1 && ah.dlid == path.qp.dlid && !memcmp(ah.grh.dgid.raw, path.qp.dgid, 16));

	for (count = OK(ibaccord_ports(two.accord, ports, COUNT(ports))); count--;)
		found += ports[count].device == path.device && ports[count].state == IBV_PORT_ACTIVE;
	for (count = OK(ibaccord_gids(two.accord, path.device, 1, gids, COUNT(gids))); count--;)
		found += gids[count].index == path.qp.sgid_index && gids[count].type == path.gid_type;
	CHECK_EQ(found, 2);
	CHECK_EQ(ibaccord_objects(two.accord, objects, COUNT(objects)), 2);
	OK(ibaccord_counters(two.accord, counters, COUNT(counters)));
	CHECK(counters[IB_ACCORD_COUNTER_ROUTES] == 1 && counters[IB_ACCORD_COUNTER_ENDPOINTS] == 2);

	OK(ibaccord_monitor(one.accord));
	OK(ibaccord_close_route(two.accord, route));
	NEXT(&two, STALE);
	CHECK_EQ(NEXT(&one, STATE)->change->info.handle, route);
}

static void mistakes_are_named(void)
{
	struct ibaccord_connect_attr attr = { .comp_mask = 1 << 20 };
	struct sockaddr_in6 socket = { .sin6_family = AF_INET6, .sin6_port = htons(9) };
	struct ib_accord_addr addr;
	struct ibaccord_udp udp;
	size_t room[3];
	char text[4];

	start_both(NULL);
	FAILS(ibaccord_fd(NULL), EINVAL);
	FAILS(ibaccord_bind(one.accord, &one.addr, NULL, NULL), EINVAL);
	FAILS(ibaccord_connect(one.accord, one.endpoint, NULL, NULL, NULL), EINVAL);
	FAILS(ibaccord_connect(one.accord, 0, &two.addr, NULL, NULL), ENOENT);
	FAILS(ibaccord_connect(one.accord, one.endpoint, &two.addr, &attr, NULL), EOPNOTSUPP);
	FAILS(ibaccord_connect(one.accord, one.endpoint, &one.addr, NULL, NULL), ELOOP);
	CHECK_EQ(ibaccord_cause(), IB_ACCORD_CAUSE_SELF);
	CHECK(strstr(ibaccord_error(), "cannot connect to itself"));
	FAILS(ibaccord_reject(one.accord, 1, NULL, 1), EINVAL);
	FAILS(ibaccord_parse_addr("2001:db8::1:7000", &addr), EINVAL);
	CHECK(strstr(ibaccord_error(), "[ADDRESS]:PORT"));
	FAILS(ibaccord_udp_unframe("junk", 4, &udp), EBADMSG);
	CHECK(!ibaccord_format_addr(&one.addr, text, sizeof(text)) && errno == ENOSPC);
	CHECK(!ibaccord_get_event(one.accord, 1) && errno == EAGAIN);
	CHECK(!ibaccord_open(&(struct ibaccord_supplier){}) && errno == EINVAL);
	CHECK(!ibaccord_mesh(one.accord, one.endpoint, 1, &one.addr, 1, NULL) && errno == EINVAL);

	inet_pton(AF_INET6, "2001:db8::7", &socket.sin6_addr);
	OK(ibaccord_from_sockaddr((struct sockaddr *)&socket, &addr));
	CHECK(!strcmp(shown(&addr), "[2001:db8::7]:9"));
	OK(ibaccord_room(IB_ACCORD_PROFILE_NATIVE, 16, room));
	CHECK(room[0] == 19 && room[1] == 147 && room[2] == 144);
}

static void a_users_monitors_are_limited_over_all_contexts(void)
{
	for (int i = 0; i < 32; i++)
		OK(ibaccord_monitor(ibaccord_open(NULL)));
	FAILS(ibaccord_monitor(ibaccord_open(NULL)), EMFILE);
	CHECK(strstr(ibaccord_error(), "the user has 32 monitors"));
	CHECK(!strstr(ibaccord_error(), "another Accord"));
}

int main(void)
{
	static const struct test tests[] = {
		TEST(both_call_on_qps_of_their_own),
		TEST(a_server_decides_and_data_flows),
		TEST(each_side_sets_its_rnr_timer),
		TEST(a_batch_goes_on_past_a_refusal),
		TEST(a_lookup_leads_to_datagrams),
		TEST(groups_and_their_qps),
		TEST(routes_and_lists),
		TEST(mistakes_are_named),
		TEST(a_users_monitors_are_limited_over_all_contexts),
	};

	return run_tests(tests, COUNT(tests));
}
