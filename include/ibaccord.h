/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * libibaccord: RDMA connections that either side may open, multicast, and address resolution.
 *
 * Results. As in librdmacm, a call that fails returns -1 or NULL and sets errno. Then
 * ibaccord_error() says what was tried, what refused and what to check.
 *
 * Attributes. NULL, or a structure of zeros, gives the defaults. Where 0 is a value too, a field
 * counts only if its bit is in @comp_mask. Fields of later releases come with such bits, and
 * are not read without them.
 *
 * Handles are never 0. One is valid until its last event has been returned.
 *
 * Threads. The library starts none, unless you ask for workers.
 * A context may move between threads, but calls on it must not
 * overlap: one that does, from a callback too, fails with EBUSY. Contexts are independent.
 *
 * Fork. A child must make no call on an inherited context, not even ibaccord_close(). It may open
 * its own. Until it execs or exits, it keeps the parent's connections from closing with the file.
 */
#ifndef IBACCORD_H
#define IBACCORD_H

#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>

#include <infiniband/verbs.h>
#include <rdma/ib_accord.h>

#ifdef __cplusplus
extern "C" {
#endif

struct ibaccord;

/* Errors */

/* Of this thread's last failure, and valid until its next. */
const char *ibaccord_error(void);
/* Its enum ib_accord_cause, or 0. */
int ibaccord_cause(void);

/* Addresses */

#define IBACCORD_ADDRSTRLEN 80

/* HOST:PORT, where HOST is a name, 192.0.2.1, [fe80::1%eth0], [gid:fe80::1] or *. May block. */
int ibaccord_parse_addr(const char *text, struct ib_accord_addr *addr);
/* A HOST alone. Returns how many addresses it has, and stores the best @room, with port 0. */
int ibaccord_lookup_host(const char *text, struct ib_accord_addr *addrs, size_t room);
int ibaccord_from_sockaddr(const struct sockaddr *from, struct ib_accord_addr *addr);
/* Leaves out a port of 0. Returns @text. */
char *ibaccord_format_addr(const struct ib_accord_addr *addr, char *text, size_t size);
/* For ibv_create_ah() and ibv_modify_qp(), from an event. Fails for a GID index over 255. */
int ibaccord_ah_attr(const struct ib_accord_qp_attr *path, uint8_t port_num,
		     struct ibv_ah_attr *attr);

/* Events. Their structures are the library's, and may grow. */

/* A connection. What is not known yet is zero. */
struct ibaccord_conn {
	uint64_t handle;
	uint64_t endpoint;
	uint64_t key;
	uint64_t other;			/* MERGED: the connection to use */
	uint64_t local_guid;
	uint64_t peer_guid;
	struct ib_accord_addr local;
	struct ib_accord_addr peer;
	struct ib_accord_qp_attr qp;
	uint32_t flags;			/* enum ib_accord_conn_flags */
	uint32_t device;		/* as from ibv_get_device_index() */
	uint32_t linger_ms;		/* how long spent QPs rest */
	uint32_t ece_vendor;		/* the peer's, or 0 */
	uint32_t ece_options;
	uint32_t peer_recv_mtu;		/* RFC 4755 */
	uint16_t reason;		/* of the last REJ */
	uint8_t port_num;
	uint8_t lanes;
	uint32_t local_qpns[IB_ACCORD_MAX_LANES];
	uint32_t peer_qpns[IB_ACCORD_MAX_LANES];
	const void *data;		/* the peer's private data */
	size_t data_len;
};

/* A membership. */
struct ibaccord_group {
	uint64_t handle;
	struct ib_accord_addr addr;
	struct ib_accord_addr local;	/* the interface's address, or the wildcard */
	struct ib_accord_qp_attr qp;	/* dgid is the MGID, and dlid the MLID */
	uint32_t device;
	uint32_t ifindex;
	uint32_t ipoib;			/* enum ib_accord_ipoib_flags */
	uint16_t mtu;
	uint8_t port_num;
	uint8_t link;			/* enum ib_accord_link */
};

/* The way to a peer. After a failure, it has what the stages before that found. */
struct ibaccord_path {
	uint64_t handle;
	struct ib_accord_addr local;
	struct ib_accord_addr peer;
	struct ib_accord_addr next_hop;
	struct ib_accord_qp_attr qp;
	uint32_t flags;			/* enum ib_accord_route_flags */
	uint32_t device;
	uint32_t ifindex;
	uint16_t vlan;
	uint16_t pkey;
	uint16_t slid;
	uint8_t port_num;
	uint8_t gid_type;		/* enum ib_accord_gid_type */
	uint8_t smac[6];
	uint8_t dmac[6];
};

/* A peer's UD QP, and the way there from one of our datagram endpoints. */
struct ibaccord_destination {
	uint64_t endpoint;
	struct ib_accord_qp_attr path;
	uint32_t device;
	uint32_t qpn;
	uint8_t port_num;
	uint8_t reserved[7];
};

/* Skip a type that you do not know. Those marked "last" end their handle. */
enum ibaccord_event_type {
	/* With @conn. */
	IBACCORD_EVENT_REQUEST		= 1,	/* accept or reject it, now or later */
	IBACCORD_EVENT_UP		= 2,	/* send now */
	IBACCORD_EVENT_CHANGED		= 3,	/* under it; with no @cause, all is as it was */
	IBACCORD_EVENT_DOWN		= 4,	/* last */
	IBACCORD_EVENT_REJECTED		= 5,	/* last */
	IBACCORD_EVENT_FAILED		= 6,	/* last */
	IBACCORD_EVENT_MERGED		= 7,	/* last */
	IBACCORD_EVENT_FOUND		= 8,	/* last: a UD lookup; also with @destination */

	/* With @group. */
	IBACCORD_EVENT_JOINED		= 9,
	IBACCORD_EVENT_LOST		= 10,	/* a gap begins */
	IBACCORD_EVENT_REJOINED		= 11,	/* it ends: make your address handles again */
	IBACCORD_EVENT_IPOIB		= 12,
	IBACCORD_EVENT_GROUP_CHANGED	= 13,	/* the interface's address is new */
	IBACCORD_EVENT_JOIN_FAILED	= 14,	/* last */
	IBACCORD_EVENT_LEFT		= 15,	/* last */

	/* With @path. */
	IBACCORD_EVENT_RESOLVED		= 16,
	IBACCORD_EVENT_UNRESOLVED	= 17,	/* last */
	IBACCORD_EVENT_STALE		= 18,	/* last */

	IBACCORD_EVENT_ENDPOINT_CHANGED	= 19,	/* with @local */
	IBACCORD_EVENT_STATE		= 20,	/* for a monitor, with @change */

	/* Only after ibaccord_open_verbs(). */
	IBACCORD_EVENT_MESSAGE		= 21,	/* with @lane and @data */
	IBACCORD_EVENT_SENT		= 22,	/* with @lane */
	IBACCORD_EVENT_DATAGRAM		= 23,	/* with @destination and @data */
	IBACCORD_EVENT_MULTICAST	= 24,	/* with @ud_qp, @sgid, @src_qpn and @data */
	IBACCORD_EVENT_MULTICAST_SENT	= 25	/* with @ud_qp, and @error if it was dropped */
};

/* Fields that a type does not use are zero or NULL. */
struct ibaccord_event {
	uint32_t type;
	uint32_t cause;			/* enum ib_accord_cause */
	uint64_t handle;		/* of the connection, group, route or endpoint */
	const char *error;		/* why it failed, ended or changed, and what to check */
	const struct ibaccord_conn *conn;
	const struct ibaccord_group *group;
	const struct ibaccord_path *path;
	const struct ibaccord_destination *destination;
	const struct ib_accord_addr *local;
	const struct ib_accord_state_event *change;
	const void *data;
	size_t data_len;
	uint64_t ud_qp;
	uint32_t lane;
	uint32_t src_qpn;
	uint8_t sgid[16];
};

/* Contexts */

/* The library's request for one QP. */
struct ibaccord_need {
	uint32_t qp_type;		/* IBV_QPT_RC or IBV_QPT_UD */
	uint32_t lane;
	const struct ib_accord_port *port;	/* where it must be */
	const struct ibaccord_conn *conn;	/* for an RC QP */
	uint64_t endpoint;		/* for a datagram endpoint's QP */
	uint64_t ud_qp;			/* for a multicast QP */
	uint32_t qkey;
	uint16_t pkey_index;
	uint16_t max_datagram;		/* for a UD QP: 4096, or more on Omni-Path */
};

enum ibaccord_supplier_mask {
	IBACCORD_SUPPLIER_DISCARD	= 1 << 0,
	IBACCORD_SUPPLIER_MAKE		= 1 << 1	/* and assign */
};

/*
 * Makes QPs, on your own ibv_context, PD and CQs. The library sets their states, and never polls
 * your CQs. One connect may ask twice: the loser of a crossing needs another QP.
 * The callbacks but @make run inside your calls, and must return to them. Only @supply is required.
 */
struct ibaccord_supplier {
	uint64_t comp_mask;
	void *arg;
	/*
	 * Gives an unused QP, in any state. NULL, with errno, ends the connection or the join.
	 * After ENOMEM, EAGAIN, ENOBUFS, EMFILE or ENFILE, a connection asks again for a while.
	 */
	struct ibv_qp *(*supply)(void *arg, const struct ibaccord_need *need);
	/* It is in INIT, and the peer may send once this returns. Returns 0 or an errno. */
	int (*post_receives)(void *arg, struct ibv_qp *qp);
	/* It is in ERR. Its buffers may go, but it must stay. */
	void (*retire)(void *arg, struct ibv_qp *qp);
	/*
	 * It is yours again. The default is ibv_destroy_qp(). On an SRQ, read its last-WQE event
	 * and poll its CQ before you destroy or supply it, or the SRQ may lose receives.
	 */
	void (*take_back)(void *arg, struct ibv_qp *qp);
	/*
	 * You supplied it again, but its device cannot reuse it: destroy it. Without this, it
	 * comes to @take_back when the context closes.
	 */
	void (*discard)(void *arg, struct ibv_qp *qp);
	/*
	 * If there are workers, they call this in place of @supply, at any time and several at once.
	 * It gives an RC QP for a connection that may not be known yet. After NULL, @supply is asked.
	 */
	struct ibv_qp *(*make)(void *arg, const struct ib_accord_port *port);
	/* A QP of @make is now for this need. One that never is goes straight to @take_back. */
	void (*assign)(void *arg, struct ibv_qp *qp, const struct ibaccord_need *need);
};

/* The sizes of the library's own QPs. */
struct ibaccord_verbs_attr {
	uint64_t comp_mask;
	uint32_t message_size;		/* 4096 */
	uint32_t depth;			/* 16 sends, and as many receives */
	uint32_t multicast_depth;	/* 256 receives */
	uint32_t srq_depth;		/* no SRQ */
};

/* With your QPs. A program that only resolves or queries may give NULL. */
struct ibaccord *ibaccord_open(const struct ibaccord_supplier *supplier);
/* With QPs and buffers of the library's own, for ibaccord_send() and its like. */
struct ibaccord *ibaccord_open_verbs(const struct ibaccord_verbs_attr *attr);
/* With QP numbers from @first_qpn on, and nothing behind them. For tests and benchmarks. */
struct ibaccord *ibaccord_open_no_qp(uint32_t first_qpn);
/* Ends everything, tells the peers, and gives all QPs back at once, in ERR. */
int ibaccord_close(struct ibaccord *accord);
/*
 * Has up to 256 threads make RC QPs and set their states side by side, and keep a @stock of up to
 * 4,096 ready on each port that is in use. They take no signals. 0 threads is the default.
 */
int ibaccord_set_workers(struct ibaccord *accord, unsigned int threads, unsigned int stock);

/* Readable when there is work. Get events until EAGAIN before you wait for it. */
int ibaccord_fd(struct ibaccord *accord);
/*
 * Connections advance only inside this call, and ibaccord_mesh(). A @timeout_ms of -1 is for ever.
 * Fails with EAGAIN if there is no event by then; signals do not end the wait. The event is valid
 * until the next such call, and needs no acknowledgement.
 */
const struct ibaccord_event *ibaccord_get_event(struct ibaccord *accord, int timeout_ms);

enum ibaccord_step_type {
	IBACCORD_STEP_PROMPT	= 1,	/* @code is an enum ib_accord_event_type; with @conn */
	IBACCORD_STEP_ANSWER	= 2,	/* @code is an enum ib_accord_conn_method */
	IBACCORD_STEP_RESTING	= 3,	/* the QPs are spent, and rest for @code ms */
	IBACCORD_STEP_RETURNED	= 4	/* the supplier has them back */
};

/* What the library does between events. */
struct ibaccord_step {
	uint32_t type;
	uint32_t code;
	uint64_t handle;
	const struct ibaccord_conn *conn;
	const char *error;		/* of an answer that failed */
	const uint32_t *qpns;
	size_t num_qpns;
};

int ibaccord_observe(struct ibaccord *accord,
		     void (*observer)(void *arg, const struct ibaccord_step *step), void *arg);

/* Connections */

enum ibaccord_bind_mask {
	IBACCORD_BIND_QKEY			= 1 << 0
};

struct ibaccord_bind_attr {
	uint64_t comp_mask;
	uint32_t profile;		/* enum ib_accord_profile */
	uint32_t flags;			/* enum ib_accord_bind_flags */
	uint32_t qkey;			/* of a datagram endpoint: librdmacm's */
	uint32_t recv_mtu;		/* RFC 4755: 2048 */
};

/* The bits of a connect. An accept has those for which it has a field. */
enum ibaccord_conn_mask {
	IBACCORD_CONN_RESPONDER_RESOURCES	= 1 << 0,
	IBACCORD_CONN_INITIATOR_DEPTH		= 1 << 1,
	IBACCORD_CONN_RNR_RETRY_COUNT		= 1 << 2,
	IBACCORD_CONN_RETRY_COUNT		= 1 << 3,
	IBACCORD_CONN_TOS			= 1 << 4,
	IBACCORD_CONN_FLOW_LABEL		= 1 << 5,
	IBACCORD_CONN_MIN_RNR_TIMER		= 1 << 6,
	IBACCORD_CONN_KEEPALIVE			= 1 << 7
};

struct ibaccord_accept_attr {
	uint64_t comp_mask;
	const void *data;		/* NULL: none, or that of the connect which this serves */
	size_t data_len;
	uint8_t responder_resources;
	uint8_t initiator_depth;
	uint8_t rnr_retry_count;
	uint8_t min_rnr_timer;		/* that of the connect which this serves, or 18 */
	uint32_t keepalive_ms;		/* that of the connect which this serves, or 60,000 */
};

struct ibaccord_listen_attr {
	uint64_t comp_mask;
	int32_t backlog;		/* 1024; -1 stops listening */
	uint32_t deadline_ms;		/* 60,000, from a request's arrival until it is up */
	const struct ibaccord_accept_attr *accept;	/* accepts all, with no REQUEST event */
};

enum ibaccord_connect_flags {
	IBACCORD_CONNECT_NO_WAIT	= 1 << 0,	/* give up if nobody is there yet */
	IBACCORD_CONNECT_CONFIRM	= 1 << 1	/* show the peer's side as a REQUEST */
};

struct ibaccord_connect_attr {
	uint64_t comp_mask;
	uint64_t key;			/* keeps several connections of one pair apart */
	uint64_t route;			/* gives both addresses; the peer is then *:PORT */
	struct ib_accord_addr from;	/* on a wildcard endpoint */
	const void *data;
	size_t data_len;
	uint32_t flags;
	uint32_t deadline_ms;		/* 60,000 */
	uint32_t flow_label;
	uint16_t mtu;			/* an upper limit, in bytes */
	uint8_t lanes;			/* 1 QP; up to 16 */
	uint8_t cm_timeout;		/* 19: 4.096 us * 2^n */
	uint8_t cm_retries;		/* 15 */
	uint8_t ack_timeout;		/* by the path */
	uint8_t responder_resources;
	uint8_t initiator_depth;
	uint8_t rnr_retry_count;
	uint8_t retry_count;
	uint8_t tos;
	uint8_t min_rnr_timer;		/* 18 (5.12 ms), as for ibv_modify_qp() */
	uint32_t keepalive_ms;		/* 60,000: how long the peer may be silent; 0 for ever */
};

/* One of a batch. */
struct ibaccord_item {
	struct ib_accord_addr addr;	/* the peer or the group */
	const struct ibaccord_connect_attr *attr;	/* of a connect */
	uint64_t handle;		/* out: 0 if it failed */
	int32_t error;			/* out: an errno, or 0 */
	uint16_t cause;			/* out */
	uint16_t existing;		/* out: as ibaccord_connect() returns */
};

/* Port 0 picks a free one. Returns the port. */
int ibaccord_bind(struct ibaccord *accord, const struct ib_accord_addr *local,
		  const struct ibaccord_bind_attr *attr, uint64_t *endpoint);
int ibaccord_listen(struct ibaccord *accord, uint64_t endpoint,
		    const struct ibaccord_listen_attr *attr);
/* Frees the port, and disconnects the endpoint's connections. */
int ibaccord_unbind(struct ibaccord *accord, uint64_t endpoint);

/*
 * Starts to connect, whether the peer listens, calls us too, or has yet to start. Returns 1 if this
 * peer and key had a connection already, which has no second UP, and else 0. @conn may be NULL.
 * A REQUEST that you have been shown counts as such a connection, and stays yours to decide.
 * On a datagram endpoint, this looks up a UD service.
 */
int ibaccord_connect(struct ibaccord *accord, uint64_t endpoint, const struct ib_accord_addr *peer,
		     const struct ibaccord_connect_attr *attr, uint64_t *conn);
/* Many in one system call. If some are refused, it fails as the first did, and the rest go on. */
int ibaccord_connect_all(struct ibaccord *accord, uint64_t endpoint, struct ibaccord_item *items,
			 size_t count);
/* How many new requests may be unanswered at once, besides one to each idle peer: 64. */
int ibaccord_set_window(struct ibaccord *accord, size_t requests);

int ibaccord_accept(struct ibaccord *accord, uint64_t conn,
		    const struct ibaccord_accept_attr *attr);
int ibaccord_reject(struct ibaccord *accord, uint64_t conn, const void *data, size_t data_len);
/* Cancels, refuses or disconnects. The QPs are in ERR on return, and the last event follows. */
int ibaccord_disconnect(struct ibaccord *accord, uint64_t conn);
/* Data has come on an accepted QP, so it is up without the RTU. */
int ibaccord_notify(struct ibaccord *accord, uint64_t conn);

/* A lane's QP, from UP until DOWN. */
struct ibv_qp *ibaccord_qp(struct ibaccord *accord, uint64_t conn, uint32_t lane);
/* The UD QP that reaches @to, ready to send. Ask again after a failure: it is then replaced. */
struct ibv_qp *ibaccord_datagram_qp(struct ibaccord *accord, const struct ibaccord_destination *to);
/* Returns how many spent QPs have yet to be given back. */
int ibaccord_resting(struct ibaccord *accord);
/* Stores the room for private data in a connect, an accept and a reject. */
int ibaccord_room(uint32_t profile, uint8_t lanes, size_t room[3]);

struct ibaccord_mesh_attr {
	uint64_t comp_mask;
	/* For each connection, with a key of up to 32 bits. The deadline is for them all. */
	const struct ibaccord_connect_attr *connect;
	uint32_t window;		/* 16 connects under way at once */
	void (*progress)(void *arg, size_t rank, size_t up, size_t total);
	void *arg;
};

/*
 * Connects to every other rank, and blocks until all are up. Each gives the same @ranks, and its
 * own @rank among them. Returns @size pointers to the connections, with NULL for our own, which
 * are valid until the next such call. Other events wait. After an error, nothing of it is left.
 *
 * Listen on @endpoint before the peers learn its address, and no request has to be repeated.
 */
const struct ibaccord_conn *const *
ibaccord_mesh(struct ibaccord *accord, uint64_t endpoint, size_t rank,
	      const struct ib_accord_addr *ranks, size_t size,
	      const struct ibaccord_mesh_attr *attr);

/* Multicast */

#define IBACCORD_MULTICAST_QPN 0xffffff

enum ibaccord_join_mask {
	IBACCORD_JOIN_QKEY	= 1 << 0,
	IBACCORD_JOIN_TOS	= 1 << 1
};

struct ibaccord_join_attr {
	uint64_t comp_mask;
	uint64_t route;			/* a resolved route, whose interface is used */
	const struct ib_accord_addr *sources;	/* announces interest in these senders only */
	size_t num_sources;
	uint32_t ifindex;		/* the group's zone, or else by the routing table */
	uint32_t flags;			/* enum ib_accord_join_flags */
	uint32_t qkey;
	uint32_t deadline_ms;		/* 60,000 */
	uint8_t terms;			/* enum ib_accord_terms */
	uint8_t attach;			/* attaches the group's QP before JOINED */
	uint8_t tos;			/* on RoCE, rdma_cm's default_roce_tos */
};

/* @group may be NULL. The address's port is ignored. */
int ibaccord_join(struct ibaccord *accord, const struct ib_accord_addr *addr,
		  const struct ibaccord_join_attr *attr, uint64_t *group);
int ibaccord_join_all(struct ibaccord *accord, struct ibaccord_item *items, size_t count,
		      const struct ibaccord_join_attr *attr);
int ibaccord_leave(struct ibaccord *accord, uint64_t group);
/* The group as last heard of, valid until the next such call. */
const struct ibaccord_group *ibaccord_membership(struct ibaccord *accord, uint64_t group);
/* Returns the enum ib_accord_ipoib_flags of this moment. */
int ibaccord_ipoib(struct ibaccord *accord, uint64_t group);

/* The QP that your groups of one port, partition and Q_Key share. It goes with the last. */
int ibaccord_group_qp(struct ibaccord *accord, uint64_t group, uint64_t *ud_qp);
/* Another for such groups, which lives until it is freed. */
int ibaccord_new_qp(struct ibaccord *accord, uint64_t group, uint64_t *ud_qp);
int ibaccord_free_qp(struct ibaccord *accord, uint64_t ud_qp);
/* Ask again at REJOINED, since it may have been replaced. */
struct ibv_qp *ibaccord_ud_qp(struct ibaccord *accord, uint64_t ud_qp);
int ibaccord_attach(struct ibaccord *accord, uint64_t group, uint64_t ud_qp);
int ibaccord_detach(struct ibaccord *accord, uint64_t group, uint64_t ud_qp);
/* Returns how many are attached, and stores up to @room. */
int ibaccord_attached(struct ibaccord *accord, uint64_t group, uint64_t *ud_qps, size_t room);

/* A UDP datagram, as IP sockets on InfiniBand send and expect it. */
struct ibaccord_udp {
	struct ib_accord_addr from;
	struct ib_accord_addr to;
	const void *data;
	size_t data_len;
	uint8_t hop_limit;
};

#define IBACCORD_UDP_OVERHEAD 52	/* at most */

/* Adds the IPoIB, IP and UDP headers. Returns the length. */
int ibaccord_udp_frame(const struct ibaccord_udp *udp, void *frame, size_t size);
/* Takes what follows the GRH. Fails with EBADMSG for all but a whole, intact UDP datagram. */
int ibaccord_udp_unframe(const void *frame, size_t length, struct ibaccord_udp *udp);

/* Data, after ibaccord_open_verbs(). These copy, and fail with EAGAIN if the queue is full. */

int ibaccord_send(struct ibaccord *accord, uint64_t conn, uint32_t lane, const void *data,
		  size_t length);
int ibaccord_send_to(struct ibaccord *accord, const struct ibaccord_destination *to,
		     const void *data, size_t length);
int ibaccord_multicast(struct ibaccord *accord, uint64_t group, const void *data, size_t length);

/* Routes */

enum ibaccord_resolve_mask {
	IBACCORD_RESOLVE_TOS	= 1 << 0
};

struct ibaccord_resolve_attr {
	uint64_t comp_mask;
	struct ib_accord_addr from;
	uint32_t flags;			/* enum ib_accord_resolve_flags */
	uint32_t deadline_ms;		/* 60,000 */
	uint8_t tos;
};

/* @route may be NULL. It is watched until you close it, or it goes STALE. */
int ibaccord_resolve(struct ibaccord *accord, const struct ib_accord_addr *peer,
		     const struct ibaccord_resolve_attr *attr, uint64_t *route);
int ibaccord_resolve_all(struct ibaccord *accord, struct ibaccord_item *items, size_t count,
			 const struct ibaccord_resolve_attr *attr);
int ibaccord_close_route(struct ibaccord *accord, uint64_t route);

/* Diagnosis. The lists return how many there are, and store up to @room. */

struct ibaccord_gid {
	uint8_t gid[16];
	char netdev[16];		/* on RoCE; perhaps of another namespace */
	uint32_t index;
	uint32_t type;			/* enum ib_accord_gid_type */
};

int ibaccord_ports(struct ibaccord *accord, struct ib_accord_port *ports, size_t room);
int ibaccord_gids(struct ibaccord *accord, uint32_t device, uint8_t port_num,
		  struct ibaccord_gid *gids, size_t room);
/* By enum ib_accord_counter. */
int ibaccord_counters(struct ibaccord *accord, uint64_t *counters, size_t room);
/* Our user's, of all files in this namespace; with CAP_NET_ADMIN, everyone's. */
int ibaccord_objects(struct ibaccord *accord, struct ib_accord_info *objects, size_t room);
/* Asks for a STATE event at each change of those. */
int ibaccord_monitor(struct ibaccord *accord);

/*
 * The same lists, with each item cut or filled up with zeros to @size bytes, so that the structures
 * can grow. The macros pass the sizes that your program was built with.
 */
int ibaccord_ports_sized(struct ibaccord *accord, struct ib_accord_port *ports, size_t room,
			 size_t size);
int ibaccord_gids_sized(struct ibaccord *accord, uint32_t device, uint8_t port_num,
			struct ibaccord_gid *gids, size_t room, size_t size);
int ibaccord_objects_sized(struct ibaccord *accord, struct ib_accord_info *objects, size_t room,
			   size_t size);

#define ibaccord_ports(accord, ports, room) \
	ibaccord_ports_sized(accord, ports, room, sizeof(struct ib_accord_port))
#define ibaccord_gids(accord, device, port_num, gids, room) \
	ibaccord_gids_sized(accord, device, port_num, gids, room, sizeof(struct ibaccord_gid))
#define ibaccord_objects(accord, objects, room) \
	ibaccord_objects_sized(accord, objects, room, sizeof(struct ib_accord_info))

#ifdef __cplusplus
}
#endif

#endif /* IBACCORD_H */
