// SPDX-License-Identifier: GPL-2.0
/*
 * The trace events, which only C macros can define.
 *
 * Rust fires them through these shims. The kernel crate's declare_trace! looks a tracepoint up in
 * the kernel's own bindings, so it cannot reach those of an external module.
 */

#include "bindings.h"

#ifndef __BINDGEN__
#define CREATE_TRACE_POINTS
#endif
#include <trace/events/ib_accord.h>

bool accord_trace_state_enabled(void)
{
	return trace_ib_accord_state_enabled();
}

void accord_trace_state(const struct ib_accord_info *info)
{
	trace_ib_accord_state(info);
}

void accord_trace_cm_send(const struct ib_cm_id *id, const char *message, u64 service_id, u32 qpn,
			  u16 status)
{
	trace_ib_accord_cm_send(id, message, service_id, qpn, status);
}

void accord_trace_cm_send_err(const struct ib_cm_id *id, int error)
{
	trace_ib_accord_cm_send_err(id, error);
}

void accord_trace_cm_timeout(size_t context, __be32 local_id, const struct ib_cm_event *event)
{
	trace_ib_accord_cm_timeout(context, local_id, event);
}

void accord_trace_cm_recv(const struct ib_cm_id *id, const struct ib_cm_event *event)
{
	trace_ib_accord_cm_recv(id, event);
}

/* What ib_destroy_cm_id() sends. A message that comes meanwhile can still change the state. */
static const char *last_message(const struct ib_cm_id *id)
{
	switch (READ_ONCE(id->state)) {
	case IB_CM_REQ_SENT:
	case IB_CM_REQ_RCVD:
	case IB_CM_MRA_REQ_SENT:
	case IB_CM_MRA_REQ_RCVD:
	case IB_CM_REP_SENT:
	case IB_CM_REP_RCVD:
	case IB_CM_MRA_REP_SENT:
	case IB_CM_MRA_REP_RCVD:
		return "REJ";
	case IB_CM_ESTABLISHED:
		return "DREQ";
	case IB_CM_DREQ_RCVD:
		return "DREP";
	case IB_CM_SIDR_REQ_RCVD:
		return "SIDR_REP";
	default:
		return "none";
	}
}

void accord_trace_cm_destroy(const struct ib_cm_id *id)
{
	trace_ib_accord_cm_destroy(id, last_message(id));
}

void accord_trace_sa_path(u32 query, struct sa_path_rec *rec)
{
	trace_ib_accord_sa_path(query, rec, 0);
}

void accord_trace_sa_path_done(u32 query, struct sa_path_rec *rec, int error)
{
	static struct sa_path_rec none;

	trace_ib_accord_sa_path_done(query, error || !rec ? &none : rec, error);
}

void accord_trace_sa_join(u32 query, const struct ib_sa_mcmember_rec *rec)
{
	trace_ib_accord_sa_join(query, rec, 0);
}

void accord_trace_sa_join_done(u32 query, const struct ib_sa_mcmember_rec *rec, int error)
{
	trace_ib_accord_sa_join_done(query, rec, error);
}

void accord_trace_sa_leave(u32 query, const struct ib_sa_mcmember_rec *rec)
{
	trace_ib_accord_sa_leave(query, rec, 0);
}
