// SPDX-License-Identifier: GPL-2.0
/*
 * usage: accord-bench-pairs listen|call PORT COUNT FIRST-QPN
 * Makes connections from node 1 to node 2 with librdmacm, and holds them until it is killed. They
 * have real QPs if FIRST-QPN is 0. Unlike cmtime it has one thread, and never spins.
 *
 * As in `ibaccord bench`, one more connection comes first. Each side prints the times, in
 * microseconds on CLOCK_MONOTONIC, at which that one and the last were up.
 */

#include "rdmacm.h"

#define WINDOW 128

/* Handles events until @total connections are up. */
static double reach(struct cm *cm, bool calls, int port, int total)
{
	int called = cm->up;

	while (cm->up < total) {
		for (; calls && called < total && called - cm->up < WINDOW; called++)
			cm_call(cm, node_addr(2, port));
		cm_step(cm);
	}
	return now_us();
}

int main(int argc, char **argv)
{
	struct cm cm = {};
	int port, count;
	double first;
	bool calls;

	if (argc != 5)
		errx(2, "usage: accord-bench-pairs listen|call PORT COUNT FIRST-QPN");
	setlinebuf(stdout);
	calls = !strcmp(argv[1], "call");
	port = atoi(argv[2]);
	count = atoi(argv[3]);
	cm.next_qpn = atoi(argv[4]);
	cm_open(&cm, calls ? node_addr(1, 0) : node_addr(2, port));
	puts("listening");
	first = reach(&cm, calls, port, 1);
	printf("up %.0f %.0f\n", first, reach(&cm, calls, port, 1 + count));
	return pause();
}
