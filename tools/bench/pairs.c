// SPDX-License-Identifier: GPL-2.0
/*
 * usage: accord-bench-pairs listen|call PORT COUNT FIRST-QPN
 * Makes connections from node 1 to node 2 with librdmacm and no QPs, and holds them until it is
 * killed. Unlike cmtime it has one thread and never spins, so its calls and memory can be counted.
 */

#include "rdmacm.h"

#define WINDOW 128

int main(int argc, char **argv)
{
	struct cm cm = {};
	int port, count, called = 0;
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
	while (cm.up < count) {
		for (; calls && called < count && called - cm.up < WINDOW; called++)
			cm_call(&cm, node_addr(2, port));
		cm_step(&cm);
	}
	puts("up");
	return pause();
}
