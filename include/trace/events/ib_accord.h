/* SPDX-License-Identifier: GPL-2.0 */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM ib_accord

#if !defined(_TRACE_IB_ACCORD_H) || defined(TRACE_HEADER_MULTI_READ)
#define _TRACE_IB_ACCORD_H

#include <linux/tracepoint.h>
#include <rdma/ib_accord.h>

#define IB_ACCORD_OBJECTS						\
	EM(OBJECT, ENDPOINT) EM(OBJECT, CONN) EM(OBJECT, GROUP) EMe(OBJECT, ROUTE)

#define IB_ACCORD_STATES						\
	EM(STATE, ENDED) EM(STATE, BOUND) EM(STATE, LISTENING)		\
	EM(STATE, RESOLVING) EM(STATE, AWAITING_QP) EM(STATE, REQUESTING) \
	EM(STATE, REFUSED) EM(STATE, REPLIED) EM(STATE, REQUESTED)	\
	EM(STATE, ACCEPTED) EM(STATE, UP) EM(STATE, CLOSING)		\
	EM(STATE, RESOLVED) EM(STATE, JOINING) EM(STATE, JOINED)	\
	EMe(STATE, REJOINING)

#undef EM
#undef EMe
#define EM(kind, name)	TRACE_DEFINE_ENUM(IB_ACCORD_##kind##_##name);
#define EMe(kind, name)	EM(kind, name)

IB_ACCORD_OBJECTS
IB_ACCORD_STATES

#undef EM
#undef EMe
#define EM(kind, name)	EMe(kind, name),
#define EMe(kind, name)	{ IB_ACCORD_##kind##_##name, #name }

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
		  __print_symbolic(__entry->object, IB_ACCORD_OBJECTS),
		  __print_symbolic(__entry->state, IB_ACCORD_STATES),
		  __entry->cause, __entry->local, __entry->local_port,
		  __entry->peer, __entry->peer_port, __entry->key)
);

#endif /* _TRACE_IB_ACCORD_H */

#include <trace/define_trace.h>
