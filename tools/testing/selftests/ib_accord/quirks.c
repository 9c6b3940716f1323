// SPDX-License-Identifier: GPL-2.0
/*
 * A library to preload, which makes a soft device's verbs behave as those of real HCAs do.
 * $ACCORD_QUIRKS names the switches that are on:
 *
 *   ece_refused  mlx5 without ECE: a query names the vendor, but setting options is not supported.
 *   no_reuse     irdma: RESET leaves a used QP in error, so that it cannot reach INIT again.
 *   no_attach    bnxt_re, hns, ionic and erdma: no QP can be attached to a group.
 *   last_wqe     mlx5: an SRQ loses its slots if a QP goes before its last-WQE event is read.
 *   no_memory    Any: the process's first three RC QPs cannot be made.
 *
 * libibaccord finds its verbs with dlsym(), so that is what this replaces.
 */

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <infiniband/verbs.h>

#define MELLANOX 0x15b3

static typeof(ibv_query_ece) *real_query_ece;
static typeof(ibv_set_ece) *real_set_ece;
static typeof(ibv_modify_qp) *real_modify_qp;
static typeof(ibv_attach_mcast) *real_attach_mcast;
static typeof(ibv_get_async_event) *real_get_async_event;
static typeof(ibv_destroy_qp) *real_destroy_qp;
static typeof(ibv_create_qp) *real_create_qp;

static int query_ece(struct ibv_qp *qp, struct ibv_ece *ece)
{
	(void)qp;
	*ece = (struct ibv_ece){ .vendor_id = MELLANOX };
	return 0;
}

static int set_ece(struct ibv_qp *qp, struct ibv_ece *ece)
{
	(void)qp;
	return errno = ece->vendor_id == MELLANOX ? EOPNOTSUPP : EINVAL;
}

static int modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	struct ibv_qp_attr error = { .qp_state = IBV_QPS_ERR };
	int result;

	if (!(mask & IBV_QP_STATE) || attr->qp_state != IBV_QPS_RESET || qp->state == IBV_QPS_RESET)
		return real_modify_qp(qp, attr, mask);
	result = real_modify_qp(qp, &error, IBV_QP_STATE);
	qp->state = IBV_QPS_RESET;
	return result;
}

static int attach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	(void)qp, (void)gid, (void)lid;
	return errno = EOPNOTSUPP;
}

/* The library has no use for a QP's context, so that marks the QPs whose event has been read. */
static int get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	int result = real_get_async_event(context, event);

	if (!result && event->event_type == IBV_EVENT_QP_LAST_WQE_REACHED)
		event->element.qp->qp_context = event->element.qp;
	return result;
}

static int post_to_a_full_srq(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	(void)srq;
	*bad = wr;
	return errno = ENOMEM;
}

static int destroy_qp(struct ibv_qp *qp)
{
	if (qp->srq && !qp->qp_context)
		qp->context->ops.post_srq_recv = post_to_a_full_srq;
	return real_destroy_qp(qp);
}

static struct ibv_qp *create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	static _Atomic unsigned long asked;

	if (attr->qp_type != IBV_QPT_RC || ++asked > 3)
		return real_create_qp(pd, attr);
	errno = ENOMEM;
	return NULL;
}

#define HOOK(quirk, verb) { #quirk, "ibv_" #verb, verb, (void **)&real_##verb }

static const struct hook {
	const char *quirk, *name;
	void *ours, **real;
} hooks[] = {
	HOOK(ece_refused, query_ece),
	HOOK(ece_refused, set_ece),
	HOOK(no_reuse, modify_qp),
	HOOK(no_attach, attach_mcast),
	HOOK(last_wqe, get_async_event),
	HOOK(last_wqe, destroy_qp),
	HOOK(no_memory, create_qp),
	{}
};

void *dlsym(void *handle, const char *name)
{
	typeof(dlsym) *real_dlsym = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
	const char *quirks = getenv("ACCORD_QUIRKS") ?: "";
	void *found = real_dlsym(handle, name);

	for (const struct hook *hook = hooks; found && hook->name; hook++) {
		if (!strcmp(name, hook->name) && strstr(quirks, hook->quirk)) {
			*hook->real = found;
			return hook->ours;
		}
	}
	return found;
}
