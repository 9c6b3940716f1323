/* SPDX-License-Identifier: GPL-2.0 */
/* Pipelined connects with librdmacm: each goes on at its own events, and waits for no other. */
#ifndef BENCH_RDMACM_H
#define BENCH_RDMACM_H

#include <rdma/rdma_cma.h>

#include "common.h"

#define RESOLVE_MS 20000

struct cm {
	struct rdma_event_channel *channel;
	struct rdma_cm_id *listener;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	uint32_t next_qpn;	/* 0 for real QPs */
	int up;
};

static inline void cm_open(struct cm *cm, struct sockaddr_in local)
{
	cm->channel = rdma_create_event_channel();
	MUST(cm->channel);
	MUST(!rdma_create_id(cm->channel, &cm->listener, NULL, RDMA_PS_TCP));
	MUST(!rdma_bind_addr(cm->listener, (struct sockaddr *)&local));
	MUST(!rdma_listen(cm->listener, 0));
	cm->pd = ibv_alloc_pd(cm->listener->verbs);
	cm->cq = ibv_create_cq(cm->listener->verbs, 1, NULL, NULL, 0);
	MUST(cm->pd && cm->cq);
}

static inline void cm_call(struct cm *cm, struct sockaddr_in peer)
{
	struct rdma_cm_id *id;

	MUST(!rdma_create_id(cm->channel, &id, NULL, RDMA_PS_TCP));
	MUST(!rdma_resolve_addr(id, NULL, (struct sockaddr *)&peer, RESOLVE_MS));
}

static inline void cm_send(struct cm *cm, struct rdma_cm_id *id,
			   int (*send)(struct rdma_cm_id *, struct rdma_conn_param *))
{
	struct rdma_conn_param param = { .responder_resources = 1, .initiator_depth = 1 };
	struct ibv_qp_init_attr attr = qp_attr(cm->cq);

	if (cm->next_qpn)
		param.qp_num = cm->next_qpn++;
	else
		MUST(!rdma_create_qp(id, cm->pd, &attr));
	MUST(!send(id, &param));
}

/* Handles one event. */
static inline void cm_step(struct cm *cm)
{
	struct rdma_cm_event *event;

	MUST(!rdma_get_cm_event(cm->channel, &event));
	switch (event->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		MUST(!rdma_resolve_route(event->id, RESOLVE_MS));
		break;
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		cm_send(cm, event->id, rdma_connect);
		break;
	case RDMA_CM_EVENT_CONNECT_REQUEST:
		cm_send(cm, event->id, rdma_accept);
		break;
	case RDMA_CM_EVENT_CONNECT_RESPONSE:
		MUST(!rdma_establish(event->id));
		cm->up++;
		break;
	case RDMA_CM_EVENT_ESTABLISHED:
		cm->up++;
		break;
	default:
		errx(1, "%s, status %d", rdma_event_str(event->event), event->status);
	}
	rdma_ack_cm_event(event);
}

#endif
