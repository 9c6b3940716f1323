/* SPDX-License-Identifier: ((GPL-2.0 WITH Linux-syscall-note) OR MIT) */
/*
 * The ABI of /dev/infiniband/accord. Documentation/abi.md tells how the parts work together.
 *
 * Numbers and layouts here never change. Reserved fields must be zero. All is in host byte
 * order, except addresses and GIDs.
 */
#ifndef _UAPI_RDMA_IB_ACCORD_H
#define _UAPI_RDMA_IB_ACCORD_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define IB_ACCORD_ABI_VERSION	1

#define IB_ACCORD_MAX_CALLS	4096	/* in a batch */
#define IB_ACCORD_MAX_ATTRS	32	/* in a call */
#define IB_ACCORD_MAX_LANES	16	/* QPs in a connection */
#define IB_ACCORD_MAX_DATA	196	/* bytes of private data, in the roomiest message */
#define IB_ACCORD_MAX_BACKLOG	65536
#define IB_ACCORD_MAX_OBJECTS	262144	/* in a file */
#define IB_ACCORD_MAX_SOURCES	64	/* in a source-specific join */
#define IB_ACCORD_MAX_UNREAD	4096	/* state changes that wait for a monitor */
#define IB_ACCORD_MAX_RECORDS	4096	/* of one user, in the history */
#define IB_ACCORD_MAX_EVENT	1024	/* a read of this size always has room for an event */

/* Calls */

enum ib_accord_attr_flags {
	IB_ACCORD_ATTR_F_MANDATORY	= 1 << 0,	/* fail if the method does not know it */
	IB_ACCORD_ATTR_F_VALID_OUTPUT	= 1 << 1,	/* set by the kernel; ignored on input */
};

/* A number is held in @data, with @len 0. For a buffer, @data points to @len bytes. */
struct ib_accord_attr {
	__u16 id;
	__u16 flags;
	__u32 len;
	__aligned_u64 data;
};

struct ib_accord_call {
	__u16 object;
	__u16 method;
	__u16 num_attrs;
	__u16 reserved;
	__aligned_u64 attrs;	/* points to struct ib_accord_attr[num_attrs] */
	__aligned_u64 handle;	/* what the method acts on, or 0 */
	__aligned_u64 result;	/* out: the handle that the method made, or 0 */
	__u16 cause;		/* out: why the call failed, or 0 */
	__u16 bad_attr;		/* out: the id of the attribute at fault, or 0 */
	__u32 reserved2;
};

/* The calls run in order, up to the first that fails. Its errno is the ioctl's. */
struct ib_accord_batch {
	__aligned_u64 calls;	/* points to struct ib_accord_call[num_calls] */
	__u32 num_calls;
	__u32 num_done;		/* out: how many succeeded */
	__aligned_u64 reserved;
};

/* The RDMA subsystem's ioctl type. */
#define IB_ACCORD_IOCTL_TYPE	0x1b
#define IB_ACCORD_IOCTL_NR	0xac
#define IB_ACCORD_IOCTL		_IOWR(IB_ACCORD_IOCTL_TYPE, IB_ACCORD_IOCTL_NR, \
				      struct ib_accord_batch)

enum ib_accord_object {
	IB_ACCORD_OBJECT_MODULE		= 1,
	IB_ACCORD_OBJECT_ENDPOINT	= 2,
	IB_ACCORD_OBJECT_CONN		= 3,
	IB_ACCORD_OBJECT_GROUP		= 4,	/* a multicast membership */
	IB_ACCORD_OBJECT_ROUTE		= 5,	/* a resolved address */
};

enum ib_accord_module_method {
	IB_ACCORD_MODULE_QUERY		= 1,
	IB_ACCORD_MODULE_MONITOR	= 2,	/* get STATE events from now on */
};

enum ib_accord_endpoint_method {
	IB_ACCORD_ENDPOINT_BIND		= 1,
	IB_ACCORD_ENDPOINT_LISTEN	= 2,
	IB_ACCORD_ENDPOINT_CONNECT	= 3,
	IB_ACCORD_ENDPOINT_DESTROY	= 4,
};

enum ib_accord_conn_method {
	IB_ACCORD_CONN_OFFER		= 1,	/* answers NEED_QP */
	IB_ACCORD_CONN_ACCEPT		= 2,	/* answers REQUEST or CALLED */
	IB_ACCORD_CONN_READY		= 3,	/* answers REPLIED */
	IB_ACCORD_CONN_REJECT		= 4,	/* answers REQUEST, CALLED or REPLIED */
	IB_ACCORD_CONN_NOTIFY		= 5,	/* data has arrived on the QP */
	IB_ACCORD_CONN_CLOSE		= 6,
};

enum ib_accord_group_method {
	IB_ACCORD_GROUP_JOIN		= 1,
	IB_ACCORD_GROUP_LEAVE		= 2,
	IB_ACCORD_GROUP_QUERY		= 3,
};

enum ib_accord_route_method {
	IB_ACCORD_ROUTE_RESOLVE		= 1,
	IB_ACCORD_ROUTE_CLOSE		= 2,
};

/* An id means the same in every method. All are numbers, except where a buffer is named. */
enum ib_accord_attr_id {
	IB_ACCORD_ATTR_LOCAL		= 1,	/* struct ib_accord_addr */
	IB_ACCORD_ATTR_PEER		= 2,	/* struct ib_accord_addr */
	IB_ACCORD_ATTR_DATA		= 3,	/* bytes */
	IB_ACCORD_ATTR_QPNS		= 4,	/* __u32[lanes] */
	IB_ACCORD_ATTR_FLAGS		= 5,
	IB_ACCORD_ATTR_PROFILE		= 6,
	IB_ACCORD_ATTR_RECV_MTU		= 7,
	IB_ACCORD_ATTR_BACKLOG		= 8,
	IB_ACCORD_ATTR_KEY		= 9,
	IB_ACCORD_ATTR_LANES		= 10,
	IB_ACCORD_ATTR_DEADLINE_MS	= 11,
	IB_ACCORD_ATTR_CM_TIMEOUT	= 12,
	IB_ACCORD_ATTR_CM_RETRIES	= 13,
	IB_ACCORD_ATTR_RESPONDER_RESOURCES = 14,
	IB_ACCORD_ATTR_INITIATOR_DEPTH	= 15,
	IB_ACCORD_ATTR_RETRY_COUNT	= 16,
	IB_ACCORD_ATTR_RNR_RETRY_COUNT	= 17,
	IB_ACCORD_ATTR_ACK_TIMEOUT	= 18,
	IB_ACCORD_ATTR_TOS		= 19,
	IB_ACCORD_ATTR_FLOW_LABEL	= 20,
	IB_ACCORD_ATTR_MTU		= 21,
	IB_ACCORD_ATTR_EXCHANGE		= 22,
	IB_ACCORD_ATTR_ECE_VENDOR	= 23,
	IB_ACCORD_ATTR_ECE_OPTIONS	= 24,
	IB_ACCORD_ATTR_QKEY		= 25,
	IB_ACCORD_ATTR_OUT_VERSION	= 26,
	IB_ACCORD_ATTR_OUT_PORTS	= 27,	/* struct ib_accord_port[] */
	IB_ACCORD_ATTR_OUT_COUNTERS	= 28,	/* __u64[], by enum ib_accord_counter */
	IB_ACCORD_ATTR_OUT_PORT		= 29,
	IB_ACCORD_ATTR_OUT_EXISTING	= 30,
	IB_ACCORD_ATTR_ROUTE		= 31,
	IB_ACCORD_ATTR_GROUP		= 32,	/* struct ib_accord_addr */
	IB_ACCORD_ATTR_IFINDEX		= 33,
	IB_ACCORD_ATTR_TERMS		= 34,
	IB_ACCORD_ATTR_SOURCES		= 35,	/* __u8[][16], each as an IP address's @addr */
	IB_ACCORD_ATTR_OUT_IPOIB	= 36,
	IB_ACCORD_ATTR_OUT_OBJECTS	= 37,	/* struct ib_accord_info[] */
	IB_ACCORD_ATTR_PORT_STRIDE	= 38,	/* bytes for each element of OUT_PORTS */
	IB_ACCORD_ATTR_OBJECT_STRIDE	= 39,	/* bytes for each element of OUT_OBJECTS */
	IB_ACCORD_ATTR_KEEPALIVE_MS	= 40,
	IB_ACCORD_ATTR_PORT_SPACE	= 41,	/* enum rdma_ucm_port_space */
	IB_ACCORD_ATTR_QP_FLAGS		= 42,
	IB_ACCORD_ATTR_REASON		= 43,
	IB_ACCORD_ATTR_SERVICE_ID	= 44,
	IB_ACCORD_ATTR_OUT_EVENT	= 45,	/* struct ib_accord_route_event */
	IB_ACCORD_ATTR_DEVICE		= 46,	/* as in struct ib_accord_port */
	IB_ACCORD_ATTR_OUT_HISTORY	= 47,	/* struct ib_accord_record[] */
	IB_ACCORD_ATTR_RECORD_STRIDE	= 48,
	IB_ACCORD_ATTR_OUT_PEERS	= 49,	/* struct ib_accord_peer[] */
	IB_ACCORD_ATTR_PEER_STRIDE	= 50,
	IB_ACCORD_ATTR_OUT_METRICS	= 51,	/* struct ib_accord_metric[] */
	IB_ACCORD_ATTR_METRIC_STRIDE	= 52,
};

enum ib_accord_query_flags {
	IB_ACCORD_QUERY_PROBE		= 1 << 0,	/* has each of OUT_PEERS probed soon */
};

enum ib_accord_profile {
	IB_ACCORD_PROFILE_NATIVE	= 0,
	IB_ACCORD_PROFILE_RFC4755	= 1,
	IB_ACCORD_PROFILE_RFC4755_LINUX	= 2,	/* with the Service IDs of Linux's IPoIB */
	IB_ACCORD_PROFILE_RDMA_CM	= 3,
};

enum ib_accord_bind_flags {
	IB_ACCORD_BIND_DATAGRAM		= 1 << 0,	/* UD service lookups, not connections */
	/* These are for IB_ACCORD_PROFILE_RDMA_CM, and mean what rdma_cm's options do. */
	IB_ACCORD_BIND_REUSEADDR	= 1 << 1,
	IB_ACCORD_BIND_IPV4_ONLY	= 1 << 2,
	IB_ACCORD_BIND_IPV6_ONLY	= 1 << 3,
	/* In any profile: this user's endpoints that all say so share the port, and its peers. */
	IB_ACCORD_BIND_REUSEPORT	= 1 << 4,
};

enum ib_accord_destroy_flags {
	IB_ACCORD_DESTROY_KEEP_CONNS	= 1 << 0,
};

enum ib_accord_connect_flags {
	IB_ACCORD_CONNECT_NO_WAIT	= 1 << 0,	/* give up if nobody is there yet */
};

enum ib_accord_qp_flags {
	IB_ACCORD_QP_SRQ		= 1 << 0,
	IB_ACCORD_QP_NO_FLOW_CONTROL	= 1 << 1,
	IB_ACCORD_QP_VERBATIM		= 1 << 2,	/* any QPN, and depths that are not negotiated */
};

enum ib_accord_join_flags {
	IB_ACCORD_JOIN_SEND_ONLY	= 1 << 0,
	IB_ACCORD_JOIN_NO_ANNOUNCE	= 1 << 1,	/* no IGMP or MLD */
	IB_ACCORD_JOIN_RDMA_UDP		= 1 << 2,	/* the MGID and Q_Key of RDMA_PS_UDP */
};

/* When IPoIB's QP is attached to a group. The highest of an interface's claims counts. */
enum ib_accord_terms {
	IB_ACCORD_TERMS_BYPASS		= 0,	/* while an ordinary socket is a member */
	IB_ACCORD_TERMS_SHARE		= 1,	/* always */
	IB_ACCORD_TERMS_EXCLUSIVE	= 2,	/* never */
};

/* Whether IPoIB's QP is attached to a group, and why. */
enum ib_accord_ipoib_flags {
	IB_ACCORD_IPOIB_ATTACHED	= 1 << 0,
	IB_ACCORD_IPOIB_SHARED		= 1 << 1,	/* a claim has TERMS_SHARE */
	IB_ACCORD_IPOIB_EXCLUDED	= 1 << 2,	/* a claim has TERMS_EXCLUSIVE */
	IB_ACCORD_IPOIB_SOCKET		= 1 << 3,	/* an ordinary socket is a member */
	IB_ACCORD_IPOIB_ALIAS		= 1 << 4,	/* something else has the same MGID listed */
	IB_ACCORD_IPOIB_UMCAST		= 1 << 5,	/* umcast is set, so ATTACHED may be wrong */
};

enum ib_accord_resolve_flags {
	IB_ACCORD_RESOLVE_ROCE_V1	= 1 << 0,
	IB_ACCORD_RESOLVE_ROCE_V2	= 1 << 1,	/* with neither, rdma_cm's default_roce_mode */
	IB_ACCORD_RESOLVE_FRESH		= 1 << 2,	/* ask the SA even if the path is known */
	IB_ACCORD_RESOLVE_ONCE		= 1 << 3,	/* RESOLVED is the last event */
	IB_ACCORD_RESOLVE_NO_SA		= 1 << 4,	/* on InfiniBand, stop at the peer's GID */
	IB_ACCORD_RESOLVE_WAIT		= 1 << 5,	/* keep asking until the deadline */
};

enum ib_accord_family {
	IB_ACCORD_FAMILY_ANY		= 0,	/* the wildcard; @addr is zero */
	IB_ACCORD_FAMILY_IP		= 1,	/* IPv6, or IPv4 as ::ffff:a.b.c.d */
	IB_ACCORD_FAMILY_GID		= 2,	/* an InfiniBand port */
};

struct ib_accord_addr {
	__u16 family;
	__u16 pkey;		/* of a GID; 0 is the default partition */
	__u32 port;		/* 16 bits, or a UD QPN in the RFC 4755 profiles */
	__u32 ifindex;		/* the zone of an IP address, or 0 */
	__u32 reserved;
	__u8 addr[16];
};

enum ib_accord_link {
	IB_ACCORD_LINK_INFINIBAND	= 1,
	IB_ACCORD_LINK_ETHERNET		= 2,
};

enum ib_accord_port_flags {
	IB_ACCORD_PORT_F_FLUSH		= 1 << 0,	/* its QPs can serve RDMA FLUSH */
};

/* A port of a device that the caller's namespace can use. */
struct ib_accord_port {
	__aligned_u64 node_guid;
	__u32 device;		/* as from ibv_get_device_index() */
	__u32 port_num;
	__u32 ifindex;		/* of its Ethernet interface in this namespace, or 0 */
	__u16 mtu;		/* bytes */
	__u8 link;
	__u8 state;		/* enum ibv_port_state */
	__u8 name[64];		/* the device's, NUL-terminated */
	__u32 flags;
	__u16 lid;
	__u16 reserved;
};

/* Over all users of the module. Those named after an object count what exists now. */
enum ib_accord_counter {
	IB_ACCORD_COUNTER_FILES		= 0,
	IB_ACCORD_COUNTER_ENDPOINTS	= 1,
	IB_ACCORD_COUNTER_CONNS		= 2,
	IB_ACCORD_COUNTER_CM_IDS	= 3,	/* listeners' and probes' aside */
	IB_ACCORD_COUNTER_ESTABLISHED	= 4,
	IB_ACCORD_COUNTER_CROSSINGS	= 5,	/* established, with a request from each side */
	IB_ACCORD_COUNTER_RETRIES	= 6,	/* requests after the first of a connect */
	IB_ACCORD_COUNTER_REJECTS	= 7,	/* REJECTED events */
	IB_ACCORD_COUNTER_TIMEOUTS	= 8,	/* deadlines that passed */
	IB_ACCORD_COUNTER_PATH_QUERIES	= 9,	/* sent to the SA */
	IB_ACCORD_COUNTER_GROUPS	= 10,
	IB_ACCORD_COUNTER_ROUTES	= 11,
	IB_ACCORD_COUNTER_REJOINS	= 12,
	IB_ACCORD_COUNTER_PEERS		= 13,	/* pairs of a local and a remote port */
	IB_ACCORD_COUNTER_ENDINGS	= 14,	/* that a peer has yet to hear of */
	IB_ACCORD_COUNTER_PROBES	= 15,	/* sent */
	IB_ACCORD_COUNTER_LOSSES	= 16,	/* DOWN events with PEER_LOST */
};

enum ib_accord_state {
	IB_ACCORD_STATE_ENDED		= 0,

	IB_ACCORD_STATE_BOUND		= 1,	/* endpoints */
	IB_ACCORD_STATE_LISTENING	= 2,

	IB_ACCORD_STATE_RESOLVING	= 3,	/* connections and routes */
	IB_ACCORD_STATE_AWAITING_QP	= 4,
	IB_ACCORD_STATE_REQUESTING	= 5,
	IB_ACCORD_STATE_REFUSED		= 6,	/* for now; the request will go again */
	IB_ACCORD_STATE_REPLIED		= 7,
	IB_ACCORD_STATE_REQUESTED	= 8,
	IB_ACCORD_STATE_ACCEPTED	= 9,
	IB_ACCORD_STATE_UP		= 10,
	IB_ACCORD_STATE_CLOSING		= 11,
	IB_ACCORD_STATE_RESOLVED	= 12,

	IB_ACCORD_STATE_JOINING		= 13,	/* groups */
	IB_ACCORD_STATE_JOINED		= 14,
	IB_ACCORD_STATE_REJOINING	= 15,
};

/* An object of any file. Fields that its type lacks, or that are not known yet, are zero. */
struct ib_accord_info {
	__aligned_u64 handle;
	__aligned_u64 key;
	struct ib_accord_addr local;
	struct ib_accord_addr peer;	/* or the group */
	__u8 dgid[16];			/* or the MGID */
	__u8 command[16];		/* of the task that opened the file, NUL-terminated */
	__u32 file;			/* tells one open file from another */
	__u32 uid;			/* as the caller's namespaces number them */
	__u32 pid;
	__u32 device;
	__u32 port_num;
	__u32 ifindex;			/* of a group or a route */
	__u32 local_qpn;		/* of the first lane */
	__u32 peer_qpn;
	__u32 flags;			/* of BIND or JOIN, or enum ib_accord_conn_flags */
	__u32 ipoib;
	__u32 backlog;
	__u16 object;
	__u16 state;
	__u16 cause;			/* why it ended, or what is wrong with it */
	__u16 mlid;
	__u8 profile;
	__u8 terms;
	__u8 lanes;
	__u8 obstacle;			/* of a connect on its way: the cause, were it to fail now */
	__aligned_u64 age_ms;
};

/* What an object waits for. */
enum ib_accord_stage {
	IB_ACCORD_STAGE_RESOLVE		= 0,	/* the neighbour or the SA */
	IB_ACCORD_STAGE_LOCAL		= 1,	/* its owner's QPs or decision */
	IB_ACCORD_STAGE_PEER		= 2,	/* its turn at the port, or the peer's answer */
	IB_ACCORD_STAGE_BACKOFF		= 3,	/* the next try, after a refusal or a group's loss */
	IB_ACCORD_STAGE_CLOSE		= 4,	/* the answer to its disconnect */
	IB_ACCORD_STAGE_UP		= 5,	/* nothing */
};

/* A connection, group or route that has ended or failed. Its handle is 0 if the call itself did. */
struct ib_accord_record {
	struct ib_accord_info info;
	__aligned_u64 time_ms;		/* CLOCK_REALTIME */
	__aligned_u64 stage_ms[6];	/* by enum ib_accord_stage; they add up to its age */
	__u32 attempts;			/* requests, without the CM's own repeats; or joins */
	__u16 last_state;		/* before the end */
	__u16 reason;			/* of the last REJ */
};

enum ib_accord_peer_flags {
	IB_ACCORD_PEER_F_HEARD		= 1 << 0,	/* @heard_ms is valid */
	IB_ACCORD_PEER_F_SILENT		= 1 << 1,
	IB_ACCORD_PEER_F_CM		= 1 << 2,	/* it has answered a probe */
	IB_ACCORD_PEER_F_ACCORD		= 1 << 3,	/* and ib_accord gave that answer */
};

/* A local and a remote port. The counts are of what the asking task may see. */
struct ib_accord_peer {
	__u8 sgid[16];
	__u8 dgid[16];
	__u32 device;
	__u32 port_num;
	__u32 flags;
	__u32 heard_ms;			/* since its last message */
	__u32 rtt_us;			/* of the last probe that it answered at once, or 0 */
	__u32 conns;			/* that are up */
	__u32 queued;			/* requests that wait for a turn at our port */
	__u32 unanswered;		/* requests that have been sent */
	__u32 endings;			/* that it has yet to hear of */
	__u16 pkey_index;
	__u16 reserved;
};

enum ib_accord_metric_type {
	IB_ACCORD_METRIC_OBJECTS	= 1,	/* of the type @object, now in the state @label */
	IB_ACCORD_METRIC_UPS		= 2,	/* that came up, joined or resolved on a port */
	IB_ACCORD_METRIC_ENDS		= 3,	/* that ended on a port, for the cause @label */
	IB_ACCORD_METRIC_BUCKET		= 4,	/* times of up to @bound_us in the histogram @label */
	IB_ACCORD_METRIC_SUM		= 5,	/* of that histogram's times, in microseconds */
};

enum ib_accord_histogram {
	IB_ACCORD_HISTOGRAM_SETUP	= 0,	/* from a connect or a request until UP */
	IB_ACCORD_HISTOGRAM_PATH_QUERY	= 1,	/* from a question to the SA until its outcome */
	IB_ACCORD_HISTOGRAM_JOIN	= 2,	/* from a join until JOINED */
};

/* A number over all users of the module. Skip a type that you do not know. */
struct ib_accord_metric {
	__aligned_u64 value;
	__aligned_u64 bound_us;		/* all ones for the bucket that holds every time */
	__u32 device;
	__u32 port_num;			/* 0 for what had no port */
	__u16 type;
	__u16 object;
	__u16 label;
	__u16 reserved;
};

/* Why a call failed or a connection ended. Documentation/abi.md has the errno of each. */
enum ib_accord_cause {
	IB_ACCORD_CAUSE_NONE		= 0,

	IB_ACCORD_CAUSE_BAD_POINTER	= 1,
	IB_ACCORD_CAUSE_RESERVED	= 2,
	IB_ACCORD_CAUSE_UNKNOWN_METHOD	= 3,
	IB_ACCORD_CAUSE_UNKNOWN_ATTR	= 4,
	IB_ACCORD_CAUSE_DUPLICATE_ATTR	= 5,
	IB_ACCORD_CAUSE_MISSING_ATTR	= 6,
	IB_ACCORD_CAUSE_TOO_MANY_ATTRS	= 7,
	IB_ACCORD_CAUSE_BAD_LENGTH	= 8,
	IB_ACCORD_CAUSE_BAD_VALUE	= 9,
	IB_ACCORD_CAUSE_DATA_TOO_LONG	= 10,
	IB_ACCORD_CAUSE_BUFFER_TOO_SHORT = 11,
	IB_ACCORD_CAUSE_BAD_HANDLE	= 12,
	IB_ACCORD_CAUSE_WRONG_STATE	= 13,
	IB_ACCORD_CAUSE_SUPERSEDED	= 14,
	IB_ACCORD_CAUSE_NOT_IN_PROFILE	= 15,
	IB_ACCORD_CAUSE_QPN_SPENT	= 16,
	IB_ACCORD_CAUSE_NO_MEMORY	= 17,
	IB_ACCORD_CAUSE_TOO_MANY_OBJECTS = 18,
	IB_ACCORD_CAUSE_USER_LIMIT	= 19,

	IB_ACCORD_CAUSE_PORT_IN_USE	= 32,
	IB_ACCORD_CAUSE_PRIVILEGED_PORT	= 33,
	IB_ACCORD_CAUSE_NOT_LOCAL	= 34,
	IB_ACCORD_CAUSE_SELF		= 35,
	IB_ACCORD_CAUSE_NEEDS_ZONE	= 36,
	IB_ACCORD_CAUSE_NO_ROUTE	= 37,
	IB_ACCORD_CAUSE_NO_DEVICE	= 38,
	IB_ACCORD_CAUSE_NO_GID		= 39,
	IB_ACCORD_CAUSE_PORT_DOWN	= 40,
	IB_ACCORD_CAUSE_NO_NEIGHBOUR	= 41,
	IB_ACCORD_CAUSE_NO_PATH		= 42,
	IB_ACCORD_CAUSE_NO_INTERFACE	= 43,
	IB_ACCORD_CAUSE_HOST_GROUP	= 44,
	IB_ACCORD_CAUSE_NEEDS_ADMIN	= 45,
	IB_ACCORD_CAUSE_TOO_MANY_SOURCES = 46,

	IB_ACCORD_CAUSE_NO_ANSWER	= 64,
	IB_ACCORD_CAUSE_NO_LISTENER	= 65,
	IB_ACCORD_CAUSE_PEER_BUSY	= 66,
	IB_ACCORD_CAUSE_PEER_APPLICATION = 67,
	IB_ACCORD_CAUSE_PEER_STACK	= 68,
	IB_ACCORD_CAUSE_PEER_CLOSED	= 69,
	IB_ACCORD_CAUSE_PEER_RESTARTED	= 70,
	IB_ACCORD_CAUSE_PEER_GAVE_UP	= 71,
	IB_ACCORD_CAUSE_CLOSED		= 72,
	IB_ACCORD_CAUSE_UNANSWERED	= 73,
	IB_ACCORD_CAUSE_DEVICE_REMOVED	= 74,
	IB_ACCORD_CAUSE_SEND_FAILED	= 75,
	IB_ACCORD_CAUSE_GID_CHANGED	= 76,
	IB_ACCORD_CAUSE_NEIGHBOUR_CHANGED = 77,
	IB_ACCORD_CAUSE_ROUTE_CHANGED	= 78,
	IB_ACCORD_CAUSE_FABRIC_CHANGED	= 79,
	IB_ACCORD_CAUSE_NO_SA		= 80,
	IB_ACCORD_CAUSE_SA_REFUSED	= 81,
	IB_ACCORD_CAUSE_SAME_GUID	= 82,
	IB_ACCORD_CAUSE_PEER_SILENT	= 83,
	IB_ACCORD_CAUSE_PEER_LOST	= 84,
};

/* Events */

enum ib_accord_event_type {
	/* Prompts, which wait for an answer. */
	IB_ACCORD_EVENT_NEED_QP		= 1,	/* the route is known: OFFER QPs for the request */
	IB_ACCORD_EVENT_REPLIED		= 2,	/* the peer accepted: set up those QPs, then READY */
	IB_ACCORD_EVENT_CALLED		= 3,	/* the peer's request will serve this connect */
	IB_ACCORD_EVENT_REQUEST		= 4,	/* a request for a listener, with a new handle */

	IB_ACCORD_EVENT_UP		= 5,

	/* The last event of a handle. */
	IB_ACCORD_EVENT_REJECTED	= 6,
	IB_ACCORD_EVENT_FAILED		= 7,
	IB_ACCORD_EVENT_DOWN		= 8,
	IB_ACCORD_EVENT_MERGED		= 9,	/* the connection exists already, as @other */
	IB_ACCORD_EVENT_FOUND		= 10,	/* a UD service lookup was answered */

	IB_ACCORD_EVENT_CHANGED		= 11,	/* under an endpoint or a connection */
	IB_ACCORD_EVENT_RESOLVED	= 12,
	IB_ACCORD_EVENT_JOINED		= 13,
	IB_ACCORD_EVENT_LOST		= 14,	/* datagrams are being missed */
	IB_ACCORD_EVENT_REJOINED	= 15,	/* perhaps with another MLID */
	IB_ACCORD_EVENT_IPOIB		= 16,	/* @ipoib has changed */
	IB_ACCORD_EVENT_STATE		= 17,	/* for a monitor */
};

/* Every event opens with this. Skip an event whose object or type you do not know. */
struct ib_accord_event {
	__u16 object;
	__u16 type;
	__u32 length;		/* of the whole event; a multiple of 8 */
	__aligned_u64 handle;
};

/* What ibv_modify_qp() needs for INIT, RTR and RTS, in its own encodings. */
struct ib_accord_qp_attr {
	__u8 sgid[16];
	__u8 dgid[16];
	__u32 flow_label;
	__u32 rq_psn;
	__u32 sq_psn;
	__u32 qkey;		/* FOUND */
	__u16 pkey_index;
	__u16 dlid;
	__u16 sgid_index;
	__u8 is_global;
	__u8 hop_limit;
	__u8 traffic_class;
	__u8 sl;
	__u8 src_path_bits;
	__u8 static_rate;
	__u8 path_mtu;
	__u8 timeout;
	__u8 retry_cnt;
	__u8 rnr_retry;
	__u8 max_rd_atomic;
	__u8 max_dest_rd_atomic;
	__u8 reserved[6];
};

enum ib_accord_conn_flags {
	IB_ACCORD_CONN_F_ACTIVE		= 1 << 0,	/* our request is the one in use */
	IB_ACCORD_CONN_F_CROSSED	= 1 << 1,	/* both sides had sent a request */
	IB_ACCORD_CONN_F_PEER_SRQ	= 1 << 2,
	IB_ACCORD_CONN_F_PEER_MRA	= 1 << 3,	/* our request waits for the peer's program */
	IB_ACCORD_CONN_F_PEER_NO_FLOW_CONTROL = 1 << 4,
};

/*
 * An event of IB_ACCORD_OBJECT_CONN. Fields that are not known yet are zero. The offsets
 * count from the start of the event, so that this structure can grow.
 */
struct ib_accord_conn_event {
	struct ib_accord_event hdr;
	__aligned_u64 endpoint;
	__aligned_u64 key;
	__aligned_u64 other;		/* MERGED */
	__aligned_u64 local_guid;	/* the CA GUIDs, which settle a crossing */
	__aligned_u64 peer_guid;
	struct ib_accord_addr local;
	struct ib_accord_addr peer;
	struct ib_accord_qp_attr qp;	/* NEED_QP has sgid, dgid, sgid_index and pkey_index */
	__u32 exchange;			/* the answer to a prompt repeats this */
	__u32 flags;
	__u32 device;
	__u32 port_num;
	__u32 linger_ms;		/* UP and last events: how long spent QPs must rest */
	__u32 ece_vendor;		/* the peer's, or 0 */
	__u32 ece_options;
	__u32 peer_recv_mtu;		/* RFC 4755 */
	__u16 cause;
	__u16 reason;			/* of the last REJ, or the status of a SIDR_REP */
	__u16 lanes;
	__u16 data_len;
	__u16 qpns_offset;		/* __u32[2][lanes]: ours, then the peer's */
	__u16 data_offset;
	__u16 pkey;			/* with the bit of a full member */
	__u16 reserved;
};

/* An event of IB_ACCORD_OBJECT_ENDPOINT. */
struct ib_accord_endpoint_event {
	struct ib_accord_event hdr;
	struct ib_accord_addr local;
	__u16 cause;
	__u16 reserved[3];
};

/* An event of IB_ACCORD_OBJECT_GROUP. */
struct ib_accord_group_event {
	struct ib_accord_event hdr;
	struct ib_accord_addr group;
	struct ib_accord_addr local;	/* the interface's address of the group's family, if any */
	struct ib_accord_qp_attr qp;	/* for a UD QP and its AH: dgid is the MGID, dlid the MLID */
	__u32 device;
	__u32 port_num;
	__u32 ifindex;
	__u32 ipoib;
	__u16 cause;
	__u8 link;
	__u8 reserved[5];
};

enum ib_accord_gid_type {
	IB_ACCORD_GID_TYPE_INFINIBAND	= 1,
	IB_ACCORD_GID_TYPE_ROCE_V1	= 2,
	IB_ACCORD_GID_TYPE_ROCE_V2	= 3,
};

enum ib_accord_route_flags {
	IB_ACCORD_ROUTE_F_LOCAL		= 1 << 0,	/* the peer is in this namespace */
	IB_ACCORD_ROUTE_F_VLAN		= 1 << 1,	/* @vlan is valid */
	IB_ACCORD_ROUTE_F_DEVICE	= 1 << 2,	/* @device and @port_num are valid */
};

/* An event of IB_ACCORD_OBJECT_ROUTE. FAILED has what the stages before the failure found. */
struct ib_accord_route_event {
	struct ib_accord_event hdr;
	struct ib_accord_addr local;
	struct ib_accord_addr peer;
	struct ib_accord_addr next_hop;	/* the gateway, or else the peer */
	struct ib_accord_qp_attr qp;	/* the address attributes, path_mtu and timeout */
	__u32 device;
	__u32 port_num;
	__u32 ifindex;
	__u32 flags;
	__u16 cause;
	__u16 vlan;
	__u16 pkey;
	__u16 slid;
	__u8 smac[6];
	__u8 dmac[6];
	__u8 gid_type;
	__u8 reserved[3];
};

/* An event of IB_ACCORD_OBJECT_MODULE, whose handle is 0: an object has changed its state. */
struct ib_accord_state_event {
	struct ib_accord_event hdr;
	__aligned_u64 time_ms;		/* CLOCK_MONOTONIC */
	__u32 missed;			/* changes before this one that found no room */
	__u32 reserved;
	struct ib_accord_info info;
};

#endif /* _UAPI_RDMA_IB_ACCORD_H */
