// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Sends each word to accord-c-server, and prints the answer.
 *
 * usage: accord-c-client HOST:PORT WORD...
 */

#include <err.h>
#include <stdio.h>
#include <string.h>

#include <ibaccord.h>

int main(int argc, char **argv)
{
	struct ib_accord_addr local = { 0 }, server;
	const struct ibaccord_event *event;
	char **word = argv + 2;
	struct ibaccord *accord;
	uint64_t endpoint;

	if (argc < 3)
		errx(2, "usage: accord-c-client HOST:PORT WORD...");
	accord = ibaccord_open_verbs(NULL);
	if (!accord || ibaccord_parse_addr(argv[1], &server) ||
	    ibaccord_bind(accord, &local, NULL, &endpoint) < 0 ||
	    ibaccord_connect(accord, endpoint, &server, NULL, NULL) < 0)
		errx(1, "%s", ibaccord_error());

	while ((event = ibaccord_get_event(accord, -1))) {
		if (event->error)
			errx(1, "%s", event->error);
		if (event->type == IBACCORD_EVENT_MESSAGE)
			printf("%.*s\n", (int)event->data_len, (const char *)event->data);
		else if (event->type != IBACCORD_EVENT_UP)
			continue;
		if (!*word)
			return ibaccord_close(accord);
		if (ibaccord_send(accord, event->handle, 0, *word, strlen(*word)))
			break;
		word++;
	}
	errx(1, "%s", ibaccord_error());
}
