// SPDX-License-Identifier: GPL-2.0
/* libibaccord, from C. One thread drives a context in each of nodes 1 and 2, through epoll. */

#include <dirent.h>
#include <sys/epoll.h>

#include <ibaccord.h>

#include "accord.h"

#define OK(call) check_ok(call, #call, __LINE__)
#define FAILS(call, error) (CHECK_EQ(call, -1), CHECK_EQ(errno, error))
#define NEXT(end, type) next(end, IBACCORD_EVENT_##type, __LINE__)

static struct end {
	int node;
	struct ibaccord *accord;
	uint64_t endpoint;
	struct ib_accord_addr addr;
	const struct ibaccord_event *event;
	/* For QPs of our own. */
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	int supplied, retired, returned, offers;
} one = { .node = 1 }, two = { .node = 2 };

static int poller;

static int check_ok(int result, const char *what, int line)
{
	if (result < 0)
		printf("# %s\n", ibaccord_error());
	check_eq(result >= 0, true, what, __FILE__, line);
	return result;
}

static struct ib_accord_addr parsed(const char *text)
{
	struct ib_accord_addr addr;

	OK(ibaccord_parse_addr(text, &addr));
	return addr;
}

static const char *shown(const struct ib_accord_addr *addr)
{
	static char text[IBACCORD_ADDRSTRLEN];

	CHECK(ibaccord_format_addr(addr, text, sizeof(text)));
	return text;
}

static const struct ibaccord_event *next(struct end *end, uint32_t type, int line)
{
	const struct ibaccord_event *event;
	struct epoll_event ready;

	for (;;) {
		for (struct end *it = &one; it; it = it == &one ? &two : NULL) {
			if (it->event)
				continue;
			it->event = ibaccord_get_event(it->accord, 0);
			CHECK(it->event || errno == EAGAIN);
		}
		if (end->event)
			break;
		CHECK(epoll_wait(poller, &ready, 1, PATIENCE_MS) > 0);
	}
	event = end->event;
	end->event = NULL;
	if (event->type != type && event->error)
		printf("# %s\n", event->error);
	check_eq(event->type, type, "the event's type", __FILE__, line);
	return event;
}

static void start(struct end *end, struct ibaccord *accord, const struct ibaccord_bind_attr *attr)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };
	char name[8];

	OK(accord ? 0 : -1);
	enter_node(end->node);
	sprintf(name, "node%d", end->node);
	CHECK_EQ(OK(ibaccord_lookup_host(name, &end->addr, 1)), 1);
	end->addr.port = OK(ibaccord_bind(accord, &end->addr, attr, &end->endpoint));
	end->accord = accord;
	poller = poller ?: epoll_create1(0);
	CHECK_EQ(epoll_ctl(poller, EPOLL_CTL_ADD, ibaccord_fd(accord), &event), 0);
}

static void start_both(const struct ibaccord_bind_attr *attr)
{
	start(&one, ibaccord_open_verbs(NULL), attr);
	start(&two, ibaccord_open_verbs(NULL), attr);
}

static struct ibv_qp *supply(void *arg, const struct ibaccord_need *need)
{
	struct ibv_qp_init_attr attr = { .qp_type = need->qp_type, .cap = { 1, 1, 1, 1, 0 } };
	struct end *end = arg;

	FAILS(ibaccord_resting(end->accord), EBUSY);
	FAILS(ibaccord_close(end->accord), EBUSY);
	if (need->conn->key == ENOSPC) {
		errno = ENOSPC;
		return NULL;
	}
	for (struct ibv_device **it = ibv_get_device_list(NULL); !end->pd; it++)
		if (ibv_get_device_index(*it) == (int)need->port->device)
			end->pd = ibv_alloc_pd(ibv_open_device(*it));
	end->cq = end->cq ?: ibv_create_cq(end->pd->context, 64, NULL, NULL, 0);
	attr.send_cq = end->cq;
	attr.recv_cq = end->cq;
	end->supplied++;
	return ibv_create_qp(end->pd, &attr);
}

static int post_receives(void *arg, struct ibv_qp *qp)
{
	struct ibv_recv_wr wr = { .wr_id = (uintptr_t)arg }, *bad;

	CHECK_EQ(qp->state, IBV_QPS_INIT);
	return ibv_post_recv(qp, &wr, &bad);
}

static void retire(void *arg, struct ibv_qp *qp)
{
	CHECK_EQ(qp->state, IBV_QPS_ERR);
	((struct end *)arg)->retired++;
}

static void take_back(void *arg, struct ibv_qp *qp)
{
	CHECK_EQ(ibv_destroy_qp(qp), 0);
	((struct end *)arg)->returned++;
}

static void observe(void *arg, const struct ibaccord_step *step)
{
	if (step->type == IBACCORD_STEP_ANSWER && step->code == IB_ACCORD_CONN_OFFER && !step->error)
		((struct end *)arg)->offers += step->num_qpns;
}

static void start_own(struct end *end)
{
	start(end, ibaccord_open(&(struct ibaccord_supplier){
		.arg = end, .supply = supply, .post_receives = post_receives, .retire = retire,
		.take_back = take_back,
	}), NULL);
	OK(ibaccord_observe(end->accord, observe, end));
}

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

int main(void)
{
	static const struct test tests[] = {
		TEST(both_call_on_qps_of_their_own),
		TEST(a_server_decides_and_data_flows),
		TEST(a_batch_goes_on_past_a_refusal),
		TEST(a_lookup_leads_to_datagrams),
		TEST(groups_and_their_qps),
		TEST(routes_and_lists),
		TEST(mistakes_are_named),
	};

	return run_tests(tests, COUNT(tests));
}
