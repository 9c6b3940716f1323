/* SPDX-License-Identifier: GPL-2.0 */
/* For tests of libibaccord: one thread drives a context in each of nodes 1 and 2, through epoll. */
#ifndef C_LIBRARY_H
#define C_LIBRARY_H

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
	bool keeps_qps;
	int supplied, retired, returned, offers;
} one = { .node = 1 }, two = { .node = 2 };

static int poller;

static inline int check_ok(int result, const char *what, int line)
{
	if (result < 0)
		printf("# %s\n", ibaccord_error());
	check_eq(result >= 0, true, what, __FILE__, line);
	return result;
}

static inline struct ib_accord_addr parsed(const char *text)
{
	struct ib_accord_addr addr;

	OK(ibaccord_parse_addr(text, &addr));
	return addr;
}

static inline const char *shown(const struct ib_accord_addr *addr)
{
	static char text[IBACCORD_ADDRSTRLEN];

	CHECK(ibaccord_format_addr(addr, text, sizeof(text)));
	return text;
}

static inline const struct ibaccord_event *next(struct end *end, uint32_t type, int line)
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

static inline void start(struct end *end, struct ibaccord *accord,
			 const struct ibaccord_bind_attr *attr)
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

static inline void start_both(const struct ibaccord_bind_attr *attr)
{
	start(&one, ibaccord_open_verbs(NULL), attr);
	start(&two, ibaccord_open_verbs(NULL), attr);
}

static inline struct ibv_qp *supply(void *arg, const struct ibaccord_need *need)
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

/* On the end's device, in RESET. */
static inline struct ibv_qp *new_qp(struct end *end, enum ibv_qp_type type)
{
	struct ibv_qp_init_attr attr = { .qp_context = end, .qp_type = type, .cap = { 1, 1, 1, 1, 0 } };
	struct ibv_qp *qp;
	char name[16];

	sprintf(name, "%s%d", on_infiniband() ? "sim" : "rxe", end->node);
	for (struct ibv_device **it = end->pd ? NULL : ibv_get_device_list(NULL); !end->pd; it++)
		if (!strcmp(ibv_get_device_name(*it), name))
			end->pd = ibv_alloc_pd(ibv_open_device(*it));
	end->cq = end->cq ?: ibv_create_cq(end->pd->context, 64, NULL, NULL, 0);
	attr.send_cq = end->cq;
	attr.recv_cq = end->cq;
	qp = ibv_create_qp(end->pd, &attr);
	CHECK(qp);
	return qp;
}

static inline int post_receives(void *arg, struct ibv_qp *qp)
{
	struct ibv_recv_wr wr = { .wr_id = (uintptr_t)arg }, *bad;

	CHECK_EQ(qp->state, IBV_QPS_INIT);
	return ibv_post_recv(qp, &wr, &bad);
}

static inline void retire(void *arg, struct ibv_qp *qp)
{
	CHECK_EQ(qp->state, IBV_QPS_ERR);
	((struct end *)arg)->retired++;
}

static inline void take_back(void *arg, struct ibv_qp *qp)
{
	struct end *end = arg;

	FAILS(ibaccord_resting(end->accord), EBUSY);
	FAILS(ibaccord_close(end->accord), EBUSY);
	if (!end->keeps_qps)
		CHECK_EQ(ibv_destroy_qp(qp), 0);
	end->returned++;
}

static inline void observe(void *arg, const struct ibaccord_step *step)
{
	if (step->type == IBACCORD_STEP_ANSWER && step->code == IB_ACCORD_CONN_OFFER && !step->error)
		((struct end *)arg)->offers += step->num_qpns;
}

static inline void start_own(struct end *end)
{
	start(end, ibaccord_open(&(struct ibaccord_supplier){
		.arg = end, .supply = supply, .post_receives = post_receives, .retire = retire,
		.take_back = take_back,
	}), NULL);
	OK(ibaccord_observe(end->accord, observe, end));
}

static inline struct ibv_qp_attr attr_of(struct ibv_qp *qp)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	CHECK_EQ(ibv_query_qp(qp, &attr, IBV_QP_STATE | IBV_QP_MIN_RNR_TIMER, &init), 0);
	return attr;
}

#endif
