/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Pipelined connects with librdmacm: each goes on at its own events, and waits for no other.
 * One thread reads the events. It handles them too, unless there is a pool.
 */
#ifndef BENCH_RDMACM_H
#define BENCH_RDMACM_H

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

#include <rdma/rdma_cma.h>

#include "common.h"

#define RESOLVE_MS 20000
#define WINDOW 128
/* More than a side can have unhandled: the mesh's calls and requests, or a window's. */
#define RING 4096

struct cm {
	struct rdma_event_channel *channel;
	struct rdma_cm_id *listener;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	atomic_uint next_qpn;	/* 0 for real QPs */
	/* The run ends when @total are up. The first @calls of them are ours, to these peers. */
	struct sockaddr_in (*peer)(int call);
	int calls, total;
	atomic_int called, up;
	/* For a pool. */
	struct rdma_cm_event *ring[RING];
	atomic_uint taken;
	sem_t waiting, done;
	bool has_pool;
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

/* Starts the next call, if one is left. Its id's context tells it from a request's. */
static inline void cm_call(struct cm *cm)
{
	int call = cm->called++;
	struct sockaddr_in peer;
	struct rdma_cm_id *id;

	if (call >= cm->calls)
		return;
	peer = cm->peer(call);
	MUST(!rdma_create_id(cm->channel, &id, cm, RDMA_PS_TCP));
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

static inline void cm_handle(struct cm *cm, struct rdma_cm_event *event)
{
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
		__attribute__((__fallthrough__));
	case RDMA_CM_EVENT_ESTABLISHED:
		if (event->id->context)
			cm_call(cm);
		if (++cm->up == cm->total && cm->has_pool)
			sem_post(&cm->done);
		break;
	default:
		/* A pool is still reading when the other side is killed. */
		if (cm->up == cm->total)
			break;
		errx(1, "%s, status %d", rdma_event_str(event->event), event->status);
	}
	rdma_ack_cm_event(event);
}

static inline void *cm_work(void *arg)
{
	struct cm *cm = arg;

	while (!sem_wait(&cm->waiting))
		cm_handle(cm, cm->ring[cm->taken++ % RING]);
	return NULL;
}

static inline void *cm_dispatch(void *arg)
{
	struct cm *cm = arg;

	for (unsigned int i = 0;; i++) {
		MUST(!rdma_get_cm_event(cm->channel, &cm->ring[i % RING]));
		sem_post(&cm->waiting);
	}
}

/* Each takes a step on its own, so that the QP commands of several connections overlap. */
static inline void *cm_read_and_work(void *arg)
{
	struct rdma_cm_event *event;
	struct cm *cm = arg;

	for (;;) {
		MUST(!rdma_get_cm_event(cm->channel, &event));
		cm_handle(cm, event);
	}
}

/*
 * A side that calls has all its threads read the channel, since librdmacm takes a QP to RTS inside
 * rdma_get_cm_event(). One that only answers has a single reader, so that an event wakes one thread.
 */
static inline void cm_start_pool(struct cm *cm, int threads, bool calls)
{
	pthread_t thread;

	cm->has_pool = threads > 1;
	MUST(!sem_init(&cm->waiting, 0, 0) && !sem_init(&cm->done, 0, 0));
	for (int i = 0; cm->has_pool && i < threads; i++)
		MUST(!pthread_create(&thread, NULL, calls ? cm_read_and_work : cm_work, cm));
	if (cm->has_pool && !calls)
		MUST(!pthread_create(&thread, NULL, cm_dispatch, cm));
}

/* Returns when @total are up, of which we have called @calls. Both count from the start. */
static inline void cm_run(struct cm *cm, int calls, int total)
{
	struct rdma_cm_event *event;

	cm->called = cm->calls;
	cm->calls = calls;
	cm->total = total;
	for (int i = 0; i < WINDOW; i++)
		cm_call(cm);
	while (cm->up < total) {
		if (cm->has_pool) {
			sem_wait(&cm->done);
			continue;
		}
		MUST(!rdma_get_cm_event(cm->channel, &event));
		cm_handle(cm, event);
	}
}

#endif
