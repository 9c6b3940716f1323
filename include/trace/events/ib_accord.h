/* SPDX-License-Identifier: GPL-2.0 */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM ib_accord

#if !defined(_TRACE_IB_ACCORD_H) || defined(TRACE_HEADER_MULTI_READ)
#define _TRACE_IB_ACCORD_H

#include <linux/tracepoint.h>
#include <rdma/ib_accord.h>

TRACE_DEFINE_ENUM(IB_ACCORD_OBJECT_ENDPOINT);
TRACE_DEFINE_ENUM(IB_ACCORD_OBJECT_CONN);
TRACE_DEFINE_ENUM(IB_ACCORD_OBJECT_GROUP);
TRACE_DEFINE_ENUM(IB_ACCORD_OBJECT_ROUTE);

#define ib_accord_object_name(value) __print_symbolic(value, \
	{ IB_ACCORD_OBJECT_ENDPOINT, "ENDPOINT" }, \
	{ IB_ACCORD_OBJECT_CONN, "CONN" }, \
	{ IB_ACCORD_OBJECT_GROUP, "GROUP" }, \
	{ IB_ACCORD_OBJECT_ROUTE, "ROUTE" })

TRACE_DEFINE_ENUM(IB_ACCORD_STATE_ENDED);
TRACE_DEFINE_ENUM(IB_ACCORD_STATE_BOUND);
TRACE_DEFINE_ENUM(IB_ACCORD_STATE_LISTENING);
TRACE_DEFINE_ENUM(IB_ACCORD_STATE_RESOLVING);
TRACE_DEFINE_ENUM(IB_ACCORD_STATE_AWAITING_QP);
TRACE_DEFINE_ENUM(IB_ACCORD_STATE_REQUESTING);
TRACE_DEFINE_ENUM(IB_ACCORD_STATE_REFUSED);
TRACE_DEFINE_ENUM(IB_ACCORD_STATE_REPLIED);
TRACE_DEFINE_ENUM(IB_ACCORD_STATE_REQUESTED);
TRACE_DEFINE_ENUM(IB_ACCORD_STATE_ACCEPTED);
TRACE_DEFINE_ENUM(IB_ACCORD_STATE_UP);
TRACE_DEFINE_ENUM(IB_ACCORD_STATE_CLOSING);
TRACE_DEFINE_ENUM(IB_ACCORD_STATE_RESOLVED);
TRACE_DEFINE_ENUM(IB_ACCORD_STATE_JOINING);
TRACE_DEFINE_ENUM(IB_ACCORD_STATE_JOINED);
TRACE_DEFINE_ENUM(IB_ACCORD_STATE_REJOINING);

#define ib_accord_state_name(value) __print_symbolic(value, \
	{ IB_ACCORD_STATE_ENDED, "ENDED" }, \
	{ IB_ACCORD_STATE_BOUND, "BOUND" }, \
	{ IB_ACCORD_STATE_LISTENING, "LISTENING" }, \
	{ IB_ACCORD_STATE_RESOLVING, "RESOLVING" }, \
	{ IB_ACCORD_STATE_AWAITING_QP, "AWAITING_QP" }, \
	{ IB_ACCORD_STATE_REQUESTING, "REQUESTING" }, \
	{ IB_ACCORD_STATE_REFUSED, "REFUSED" }, \
	{ IB_ACCORD_STATE_REPLIED, "REPLIED" }, \
	{ IB_ACCORD_STATE_REQUESTED, "REQUESTED" }, \
	{ IB_ACCORD_STATE_ACCEPTED, "ACCEPTED" }, \
	{ IB_ACCORD_STATE_UP, "UP" }, \
	{ IB_ACCORD_STATE_CLOSING, "CLOSING" }, \
	{ IB_ACCORD_STATE_RESOLVED, "RESOLVED" }, \
	{ IB_ACCORD_STATE_JOINING, "JOINING" }, \
	{ IB_ACCORD_STATE_JOINED, "JOINED" }, \
	{ IB_ACCORD_STATE_REJOINING, "REJOINING" })

/* An object has entered a state. */
TRACE_EVENT(ib_accord_state,
	TP_PROTO(const struct ib_accord_info *info),

	TP_ARGS(info),

	TP_STRUCT__entry(
		__field(u64, handle)
		__field(u64, key)
		__field(u32, file)
		__field(u32, local_port)
		__field(u32, peer_port)
		__field(u16, object)
		__field(u16, state)
		__field(u16, cause)
		__array(u8, local, 16)
		__array(u8, peer, 16)
	),

	TP_fast_assign(
		__entry->handle = info->handle;
		__entry->key = info->key;
		__entry->file = info->file;
		__entry->local_port = info->local.port;
		__entry->peer_port = info->peer.port;
		__entry->object = info->object;
		__entry->state = info->state;
		__entry->cause = info->cause;
		memcpy(__entry->local, info->local.addr, sizeof(__entry->local));
		memcpy(__entry->peer, info->peer.addr, sizeof(__entry->peer));
	),

	TP_printk("file=%u handle=%#llx object=%s state=%s cause=%u local=[%pI6c]:%u peer=[%pI6c]:%u key=%llu",
		  __entry->file, __entry->handle,
		  ib_accord_object_name(__entry->object),
		  ib_accord_state_name(__entry->state),
		  __entry->cause, __entry->local, __entry->local_port,
		  __entry->peer, __entry->peer_port, __entry->key)
);

#endif /* _TRACE_IB_ACCORD_H */

#include <trace/define_trace.h>
