// SPDX-License-Identifier: GPL-2.0
/*
 * usage: reach NODE PKEY NODE PKEY
 * Prints whether a datagram, and a message on a connection, get from the first to the second.
 * It asks no subnet administrator, so only the devices can refuse.
 */

#include <endian.h>

#include "endpoint.h"

static struct end open_partition(char **words)
{
	struct end end = open_node(atoi(words[0]));
	int index = ibv_get_pkey_index(end.context, 1, htobe16(strtol(words[1], NULL, 0)));

	CHECK(index >= 0);
	end.attr.pkey_index = index;
	return end;
}

static bool reaches(char **words, enum ibv_qp_type type)
{
	struct end from = open_partition(words), to = open_partition(words + 2);

	pair(&from, &to, type);
	start(&from, &to);
	receive(&to, 0, 100);
	send_bytes(&from, 8);
	return qp_count(&to, "received");
}

int main(int argc, char **argv)
{
	CHECK_EQ(argc, 5);
	alarm(DEADLINE_S);
	printf("ud=%d rc=%d\n", reaches(argv + 1, IBV_QPT_UD), reaches(argv + 1, IBV_QPT_RC));
	return 0;
}
