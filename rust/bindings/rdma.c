// SPDX-License-Identifier: GPL-2.0
/* The RDMA core's inline functions and macros, which bindgen cannot bind. */

#include "bindings.h"

struct net *accord_rdma_dev_net(struct ib_device *device)
{
	return rdma_dev_net(device);
}

bool accord_is_port_valid(const struct ib_device *device, u32 port)
{
	return rdma_is_port_valid(device, port);
}

bool accord_cap_ib_cm(const struct ib_device *device, u32 port)
{
	return rdma_cap_ib_cm(device, port);
}

bool accord_protocol_roce(const struct ib_device *device, u32 port)
{
	return rdma_protocol_roce(device, port);
}

/* bindgen misplaces this bit field, since the one before it would straddle two ints. */
bool accord_req_has_srq(const struct ib_cm_req_event_param *req)
{
	return req->srq;
}

/* The part of an address whose place depends on the type of the port. */
void accord_ah_set_link(struct rdma_ah_attr *attr, struct ib_device *device, u32 port, u16 dlid,
			u8 path_bits, const u8 *dmac)
{
	attr->type = rdma_ah_find_type(device, port);
	rdma_ah_set_port_num(attr, port);
	rdma_ah_set_dlid(attr, dlid);
	rdma_ah_set_path_bits(attr, path_bits);
	if (attr->type == RDMA_AH_ATTR_TYPE_ROCE)
		memcpy(attr->roce.dmac, dmac, ETH_ALEN);
}

int accord_qp_access(bool serves_reads)
{
	return IB_ACCESS_REMOTE_WRITE |
	       (serves_reads ? IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_ATOMIC : 0);
}

enum ib_mtu accord_iboe_get_mtu(int mtu)
{
	return iboe_get_mtu(mtu);
}

ib_sa_comp_mask accord_path_mask(void)
{
	return IB_SA_PATH_REC_DGID | IB_SA_PATH_REC_SGID | IB_SA_PATH_REC_PKEY |
	       IB_SA_PATH_REC_NUMB_PATH | IB_SA_PATH_REC_REVERSIBLE;
}

ib_sa_comp_mask accord_path_mask_qos_class(void)
{
	return IB_SA_PATH_REC_QOS_CLASS;
}

ib_sa_comp_mask accord_path_mask_service_id(void)
{
	return IB_SA_PATH_REC_SERVICE_ID;
}

ib_sa_comp_mask accord_path_mask_to_lid(void)
{
	return IB_SA_PATH_REC_SGID | IB_SA_PATH_REC_DLID | IB_SA_PATH_REC_NUMB_PATH;
}

ib_sa_comp_mask accord_mcmember_mask_join(void)
{
	return IB_SA_MCMEMBER_REC_MGID | IB_SA_MCMEMBER_REC_PORT_GID |
	       IB_SA_MCMEMBER_REC_PKEY | IB_SA_MCMEMBER_REC_JOIN_STATE;
}

ib_sa_comp_mask accord_mcmember_mask_qkey(void)
{
	return IB_SA_MCMEMBER_REC_QKEY;
}

ib_sa_comp_mask accord_mcmember_mask_create(void)
{
	return IB_SA_MCMEMBER_REC_QKEY | IB_SA_MCMEMBER_REC_MTU_SELECTOR |
	       IB_SA_MCMEMBER_REC_MTU | IB_SA_MCMEMBER_REC_TRAFFIC_CLASS |
	       IB_SA_MCMEMBER_REC_RATE_SELECTOR | IB_SA_MCMEMBER_REC_RATE |
	       IB_SA_MCMEMBER_REC_SL | IB_SA_MCMEMBER_REC_FLOW_LABEL |
	       IB_SA_MCMEMBER_REC_HOP_LIMIT;
}
