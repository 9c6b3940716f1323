// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Sends each line of its input to a multicast group. On InfiniBand, UDP sockets receive it too.
 *
 * usage: accord-c-send GROUP:PORT INTERFACE
 */

#include <err.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>

#include <ibaccord.h>

int main(int argc, char **argv)
{
	struct ibaccord_join_attr attr = { .flags = IB_ACCORD_JOIN_SEND_ONLY };
	char line[512], frame[sizeof(line) + IBACCORD_UDP_OVERHEAD];
	struct ibaccord_udp udp = { .data = line, .hop_limit = 1 };
	const struct ibaccord_event *event;
	struct ibaccord *accord;
	uint64_t group;
	int length;

	if (argc != 3)
		errx(2, "usage: accord-c-send GROUP:PORT INTERFACE");
	attr.ifindex = if_nametoindex(argv[2]);
	if (!attr.ifindex)
		err(2, "%s", argv[2]);
	accord = ibaccord_open_verbs(NULL);
	if (!accord || ibaccord_parse_addr(argv[1], &udp.to) ||
	    ibaccord_join(accord, &udp.to, &attr, &group))
		errx(1, "%s", ibaccord_error());

	while ((event = ibaccord_get_event(accord, -1))) {
		if (event->type == IBACCORD_EVENT_JOIN_FAILED || event->type == IBACCORD_EVENT_LEFT)
			errx(1, "%s", event->error);
		if (event->type == IBACCORD_EVENT_JOINED) {
			udp.from = event->group->local;
			udp.from.port = udp.to.port;
		} else if (event->type != IBACCORD_EVENT_MULTICAST_SENT) {
			continue;
		}
		if (!fgets(line, sizeof(line), stdin))
			return ibaccord_close(accord);
		udp.data_len = strcspn(line, "\n");
		length = ibaccord_udp_frame(&udp, frame, sizeof(frame));
		if (length < 0 || ibaccord_multicast(accord, group, frame, length))
			break;
	}
	errx(1, "%s", ibaccord_error());
}
