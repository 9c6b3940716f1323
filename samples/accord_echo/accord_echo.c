// SPDX-License-Identifier: GPL-2.0
/*
 * Echoes every message on its RDMA connections: an example of <rdma/ib_accord_kernel.h>.
 *
 *	modprobe accord_echo port=7000
 *
 * listens in the loader's network namespace. To have it call a peer's port of that number too:
 *
 *	echo 192.0.2.2 >/sys/module/accord_echo/parameters/connect
 *
 * It calls from the writer's namespace, and listens there from then on.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/inet.h>
#include <linux/module.h>
#include <linux/nsproxy.h>
#include <rdma/ib_accord_kernel.h>

#define DEPTH		16
#define MESSAGE_SIZE	4096

struct echo_server {
	struct list_head list;
	struct net *net;
	struct ib_accord_endpoint *endpoint;
	struct xarray pds;	/* by device index; only callbacks use it, so it needs no lock */
};

/* A buffer is received into, sent from, and posted again. */
struct echo_buffer {
	struct ib_cqe cqe;
	struct ib_sge sge;
	void *data;
};

struct echo_queue {
	struct echo_server *server;
	u64 conn;
	struct ib_cq *cq;
	struct ib_qp *qp;
	struct echo_buffer buffers[DEPTH];
};

static ushort port = 7000;
module_param(port, ushort, 0444);
MODULE_PARM_DESC(port, "The port to listen on, and to call");

/* Under kernel_param_lock(). It is empty while the module is not ready for calls. */
static LIST_HEAD(echo_servers);

static int echo_post_recv(struct echo_queue *queue, struct echo_buffer *buffer)
{
	struct ib_recv_wr wr = { .wr_cqe = &buffer->cqe, .sg_list = &buffer->sge, .num_sge = 1 };

	buffer->sge.length = MESSAGE_SIZE;
	return ib_post_recv(queue->qp, &wr, NULL);
}

/* The CQ is polled in a worker, so this may sleep, as ib_accord_close() does. */
static void echo_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct echo_buffer *buffer = container_of(wc->wr_cqe, struct echo_buffer, cqe);
	struct echo_queue *queue = cq->cq_context;
	struct ib_send_wr wr = { .wr_cqe = &buffer->cqe, .sg_list = &buffer->sge,
				 .opcode = IB_WR_SEND };
	int err = -EIO;

	if (wc->status == IB_WC_WR_FLUSH_ERR)
		return;
	if (wc->status == IB_WC_SUCCESS && wc->opcode == IB_WC_RECV) {
		buffer->sge.length = wc->byte_len;
		wr.num_sge = !!wc->byte_len;
		err = ib_post_send(queue->qp, &wr, NULL);
	} else if (wc->status == IB_WC_SUCCESS) {
		err = echo_post_recv(queue, buffer);
	}
	if (err)
		ib_accord_close(queue->server->endpoint, queue->conn);
}

static struct ib_pd *echo_pd(struct echo_server *server, struct ib_device *device)
{
	struct ib_pd *pd = xa_load(&server->pds, device->index);

	if (pd)
		return pd;
	pd = ib_alloc_pd(device, 0);
	if (!IS_ERR(pd) && xa_insert(&server->pds, device->index, pd, GFP_KERNEL)) {
		ib_dealloc_pd(pd);
		return ERR_PTR(-ENOMEM);
	}
	return pd;
}

static void echo_release_device(void *arg, struct ib_device *device)
{
	struct ib_pd *pd = xa_erase(&((struct echo_server *)arg)->pds, device->index);

	if (pd)
		ib_dealloc_pd(pd);
}

static struct ib_qp *echo_create_qp(void *arg, struct ib_accord_conn *conn)
{
	struct echo_queue *queue __free(kfree) = kzalloc_obj(*queue);
	struct ib_pd *pd = echo_pd(arg, conn->device);
	/* One more of each, for ib_drain_qp(). */
	struct ib_qp_init_attr attr = {
		.qp_type = IB_QPT_RC,
		.sq_sig_type = IB_SIGNAL_ALL_WR,
		.cap = { .max_send_wr = DEPTH + 1, .max_send_sge = 1,
			 .max_recv_wr = DEPTH + 1, .max_recv_sge = 1 },
		.qp_context = queue,
	};

	if (!queue || IS_ERR(pd))
		return queue ? ERR_CAST(pd) : ERR_PTR(-ENOMEM);
	queue->server = arg;
	queue->conn = conn->handle;
	queue->cq = ib_alloc_cq_any(conn->device, queue, 2 * (DEPTH + 1), IB_POLL_WORKQUEUE);
	if (IS_ERR(queue->cq))
		return ERR_CAST(queue->cq);
	attr.send_cq = queue->cq;
	attr.recv_cq = queue->cq;
	queue->qp = ib_create_qp(pd, &attr);
	if (IS_ERR(queue->qp)) {
		ib_free_cq(queue->cq);
		return queue->qp;
	}
	return no_free_ptr(queue)->qp;
}

static int echo_post_receives(void *arg, struct ib_qp *qp)
{
	struct echo_queue *queue = qp->qp_context;
	int err = 0;

	for (struct echo_buffer *it = queue->buffers; !err && it < queue->buffers + DEPTH; it++) {
		void *data __free(kfree) = kmalloc(MESSAGE_SIZE, GFP_KERNEL);

		if (!data)
			return -ENOMEM;
		it->sge.addr = ib_dma_map_single(qp->device, data, MESSAGE_SIZE, DMA_BIDIRECTIONAL);
		if (ib_dma_mapping_error(qp->device, it->sge.addr))
			return -ENOMEM;
		it->data = no_free_ptr(data);
		it->sge.lkey = qp->pd->local_dma_lkey;
		it->cqe.done = echo_done;
		err = echo_post_recv(queue, it);
	}
	return err;
}

static void echo_destroy_qp(void *arg, struct ib_qp *qp)
{
	struct echo_queue *queue = qp->qp_context;
	struct ib_device *device = qp->device;

	if (queue->buffers[0].data)
		ib_drain_qp(qp);
	ib_destroy_qp(qp);
	ib_free_cq(queue->cq);
	for (struct echo_buffer *it = queue->buffers; it < queue->buffers + DEPTH && it->data; it++) {
		ib_dma_unmap_single(device, it->sge.addr, MESSAGE_SIZE, DMA_BIDIRECTIONAL);
		kfree(it->data);
	}
	kfree(queue);
}

static void echo_up(void *arg, struct ib_accord_conn *conn)
{
	pr_debug("%pI6c is up on QP %u\n", conn->peer.addr, conn->qps[0]->qp_num);
}

static void echo_down(void *arg, struct ib_accord_conn *conn)
{
	pr_debug("%pI6c is down, with cause %u\n", conn->peer.addr, conn->cause);
}

/* With no .request, every peer is accepted. */
static const struct ib_accord_ops echo_ops = {
	.name = KBUILD_MODNAME,
	.create_qp = echo_create_qp,
	.post_receives = echo_post_receives,
	.destroy_qp = echo_destroy_qp,
	.up = echo_up,
	.down = echo_down,
	.release_device = echo_release_device,
};

/* The server of the calling task's namespace, which is started if there is none. */
static struct echo_server *echo_server(void)
{
	struct ib_accord_addr local = { .family = IB_ACCORD_FAMILY_ANY, .port = port };
	struct echo_server *server;
	int err;

	list_for_each_entry(server, &echo_servers, list)
		if (net_eq(server->net, current->nsproxy->net_ns))
			return server;
	server = kzalloc_obj(*server);
	if (!server)
		return ERR_PTR(-ENOMEM);
	server->net = current->nsproxy->net_ns;
	xa_init(&server->pds);
	server->endpoint = ib_accord_bind(server->net, &local, IB_ACCORD_PROFILE_NATIVE, &echo_ops,
					  server);
	err = PTR_ERR_OR_ZERO(server->endpoint) ?: ib_accord_listen(server->endpoint, 1024);
	if (err) {
		if (!IS_ERR(server->endpoint))
			ib_accord_unbind(server->endpoint);
		kfree(server);
		return ERR_PTR(err);
	}
	port = local.port;
	list_add(&server->list, &echo_servers);
	return server;
}

static int echo_connect(const char *text, const struct kernel_param *param)
{
	struct sockaddr_storage sockaddr = {};
	struct echo_server *server;
	struct ib_accord_addr peer;
	char host[64];
	int err;

	if (list_empty(&echo_servers))
		return -EBUSY;
	if (strscpy(host, text) < 0)
		return -EINVAL;
	err = inet_pton_with_scope(current->nsproxy->net_ns, AF_UNSPEC, strim(host), NULL, &sockaddr) ?:
	      ib_accord_addr_from_sockaddr(&peer, (struct sockaddr *)&sockaddr);
	if (err)
		return err;
	server = echo_server();
	if (IS_ERR(server))
		return PTR_ERR(server);
	peer.port = port;
	return min(0, ib_accord_connect(server->endpoint, &peer, NULL, NULL));
}
module_param_call(connect, echo_connect, NULL, NULL, 0200);
MODULE_PARM_DESC(connect, "Once the module is loaded: an IP address to call");

static int __init echo_init(void)
{
	int err;

	kernel_param_lock(THIS_MODULE);
	err = PTR_ERR_OR_ZERO(echo_server());
	kernel_param_unlock(THIS_MODULE);
	return err;
}
module_init(echo_init);

static void __exit echo_exit(void)
{
	struct echo_server *server, *next;

	kernel_param_lock(THIS_MODULE);
	list_for_each_entry_safe(server, next, &echo_servers, list) {
		ib_accord_unbind(server->endpoint);
		list_del(&server->list);
		kfree(server);
	}
	kernel_param_unlock(THIS_MODULE);
}
module_exit(echo_exit);

MODULE_DESCRIPTION("Echo server on ib_accord's kernel API");
MODULE_LICENSE("GPL");
