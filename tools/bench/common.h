/* SPDX-License-Identifier: GPL-2.0 */
/* What the benchmarks share. They run as root in the lab's guest. */
#ifndef BENCH_COMMON_H
#define BENCH_COMMON_H

#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <ibaccord.h>

/* For the system's calls and librdmacm's, and for ours. */
#define MUST(condition) ((condition) ? (void)0 : err(1, "%s", #condition))
#define OURS(condition) ((condition) ? (void)0 : errx(1, "%s", ibaccord_error()))

static inline double now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

static inline void enter_node(int node)
{
	char path[32];
	int fd;

	sprintf(path, "/run/netns/node%d", node);
	fd = open(path, O_RDONLY);
	MUST(!setns(fd, CLONE_NEWNET));
	close(fd);
}

static inline struct sockaddr_in ipv4(uint32_t host, int port)
{
	return (struct sockaddr_in){
		.sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(host),
	};
}

static inline struct sockaddr_in node_addr(int node, int port)
{
	return ipv4(0xc0000200 + node, port);
}

static inline struct ib_accord_addr our_form(struct sockaddr_in from)
{
	struct ib_accord_addr addr;

	OURS(!ibaccord_from_sockaddr((struct sockaddr *)&from, &addr));
	return addr;
}

/* The QPs are alike in all programs, `ibaccord bench` too. */
static inline struct ibv_qp_init_attr qp_attr(struct ibv_cq *cq)
{
	return (struct ibv_qp_init_attr){
		.send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_RC, .cap = { 1, 1, 1, 1, 0 },
	};
}

/* The lab's devices are rxeN or simN. */
static inline struct ibv_context *open_device(int node)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	struct ibv_context *context = NULL;

	for (int i = 0; list && list[i]; i++)
		if (atoi(ibv_get_device_name(list[i]) + strlen("rxe")) == node)
			context = ibv_open_device(list[i]);
	MUST(context);
	return context;
}

static inline struct ibv_qp *make(void *arg, const struct ib_accord_port *port)
{
	struct ibv_qp_init_attr *attr = arg, copy = *attr;

	(void)port;
	return ibv_create_qp(attr->qp_context, &copy);
}

static inline struct ibv_qp *supply(void *arg, const struct ibaccord_need *need)
{
	return make(arg, need->port);
}

/* A process has one. The PD travels as the QPs' context. */
static inline struct ibaccord_supplier supplier_on(struct ibv_pd *pd, struct ibv_cq *cq)
{
	static struct ibv_qp_init_attr attr;

	attr = qp_attr(cq);
	attr.qp_context = pd;
	return (struct ibaccord_supplier){
		.comp_mask = IBACCORD_SUPPLIER_MAKE, .arg = &attr, .supply = supply, .make = make,
	};
}

#endif
