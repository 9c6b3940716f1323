// SPDX-License-Identifier: GPL-2.0
/*
 * usage: accord-bench-echo accord|rdmacm COUNT PORT
 * Prints the mean microseconds from the start of a connect to the echo of its first message, from
 * node 1 to node 2, one at a time. One more comes first, so that the peer is known. Ours has two
 * workers and a stock of two QPs on each side. Both programs sleep while they wait.
 */

#include <signal.h>
#include <sys/wait.h>

#include "rdmacm.h"

/* Lets the last connection's work end, and the stock be filled. */
#define PAUSE_US 20000

static struct ibv_comp_channel *completions;
static struct ibv_pd *pd;
static struct ibv_cq *cq;
static int port;

static void prepare(struct ibv_context *context)
{
	pd = ibv_alloc_pd(context);
	completions = ibv_create_comp_channel(context);
	MUST(pd && completions);
	cq = ibv_create_cq(context, 16, NULL, completions, 0);
	MUST(cq && !ibv_req_notify_cq(cq, 0));
}

static int post_receive(void *arg, struct ibv_qp *qp)
{
	struct ibv_recv_wr wr = { .wr_id = (uintptr_t)arg }, *bad;

	return ibv_post_recv(qp, &wr, &bad);
}

static void send_message(struct ibv_qp *qp)
{
	struct ibv_send_wr wr = { .opcode = IBV_WR_SEND }, *bad;

	MUST(!ibv_post_send(qp, &wr, &bad));
}

static void await_message(void)
{
	struct ibv_cq *signalled;
	struct ibv_wc wc;
	void *context;

	while (ibv_poll_cq(cq, 1, &wc) != 1) {
		MUST(!ibv_get_cq_event(completions, &signalled, &context));
		ibv_ack_cq_events(cq, 1);
		MUST(!ibv_req_notify_cq(cq, 0));
	}
	MUST(wc.status == IBV_WC_SUCCESS && wc.opcode == IBV_WC_RECV);
}

static struct cm cm;

static struct rdma_cm_id *await_event(enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;

	MUST(!rdma_get_cm_event(cm.channel, &event));
	if (event->event != type)
		errx(1, "%s, status %d", rdma_event_str(event->event), event->status);
	id = event->id;
	rdma_ack_cm_event(event);
	return id;
}

static void add_qp(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr attr = qp_attr(cq);

	MUST(!rdma_create_qp(id, pd, &attr) && !post_receive(NULL, id->qp));
}

static void rdmacm_open(int node)
{
	cm_open(&cm, node_addr(node, port));
	prepare(cm.listener->verbs);
}

static struct ibv_qp *rdmacm_call(void)
{
	struct rdma_conn_param param = { .retry_count = 7 };
	struct sockaddr_in peer = node_addr(2, port);
	struct rdma_cm_id *id;

	MUST(!rdma_create_id(cm.channel, &id, NULL, RDMA_PS_TCP));
	MUST(!rdma_resolve_addr(id, NULL, (struct sockaddr *)&peer, RESOLVE_MS));
	MUST(!rdma_resolve_route(await_event(RDMA_CM_EVENT_ADDR_RESOLVED), RESOLVE_MS));
	/* While the subnet administrator answers. */
	add_qp(id);
	MUST(!rdma_connect(await_event(RDMA_CM_EVENT_ROUTE_RESOLVED), &param));
	return await_event(RDMA_CM_EVENT_ESTABLISHED)->qp;
}

/* The accept leaves the QP in RTS, so the echo need not wait for the RTU's event. */
static void rdmacm_answer(void)
{
	struct rdma_cm_id *id = await_event(RDMA_CM_EVENT_CONNECT_REQUEST);

	add_qp(id);
	MUST(!rdma_accept(id, NULL));
	await_message();
	send_message(id->qp);
	await_event(RDMA_CM_EVENT_ESTABLISHED);
}

static struct ibaccord *accord;
static uint64_t endpoint;

static void accord_open(int node)
{
	struct ibaccord_listen_attr listen = { .accept = &(struct ibaccord_accept_attr){} };
	struct ib_accord_addr local = our_form(node_addr(node, port));
	struct ibaccord_supplier supplier;

	prepare(open_device(node));
	supplier = supplier_on(pd, cq);
	supplier.post_receives = post_receive;
	accord = ibaccord_open(&supplier);
	OURS(accord && !ibaccord_set_workers(accord, 2, 2));
	OURS(ibaccord_bind(accord, &local, NULL, &endpoint) > 0);
	OURS(!ibaccord_listen(accord, endpoint, &listen));
}

static struct ibv_qp *await_up(void)
{
	const struct ibaccord_event *event = ibaccord_get_event(accord, -1);

	OURS(event);
	if (event->type != IBACCORD_EVENT_UP)
		errx(1, "event %d: %s", event->type, event->error ?: "");
	return ibaccord_qp(accord, event->conn->handle, 0);
}

static struct ibv_qp *accord_call(void)
{
	struct ib_accord_addr peer = our_form(node_addr(2, port));
	static struct ibaccord_connect_attr attr;
	uint64_t conn;

	attr.key++;
	OURS(ibaccord_connect(accord, endpoint, &peer, &attr, &conn) >= 0);
	return await_up();
}

static void accord_answer(void)
{
	struct ibv_qp *qp = await_up();

	await_message();
	send_message(qp);
}

int main(int argc, char **argv)
{
	int count, ready[2];
	double total = 0;
	char byte = 0;
	pid_t server;
	bool is_ours;

	if (argc != 4)
		errx(2, "usage: accord-bench-echo accord|rdmacm COUNT PORT");
	is_ours = !strcmp(argv[1], "accord");
	count = atoi(argv[2]);
	port = atoi(argv[3]);
	MUST(!pipe(ready));
	server = fork();
	alarm(120);
	enter_node(server ? 1 : 2);
	(is_ours ? accord_open : rdmacm_open)(server ? 1 : 2);
	if (!server) {
		MUST(write(ready[1], &byte, 1) == 1);
		for (;;)
			(is_ours ? accord_answer : rdmacm_answer)();
	}
	MUST(read(ready[0], &byte, 1) == 1);
	for (int i = 0; i <= count; i++) {
		double start = now_us();

		send_message(is_ours ? accord_call() : rdmacm_call());
		await_message();
		total += i ? now_us() - start : 0;
		usleep(PAUSE_US);
	}
	kill(server, SIGKILL);
	wait(NULL);
	printf("%.0f\n", total / count);
	return 0;
}
