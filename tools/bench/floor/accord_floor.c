// SPDX-License-Identifier: GPL-2.0
/*
 * The least that a connection can cost: a REQ, a REP and an RTU on bare ib_cm, from the lab's rxe1
 * to its rxe2, with no resolution, no QP and no process. Loading it makes the connections, and
 * leaves the time in the parameter `microseconds`. Unloading it ends them.
 */

#include <linux/module.h>
#include <linux/semaphore.h>
#include <net/ipv6.h>
#include <rdma/ib_cache.h>
#include <rdma/ib_cm.h>

#define SERVICE_ID cpu_to_be64(0x02f1007)
#define WINDOW 128
#define PATIENCE (60 * HZ)

static unsigned int count = 1000;
module_param(count, uint, 0444);
static unsigned int first_qpn = 0x20000;
module_param(first_qpn, uint, 0444);
static unsigned long microseconds;
module_param(microseconds, ulong, 0444);

enum { CLIENT, SERVER };

static struct ib_device *devices[2];
static const struct ib_gid_attr *source;
static struct ib_cm_id *listener;
static DEFINE_XARRAY_ALLOC(ids);
static DEFINE_SEMAPHORE(window, WINDOW);
static DEFINE_SEMAPHORE(established, 0);

static struct sa_path_rec path = {
	.rec_type = SA_PATH_REC_TYPE_ROCE_V2,
	.roce = { .route_resolved = true, .dmac = { 2, 0, 0, 0, 0, 2 } },
	.pkey = cpu_to_be16(IB_DEFAULT_PKEY_FULL),
	.mtu = IB_MTU_1024,
	.hop_limit = 64,
	.packet_life_time = 16,
	.reversible = 1,
};

/* Gives the id a QP number of its own. */
static int keep(struct ib_cm_id *id, u32 *qpn)
{
	return xa_alloc(&ids, qpn, id, XA_LIMIT(first_qpn, 0xfffffe), GFP_KERNEL);
}

static int handle(struct ib_cm_id *id, const struct ib_cm_event *event)
{
	struct ib_cm_rep_param rep = {};

	switch (event->event) {
	case IB_CM_REQ_RECEIVED:
		if (keep(id, &rep.qp_num))
			return -ENOMEM;
		ib_send_cm_rep(id, &rep);
		break;
	case IB_CM_REP_RECEIVED:
		ib_send_cm_rtu(id, NULL, 0);
		up(&window);
		break;
	case IB_CM_RTU_RECEIVED:
		up(&established);
		break;
	default:
		break;
	}
	return 0;
}

static int call(void)
{
	struct ib_cm_req_param req = {
		.primary_path = &path,
		.ppath_sgid_attr = source,
		.service_id = SERVICE_ID,
		.qp_type = IB_QPT_RC,
		.local_cm_response_timeout = 20,
		.remote_cm_response_timeout = 20,
		.max_cm_retries = 15,
	};
	struct ib_cm_id *id = ib_create_cm_id(devices[CLIENT], handle, NULL);

	if (IS_ERR(id))
		return PTR_ERR(id);
	if (keep(id, &req.qp_num)) {
		ib_destroy_cm_id(id);
		return -ENOMEM;
	}
	return ib_send_cm_req(id, &req);
}

/* Returns when both ends of so many more connections are up. */
static int connect(unsigned int total)
{
	int ret = 0;

	for (unsigned int i = 0; i < total && !ret; i++)
		ret = down_timeout(&window, PATIENCE) ?: call();
	for (unsigned int i = 0; i < total && !ret; i++)
		ret = down_timeout(&established, PATIENCE);
	return ret;
}

static int measure(void)
{
	ktime_t start;
	int ret;

	ipv6_addr_set_v4mapped(htonl(0xc0000201), (struct in6_addr *)&path.sgid);
	ipv6_addr_set_v4mapped(htonl(0xc0000202), (struct in6_addr *)&path.dgid);
	source = rdma_find_gid(devices[CLIENT], &path.sgid, IB_GID_TYPE_ROCE_UDP_ENCAP, NULL);
	if (IS_ERR(source))
		return PTR_ERR(source);
	listener = ib_create_cm_id(devices[SERVER], handle, NULL);
	if (IS_ERR(listener))
		return PTR_ERR(listener);
	ret = ib_cm_listen(listener, SERVICE_ID) ?: connect(1);
	start = ktime_get();
	ret = ret ?: connect(count);
	microseconds = ktime_us_delta(ktime_get(), start);
	return ret;
}

static int add_device(struct ib_device *device)
{
	if (!strcmp(dev_name(&device->dev), "rxe1"))
		devices[CLIENT] = device;
	if (!strcmp(dev_name(&device->dev), "rxe2"))
		devices[SERVER] = device;
	return 0;
}

static void remove_device(struct ib_device *device, void *data)
{
	struct ib_cm_id *id;
	unsigned long qpn;

	if (device != devices[CLIENT] && device != devices[SERVER])
		return;
	if (!IS_ERR_OR_NULL(listener))
		ib_destroy_cm_id(listener);
	xa_for_each(&ids, qpn, id) {
		ib_destroy_cm_id(id);
		cond_resched();
	}
	xa_destroy(&ids);
	if (!IS_ERR_OR_NULL(source))
		rdma_put_gid_attr(source);
	listener = NULL;
	source = NULL;
}

static struct ib_client client = {
	.name = "accord_floor",
	.add = add_device,
	.remove = remove_device,
};

static int __init floor_init(void)
{
	int ret = ib_register_client(&client);

	if (ret)
		return ret;
	ret = devices[CLIENT] && devices[SERVER] ? measure() : -ENODEV;
	if (ret)
		ib_unregister_client(&client);
	return ret;
}
module_init(floor_init);

static void __exit floor_exit(void)
{
	ib_unregister_client(&client);
}
module_exit(floor_exit);

MODULE_DESCRIPTION("Times connections on bare ib_cm");
MODULE_LICENSE("GPL");
