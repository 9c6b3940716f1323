// SPDX-License-Identifier: GPL-2.0
/*
 * For limits.sh.
 *   flood requests COUNT   calls port 7000 of node 2 so many times, and keeps asking
 *   flood objects          makes objects until it is refused, and prints how many and why
 */

#include "accord.h"

#define BATCH 1024

static void requests(int count)
{
	struct side side = bind_in(open_accord(0), NULL);

	while (count--) {
		dial(side, "192.0.2.2", 7000);
		CHECK_EQ(agree(side.fd, EXPECT(side.fd, NEED_QP)), 0);
	}
	puts("sent");
	pause();
}

/* Each of these routes fails at once, and waits for its event to be read. */
static void objects(void)
{
	struct ib_accord_call *call = CALL(ROUTE, RESOLVE, 0, ADDR(PEER, "fe80::1", 0));
	static struct ib_accord_route_event events[BATCH];
	static struct ib_accord_call calls[BATCH];
	int fd = open_accord(O_NONBLOCK), error;
	long made = 0, told = 0;
	ssize_t length;
	__u32 done;

	for (int i = 0; i < BATCH; i++)
		calls[i] = *call;
	do {
		error = run_batch(fd, calls, BATCH, &done);
		made += done;
	} while (!error);
	printf("%ld %s %d\n", made, strerrorname_np(error), calls[done].cause);

	while ((length = read(fd, events, sizeof(events))) > 0)
		for (size_t i = 0; i < length / sizeof(*events); i++)
			told += events[i].hdr.type == IB_ACCORD_EVENT_FAILED;
	CHECK_EQ(told, made);
	CHECK(!made || !run(fd, call));
}

int main(int argc, char **argv)
{
	setlinebuf(stdout);
	if (argc == 3 && !strcmp(argv[1], "requests"))
		requests(atoi(argv[2]));
	else
		objects();
	return 0;
}
