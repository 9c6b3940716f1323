// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Prints a multicast feed, which bypasses the IP stack. On InfiniBand, a UDP socket may send it.
 *
 * usage: accord-c-receive GROUP:PORT INTERFACE COUNT
 */

#include <ctype.h>
#include <err.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>

#include <ibaccord.h>

static void print(const unsigned char *text, size_t length)
{
	while (length--) {
		printf(isprint(*text) ? "%c" : "\\x%02x", *text);
		text++;
	}
	putchar('\n');
}

int main(int argc, char **argv)
{
	struct ibaccord_join_attr attr = { .attach = 1 };
	const struct ibaccord_event *event;
	struct ib_accord_addr feed;
	struct ibaccord *accord;
	struct ibaccord_udp udp;

	if (argc != 4)
		errx(2, "usage: accord-c-receive GROUP:PORT INTERFACE COUNT");
	attr.ifindex = if_nametoindex(argv[2]);
	if (!attr.ifindex)
		err(2, "%s", argv[2]);
	accord = ibaccord_open_verbs(NULL);
	if (!accord || ibaccord_parse_addr(argv[1], &feed) ||
	    ibaccord_join(accord, &feed, &attr, NULL))
		errx(1, "%s", ibaccord_error());

	for (int left = atoi(argv[3]); left > 0;) {
		event = ibaccord_get_event(accord, -1);
		if (!event)
			errx(1, "%s", ibaccord_error());
		switch (event->type) {
		case IBACCORD_EVENT_MULTICAST:
			if (!ibaccord_udp_unframe(event->data, event->data_len, &udp) &&
			    udp.to.port == feed.port) {
				print(udp.data, udp.data_len);
				left--;
			}
			break;
		case IBACCORD_EVENT_LOST:
			warnx("a gap begins: %s", event->error);
			break;
		case IBACCORD_EVENT_REJOINED:
			warnx("the gap is over");
			break;
		case IBACCORD_EVENT_JOIN_FAILED:
		case IBACCORD_EVENT_LEFT:
			errx(1, "%s", event->error);
		}
	}
	return ibaccord_close(accord);
}
