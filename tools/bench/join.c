// SPDX-License-Identifier: GPL-2.0
/*
 * usage: accord-bench-join accord|announced|rdmacm COUNT [hold]
 * Prints the microseconds from node 1's first join to its last result. `accord` asks for the same
 * MGIDs as librdmacm, which sends no IGMP; `announced` is our default, which does. With `hold`
 * it stays a member until it is killed.
 */

#include <net/if.h>

#include "rdmacm.h"

static struct sockaddr_in group(int index)
{
	return ipv4(0xef400000 + index, 0);
}

static double with_rdmacm(int count)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();
	struct sockaddr_in addr = node_addr(1, 0);
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;
	double start;

	MUST(channel && !rdma_create_id(channel, &id, NULL, RDMA_PS_UDP));
	MUST(!rdma_bind_addr(id, (struct sockaddr *)&addr));
	start = now_us();
	for (int i = 0; i < count; i++) {
		addr = group(i);
		MUST(!rdma_join_multicast(id, (struct sockaddr *)&addr, NULL));
	}
	for (int i = 0; i < count; i++) {
		MUST(!rdma_get_cm_event(channel, &event));
		if (event->event != RDMA_CM_EVENT_MULTICAST_JOIN)
			errx(1, "%s, status %d", rdma_event_str(event->event), event->status);
		rdma_ack_cm_event(event);
	}
	return now_us() - start;
}

static double with_accord(int count, uint32_t flags)
{
	struct ibaccord_join_attr attr = { .ifindex = if_nametoindex("ib1"), .flags = flags };
	struct ibaccord_item *items = calloc(count, sizeof(*items));
	struct ibaccord *accord = ibaccord_open(NULL);
	const struct ibaccord_event *event;
	double start;

	MUST(items);
	OURS(accord);
	start = now_us();
	for (int i = 0; i < count; i++)
		items[i].addr = our_form(group(i));
	OURS(!ibaccord_join_all(accord, items, count, &attr));
	while (count) {
		event = ibaccord_get_event(accord, -1);
		OURS(event);
		if (event->error)
			errx(1, "%s", event->error);
		count -= event->type == IBACCORD_EVENT_JOINED;
	}
	return now_us() - start;
}

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(2, "usage: accord-bench-join accord|announced|rdmacm COUNT [hold]");
	enter_node(1);
	if (!strcmp(argv[1], "rdmacm"))
		printf("%.0f\n", with_rdmacm(atoi(argv[2])));
	else
		printf("%.0f\n", with_accord(atoi(argv[2]),
					     strcmp(argv[1], "accord") ? 0 : IB_ACCORD_JOIN_RDMA_UDP));
	fflush(stdout);
	return argc > 3 ? pause() : 0;
}
