// SPDX-License-Identifier: GPL-2.0
/*
 * usage: accord-bench-mesh accord|rdmacm NODES PORT QPS-A-PAIR THREADS
 * Prints the microseconds from a common start until every rank has all its QPs ready. Before the
 * start, each has opened its device and listens. With librdmacm too, each calls half the others.
 * Ours has the QPs of a pair as lanes, and librdmacm makes a connection for each.
 */

#include <sys/mman.h>
#include <sys/wait.h>

#include "rdmacm.h"

#define MAX_NODES 31

static int size, port, lanes, threads, rank;
static int ready[2], go[2], done[2];
static double *ends;

/* Tells the parent, and waits until it closes the gate. */
static void meet(int *gate)
{
	char byte = 0;

	MUST(write(ready[1], &byte, 1) == 1);
	MUST(read(gate[0], &byte, 1) == 0);
}

static struct sockaddr_in successor(int call)
{
	return node_addr((rank + 1 + call / lanes) % size + 1, port);
}

static void with_rdmacm(void)
{
	static struct cm cm = { .peer = successor };
	int peers = (size - 1) / 2 + (size % 2 == 0 && rank < size / 2);

	cm_open(&cm, node_addr(rank + 1, port));
	cm_start_pool(&cm, threads, true);
	meet(go);
	cm_run(&cm, peers * lanes, (size - 1) * lanes);
}

static void with_accord(void)
{
	struct ibaccord_mesh_attr attr = { .connect = &(struct ibaccord_connect_attr){ .lanes = lanes } };
	struct ibv_context *context = open_device(rank + 1);
	struct ibv_cq *cq = ibv_create_cq(context, 1, NULL, NULL, 0);
	struct ibv_pd *pd = ibv_alloc_pd(context);
	struct ibaccord_supplier supplier = supplier_on(pd, cq);
	struct ibaccord *accord = ibaccord_open(&supplier);
	struct ib_accord_addr ranks[MAX_NODES];
	uint64_t endpoint;

	MUST(pd && cq);
	for (int i = 0; i < size; i++)
		ranks[i] = our_form(node_addr(i + 1, port));
	OURS(accord && ibaccord_bind(accord, &ranks[rank], NULL, &endpoint) > 0);
	OURS(!ibaccord_set_workers(accord, threads > 1 ? threads : 0, 0));
	OURS(!ibaccord_listen(accord, endpoint, NULL));
	meet(go);
	OURS(ibaccord_mesh(accord, endpoint, rank, ranks, size, &attr));
}

static void gather(void)
{
	char byte;

	for (int i = 0; i < size; i++)
		MUST(read(ready[0], &byte, 1) == 1);
}

int main(int argc, char **argv)
{
	double start, last = 0;

	size = argc == 6 ? atoi(argv[2]) : 0;
	if (size < 2 || size > MAX_NODES)
		errx(2, "usage: accord-bench-mesh accord|rdmacm NODES PORT QPS-A-PAIR THREADS");
	port = atoi(argv[3]);
	lanes = atoi(argv[4]);
	threads = atoi(argv[5]);
	alarm(120);
	ends = mmap(NULL, size * sizeof(*ends), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0);
	MUST(ends != MAP_FAILED && !pipe(ready) && !pipe(go) && !pipe(done));
	for (rank = 0; rank < size; rank++) {
		if (fork())
			continue;
		close(go[1]);
		close(done[1]);
		enter_node(rank + 1);
		(strcmp(argv[1], "accord") ? with_rdmacm : with_accord)();
		ends[rank] = now_us();
		meet(done);
		return 0;
	}
	gather();
	start = now_us();
	close(go[1]);
	gather();
	close(done[1]);
	for (rank = 0; rank < size; rank++) {
		last = ends[rank] > last ? ends[rank] : last;
		wait(NULL);
	}
	printf("%.0f\n", last - start);
	return 0;
}
