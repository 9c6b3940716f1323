// SPDX-License-Identifier: GPL-2.0
/*
 * usage: accord-bench-pairs listen|call PORT COUNT FIRST-QPN [THREADS]
 * Makes connections from node 1 to node 2 with librdmacm, and holds them until it is killed. They
 * have real QPs if FIRST-QPN is 0. Unlike cmtime it never spins.
 *
 * As in `ibaccord bench`, one more connection comes first. Each side prints the times, in
 * microseconds on CLOCK_MONOTONIC, at which that one and the last were up.
 */

#include "rdmacm.h"

static int port;

static struct sockaddr_in server(int call)
{
	(void)call;
	return node_addr(2, port);
}

int main(int argc, char **argv)
{
	static struct cm cm = { .peer = server, .total = 1 };
	double first;
	bool calls;
	int total;

	if (argc < 5)
		errx(2, "usage: accord-bench-pairs listen|call PORT COUNT FIRST-QPN [THREADS]");
	setlinebuf(stdout);
	calls = !strcmp(argv[1], "call");
	port = atoi(argv[2]);
	total = 1 + atoi(argv[3]);
	cm.next_qpn = atoi(argv[4]);
	cm_open(&cm, calls ? node_addr(1, 0) : node_addr(2, port));
	cm_start_pool(&cm, argc > 5 ? atoi(argv[5]) : 1, calls);
	puts("listening");
	cm_run(&cm, calls, 1);
	first = now_us();
	cm_run(&cm, calls ? total : 0, total);
	printf("up %.0f %.0f\n", first, now_us());
	return pause();
}
