// SPDX-License-Identifier: GPL-2.0
/*
 * usage: accord-bench-mesh accord|rdmacm NODES PORT
 * Prints the microseconds from a common start until every rank has all its QPs ready. Before the
 * start, each has opened its device and listens. With librdmacm too, each calls half the others.
 */

#include <sys/mman.h>
#include <sys/wait.h>

#include "rdmacm.h"

#define MAX_NODES 31

static int size, port;
static int ready[2], go[2], done[2];
static double *ends;
static struct ibv_pd *pd;
static struct ibv_cq *cq;

/* Tells the parent, and waits until it closes the gate. */
static void meet(int *gate)
{
	char byte = 0;

	MUST(write(ready[1], &byte, 1) == 1);
	MUST(read(gate[0], &byte, 1) == 0);
}

static void with_rdmacm(int rank)
{
	struct cm cm = {};

	cm_open(&cm, node_addr(rank + 1, port));
	meet(go);
	for (int ahead = 1; 2 * ahead < size || (2 * ahead == size && rank < ahead); ahead++)
		cm_call(&cm, node_addr((rank + ahead) % size + 1, port));
	while (cm.up < size - 1)
		cm_step(&cm);
}

static struct ibv_qp *supply(void *arg, const struct ibaccord_need *need)
{
	struct ibv_qp_init_attr attr = qp_attr(cq);

	attr.qp_context = arg;
	attr.qp_type = need->qp_type;
	return ibv_create_qp(pd, &attr);
}

static void open_device(int node)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	struct ibv_context *context = NULL;

	for (int i = 0; list && list[i]; i++)
		if (atoi(ibv_get_device_name(list[i]) + strlen("rxe")) == node)
			context = ibv_open_device(list[i]);
	MUST(context);
	pd = ibv_alloc_pd(context);
	cq = ibv_create_cq(context, 1, NULL, NULL, 0);
	MUST(pd && cq);
}

static void with_accord(int rank)
{
	struct ibaccord *accord = ibaccord_open(&(struct ibaccord_supplier){ .supply = supply });
	struct ib_accord_addr ranks[MAX_NODES];
	uint64_t endpoint;

	for (int i = 0; i < size; i++)
		ranks[i] = our_form(node_addr(i + 1, port));
	open_device(rank + 1);
	OURS(accord && ibaccord_bind(accord, &ranks[rank], NULL, &endpoint) > 0);
	OURS(!ibaccord_listen(accord, endpoint, NULL));
	meet(go);
	OURS(ibaccord_mesh(accord, endpoint, rank, ranks, size, NULL));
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

	size = argc == 4 ? atoi(argv[2]) : 0;
	if (size < 2 || size > MAX_NODES)
		errx(2, "usage: accord-bench-mesh accord|rdmacm NODES PORT");
	port = atoi(argv[3]);
	alarm(120);
	ends = mmap(NULL, size * sizeof(*ends), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0);
	MUST(ends != MAP_FAILED && !pipe(ready) && !pipe(go) && !pipe(done));
	for (int rank = 0; rank < size; rank++) {
		if (fork())
			continue;
		close(go[1]);
		close(done[1]);
		enter_node(rank + 1);
		(strcmp(argv[1], "accord") ? with_rdmacm : with_accord)(rank);
		ends[rank] = now_us();
		meet(done);
		return 0;
	}
	gather();
	start = now_us();
	close(go[1]);
	gather();
	close(done[1]);
	for (int rank = 0; rank < size; rank++) {
		last = ends[rank] > last ? ends[rank] : last;
		wait(NULL);
	}
	printf("%.0f\n", last - start);
	return 0;
}
