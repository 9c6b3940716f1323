/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * libibaccord: RDMA connections that either side may open, multicast, and address resolution.
 *
 * The manual pages are made from the comments here, which are in kernel-doc form.
 */

/**
 * DOC: Description
 *
 * A program opens a context, which holds endpoints, connections, groups and routes. Calls start
 * things, and events tell how they went. The library moves QPs through their states, but the data
 * on them does not pass through it.
 *
 * QPs come from one of three places. After ibaccord_open() with NULL, you make them beforehand and
 * lend them with ibaccord_hand_over(). After ibaccord_open() with a supplier, the library asks
 * your callbacks once it knows the device. After ibaccord_open_verbs(), it makes its own.
 *
 * To connect, take a port with ibaccord_bind(). Then either side or both call ibaccord_connect(),
 * and they get one connection. A server calls ibaccord_listen() and answers each request with
 * ibaccord_accept() or ibaccord_reject(). ibaccord_mesh() connects all the ranks of a job. Take
 * events with ibaccord_get_event(), send after IBACCORD_EVENT_UP, and end with
 * ibaccord_disconnect() and ibaccord_close().
 *
 * For multicast, ibaccord_join() makes a membership, and ibaccord_attach() has a QP receive it.
 * ibaccord_resolve() finds the path to an address.
 */

/**
 * DOC: Attributes
 *
 * NULL, or a structure of zeros, gives the defaults. Where 0 is a value too, a field counts only
 * if its bit is in @comp_mask. Fields of later releases come with such bits, and are not read
 * without them. The library copies what you pass.
 */

/**
 * DOC: Handles
 *
 * A handle names an endpoint, a connection, a group or a route of one context, and is never 0. It
 * is valid until its last event has been returned, or for an endpoint until ibaccord_unbind(). A
 * call with a stale handle fails with ENOENT.
 *
 * Each of these objects carries a pointer of your own, @user_data, which comes back in its events
 * and callbacks. See ibaccord_set_user_data().
 */

/**
 * DOC: Threads
 *
 * Any thread may make any call on a context at any time, also while others wait in
 * ibaccord_get_event() or ibaccord_mesh(). Calls take effect one at a time, in the order in which
 * they arrive. The library starts no thread unless you ask for workers. Contexts are independent.
 *
 * Several threads may take events, and each event goes to one of them. The events of a handle are
 * returned in order, but two threads may then be handling two of them at once. Their @sequence
 * counts from 0, so that of the last event tells how many came before it. Free what @user_data
 * points to only when all of those have been handled.
 *
 * When any thread is given the last event of a connection, its QPs go to ERR and begin to rest for
 * @linger_ms. A thread that still posts on one gets flushed completions. A QP that you handed over
 * stays valid until you destroy it, and a supplier's until its @take_back destroys it, so make
 * those wait for your other threads. A QP of ibaccord_open_verbs() is destroyed after its rest:
 * from several threads, use ibaccord_send(), which then fails cleanly.
 *
 * To stop threads that take events, call ibaccord_shutdown(), join them, and then call
 * ibaccord_close(). Do not use pthread_cancel() on a thread that may be inside a call.
 */

/**
 * DOC: Callbacks
 *
 * The supplier's callbacks and the observer run inside a call of some thread, with the context
 * locked, so no two of them run at once. The exception is @make, which runs in the workers. A
 * callback must return, and must not wait for a thread that is calling the context.
 *
 * A callback may call libibverbs, every function here that takes no context, ibaccord_fd() and
 * ibaccord_wake(). Any other call on the same context fails with EBUSY, and from @make so does one
 * on any context. The @progress callback of a mesh runs unlocked, and may call all but
 * ibaccord_close().
 */

/**
 * DOC: Fork
 *
 * A child must make no call on an inherited context, not even ibaccord_close(). It may open its
 * own. Until it execs or exits, it keeps the parent's connections from closing with the file.
 */

/**
 * DOC: Errors
 *
 * As in librdmacm, a call that fails returns -1 or NULL and sets errno. Then ibaccord_error() says
 * what was tried, what refused and what to check.
 *
 * Besides the errors on its own page, any call can fail with these. EINVAL means that a pointer is
 * NULL where it may not be. EOPNOTSUPP means that @comp_mask or @flags has a bit that this library
 * does not know. EBUSY means that the call came from a callback. ECANCELED means that another
 * thread closed the context during the call. ENOMEM means that the kernel is out of memory.
 * ENOTRECOVERABLE means that the library has met a fault of its own, and that the context can only
 * be closed.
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

/**
 * ibaccord_error() - tell why this thread's last call failed
 *
 * The text says what was tried, what refused and what to check, in one line.
 *
 * Return: The text, which is empty if no call has failed. It is valid until this thread's next
 * failure.
 */
const char *ibaccord_error(void);

/**
 * ibaccord_cause() - get the cause of this thread's last failure
 *
 * A cause is finer than an errno. Events carry the same numbers.
 *
 * Return: An enum ib_accord_cause, or 0 if the failure had none.
 */
int ibaccord_cause(void);

/* Addresses */

#define IBACCORD_ADDRSTRLEN 80

/**
 * ibaccord_parse_addr() - turn HOST:PORT into an address
 * @text: HOST:PORT, where HOST is a name, 192.0.2.1, [fe80::1%eth0], [gid:fe80::1], or * for the
 *   wildcard.
 * @addr: Where to store the address.
 *
 * A name gives its first address.
 *
 * Return: 0 on success, or -1.
 *
 * Errors:
 * * EINVAL: The text is not an address with a port, or the name is unknown.
 *
 * Notes: Looking up a name may block.
 */
int ibaccord_parse_addr(const char *text, struct ib_accord_addr *addr);

/**
 * ibaccord_lookup_host() - find all the addresses of a host
 * @text: A host as for ibaccord_parse_addr(), without a port.
 * @addrs: Where to store the addresses, best first. Each has port 0.
 * @room: How many fit there.
 *
 * A name may have several addresses. A number gives itself.
 *
 * Return: How many addresses the host has, which may be more than @room, or -1.
 *
 * Errors:
 * * EINVAL: The text is not a host, or the name is unknown.
 *
 * Notes: Looking up a name may block.
 */
int ibaccord_lookup_host(const char *text, struct ib_accord_addr *addrs, size_t room);

/**
 * ibaccord_from_sockaddr() - turn a socket address into an address
 * @from: A struct sockaddr_in or struct sockaddr_in6.
 * @addr: Where to store the address.
 *
 * The port and the IPv6 scope are kept.
 *
 * Return: 0 on success, or -1.
 *
 * Errors:
 * * EAFNOSUPPORT: The family is neither AF_INET nor AF_INET6.
 */
int ibaccord_from_sockaddr(const struct sockaddr *from, struct ib_accord_addr *addr);

/**
 * ibaccord_format_addr() - turn an address into text
 * @addr: The address.
 * @text: Where to store the text, with its NUL.
 * @size: The room there. IBACCORD_ADDRSTRLEN is always enough.
 *
 * The form is the one that ibaccord_parse_addr() reads. A port of 0 is left out.
 *
 * Return: @text, or NULL.
 *
 * Errors:
 * * ENOSPC: The text does not fit.
 * * EINVAL: The address is not well formed.
 */
char *ibaccord_format_addr(const struct ib_accord_addr *addr, char *text, size_t size);

/**
 * ibaccord_ah_attr() - put a path in the terms of libibverbs
 * @path: The @qp of an event's connection, group or path, or the @path of a destination.
 * @port_num: The port that the same structure names.
 * @attr: Where to store the address attributes.
 *
 * The result is ready for ibv_create_ah(), or for the @ah_attr of ibv_modify_qp().
 *
 * Return: 0 on success, or -1.
 *
 * Errors:
 * * EADDRNOTAVAIL: The source GID has an index over 255, which libibverbs cannot name.
 */
int ibaccord_ah_attr(const struct ib_accord_qp_attr *path, uint8_t port_num,
		     struct ibv_ah_attr *attr);

/* The structures of events are the library's, and may grow. */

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
	void *user_data;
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
	void *user_data;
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
	void *user_data;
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
	IBACCORD_EVENT_MULTICAST_SENT	= 25,	/* with @ud_qp, and @error if it was dropped */

	IBACCORD_EVENT_QP_RETURNED	= 26	/* with @qp and @qp_was_used, and no handle */
};

/* Fields that a type does not use are zero or NULL. */
struct ibaccord_event {
	uint32_t type;			/* enum ibaccord_event_type */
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
	void *user_data;		/* the handle's */
	uint64_t sequence;		/* how many events of the handle came before */
	struct ibv_qp *qp;		/* one that you handed over, which is yours again */
	uint32_t qp_was_used;		/* it is in ERR; if 0, it is as you left it */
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
	uint64_t handle;		/* the connection, the endpoint or the first group */
	void *user_data;		/* that handle's */
};

enum ibaccord_supplier_mask {
	IBACCORD_SUPPLIER_DISCARD	= 1 << 0,
	IBACCORD_SUPPLIER_MAKE		= 1 << 1	/* and assign */
};

/*
 * Makes QPs, on your own ibv_context, PD and CQs. The library sets their states, and never polls
 * your CQs. One connect may ask twice: the loser of a crossing needs another QP.
 * Only @supply is required. ibaccord_callback_user_data() tells a callback whose QP it has.
 */
struct ibaccord_supplier {
	uint64_t comp_mask;		/* enum ibaccord_supplier_mask */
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

/**
 * ibaccord_open() - open a context for QPs of your own
 * @supplier: Callbacks that make QPs, or NULL.
 *
 * The library calls the supplier whenever it needs a QP, once it knows the device. With NULL, the
 * context has only the QPs that you lend with ibaccord_hand_over(). A program that only resolves
 * or queries needs none.
 *
 * Return: The context, or NULL.
 *
 * Errors:
 * * ENOENT: The module is not loaded, or /dev/infiniband/accord is missing.
 * * EACCES: The device file may not be opened.
 * * EMFILE: The process has too many open files.
 * * EINVAL: The supplier has no @supply callback.
 *
 * Notes: The library allows remote writes on each RC QP, and reads and atomics unless the
 * responder resources are 0. What a peer can reach is then up to your memory regions.
 */
struct ibaccord *ibaccord_open(const struct ibaccord_supplier *supplier);

/**
 * ibaccord_open_verbs() - open a context that makes its own QPs
 * @attr: The sizes of the QPs and their buffers, or NULL.
 *
 * The library opens the devices, and owns the PDs, CQs, QPs and buffers. You send with
 * ibaccord_send(), ibaccord_send_to() and ibaccord_multicast(), and what arrives comes as events.
 *
 * Return: The context, or NULL.
 *
 * Errors:
 * * ENOENT: The module is not loaded, or /dev/infiniband/accord is missing.
 * * EACCES: The device file may not be opened.
 * * EMFILE: The process has too many open files.
 * * EINVAL: A size is out of range. ibaccord_error() names the range.
 *
 * Notes: By default each QP in use locks 128 KiB, which counts towards RLIMIT_MEMLOCK.
 */
struct ibaccord *ibaccord_open_verbs(const struct ibaccord_verbs_attr *attr);

/**
 * ibaccord_open_no_qp() - open a context with QP numbers and no QPs
 * @first_qpn: The first number to give out.
 *
 * Connections are made on the wire as usual, but nothing is behind their QP numbers. This is for
 * tests and benchmarks.
 *
 * Return: The context, or NULL.
 *
 * Errors:
 * * ENOENT: The module is not loaded, or /dev/infiniband/accord is missing.
 * * EACCES: The device file may not be opened.
 * * EMFILE: The process has too many open files.
 *
 * Notes: The peer's CM knows a connection by our device and QP number, so keep the numbers apart
 * from those of other programs.
 */
struct ibaccord *ibaccord_open_no_qp(uint32_t first_qpn);

/**
 * ibaccord_close() - end everything in a context, and free it
 * @accord: The context.
 *
 * The peers are told, and all QPs go to ERR and back to the supplier at once. The QPs that you
 * handed over are yours again, with no event. All events and other results of the context are
 * freed.
 *
 * Threads that wait in ibaccord_get_event() or ibaccord_mesh() fail with ECANCELED, and this call
 * returns once they have left.
 *
 * Return: 0 on success, or -1.
 *
 * Errors:
 * * EBUSY: The call came from a callback. The context is still open.
 *
 * Notes: No thread may begin a call on the context, or read one of its events, once this call has
 * begun. If other threads take events in a loop, call ibaccord_shutdown() and join them first.
 */
int ibaccord_close(struct ibaccord *accord);

/**
 * ibaccord_shutdown() - end all waiting on a context
 * @accord: The context.
 *
 * From now on, ibaccord_get_event() and ibaccord_mesh() fail with ECANCELED in every thread, also
 * in those that wait already. The descriptor of ibaccord_fd() stays readable. Other calls go on
 * working, and the context must still be closed.
 *
 * Return: 0 on success, or -1.
 *
 * Notes: This cannot be undone. To end one wait, use ibaccord_wake().
 */
int ibaccord_shutdown(struct ibaccord *accord);

/**
 * ibaccord_set_workers() - have threads issue the QP commands
 * @accord: The context.
 * @threads: How many, up to 256. The default is 0.
 * @stock: How many RC QPs they keep ready on each port that is in use, up to 4,096.
 *
 * On an HCA each QP command waits for the firmware, which can work on several at once. Workers set
 * the states of many QPs side by side. They also make RC QPs ahead of need, if the supplier has a
 * @make callback or is the library's own. A second call replaces the threads and gives their stock
 * back.
 *
 * Return: 0 on success, or -1.
 *
 * Errors:
 * * EINVAL: A number is too high, or there is a stock but no thread.
 * * EAGAIN: The threads could not be started.
 *
 * Notes: Workers take no signals. Soft devices are quicker without them.
 */
int ibaccord_set_workers(struct ibaccord *accord, unsigned int threads, unsigned int stock);

/**
 * ibaccord_fd() - get a descriptor to wait on
 * @accord: The context.
 *
 * The descriptor is readable when ibaccord_get_event() has work, which includes an event that
 * another thread's call has queued, and a wake. Call ibaccord_get_event() with a timeout of 0
 * until it fails with EAGAIN. Then wait with poll() or epoll, by level or by edge.
 *
 * Return: The descriptor, or -1. It is the same for the life of the context. Do not read or close
 * it.
 *
 * Notes: This takes no lock, so a callback may call it.
 */
int ibaccord_fd(struct ibaccord *accord);

/**
 * ibaccord_get_event() - do the library's work, and take the next event
 * @accord: The context.
 * @timeout_ms: How long to wait. 0 does not block, and -1 is for ever.
 *
 * Connections advance only inside this call and ibaccord_mesh(), so keep calling it. Any number of
 * threads may do so at once, and each event goes to one of them. Signals do not end the wait. An
 * event needs no acknowledgement.
 *
 * Each connection, group and route has exactly one last event, after which its handle is void.
 *
 * Return: The event, or NULL. The event and all that it points to are valid until the same thread
 * next calls this function on the context, or exits, or until the context is closed.
 *
 * Errors:
 * * EAGAIN: There was no event within the timeout.
 * * EINTR: ibaccord_wake() was called.
 * * ECANCELED: The context has been shut down or closed.
 *
 * Notes: The context's newest event outlives its thread, until any thread takes another.
 */
const struct ibaccord_event *ibaccord_get_event(struct ibaccord *accord, int timeout_ms);

/**
 * ibaccord_wake() - end one wait for an event
 * @accord: The context.
 *
 * One call of ibaccord_get_event() fails with EINTR: one that is under way, or else one that comes
 * later. Wakes are counted, so none is lost, and each ends one call. The descriptor of
 * ibaccord_fd() becomes readable. A mesh is not disturbed.
 *
 * Return: 0 on success, or -1.
 *
 * Notes: This takes no lock, so a callback or a signal handler may call it.
 */
int ibaccord_wake(struct ibaccord *accord);

enum ibaccord_step_type {
	IBACCORD_STEP_PROMPT	= 1,	/* @code is an enum ib_accord_event_type; with @conn */
	IBACCORD_STEP_ANSWER	= 2,	/* @code is an enum ib_accord_conn_method */
	IBACCORD_STEP_RESTING	= 3,	/* the QPs are spent, and rest for @code ms */
	IBACCORD_STEP_RETURNED	= 4	/* the supplier has them back */
};

/* What the library does between events. */
struct ibaccord_step {
	uint32_t type;			/* enum ibaccord_step_type */
	uint32_t code;
	uint64_t handle;
	const struct ibaccord_conn *conn;
	const char *error;		/* of an answer that failed */
	const uint32_t *qpns;
	size_t num_qpns;
};

/**
 * ibaccord_observe() - be told of the steps between events
 * @accord: The context.
 * @observer: Called for each prompt of the module, each answer and each spent QP. NULL stops that.
 * @arg: The first argument of @observer.
 *
 * This is for logs and tests. The step is valid only during the callback.
 *
 * Return: 0 on success, or -1.
 *
 * Notes: The observer runs with the context locked.
 */
int ibaccord_observe(struct ibaccord *accord,
		     void (*observer)(void *arg, const struct ibaccord_step *step), void *arg);

/* Your own pointers and QPs */

/**
 * ibaccord_set_user_data() - give an object a pointer of your own
 * @accord: The context.
 * @handle: An endpoint, a connection, a group or a route.
 * @user_data: Any value. The library never follows it.
 *
 * The pointer comes back as @user_data in every event of the handle that is returned from now on,
 * the last one too, and in the supplier's callbacks. A listener's requests and the connections of
 * a mesh start with the pointer of their endpoint, and keep it after ibaccord_unbind(). The
 * supplier's @take_back gets it as well, which may be after the last event.
 *
 * The attributes of ibaccord_bind(), ibaccord_connect(), ibaccord_accept(), ibaccord_join() and
 * ibaccord_resolve() set it too. Use those if another thread takes events, since that thread may
 * get the first event before you could make this call.
 *
 * Return: 0 on success, or -1.
 *
 * Errors:
 * * ENOENT: The handle is stale, or is not of this kind or context.
 *
 * Notes: IBACCORD_EVENT_MULTICAST_SENT has the pointer of the group that was sent to, or NULL if
 * that has ended.
 */
int ibaccord_set_user_data(struct ibaccord *accord, uint64_t handle, void *user_data);

/**
 * ibaccord_get_user_data() - get the pointer that an object carries
 * @accord: The context.
 * @handle: An endpoint, a connection, a group or a route.
 * @user_data: Where to store the pointer, which is NULL if none was set.
 *
 * See ibaccord_set_user_data().
 *
 * Return: 0 on success, or -1.
 *
 * Errors:
 * * ENOENT: The handle is stale, or is not of this kind or context.
 */
int ibaccord_get_user_data(struct ibaccord *accord, uint64_t handle, void **user_data);

/**
 * ibaccord_callback_user_data() - get the pointer that belongs to a callback's QP
 *
 * In any callback of a supplier, this gives the pointer of the object that the QP is for. For an
 * RC QP that is its connection's latest. For a UD QP it is the one that its endpoint or its first
 * group had when the QP was supplied.
 *
 * Return: The pointer. It is NULL outside a callback, in @make, and for a QP that was never
 * assigned.
 *
 * Notes: @take_back comes after the last event of the connection, so you may have freed what the
 * pointer points to.
 */
void *ibaccord_callback_user_data(void);

/**
 * ibaccord_hand_over() - lend QPs that you have made
 * @accord: The context.
 * @handle: The connection, endpoint or group that is to use them.
 * @qps: RC QPs, or UD QPs for a group or a datagram endpoint. They may be in any state.
 * @num_qps: How many there are.
 *
 * The library takes these before it asks a supplier, and moves them through their states. It never
 * destroys one, posts on it or polls its CQ, and runs no callback for it. Receives that you have
 * posted in INIT stay posted. A QP that has been beyond INIT is reset first.
 *
 * A connection takes one QP for each lane. If both sides connect at once, the side that loses the
 * crossing needs as many again, so give twice as many where that can happen. Once its own are used
 * up, a connection takes the spare QPs of its endpoint. For a request, call this before
 * ibaccord_accept(). For a connect, use @qps in its attributes. A listener that accepts all, and a
 * mesh, take the endpoint's.
 *
 * Each QP comes back in exactly one IBACCORD_EVENT_QP_RETURNED, and you must not destroy or reuse
 * it before that or ibaccord_close(). One that was not needed comes back untouched when its
 * connection is up, or when its object ends. One that was used comes back in ERR, after a rest of
 * @linger_ms.
 *
 * Return: 0 on success, or -1. After a failure the QPs are still yours, and have no event.
 *
 * Errors:
 * * ENOENT: The handle is stale, or is not of this kind or context.
 * * EINVAL: A QP has the wrong type or has been handed over already, or the handle is a route's.
 * * EMFILE: The context would hold more than 524,288 QPs of yours.
 * * EOPNOTSUPP: The context is from ibaccord_open_verbs().
 *
 * Notes: Only QPs of the connection's device are taken. ibaccord_qp() tells which one is in use.
 * The event may come after the connection's last, so it has no @user_data: use the QP's own
 * @qp_context.
 */
int ibaccord_hand_over(struct ibaccord *accord, uint64_t handle, struct ibv_qp *const *qps,
		       size_t num_qps);

/* Connections */

enum ibaccord_bind_mask {
	IBACCORD_BIND_QKEY			= 1 << 0,
	IBACCORD_BIND_USER_DATA			= 1 << 1
};

struct ibaccord_bind_attr {
	uint64_t comp_mask;		/* enum ibaccord_bind_mask */
	uint32_t profile;		/* enum ib_accord_profile */
	uint32_t flags;			/* IB_ACCORD_BIND_DATAGRAM, IB_ACCORD_BIND_REUSEPORT */
	uint32_t qkey;			/* of a datagram endpoint: librdmacm's */
	uint32_t recv_mtu;		/* RFC 4755: 2048 */
	void *user_data;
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
	IBACCORD_CONN_KEEPALIVE			= 1 << 7,
	IBACCORD_CONN_USER_DATA			= 1 << 8,
	IBACCORD_CONN_QPS			= 1 << 9	/* and num_qps */
};

struct ibaccord_accept_attr {
	uint64_t comp_mask;		/* enum ibaccord_conn_mask */
	const void *data;		/* NULL: none, or that of the connect which this serves */
	size_t data_len;
	uint8_t responder_resources;
	uint8_t initiator_depth;
	uint8_t rnr_retry_count;
	uint8_t min_rnr_timer;		/* that of the connect which this serves, or 18 */
	uint32_t keepalive_ms;		/* that of the connect which this serves, or 60,000 */
	void *user_data;		/* the one that the request has */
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
	uint64_t comp_mask;		/* enum ibaccord_conn_mask */
	uint64_t key;			/* keeps several connections of one pair apart */
	uint64_t route;			/* gives both addresses; the peer is then *:PORT */
	struct ib_accord_addr from;	/* on a wildcard endpoint */
	const void *data;
	size_t data_len;
	uint32_t flags;			/* enum ibaccord_connect_flags */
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
	void *user_data;
	struct ibv_qp *const *qps;	/* as for ibaccord_hand_over() */
	size_t num_qps;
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

/**
 * ibaccord_bind() - make an endpoint
 * @accord: The context.
 * @local: An address of this host or the wildcard, with a port. Port 0 picks a free one.
 * @attr: The wire profile and other options, or NULL.
 * @endpoint: Where to store the handle.
 *
 * An endpoint is the local end of connections. With IB_ACCORD_BIND_DATAGRAM it is for UD service
 * lookups and datagrams instead.
 *
 * With IB_ACCORD_BIND_REUSEPORT, the endpoints of one user that all set this flag share the port,
 * as with SO_REUSEPORT. The requests of one peer and key always go to the same one.
 *
 * Return: The port, or -1.
 *
 * Errors:
 * * EADDRINUSE: The port is taken.
 * * EACCES: The port is under 1024, or the profile is privileged, and the caller lacks
 *   CAP_NET_BIND_SERVICE.
 * * EADDRNOTAVAIL: The address is not one of this network namespace.
 * * EINVAL: The address or an attribute is not valid.
 * * EMFILE: The context has 262,144 objects.
 * * EDQUOT: The user has as many objects as the host allows.
 *
 * Notes: The endpoint lives in the network namespace of the calling thread.
 */
int ibaccord_bind(struct ibaccord *accord, const struct ib_accord_addr *local,
		  const struct ibaccord_bind_attr *attr, uint64_t *endpoint);

/**
 * ibaccord_listen() - take requests from peers that we have not called
 * @accord: The context.
 * @endpoint: The endpoint's handle.
 * @attr: The backlog and other options, or NULL.
 *
 * Each request comes as IBACCORD_EVENT_REQUEST, for you to accept or reject. If the attributes
 * have @accept, the library accepts them all, and the first event of each is IBACCORD_EVENT_UP. A
 * second call changes the options.
 *
 * Return: 0 on success, or -1.
 *
 * Errors:
 * * ENOENT: The handle is stale, or is not of this kind or context.
 * * EINVAL: The backlog is over 65,536, or @accept has a pointer: requests take the endpoint's.
 *
 * Notes: Two sides that both call ibaccord_connect() need not listen.
 */
int ibaccord_listen(struct ibaccord *accord, uint64_t endpoint,
		    const struct ibaccord_listen_attr *attr);

/**
 * ibaccord_unbind() - free an endpoint and its port
 * @accord: The context.
 * @endpoint: The endpoint's handle.
 *
 * The endpoint's connections are disconnected, and each still gets its last event. Their QPs are
 * in ERR when this returns. No event of the endpoint itself is returned afterwards.
 *
 * Return: 0 on success, or -1.
 *
 * Errors:
 * * ENOENT: The handle is stale, or is not of this kind or context.
 */
int ibaccord_unbind(struct ibaccord *accord, uint64_t endpoint);

/**
 * ibaccord_connect() - start to connect to a peer
 * @accord: The context.
 * @endpoint: The endpoint's handle.
 * @peer: The peer's address and port.
 * @attr: The key, the private data and other options, or NULL.
 * @conn: Where to store the handle, or NULL.
 *
 * This does not block. It works whether the peer listens, calls us too, or has yet to start.
 * IBACCORD_EVENT_UP follows, or else a last event that tells why not. On a datagram endpoint this
 * looks up a UD service, and ends in IBACCORD_EVENT_FOUND.
 *
 * One peer and key have one connection. If it exists, you get that one: it has no second
 * IBACCORD_EVENT_UP, and if you started it or have had an event of it, it keeps its @user_data. A
 * request that you have been shown counts as such a connection, and stays yours to decide.
 *
 * Return: 1 if the connection existed, 0 if it is new, or -1.
 *
 * Errors:
 * * ENOENT: The handle is stale, or is not of this kind or context.
 * * ENETUNREACH: There is no route to the peer.
 * * ENODEV: The route leaves by an interface that has no RDMA device.
 * * ELOOP: The peer is this very endpoint.
 * * EADDRINUSE: Another endpoint that shares the port holds this peer and key.
 * * EMSGSIZE: The private data does not fit. See ibaccord_room().
 * * EOPNOTSUPP: The endpoint's profile cannot carry an attribute.
 * * EINVAL: An attribute is out of range, or ibaccord_hand_over() would refuse a QP.
 * * EMFILE: The context has 262,144 objects.
 * * EDQUOT: The user has as many objects as the host allows.
 *
 * Notes: Another thread may get an event of the connection before this call returns. Use
 * @user_data to recognise it.
 */
int ibaccord_connect(struct ibaccord *accord, uint64_t endpoint, const struct ib_accord_addr *peer,
		     const struct ibaccord_connect_attr *attr, uint64_t *conn);

/**
 * ibaccord_connect_all() - start many connects in one system call
 * @accord: The context.
 * @endpoint: The endpoint's handle.
 * @items: The peers, each with its attributes or NULL. The results are stored in them.
 * @count: How many there are.
 *
 * Each item is treated as by ibaccord_connect(). One that is refused does not stop the rest.
 *
 * Return: 0 if all were started, or -1 with the errno of the first that was refused.
 *
 * Errors:
 * * ECANCELED: As the @error of an item, this means that the call failed as a whole. The other
 *   errors are those of ibaccord_connect().
 */
int ibaccord_connect_all(struct ibaccord *accord, uint64_t endpoint, struct ibaccord_item *items,
			 size_t count);

/**
 * ibaccord_set_window() - limit the requests that are unanswered at once
 * @accord: The context.
 * @requests: How many. The default is 64, and the least is 1.
 *
 * Further connects wait their turn, and take no QP until then. A request stops counting after a
 * second at most. A peer that has none unanswered always gets one, so absent peers hold up nobody.
 *
 * Return: 0 on success, or -1.
 */
int ibaccord_set_window(struct ibaccord *accord, size_t requests);

/**
 * ibaccord_accept() - agree to a request
 * @accord: The context.
 * @conn: The handle of an IBACCORD_EVENT_REQUEST.
 * @attr: The private data and other options, or NULL.
 *
 * You may answer at once, or at any time before the request's deadline. IBACCORD_EVENT_UP follows.
 * It is no error if the peer has withdrawn meanwhile: the last event tells of that.
 *
 * Return: 0 on success, or -1. After a failure the request still waits, with the pointer that it
 * had.
 *
 * Errors:
 * * ENOENT: The handle is stale, or is not of this kind or context.
 * * EBADFD: The connection has no request that waits for an answer.
 * * EMSGSIZE: The private data does not fit. See ibaccord_room().
 * * EINVAL: An attribute is out of range, or the QPs that were handed over are used up or on
 *   another device.
 * * EIO: The context has no QP to give. A supplier's own errno is passed on.
 *
 * Notes: If a call fails after it has taken a QP that you handed over, that QP comes back in its
 * event. Hand over another before you try again.
 */
int ibaccord_accept(struct ibaccord *accord, uint64_t conn,
		    const struct ibaccord_accept_attr *attr);

/**
 * ibaccord_reject() - refuse a request
 * @accord: The context.
 * @conn: The handle of an IBACCORD_EVENT_REQUEST.
 * @data: Private data for the peer, or NULL.
 * @data_len: Its length.
 *
 * The peer gets IBACCORD_EVENT_REJECTED, and we get IBACCORD_EVENT_FAILED.
 *
 * Return: 0 on success, or -1.
 *
 * Errors:
 * * ENOENT: The handle is stale, or is not of this kind or context.
 * * EBADFD: The connection has no request that waits for an answer.
 * * EMSGSIZE: The private data does not fit. See ibaccord_room().
 */
int ibaccord_reject(struct ibaccord *accord, uint64_t conn, const void *data, size_t data_len);

/**
 * ibaccord_disconnect() - cancel, refuse or disconnect
 * @accord: The context.
 * @conn: The connection's handle.
 *
 * This works in any state, and the last event follows. The QPs are in ERR when it returns, so you
 * may reuse their memory even if the peer never answers. Sends that have not completed may be
 * lost.
 *
 * Return: 0 on success, or -1.
 *
 * Errors:
 * * ENOENT: The handle is stale, or is not of this kind or context.
 *
 * Notes: If another thread takes events, it may have been given the last one just before, so
 * expect ENOENT.
 */
int ibaccord_disconnect(struct ibaccord *accord, uint64_t conn);

/**
 * ibaccord_notify() - say that data has come on an accepted QP
 * @accord: The context.
 * @conn: The connection's handle.
 *
 * If the peer's RTU message is lost, its first packet shows that the connection is up. Call this
 * when you see a completion or IBV_EVENT_COMM_EST before IBACCORD_EVENT_UP. The library also finds
 * this out by itself, after 250 ms or more.
 *
 * Return: 0 on success, or -1.
 *
 * Errors:
 * * ENOENT: The handle is stale, or is not of this kind or context.
 */
int ibaccord_notify(struct ibaccord *accord, uint64_t conn);

/**
 * ibaccord_qp() - get the QP of a connection
 * @accord: The context.
 * @conn: The connection's handle.
 * @lane: The lane, counted from 0.
 *
 * This works from IBACCORD_EVENT_UP until IBACCORD_EVENT_DOWN has been returned to any thread. You
 * may post on the QP, but leave its state to the library.
 *
 * Return: The QP, or NULL.
 *
 * Errors:
 * * EBADFD: The connection is not up, or there is no such connection.
 * * EINVAL: It has no such lane.
 * * EOPNOTSUPP: The context has only QP numbers.
 *
 * Notes: libibaccord(3) tells how long the QP stays valid if another thread takes the last event.
 */
struct ibv_qp *ibaccord_qp(struct ibaccord *accord, uint64_t conn, uint32_t lane);

/**
 * ibaccord_datagram_qp() - get the UD QP that reaches a destination
 * @accord: The context.
 * @to: The @destination of an event.
 *
 * The QP belongs to the destination's endpoint, and is ready to send. The first call obtains it.
 * Ask again after a completion with an error, since a QP that has failed is replaced.
 *
 * Return: The QP, or NULL.
 *
 * Errors:
 * * ENOENT: There is no such datagram endpoint.
 * * EOPNOTSUPP: The context has only QP numbers.
 * * EIO: The context has no QP to give. A supplier's own errno is passed on.
 *
 * Notes: A new QP has another number, so the peers must look the service up again.
 */
struct ibv_qp *ibaccord_datagram_qp(struct ibaccord *accord, const struct ibaccord_destination *to);

/**
 * ibaccord_resting() - count the spent QPs
 * @accord: The context.
 *
 * A QP that lost a crossing, or whose connection has ended, rests for @linger_ms before it is
 * given back. Until then a late message could name its number.
 *
 * Return: How many have yet to be given back, or -1.
 */
int ibaccord_resting(struct ibaccord *accord);

/**
 * ibaccord_room() - tell how much private data fits
 * @profile: An enum ib_accord_profile.
 * @lanes: How many QPs the connection has.
 * @room: Where to store the number of bytes for a connect, an accept and a reject.
 *
 * Each further lane takes some of the room.
 *
 * Return: 0 on success, or -1.
 *
 * Errors:
 * * EINVAL: There is no such profile.
 */
int ibaccord_room(uint32_t profile, uint8_t lanes, size_t room[3]);

struct ibaccord_mesh_attr {
	uint64_t comp_mask;
	/* For each connection, with a key of up to 32 bits. The deadline is for them all. */
	const struct ibaccord_connect_attr *connect;
	uint32_t window;		/* 16 connects under way at once */
	void (*progress)(void *arg, size_t rank, size_t up, size_t total);
	void *arg;
};

/**
 * ibaccord_mesh() - connect to every other rank of a job
 * @accord: The context.
 * @endpoint: An endpoint of the native profile, on the port of our own rank.
 * @rank: Our own index in @ranks.
 * @ranks: The addresses of all ranks, in the same order on each.
 * @size: How many there are.
 * @attr: Options that are the same on each rank, or NULL.
 *
 * This blocks until all connections are up, and they have no IBACCORD_EVENT_UP. Their later events
 * wait until it returns. Other threads may make calls and take other events meanwhile. After an
 * error, no connection of the mesh is left.
 *
 * The connections start with the endpoint's @user_data, and take the QPs that were handed over to
 * the endpoint.
 *
 * Return: @size pointers to the connections, with NULL for our own rank, or NULL. They are valid
 * until the same thread next calls this function on the context, or exits, or until the context is
 * closed.
 *
 * Errors:
 * * ENOENT: The handle is stale, or is not of this kind or context.
 * * EINVAL: The ranks or the attributes are not valid, or the key is in use. The attributes may
 *   have no route, pointer or QPs.
 * * EBADFD: You have been shown the request of a rank, and have not answered it.
 * * ETIMEDOUT: The deadline passed. ibaccord_error() names the ranks that are missing.
 * * ECANCELED: The context was shut down or closed, or the endpoint was unbound.
 * * EMFILE: The context has 64 meshes on their way.
 *
 * Notes: Listen on @endpoint before the peers learn its address, and no request has to be
 * repeated. In that case no other thread should take events until this call has begun, or it may
 * be shown a rank's request. The context's newest result outlives its thread.
 */
const struct ibaccord_conn *const *
ibaccord_mesh(struct ibaccord *accord, uint64_t endpoint, size_t rank,
	      const struct ib_accord_addr *ranks, size_t size,
	      const struct ibaccord_mesh_attr *attr);

/* Multicast */

#define IBACCORD_MULTICAST_QPN 0xffffff

enum ibaccord_join_mask {
	IBACCORD_JOIN_QKEY	= 1 << 0,
	IBACCORD_JOIN_TOS	= 1 << 1,
	IBACCORD_JOIN_USER_DATA	= 1 << 2
};

struct ibaccord_join_attr {
	uint64_t comp_mask;		/* enum ibaccord_join_mask */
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
	void *user_data;
};

/**
 * ibaccord_join() - start to join a multicast group
 * @accord: The context.
 * @addr: An IP group, or on InfiniBand an MGID. Its port is ignored.
 * @attr: The interface and other options, or NULL.
 * @group: Where to store the handle, or NULL.
 *
 * This does not block. IBACCORD_EVENT_JOINED or IBACCORD_EVENT_JOIN_FAILED follows. No QP receives
 * the group unless the attributes have @attach, or you call ibaccord_attach(). The module joins
 * again by itself after a change in the fabric.
 *
 * Return: 0 on success, or -1.
 *
 * Errors:
 * * ENETUNREACH: No interface is named, and there is no route to the group.
 * * ENODEV: The interface does not exist, or has no RDMA device.
 * * EPERM: The host itself needs this group, or exclusive terms were asked for without
 *   CAP_NET_ADMIN.
 * * ENOBUFS: There are too many sources.
 * * EINVAL: The address is not a group, or an attribute is not valid.
 * * EMFILE: The context has 262,144 objects.
 * * EDQUOT: The user has as many objects as the host allows.
 */
int ibaccord_join(struct ibaccord *accord, const struct ib_accord_addr *addr,
		  const struct ibaccord_join_attr *attr, uint64_t *group);

/**
 * ibaccord_join_all() - start many joins in one system call
 * @accord: The context.
 * @items: The groups. The results are stored in them, and their @attr is not read.
 * @count: How many there are.
 * @attr: The options of them all, or NULL.
 *
 * Each item is treated as by ibaccord_join(). One that is refused does not stop the rest.
 *
 * Return: 0 if all were started, or -1 with the errno of the first that was refused.
 *
 * Errors:
 * * ECANCELED: As the @error of an item, this means that the call failed as a whole. The other
 *   errors are those of ibaccord_join().
 *
 * Notes: All of them start with the same @user_data.
 */
int ibaccord_join_all(struct ibaccord *accord, struct ibaccord_item *items, size_t count,
		      const struct ibaccord_join_attr *attr);

/**
 * ibaccord_leave() - leave a group
 * @accord: The context.
 * @group: The group's handle.
 *
 * The group's QPs are detached when this returns, and the last event follows.
 *
 * Return: 0 on success, or -1.
 *
 * Errors:
 * * ENOENT: The handle is stale, or is not of this kind or context.
 */
int ibaccord_leave(struct ibaccord *accord, uint64_t group);

/**
 * ibaccord_membership() - get a group as it was last heard of
 * @accord: The context.
 * @group: The group's handle.
 *
 * The result has the MGID, the MLID, the Q_Key and the MTU.
 *
 * Return: The membership, or NULL. It is valid until the same thread next calls this function on
 * the context, or exits, or until the context is closed.
 *
 * Errors:
 * * EBADFD: The group has not been joined, or there is no such group.
 */
const struct ibaccord_group *ibaccord_membership(struct ibaccord *accord, uint64_t group);

/**
 * ibaccord_ipoib() - ask whether IPoIB receives a group
 * @accord: The context.
 * @group: The group's handle.
 *
 * This asks the module. IBACCORD_EVENT_IPOIB tells of later changes.
 *
 * Return: The enum ib_accord_ipoib_flags of this moment, which are 0 on RoCE, or -1.
 *
 * Errors:
 * * ENOENT: The handle is stale, or is not of this kind or context.
 */
int ibaccord_ipoib(struct ibaccord *accord, uint64_t group);

/**
 * ibaccord_group_qp() - get the UD QP that a group shares with others
 * @accord: The context.
 * @group: The group's handle.
 * @ud_qp: Where to store the library's handle for the QP.
 *
 * Your groups of one port, partition and Q_Key share this QP. The first call obtains it, and it is
 * given back after the last of those groups. It is ready to send. This call does not attach it.
 *
 * Return: 0 on success, or -1.
 *
 * Errors:
 * * ENOENT: The handle is stale, or is not of this kind or context.
 * * EBADFD: The group is not joined yet, or any more.
 * * EIO: The context has no QP to give. A supplier's own errno is passed on.
 */
int ibaccord_group_qp(struct ibaccord *accord, uint64_t group, uint64_t *ud_qp);

/**
 * ibaccord_new_qp() - get a further UD QP for multicast
 * @accord: The context.
 * @group: The group's handle.
 * @ud_qp: Where to store the library's handle for the QP.
 *
 * The QP is one that was handed over to the group, or else the supplier's. It is ready to send,
 * can be attached to any group of the same port, partition and Q_Key, and is held until
 * ibaccord_free_qp().
 *
 * Return: 0 on success, or -1.
 *
 * Errors:
 * * ENOENT: The handle is stale, or is not of this kind or context.
 * * EBADFD: The group is not joined yet, or any more.
 * * EIO: The context has no QP to give. A supplier's own errno is passed on.
 */
int ibaccord_new_qp(struct ibaccord *accord, uint64_t group, uint64_t *ud_qp);

/**
 * ibaccord_free_qp() - give back a QP of ibaccord_new_qp()
 * @accord: The context.
 * @ud_qp: A handle from ibaccord_group_qp() or ibaccord_new_qp().
 *
 * The QP is detached from all groups, goes to ERR, and is given back at once.
 *
 * Return: 0 on success, or -1.
 *
 * Errors:
 * * ENOENT: The handle is stale, or is not of this kind or context.
 * * EINVAL: It is a shared QP, which goes with its last group.
 */
int ibaccord_free_qp(struct ibaccord *accord, uint64_t ud_qp);

/**
 * ibaccord_ud_qp() - get the ibv_qp behind a handle for multicast
 * @accord: The context.
 * @ud_qp: A handle from ibaccord_group_qp() or ibaccord_new_qp().
 *
 * Ask again at IBACCORD_EVENT_REJOINED. The library replaces a QP that has failed, or whose P_Key
 * index or Q_Key has changed.
 *
 * Return: The QP, or NULL.
 *
 * Errors:
 * * ENOENT: The handle is stale, or is not of this kind or context.
 * * EOPNOTSUPP: The context has only QP numbers.
 *
 * Notes: A QP that is replaced is given back at once, in whichever thread takes events.
 */
struct ibv_qp *ibaccord_ud_qp(struct ibaccord *accord, uint64_t ud_qp);

/**
 * ibaccord_attach() - have a QP receive a group
 * @accord: The context.
 * @group: The group's handle.
 * @ud_qp: A handle from ibaccord_group_qp() or ibaccord_new_qp().
 *
 * The library attaches the QP again after each rejoin. A second call changes nothing.
 *
 * Return: 0 on success, or -1.
 *
 * Errors:
 * * ENOENT: The handle is stale, or is not of this kind or context.
 * * EBADFD: The group is not joined yet, or any more.
 * * EINVAL: The join is send-only, or the QP has another port, partition, Q_Key or MTU.
 * * EOPNOTSUPP: The device cannot attach QPs.
 */
int ibaccord_attach(struct ibaccord *accord, uint64_t group, uint64_t ud_qp);

/**
 * ibaccord_detach() - have a QP no longer receive a group
 * @accord: The context.
 * @group: The group's handle.
 * @ud_qp: A handle from ibaccord_group_qp() or ibaccord_new_qp().
 *
 * The membership stays. It is no error if the QP was not attached.
 *
 * Return: 0 on success, or -1.
 *
 * Errors:
 * * ENOENT: The handle is stale, or is not of this kind or context.
 */
int ibaccord_detach(struct ibaccord *accord, uint64_t group, uint64_t ud_qp);

/**
 * ibaccord_attached() - list the QPs that receive a group
 * @accord: The context.
 * @group: The group's handle.
 * @ud_qps: Where to store their handles.
 * @room: How many fit there.
 *
 * A handle that is not a group's has none.
 *
 * Return: How many there are, which may be more than @room, or -1.
 */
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

/**
 * ibaccord_udp_frame() - add the headers that IP sockets on InfiniBand expect
 * @udp: The addresses and the payload.
 * @frame: Where to store the datagram.
 * @size: The room there. The payload's length plus IBACCORD_UDP_OVERHEAD is enough.
 *
 * This puts the IPoIB, IP and UDP headers before the payload, with their checksums. It makes no
 * fragments.
 *
 * Return: The length of the frame, or -1.
 *
 * Errors:
 * * ENOSPC: The frame does not fit.
 * * EINVAL: The addresses are not IP addresses of one version.
 */
int ibaccord_udp_frame(const struct ibaccord_udp *udp, void *frame, size_t size);

/**
 * ibaccord_udp_unframe() - check and remove the headers of a UDP datagram
 * @frame: What was received, from behind the 40 bytes of the GRH.
 * @length: Its length.
 * @udp: Where to store the addresses. Its @data then points into @frame.
 *
 * This is the reverse of ibaccord_udp_frame().
 *
 * Return: 0 on success, or -1.
 *
 * Errors:
 * * EBADMSG: The frame is not a whole, intact UDP datagram.
 */
int ibaccord_udp_unframe(const void *frame, size_t length, struct ibaccord_udp *udp);

/* Data on the library's own QPs */

/**
 * ibaccord_send() - send a message on a connection
 * @accord: The context.
 * @conn: The connection's handle.
 * @lane: The lane, counted from 0.
 * @data: The message, which is copied.
 * @length: Its length.
 *
 * The peer gets IBACCORD_EVENT_MESSAGE. We get IBACCORD_EVENT_SENT once its device has
 * acknowledged the message.
 *
 * Return: 0 on success, or -1.
 *
 * Errors:
 * * EAGAIN: The send queue is full. Take some events, and try again.
 * * EBADFD: The connection is not up.
 * * EINVAL: It has no such lane.
 * * EMSGSIZE: The message is longer than the context's @message_size.
 * * EOPNOTSUPP: The context is not from ibaccord_open_verbs().
 */
int ibaccord_send(struct ibaccord *accord, uint64_t conn, uint32_t lane, const void *data,
		  size_t length);

/**
 * ibaccord_send_to() - send a datagram
 * @accord: The context.
 * @to: The @destination of an event.
 * @data: The payload, which is copied.
 * @length: Its length.
 *
 * The peer gets IBACCORD_EVENT_DATAGRAM, unless the datagram is lost. No event follows on our
 * side.
 *
 * Return: 0 on success, or -1.
 *
 * Errors:
 * * EAGAIN: The send queue is full. Take some events, and try again.
 * * ENOENT: There is no such datagram endpoint.
 * * EMSGSIZE: The payload is longer than the MTU or the context's @message_size.
 * * EOPNOTSUPP: The context is not from ibaccord_open_verbs().
 */
int ibaccord_send_to(struct ibaccord *accord, const struct ibaccord_destination *to,
		     const void *data, size_t length);

/**
 * ibaccord_multicast() - send a datagram to a group
 * @accord: The context.
 * @group: The group's handle.
 * @data: The payload, which is copied.
 * @length: Its length.
 *
 * It leaves by the QP of ibaccord_group_qp(), and IBACCORD_EVENT_MULTICAST_SENT follows.
 *
 * Return: 0 on success, or -1.
 *
 * Errors:
 * * EAGAIN: The send queue is full. Take some events, and try again.
 * * ENOENT: The handle is stale, or is not of this kind or context.
 * * EBADFD: The group is not joined yet, or any more.
 * * EMSGSIZE: The payload is longer than the MTU or the context's @message_size.
 * * EOPNOTSUPP: The context is not from ibaccord_open_verbs().
 *
 * Notes: IP sockets on InfiniBand receive only what ibaccord_udp_frame() has framed.
 */
int ibaccord_multicast(struct ibaccord *accord, uint64_t group, const void *data, size_t length);

/* Routes */

enum ibaccord_resolve_mask {
	IBACCORD_RESOLVE_TOS		= 1 << 0,
	IBACCORD_RESOLVE_USER_DATA	= 1 << 1
};

struct ibaccord_resolve_attr {
	uint64_t comp_mask;		/* enum ibaccord_resolve_mask */
	struct ib_accord_addr from;
	uint32_t flags;			/* enum ib_accord_resolve_flags */
	uint32_t deadline_ms;		/* 60,000 */
	uint8_t tos;
	void *user_data;
};

/**
 * ibaccord_resolve() - start to find the path to a host
 * @accord: The context.
 * @peer: The host. Its port is ignored.
 * @attr: The source address and other options, or NULL.
 * @route: Where to store the handle, or NULL.
 *
 * This does not block. IBACCORD_EVENT_RESOLVED follows, with the device, the GIDs and the
 * link-layer addresses, or else IBACCORD_EVENT_UNRESOLVED with the stage that failed. A resolved
 * route is watched until you close it or something changes, and then ends in IBACCORD_EVENT_STALE.
 *
 * Return: 0 on success, or -1.
 *
 * Errors:
 * * EINVAL: The address or an attribute is not valid.
 * * EMFILE: The context has 262,144 objects.
 * * EDQUOT: The user has as many objects as the host allows.
 */
int ibaccord_resolve(struct ibaccord *accord, const struct ib_accord_addr *peer,
		     const struct ibaccord_resolve_attr *attr, uint64_t *route);

/**
 * ibaccord_resolve_all() - start many resolutions in one system call
 * @accord: The context.
 * @items: The hosts. The results are stored in them, and their @attr is not read.
 * @count: How many there are.
 * @attr: The options of them all, or NULL.
 *
 * Each item is treated as by ibaccord_resolve(). One that is refused does not stop the rest.
 *
 * Return: 0 if all were started, or -1 with the errno of the first that was refused.
 *
 * Errors:
 * * ECANCELED: As the @error of an item, this means that the call failed as a whole. The other
 *   errors are those of ibaccord_resolve().
 *
 * Notes: All of them start with the same @user_data.
 */
int ibaccord_resolve_all(struct ibaccord *accord, struct ibaccord_item *items, size_t count,
			 const struct ibaccord_resolve_attr *attr);

/**
 * ibaccord_close_route() - stop resolving or watching a route
 * @accord: The context.
 * @route: The route's handle.
 *
 * The last event follows. Connections and groups that were made from the route live on.
 *
 * Return: 0 on success, or -1.
 *
 * Errors:
 * * ENOENT: The handle is stale, or is not of this kind or context.
 */
int ibaccord_close_route(struct ibaccord *accord, uint64_t route);

/* Diagnosis */

struct ibaccord_gid {
	uint8_t gid[16];
	char netdev[16];		/* on RoCE; perhaps of another namespace */
	uint32_t index;
	uint32_t type;			/* enum ib_accord_gid_type */
};

/**
 * ibaccord_ports() - list the RDMA ports
 * @accord: The context.
 * @ports: Where to store them.
 * @room: How many fit there.
 *
 * Each has its device's name and index, its link layer and its state.
 *
 * Return: How many there are, which may be more than @room, or -1.
 *
 * Notes: This is also a macro, which calls ibaccord_ports_sized() with the item size that your
 * program was built with.
 */
int ibaccord_ports(struct ibaccord *accord, struct ib_accord_port *ports, size_t room);

/**
 * ibaccord_gids() - list the GIDs of a port
 * @accord: The context.
 * @device: The device's index, as from ibv_get_device_index().
 * @port_num: The port.
 * @gids: Where to store them.
 * @room: How many fit there.
 *
 * Empty entries of the table are left out.
 *
 * Return: How many there are, which may be more than @room, or -1.
 *
 * Errors:
 * * ENODEV: There is no such device or port.
 *
 * Notes: This is also a macro, which calls ibaccord_gids_sized() with the item size that your
 * program was built with.
 */
int ibaccord_gids(struct ibaccord *accord, uint32_t device, uint8_t port_num,
		  struct ibaccord_gid *gids, size_t room);

/**
 * ibaccord_counters() - read the module's counters
 * @accord: The context.
 * @counters: Where to store them, in the order of enum ib_accord_counter.
 * @room: How many fit there.
 *
 * They count for all users of the module.
 *
 * Return: How many there are, which may be more than @room, or -1.
 */
int ibaccord_counters(struct ibaccord *accord, uint64_t *counters, size_t room);

/**
 * ibaccord_objects() - list endpoints, connections, groups and routes
 * @accord: The context.
 * @objects: Where to store them.
 * @room: How many fit there.
 *
 * The list has the objects of all our user's processes in this network namespace. With
 * CAP_NET_ADMIN it has everyone's.
 *
 * Return: How many there are, which may be more than @room, or -1.
 *
 * Notes: This is also a macro, which calls ibaccord_objects_sized() with the item size that your
 * program was built with.
 */
int ibaccord_objects(struct ibaccord *accord, struct ib_accord_info *objects, size_t room);

/**
 * ibaccord_monitor() - ask for an event at each change of an object
 * @accord: The context.
 *
 * From now on IBACCORD_EVENT_STATE tells of each change to the objects that ibaccord_objects()
 * lists. If you fall behind, @missed in the next event says how many were dropped.
 *
 * Return: 0 on success, or -1.
 *
 * Errors:
 * * EMFILE: The user has 32 monitors.
 */
int ibaccord_monitor(struct ibaccord *accord);

/**
 * ibaccord_ports_sized() - list the RDMA ports, in items of a given size
 * @accord: The context.
 * @ports: Where to store them.
 * @room: How many fit there.
 * @size: The size of one item.
 *
 * This is what the macro ibaccord_ports() calls. Each item is cut, or filled up with zeros, to
 * @size bytes, so that the structure can grow in later releases.
 *
 * Return: How many there are, which may be more than @room, or -1.
 *
 * Errors:
 * * EINVAL: The size is 0.
 */
int ibaccord_ports_sized(struct ibaccord *accord, struct ib_accord_port *ports, size_t room,
			 size_t size);

/**
 * ibaccord_gids_sized() - list the GIDs of a port, in items of a given size
 * @accord: The context.
 * @device: The device's index, as from ibv_get_device_index().
 * @port_num: The port.
 * @gids: Where to store them.
 * @room: How many fit there.
 * @size: The size of one item.
 *
 * This is what the macro ibaccord_gids() calls. Each item is cut, or filled up with zeros, to
 * @size bytes, so that the structure can grow in later releases.
 *
 * Return: How many there are, which may be more than @room, or -1.
 *
 * Errors:
 * * ENODEV: There is no such device or port.
 * * EINVAL: The size is 0.
 */
int ibaccord_gids_sized(struct ibaccord *accord, uint32_t device, uint8_t port_num,
			struct ibaccord_gid *gids, size_t room, size_t size);

/**
 * ibaccord_objects_sized() - list objects, in items of a given size
 * @accord: The context.
 * @objects: Where to store them.
 * @room: How many fit there.
 * @size: The size of one item.
 *
 * This is what the macro ibaccord_objects() calls. Each item is cut, or filled up with zeros, to
 * @size bytes, so that the structure can grow in later releases.
 *
 * Return: How many there are, which may be more than @room, or -1.
 *
 * Errors:
 * * EINVAL: The size is 0.
 */
int ibaccord_objects_sized(struct ibaccord *accord, struct ib_accord_info *objects, size_t room,
			   size_t size);

/* These pass the sizes that your program was built with. */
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
