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

#endif
