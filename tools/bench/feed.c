// SPDX-License-Identifier: GPL-2.0
/*
 * usage: accord-bench-feed bypass|share COUNT
 * A socket on node 2 feeds a QP on node 1. Prints the microseconds of CPU for each datagram that
 * the whole guest spent, less what it spends on the same feed with no receiver.
 */

#include <net/if.h>

#include "common.h"

#define BURST 64

static struct ibaccord *accord;
static int sender;

static double busy_us(void)
{
	unsigned long long user, nice, system, irq, softirq;
	FILE *file = fopen("/proc/stat", "r");

	MUST(file && fscanf(file, "cpu %llu %llu %llu %*u %*u %llu %llu", &user, &nice, &system,
			    &irq, &softirq) == 5);
	fclose(file);
	return (user + nice + system + irq + softirq) * 1e6 / sysconf(_SC_CLK_TCK);
}

static bool comes(uint32_t type, int timeout_ms)
{
	const struct ibaccord_event *event;

	while ((event = ibaccord_get_event(accord, timeout_ms)))
		if (event->type == type)
			return true;
	return false;
}

static void send_one(void)
{
	static const char payload[256];

	MUST(send(sender, payload, sizeof(payload), 0) > 0);
}

static double feed(int bursts, bool is_received)
{
	double start = busy_us();

	for (int burst = 0; burst < bursts; burst++) {
		for (int i = 0; i < BURST; i++)
			send_one();
		for (int i = 0; is_received && i < BURST; i++)
			OURS(comes(IBACCORD_EVENT_MULTICAST, 10000));
	}
	return (busy_us() - start) / (bursts * BURST);
}

static uint64_t join(struct sockaddr_in to, struct ibaccord_join_attr attr)
{
	struct ib_accord_addr addr = our_form(to);
	uint64_t group;

	attr.ifindex = if_nametoindex("ib1");
	OURS(!ibaccord_join(accord, &addr, &attr, &group));
	OURS(comes(IBACCORD_EVENT_JOINED, 60000));
	/* The switch learns of a join after the member does. */
	do
		send_one();
	while (!comes(IBACCORD_EVENT_MULTICAST, 100));
	while (comes(IBACCORD_EVENT_MULTICAST, 500))
		;
	return group;
}

int main(int argc, char **argv)
{
	struct sockaddr_in from = node_addr(2, 0), to = ipv4(0xef410000 + getpid() % 0x10000, 7000);
	struct ibaccord_join_attr attr = { .attach = 1 };
	uint64_t group, qp;
	double with;
	int bursts;

	if (argc != 3)
		errx(2, "usage: accord-bench-feed bypass|share COUNT");
	bursts = atoi(argv[2]) / BURST;
	enter_node(2);
	sender = socket(AF_INET, SOCK_DGRAM, 0);
	MUST(!bind(sender, (struct sockaddr *)&from, sizeof(from)));
	MUST(!connect(sender, (struct sockaddr *)&to, sizeof(to)));
	enter_node(1);
	accord = ibaccord_open_verbs(NULL);
	OURS(accord);

	attr.terms = strcmp(argv[1], "share") ? IB_ACCORD_TERMS_BYPASS : IB_ACCORD_TERMS_SHARE;
	group = join(to, attr);
	with = feed(bursts, true);

	/* A member with nothing attached keeps the group, and so the sender's work, as it was. */
	attr.terms = IB_ACCORD_TERMS_BYPASS;
	OURS(!ibaccord_leave(accord, group));
	group = join(to, attr);
	OURS(!ibaccord_group_qp(accord, group, &qp) && !ibaccord_detach(accord, group, qp));
	printf("%.2f\n", with - feed(bursts, false));
	return 0;
}
