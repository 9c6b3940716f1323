/* SPDX-License-Identifier: GPL-2.0 */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM ib_accord

#if !defined(_TRACE_IB_ACCORD_H) || defined(TRACE_HEADER_MULTI_READ)
#define _TRACE_IB_ACCORD_H

#include <linux/tracepoint.h>
#include <rdma/ib_accord.h>
#include <rdma/ib_cm.h>
#include <rdma/ib_sa.h>
#include <rdma/rdma_cm.h>
#include <trace/misc/rdma.h>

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

/* A message is about to be given to ib_cm. The ids are in decimal, as in its own events. */
TRACE_EVENT(ib_accord_cm_send,
	TP_PROTO(const struct ib_cm_id *id, const char *message, u64 service_id, u32 qpn,
		 u16 status),

	TP_ARGS(id, message, service_id, qpn, status),

	TP_STRUCT__entry(
		__field(unsigned long, context)
		__field(u32, local_id)
		__field(u32, remote_id)
		__field(u64, service_id)
		__field(u32, qpn)
		__field(u16, status)
		__string(message, message)
	),

	TP_fast_assign(
		__entry->context = (unsigned long)id->context;
		__entry->local_id = be32_to_cpu(id->local_id);
		__entry->remote_id = be32_to_cpu(id->remote_id);
		__entry->service_id = service_id ?: be64_to_cpu(id->service_id);
		__entry->qpn = qpn;
		__entry->status = status;
		__assign_str(message);
	),

	TP_printk("context=%#lx local_id=%u remote_id=%u message=%s service_id=%#llx qpn=%u status=%u",
		  __entry->context, __entry->local_id, __entry->remote_id, __get_str(message),
		  __entry->service_id, __entry->qpn, __entry->status)
);

/* ib_cm has refused the message of the id's last ib_accord_cm_send. */
TRACE_EVENT(ib_accord_cm_send_err,
	TP_PROTO(const struct ib_cm_id *id, int error),

	TP_ARGS(id, error),

	TP_STRUCT__entry(
		__field(unsigned long, context)
		__field(u32, local_id)
		__field(int, error)
	),

	TP_fast_assign(
		__entry->context = (unsigned long)id->context;
		__entry->local_id = be32_to_cpu(id->local_id);
		__entry->error = error;
	),

	TP_printk("context=%#lx local_id=%u error=%d",
		  __entry->context, __entry->local_id, __entry->error)
);

/* A message was not answered, or could not be sent. Its id may have been destroyed since. */
TRACE_EVENT(ib_accord_cm_timeout,
	TP_PROTO(unsigned long context, __be32 local_id, const struct ib_cm_event *event),

	TP_ARGS(context, local_id, event),

	TP_STRUCT__entry(
		__field(unsigned long, context)
		__field(u32, local_id)
		__field(u16, event)
		__field(u16, status)
	),

	TP_fast_assign(
		__entry->context = context;
		__entry->local_id = be32_to_cpu(local_id);
		__entry->event = event->event;
		__entry->status = event->param.send_status;
	),

	TP_printk("context=%#lx local_id=%u event=%s status=%s",
		  __entry->context, __entry->local_id, rdma_show_ib_cm_event(__entry->event),
		  rdma_show_wc_status(__entry->status))
);

/* Any other event of ib_cm. Most are messages. */
TRACE_EVENT(ib_accord_cm_recv,
	TP_PROTO(const struct ib_cm_id *id, const struct ib_cm_event *event),

	TP_ARGS(id, event),

	TP_STRUCT__entry(
		__field(unsigned long, context)
		__field(u32, local_id)
		__field(u32, remote_id)
		__field(u64, service_id)
		__field(u32, qpn)
		__field(u16, status)
		__field(u16, event)
	),

	TP_fast_assign(
		__entry->context = (unsigned long)id->context;
		__entry->local_id = be32_to_cpu(id->local_id);
		__entry->remote_id = be32_to_cpu(id->remote_id);
		__entry->service_id = be64_to_cpu(id->service_id);
		__entry->event = event->event;
		__entry->qpn = 0;
		__entry->status = 0;
		if (event->event == IB_CM_REQ_RECEIVED) {
			__entry->qpn = event->param.req_rcvd.remote_qpn;
		} else if (event->event == IB_CM_REP_RECEIVED) {
			__entry->qpn = event->param.rep_rcvd.remote_qpn;
		} else if (event->event == IB_CM_REJ_RECEIVED) {
			__entry->status = event->param.rej_rcvd.reason;
		} else if (event->event == IB_CM_SIDR_REP_RECEIVED) {
			__entry->qpn = event->param.sidr_rep_rcvd.qpn;
			__entry->status = event->param.sidr_rep_rcvd.status;
		}
	),

	TP_printk("context=%#lx local_id=%u remote_id=%u event=%s service_id=%#llx qpn=%u status=%u",
		  __entry->context, __entry->local_id, __entry->remote_id,
		  rdma_show_ib_cm_event(__entry->event),
		  __entry->service_id, __entry->qpn, __entry->status)
);

/* An id is about to be destroyed. ib_cm then sends the message that its state calls for. */
TRACE_EVENT(ib_accord_cm_destroy,
	TP_PROTO(const struct ib_cm_id *id, const char *message),

	TP_ARGS(id, message),

	TP_STRUCT__entry(
		__field(unsigned long, context)
		__field(u32, local_id)
		__field(u32, remote_id)
		__string(message, message)
	),

	TP_fast_assign(
		__entry->context = (unsigned long)id->context;
		__entry->local_id = be32_to_cpu(id->local_id);
		__entry->remote_id = be32_to_cpu(id->remote_id);
		__assign_str(message);
	),

	TP_printk("context=%#lx local_id=%u remote_id=%u message=%s",
		  __entry->context, __entry->local_id, __entry->remote_id, __get_str(message))
);

DECLARE_EVENT_CLASS(ib_accord_sa_path_class,
	TP_PROTO(u32 query, struct sa_path_rec *rec, int error),

	TP_ARGS(query, rec, error),

	TP_STRUCT__entry(
		__field(u64, service_id)
		__field(u32, query)
		__field(int, error)
		__field(u32, dlid)
		__field(u16, pkey)
		__field(u16, qos_class)
		__field(u8, sl)
		__field(u8, mtu)
		__array(u8, sgid, 16)
		__array(u8, dgid, 16)
	),

	TP_fast_assign(
		__entry->service_id = be64_to_cpu(rec->service_id);
		__entry->query = query;
		__entry->error = error;
		__entry->dlid = be32_to_cpu(sa_path_get_dlid(rec));
		__entry->pkey = be16_to_cpu(rec->pkey);
		__entry->qos_class = be16_to_cpu(rec->qos_class);
		__entry->sl = rec->sl;
		__entry->mtu = rec->mtu;
		memcpy(__entry->sgid, rec->sgid.raw, sizeof(__entry->sgid));
		memcpy(__entry->dgid, rec->dgid.raw, sizeof(__entry->dgid));
	),

	TP_printk("query=%u error=%d sgid=%pI6c dgid=%pI6c dlid=%u pkey=%#x service_id=%#llx qos_class=%u sl=%u mtu=%u",
		  __entry->query, __entry->error, __entry->sgid, __entry->dgid, __entry->dlid,
		  __entry->pkey, __entry->service_id, __entry->qos_class, __entry->sl,
		  __entry->mtu)
);

/* A path query is about to be given to ib_sa. */
DEFINE_EVENT(ib_accord_sa_path_class, ib_accord_sa_path,
	TP_PROTO(u32 query, struct sa_path_rec *rec, int error),
	TP_ARGS(query, rec, error)
);

/* It has ended. After an error the record is empty. */
DEFINE_EVENT(ib_accord_sa_path_class, ib_accord_sa_path_done,
	TP_PROTO(u32 query, struct sa_path_rec *rec, int error),
	TP_ARGS(query, rec, error)
);

DECLARE_EVENT_CLASS(ib_accord_sa_mcmember_class,
	TP_PROTO(u32 query, const struct ib_sa_mcmember_rec *rec, int error),

	TP_ARGS(query, rec, error),

	TP_STRUCT__entry(
		__field(u32, query)
		__field(int, error)
		__field(u32, qkey)
		__field(u16, mlid)
		__field(u16, pkey)
		__field(u8, join_state)
		__array(u8, port_gid, 16)
		__array(u8, mgid, 16)
	),

	TP_fast_assign(
		__entry->query = query;
		__entry->error = error;
		__entry->qkey = be32_to_cpu(rec->qkey);
		__entry->mlid = be16_to_cpu(rec->mlid);
		__entry->pkey = be16_to_cpu(rec->pkey);
		__entry->join_state = rec->join_state;
		memcpy(__entry->port_gid, rec->port_gid.raw, sizeof(__entry->port_gid));
		memcpy(__entry->mgid, rec->mgid.raw, sizeof(__entry->mgid));
	),

	TP_printk("query=%u error=%d port_gid=%pI6c mgid=%pI6c mlid=%#x pkey=%#x qkey=%#x join_state=%#x",
		  __entry->query, __entry->error, __entry->port_gid, __entry->mgid,
		  __entry->mlid, __entry->pkey, __entry->qkey, __entry->join_state)
);

/* A join is about to be given to ib_sa. */
DEFINE_EVENT(ib_accord_sa_mcmember_class, ib_accord_sa_join,
	TP_PROTO(u32 query, const struct ib_sa_mcmember_rec *rec, int error),
	TP_ARGS(query, rec, error)
);

/* It has succeeded or failed, or the membership has been lost. */
DEFINE_EVENT(ib_accord_sa_mcmember_class, ib_accord_sa_join_done,
	TP_PROTO(u32 query, const struct ib_sa_mcmember_rec *rec, int error),
	TP_ARGS(query, rec, error)
);

/* A membership, or an attempt at one, is about to be given up. ib_sa reports no result. */
DEFINE_EVENT(ib_accord_sa_mcmember_class, ib_accord_sa_leave,
	TP_PROTO(u32 query, const struct ib_sa_mcmember_rec *rec, int error),
	TP_ARGS(query, rec, error)
);

#endif /* _TRACE_IB_ACCORD_H */

#include <trace/define_trace.h>
