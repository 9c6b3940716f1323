/* SPDX-License-Identifier: GPL-2.0 */
/* Prints what librdmacm gives, without what differs from run to run: QPNs, PSNs and chosen ports. */
#ifndef RDMACM_PRINT_H
#define RDMACM_PRINT_H

static void print_address(const char *title, const struct sockaddr *addr)
{
	char host[NI_MAXHOST] = "none", port[NI_MAXSERV] = "0";

	getnameinfo(addr, sizeof(struct sockaddr_in6), host, sizeof(host), port, sizeof(port),
		    NI_NUMERICHOST | NI_NUMERICSERV);
	printf("%s %s port %s", title, host, atoi(port) >= 32768 ? "chosen" : port);
}

static void print_gid(const char *title, const union ibv_gid *gid)
{
	char text[INET6_ADDRSTRLEN];

	printf(" %s %s", title, inet_ntop(AF_INET6, gid, text, sizeof(text)));
}

/* On RoCE v2 it comes from the two ports. */
static void print_flow_label(struct rdma_cm_id *id, uint32_t label)
{
	uint32_t src = ntohs(rdma_get_src_port(id)), dst = ntohs(rdma_get_dst_port(id));

	if (label && (label == ((src * 31 + dst) & 0xfffff) || label == ((dst * 31 + src) & 0xfffff)))
		printf(" flow of-ports");
	else
		printf(" flow %u", label);
}

static void print_ah(struct rdma_cm_id *id, const struct ibv_ah_attr *ah)
{
	/* The SA hands out MLIDs as they become free. */
	printf(" dlid %d sl %d bits %d rate %d port %d", ah->dlid < 0xc000 ? ah->dlid : -1, ah->sl,
	       ah->src_path_bits, ah->static_rate, ah->port_num);
	if (!ah->is_global)
		return;
	print_gid("dgid", &ah->grh.dgid);
	print_flow_label(id, ah->grh.flow_label);
	printf(" sgid %d hops %d class %d", ah->grh.sgid_index, ah->grh.hop_limit,
	       ah->grh.traffic_class);
}

static void print_event(const struct rdma_cm_event *event)
{
	const struct rdma_conn_param *conn = &event->param.conn;
	const struct rdma_ud_param *ud = &event->param.ud;
	bool is_join = event->event == RDMA_CM_EVENT_MULTICAST_JOIN;
	const uint8_t *data = conn->private_data;
	uint32_t hash = 0;

	for (int i = 0; !is_join && i < conn->private_data_len; i++)
		hash = hash * 31 + data[i];
	printf(" %s status %d data %d %x", rdma_event_str(event->event), event->status,
	       conn->private_data_len, hash);
	if (event->id->qp_type == IBV_QPT_UD) {
		printf(" qpn %d qkey %x", !!ud->qp_num, ud->qkey);
		print_ah(event->id, &ud->ah_attr);
	} else {
		printf(" qpn %d resources %d depth %d flow %d retry %d rnr %d srq %d", !!conn->qp_num,
		       conn->responder_resources, conn->initiator_depth, conn->flow_control,
		       conn->retry_count, conn->rnr_retry_count, conn->srq);
	}
	putchar('\n');
}

static void print_qp_attr(struct rdma_cm_id *id, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr = { .qp_state = state };
	int mask;

	printf("  for state %d:", state);
	if (rdma_init_qp_attr(id, &attr, &mask)) {
		printf(" %s\n", strerrorname_np(errno));
		return;
	}
	printf(" mask %x access %x pkey %d port %d qkey %x mtu %d reads %d %d", mask,
	       attr.qp_access_flags, attr.pkey_index, attr.port_num, attr.qkey, attr.path_mtu,
	       attr.max_rd_atomic, attr.max_dest_rd_atomic);
	printf(" timeout %d retry %d rnr %d %d", attr.timeout, attr.retry_cnt, attr.rnr_retry,
	       attr.min_rnr_timer);
	if (mask & IBV_QP_AV)
		print_ah(id, &attr.ah_attr);
	putchar('\n');
}

static void print_id(struct rdma_cm_id *id)
{
	const struct ibv_sa_path_rec *path = id->route.path_rec;
	const struct rdma_ib_addr *addr = &id->route.addr.addr.ibaddr;
	struct ibv_ece ece = {};

	print_address("  from", rdma_get_local_addr(id));
	print_address(" to", rdma_get_peer_addr(id));
	printf(" on %s:%d pkey %x", id->verbs ? id->verbs->device->name : "none", id->port_num,
	       ntohs(addr->pkey));
	print_gid("sgid", &addr->sgid);
	print_gid("dgid", &addr->dgid);
	rdma_get_remote_ece(id, &ece);
	printf(" ece %x %x\n", ece.vendor_id, ece.options);
	if (id->route.num_paths) {
		printf("  path pkey %x sl %d mtu %d rate %d life %d hops %d class %d",
		       ntohs(path->pkey), path->sl, path->mtu, path->rate, path->packet_life_time,
		       path->hop_limit, path->traffic_class);
		/* On RoCE, rdma_cm has a part of the MAC address there. */
		if (addr->pkey)
			printf(" lids %d %d", ntohs(path->slid), ntohs(path->dlid));
		print_gid("sgid", &path->sgid);
		print_gid("dgid", &path->dgid);
		print_flow_label(id, ntohl(path->flow_label));
		putchar('\n');
	}
	for (int state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++)
		print_qp_attr(id, state);
}

/* What cannot be printed must match between the two ends of a connection. */
static void compare_ends(struct rdma_cm_id *a, struct rdma_cm_id *b)
{
	struct rdma_cm_id *ends[] = { a, b, a };

	for (int i = 0; i < 2; i++) {
		struct ibv_qp_attr rtr = { .qp_state = IBV_QPS_RTR };
		struct ibv_qp_attr rts = { .qp_state = IBV_QPS_RTS };
		struct rdma_cm_id *peer = ends[i + 1];
		int mask;

		if (rdma_init_qp_attr(ends[i], &rtr, &mask) || rdma_init_qp_attr(peer, &rts, &mask))
			err(1, "the attributes of a connection");
		printf("  matches: psn %d qpn %d port %d\n", rtr.rq_psn == rts.sq_psn,
		       !peer->qp || rtr.dest_qp_num == peer->qp->qp_num,
		       rdma_get_dst_port(ends[i]) == rdma_get_src_port(peer));
	}
}

#endif
