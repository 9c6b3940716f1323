// SPDX-License-Identifier: GPL-2.0
/*
 * Tests the calls and callbacks of <rdma/ib_accord_kernel.h> while it is loaded, between two
 * endpoints on the loader's address 192.0.2.1. It fails to load if a check fails, and logs which.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/module.h>
#include <linux/nsproxy.h>
#include <rdma/ib_accord_kernel.h>

static char *test = "";
module_param(test, charp, 0);
static uint profile;
module_param(profile, uint, 0);

/* A callback's connection, with a copy of its data. */
struct seen {
	atomic_t count;
	struct ib_accord_conn conn;
	char data[IB_ACCORD_MAX_DATA];
	enum ib_qp_state state;
};

struct side {
	struct ib_accord_endpoint *endpoint;
	struct ib_accord_addr addr;
	struct ib_pd *pd;
	struct ib_cq *cq;
	struct seen request, up, down;
	atomic_t qps;
	int made, releases, create_error, post_error, redial_result;
	bool redials;
};

static struct side client, server;
static DECLARE_WAIT_QUEUE_HEAD(news);
static bool failed;

#define CHECK(condition) do { \
	if (!(condition)) { \
		pr_err("line %d: %s\n", __LINE__, #condition); \
		failed = true; \
	} \
} while (0)

#define AWAIT(counter, value) \
	CHECK(!failed && wait_event_timeout(news, atomic_read_acquire(counter) == (value), 60 * HZ))

static enum ib_qp_state state_of(struct ib_qp *qp)
{
	struct ib_qp_init_attr init;
	struct ib_qp_attr attr;

	return !qp || ib_query_qp(qp, &attr, IB_QP_STATE, &init) ? IB_QPS_RESET : attr.qp_state;
}

static void see(struct seen *seen, const struct ib_accord_conn *conn)
{
	might_sleep();
	seen->conn = *conn;
	seen->state = state_of(conn->qps[0]);
	memcpy_and_pad(seen->data, sizeof(seen->data), conn->data, conn->data_len, 0);
	atomic_inc_return_release(&seen->count);
	wake_up(&news);
}

static struct ib_qp *create_qp(void *arg, struct ib_accord_conn *conn)
{
	struct ib_qp_init_attr attr = { .qp_type = IB_QPT_RC, .cap = { 1, 1, 1, 1 } };
	struct side *side = arg;
	struct ib_qp *qp;

	if (side->create_error)
		return ERR_PTR(side->create_error);
	side->pd = side->pd ?: ib_alloc_pd(conn->device, 0);
	side->cq = side->cq ?: ib_alloc_cq_any(conn->device, NULL, 16, IB_POLL_DIRECT);
	if (IS_ERR(side->pd) || IS_ERR(side->cq))
		return ERR_PTR(-ENOMEM);
	attr.send_cq = side->cq;
	attr.recv_cq = side->cq;
	qp = ib_create_qp(side->pd, &attr);
	atomic_add(!IS_ERR(qp), &side->qps);
	side->made++;
	return qp;
}

static int post_receives(void *arg, struct ib_qp *qp)
{
	CHECK(state_of(qp) == IB_QPS_INIT);
	return ((struct side *)arg)->post_error;
}

static void destroy_qp(void *arg, struct ib_qp *qp)
{
	CHECK(state_of(qp) == IB_QPS_ERR);
	ib_destroy_qp(qp);
	atomic_dec_return_release(&((struct side *)arg)->qps);
	wake_up(&news);
}

static void on_request(void *arg, struct ib_accord_conn *conn)
{
	CHECK(!conn->context && conn->device);
	conn->context = arg;
	see(&((struct side *)arg)->request, conn);
}

static void on_up(void *arg, struct ib_accord_conn *conn)
{
	see(&((struct side *)arg)->up, conn);
}

static void on_down(void *arg, struct ib_accord_conn *conn)
{
	struct side *side = arg;

	if (side->redials)
		side->redial_result = ib_accord_connect(side->endpoint, &conn->peer, NULL, NULL);
	see(&side->down, conn);
}

static void release_device(void *arg, struct ib_device *device)
{
	struct side *side = arg;

	CHECK(!atomic_read(&side->qps));
	if (!IS_ERR_OR_NULL(side->cq))
		ib_free_cq(side->cq);
	if (!IS_ERR_OR_NULL(side->pd))
		ib_dealloc_pd(side->pd);
	side->releases++;
}

static const struct ib_accord_ops ops = {
	.name = KBUILD_MODNAME,
	.create_qp = create_qp,
	.post_receives = post_receives,
	.destroy_qp = destroy_qp,
	.request = on_request,
	.up = on_up,
	.down = on_down,
	.release_device = release_device,
};

static void bind_side(struct side *side)
{
	struct sockaddr_in local = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(0xc0000201) };

	ib_accord_addr_from_sockaddr(&side->addr, (struct sockaddr *)&local);
	side->endpoint = ib_accord_bind(current->nsproxy->net_ns, &side->addr, profile, &ops, side);
	CHECK(!IS_ERR(side->endpoint) && side->addr.port);
}

static void unbind_side(struct side *side)
{
	if (!IS_ERR_OR_NULL(side->endpoint))
		ib_accord_unbind(side->endpoint);
	side->endpoint = NULL;
	CHECK(!atomic_read(&side->qps) && side->releases <= 1 && (side->releases || !side->pd));
}

/* Returns the client's handle, once the server has been asked. */
static u64 ask(u32 lanes)
{
	struct ib_accord_connect_attr attr = {
		.context = &client, .data = "who", .data_len = 3, .lanes = lanes
	};
	u64 handle = 0;

	CHECK(ib_accord_connect(client.endpoint, &server.addr, &attr, &handle) == 0);
	AWAIT(&server.request.count, 1);
	CHECK(!strcmp(server.request.data, "who"));
	CHECK(server.request.conn.peer.port == client.addr.port);
	return handle;
}

static u64 establish(u32 lanes)
{
	u64 handle = ask(lanes);

	CHECK(!ib_accord_accept(server.endpoint, server.request.conn.handle, "me", 2));
	AWAIT(&client.up.count, 1);
	AWAIT(&server.up.count, 1);
	return handle;
}

static void accepts_and_closes(void)
{
	u32 lanes = profile == IB_ACCORD_PROFILE_NATIVE ? 3 : 1;
	u64 handle = establish(lanes);

	CHECK(!strcmp(client.up.data, "me") && client.up.conn.handle == handle);
	CHECK(client.up.conn.context == &client && server.up.conn.context == &server);
	CHECK(client.up.conn.flags == IB_ACCORD_CONN_F_ACTIVE && !server.up.conn.flags);
	CHECK(client.up.state == IB_QPS_RTS && server.up.state == IB_QPS_RTS);
	CHECK(server.up.conn.lanes == lanes && server.up.conn.qps[lanes - 1]);
	CHECK(ib_accord_accept(server.endpoint, server.up.conn.handle, NULL, 0) == -EBADFD);

	CHECK(!ib_accord_close(client.endpoint, handle));
	CHECK(state_of(client.up.conn.qps[0]) == IB_QPS_ERR);
	AWAIT(&client.down.count, 1);
	AWAIT(&server.down.count, 1);
	CHECK(client.down.conn.cause == IB_ACCORD_CAUSE_CLOSED && client.down.conn.context == &client);
	CHECK(server.down.conn.cause == IB_ACCORD_CAUSE_PEER_CLOSED && server.down.state == IB_QPS_ERR);
	CHECK(ib_accord_close(client.endpoint, handle) == -ENOENT);
	AWAIT(&client.qps, 0);
	AWAIT(&server.qps, 0);
}

static void rejects(void)
{
	static const char much[IB_ACCORD_MAX_DATA + 1];
	u64 handle;

	ask(1);
	handle = server.request.conn.handle;
	CHECK(ib_accord_accept(server.endpoint, handle, much, sizeof(much)) == -EMSGSIZE);
	CHECK(ib_accord_reject(server.endpoint, handle, much, sizeof(much) - 1) == -EMSGSIZE);
	CHECK(!ib_accord_reject(server.endpoint, handle, "no", 2));
	AWAIT(&client.down.count, 1);
	AWAIT(&server.down.count, 1);
	CHECK(client.down.conn.cause == IB_ACCORD_CAUSE_PEER_APPLICATION);
	CHECK(client.down.conn.error == -ECONNREFUSED && !strcmp(client.down.data, "no"));
	CHECK(!server.made && !atomic_read(&client.up.count));
}

static void keeps_one_connection_a_pair(void)
{
	u64 handle = establish(1), again = 0;

	CHECK(ib_accord_connect(client.endpoint, &server.addr, NULL, &again) == 1 && again == handle);
	CHECK(ib_accord_connect(server.endpoint, &client.addr, NULL, &again) == 1);
	CHECK(again == server.up.conn.handle);
}

static void fails_with_its_callbacks(void)
{
	client.create_error = -EDQUOT;
	CHECK(!ib_accord_connect(client.endpoint, &server.addr, NULL, NULL));
	AWAIT(&client.down.count, 1);
	CHECK(client.down.conn.error == -EDQUOT);

	client.create_error = 0;
	client.post_error = -E2BIG;
	CHECK(!ib_accord_connect(client.endpoint, &server.addr, NULL, NULL));
	AWAIT(&client.down.count, 2);
	CHECK(client.down.conn.error == -E2BIG && !atomic_read(&client.qps));
}

static void calls_from_a_callback_until_unbound(void)
{
	establish(1);
	client.redials = true;
	CHECK(!ib_accord_close(server.endpoint, server.up.conn.handle));
	AWAIT(&client.down.count, 1);
	AWAIT(&server.request.count, 2);
	CHECK(client.redial_result == 0);

	unbind_side(&client);
	CHECK(atomic_read(&client.down.count) == 2 && client.redial_result == -ENOENT);
}

static void refuses_bad_arguments(void)
{
	struct ib_accord_connect_attr attr = { .lanes = IB_ACCORD_MAX_LANES + 1 };
	struct net *net = current->nsproxy->net_ns;
	struct ib_accord_addr addr = server.addr;
	struct ib_accord_ops lacking = ops;

	lacking.destroy_qp = NULL;
	CHECK(ib_accord_bind(net, &addr, profile, &ops, NULL) == ERR_PTR(-EADDRINUSE));
	CHECK(ib_accord_bind(net, &addr, 99, &ops, NULL) == ERR_PTR(-EINVAL));
	CHECK(ib_accord_bind(net, &addr, profile, &lacking, NULL) == ERR_PTR(-EINVAL));
	CHECK(ib_accord_listen(server.endpoint, U32_MAX) == -EINVAL);
	CHECK(ib_accord_connect(client.endpoint, &addr, &attr, NULL) == -EINVAL);
	attr = (struct ib_accord_connect_attr){ .data = &server, .data_len = 100 };
	CHECK(ib_accord_connect(client.endpoint, &addr, &attr, NULL) == -EMSGSIZE);
	addr.addr[12] = 203;
	CHECK(ib_accord_connect(client.endpoint, &addr, NULL, NULL) == -ENETUNREACH);
	CHECK(ib_accord_accept(server.endpoint, 7, NULL, 0) == -ENOENT);
	CHECK(!atomic_read(&client.down.count));
}

#define TEST(name) { #name, name }

static const struct {
	const char *name;
	void (*run)(void);
} tests[] = {
	TEST(accepts_and_closes),
	TEST(rejects),
	TEST(keeps_one_connection_a_pair),
	TEST(fails_with_its_callbacks),
	TEST(calls_from_a_callback_until_unbound),
	TEST(refuses_bad_arguments),
};

static int __init accord_test_init(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(tests); i++) {
		if (strcmp(tests[i].name, test))
			continue;
		bind_side(&client);
		bind_side(&server);
		CHECK(!failed && !ib_accord_listen(server.endpoint, 1));
		if (!failed)
			tests[i].run();
		unbind_side(&client);
		unbind_side(&server);
		return failed ? -EPROTO : 0;
	}
	return -EINVAL;
}
module_init(accord_test_init);

static void __exit accord_test_exit(void)
{
}
module_exit(accord_test_exit);

MODULE_DESCRIPTION("Tests of ib_accord's kernel API");
MODULE_LICENSE("GPL");
