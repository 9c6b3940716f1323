/* SPDX-License-Identifier: GPL-2.0 */
/*
 * ib_accord for other modules: RC connections that either side, or both, may open.
 *
 * In the native profile, an endpoint has at most one connection for each peer address, peer port and
 * key, whoever calls and whenever. Its peers may be modules or programs. The caller makes the QPs,
 * and ib_accord takes them through their states. samples/accord_echo is a whole example.
 *
 * Calls. All may sleep, so none may be made from an interrupt, a softirq or under a spinlock. Do not
 * hold the RTNL. Any number of threads may call at once. A connection is named by a handle, which
 * is never 0; a call with one that has ended fails with -ENOENT, and does no harm.
 *
 * Callbacks. All run in process context and may sleep. Those of one endpoint run one at a time:
 * in a worker, in the task that removes a device, or in ib_accord_unbind(). A slow one delays only
 * its own endpoint, and the removal of a device. A callback may call ib_accord_listen(),
 * ib_accord_connect(), ib_accord_accept(), ib_accord_reject() and ib_accord_close(), and any verb.
 * It must not call ib_accord_unbind(), register or unregister a device or an ib_client, or wait
 * for a task that does. No callback runs inside any other call, so those may be made under a
 * mutex that the callbacks take.
 */
#ifndef IB_ACCORD_KERNEL_H
#define IB_ACCORD_KERNEL_H

#include <linux/in.h>
#include <linux/in6.h>
#include <net/ipv6.h>
#include <rdma/ib_verbs.h>
#include <uapi/rdma/ib_accord.h>

struct ib_accord_endpoint;

/**
 * struct ib_accord_conn - a connection, as it is during one callback
 * @handle: names it in calls
 * @context: the caller's own pointer: that of the connect, or else NULL. Any callback may set it.
 * @key: keeps several connections of one pair apart
 * @other: in @down, if not 0: the peer turned out to have this connection with us already, which
 *	serves the connect instead. If no callback has named it yet, its @up or @down is to come.
 * @local: our address and port
 * @peer: the peer's
 * @device: where its QPs are; in @create_qp, @request and @up
 * @port_num: the port of that device
 * @flags: IB_ACCORD_CONN_F_ACTIVE and IB_ACCORD_CONN_F_CROSSED
 * @qps: in @up, and in the @down that follows that: the QP of each lane
 * @lanes: how many QPs it has. The side whose request is used chooses that.
 * @data: the peer's private data: in @request, in @up, and in @down after the peer's reject
 * @data_len: its length
 * @cause: in @down: an enum ib_accord_cause, or 0 with @other
 * @error: in @down: the negative errno of a callback or a verb that failed, or else that of @cause
 *
 * The structure and @data are valid until the callback returns.
 */
struct ib_accord_conn {
	u64 handle;
	void *context;
	u64 key;
	u64 other;
	struct ib_accord_addr local;
	struct ib_accord_addr peer;
	struct ib_device *device;
	u32 port_num;
	u32 flags;
	struct ib_qp *qps[IB_ACCORD_MAX_LANES];
	u32 lanes;
	const void *data;
	size_t data_len;
	u16 cause;
	int error;
};

/**
 * struct ib_accord_ops - an endpoint's callbacks, which get the @arg of ib_accord_bind()
 * @name: by which `ibaccord show` names the owner; KBUILD_MODNAME will do
 * @create_qp: makes a new RC QP on conn->device, or returns an ERR_PTR(), which ends the connection.
 *	It is called for each lane, and again for each further exchange: the loser of a crossing must
 *	accept with other QPs than it offered. @up says which are in use.
 * @post_receives: the QP is in INIT, and the peer may send once this has returned 0. A receive may
 *	complete before @up, and the QP can then send already. An errno ends the connection. Optional.
 * @destroy_qp: the QP is in ERR, and is the caller's again. This comes some seconds after the QP's
 *	last use, and after any @down that names it, since a late message may still have its number.
 *	One that could not be put in INIT comes at once, in RESET, and without @post_receives.
 * @request: a peer asks a listening endpoint. Call ib_accord_accept() or ib_accord_reject(), now or
 *	within 60 seconds. Without this callback, every request is accepted.
 * @up: the QPs are in RTS, and the peer's are ready to receive. Optional.
 * @down: the connection has ended, whether or not it was up, and its QPs are in ERR. Each handle
 *	that a call or a callback has given gets this once, and last. Optional.
 * @release_device: the endpoint has given back all its QPs on a device, which is being removed, or
 *	else the endpoint is. Free what @create_qp made there, such as a PD. A caller needs no
 *	ib_client: the remove() of one would come too early, while its QPs are still in use. Optional.
 */
struct ib_accord_ops {
	const char *name;
	struct ib_qp *(*create_qp)(void *arg, struct ib_accord_conn *conn);
	int (*post_receives)(void *arg, struct ib_qp *qp);
	void (*destroy_qp)(void *arg, struct ib_qp *qp);
	void (*request)(void *arg, struct ib_accord_conn *conn);
	void (*up)(void *arg, struct ib_accord_conn *conn);
	void (*down)(void *arg, struct ib_accord_conn *conn);
	void (*release_device)(void *arg, struct ib_device *device);
};

/**
 * struct ib_accord_connect_attr - the options of a connect; zeros give the defaults
 * @context: for struct ib_accord_conn
 * @key: keeps several connections of one pair apart; both sides give the same
 * @data: private data, which the peer gets whichever side's request is used
 * @data_len: its length: up to 64 bytes with one lane, in the native profile
 * @flags: enum ib_accord_connect_flags
 * @lanes: how many QPs: 1 by default, up to IB_ACCORD_MAX_LANES
 * @deadline_ms: when to give up: 60,000 by default
 * @keepalive_ms: how long the peer's host may be silent: 60,000 by default, or U32_MAX for ever
 */
struct ib_accord_connect_attr {
	void *context;
	u64 key;
	const void *data;
	size_t data_len;
	u32 flags;
	u32 lanes;
	u32 deadline_ms;
	u32 keepalive_ms;
};

/**
 * ib_accord_bind - take a port, on one address or on all
 * @net: the network namespace, which the endpoint holds until it is unbound
 * @local: the address and port. If the port is 0, a free one is stored there.
 * @profile: the wire format, an enum ib_accord_profile
 * @ops: the callbacks, which are copied
 * @arg: their first argument
 *
 * The endpoint belongs to root, and needs no capability of the calling task, except that rdma_cm
 * checks that task for a port under 1024 in its profile. No callback runs before the endpoint
 * listens or connects.
 *
 * Return: the endpoint, or an ERR_PTR() such as -EADDRINUSE or -EADDRNOTAVAIL.
 */
struct ib_accord_endpoint *ib_accord_bind(struct net *net, struct ib_accord_addr *local,
					  u32 profile, const struct ib_accord_ops *ops, void *arg);

/**
 * ib_accord_unbind - end an endpoint's connections, and free it
 * @endpoint: the endpoint
 *
 * The remaining @down, @destroy_qp and @release_device callbacks run inside this call, and none
 * runs after it. Calls meanwhile do nothing, or fail with -ENOENT. The endpoint is freed after the
 * last callback, so other tasks must have left their calls by then: a completion handler has, if
 * @destroy_qp frees its CQ. Do not hold a lock that the callbacks take. Peers are told even after
 * the caller's module has gone.
 */
void ib_accord_unbind(struct ib_accord_endpoint *endpoint);

/**
 * ib_accord_listen - take requests from peers that we have not called
 * @endpoint: the endpoint
 * @backlog: how many may wait for a decision, up to IB_ACCORD_MAX_BACKLOG; 0 stops listening
 *
 * Return: 0, or a negative errno.
 */
int ib_accord_listen(struct ib_accord_endpoint *endpoint, u32 backlog);

/**
 * ib_accord_connect - start to connect, whether the peer listens, calls us too or has yet to start
 * @endpoint: the endpoint
 * @peer: the peer's address and port
 * @attr: the options, or NULL
 * @handle: where to store the connection's handle, or NULL. Its callbacks may come before that.
 *
 * Return: 0 for a new connection, which ends in @down. 1 if the caller knows of a connection to
 * this peer with this key already, which keeps its context, and if it is a request stays the
 * caller's to decide. Or a negative errno, such as -ENETUNREACH, and then no callback follows.
 */
int ib_accord_connect(struct ib_accord_endpoint *endpoint, const struct ib_accord_addr *peer,
		      const struct ib_accord_connect_attr *attr, u64 *handle);

/**
 * ib_accord_accept - agree to a request; @create_qp follows, and then @up or @down
 * @endpoint: the endpoint
 * @handle: as @request gave it
 * @data: private data for the peer
 * @data_len: its length: up to 192 bytes with one lane, in the native profile
 *
 * Return: 0; or -EMSGSIZE or -ENOMEM, and the request still waits; or -EBADFD if none does.
 */
int ib_accord_accept(struct ib_accord_endpoint *endpoint, u64 handle, const void *data,
		     size_t data_len);

/**
 * ib_accord_reject - refuse a request; @down follows
 * @endpoint: the endpoint
 * @handle: as @request gave it
 * @data: private data for the peer
 * @data_len: its length: up to 144 bytes, in the native profile
 *
 * Return: 0; or -EMSGSIZE, and the request still waits; or -EBADFD if none does.
 */
int ib_accord_reject(struct ib_accord_endpoint *endpoint, u64 handle, const void *data,
		     size_t data_len);

/**
 * ib_accord_close - cancel, refuse or disconnect; @down follows
 * @endpoint: the endpoint
 * @handle: the connection, whose QPs are in ERR when this returns
 *
 * Return: 0, or -ENOENT.
 */
int ib_accord_close(struct ib_accord_endpoint *endpoint, u64 handle);

/**
 * ib_accord_addr_from_sockaddr - convert an IP address and port
 * @addr: the result
 * @from: a struct sockaddr_in or a struct sockaddr_in6
 *
 * Return: 0, or -EAFNOSUPPORT.
 */
static inline int ib_accord_addr_from_sockaddr(struct ib_accord_addr *addr,
					       const struct sockaddr *from)
{
	const struct sockaddr_in6 *ipv6 = (const struct sockaddr_in6 *)from;
	const struct sockaddr_in *ipv4 = (const struct sockaddr_in *)from;

	*addr = (struct ib_accord_addr){ .family = IB_ACCORD_FAMILY_IP };
	switch (from->sa_family) {
	case AF_INET:
		ipv6_addr_set_v4mapped(ipv4->sin_addr.s_addr, (struct in6_addr *)addr->addr);
		addr->port = ntohs(ipv4->sin_port);
		return 0;
	case AF_INET6:
		memcpy(addr->addr, &ipv6->sin6_addr, sizeof(addr->addr));
		addr->port = ntohs(ipv6->sin6_port);
		addr->ifindex = ipv6->sin6_scope_id;
		return 0;
	default:
		return -EAFNOSUPPORT;
	}
}

#endif /* IB_ACCORD_KERNEL_H */
