// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Reject and retry. The server refuses a stale key and names the good one; the client asks again.
 *
 * usage: accord-c-retry serve '*:PORT' KEY
 *        accord-c-retry call HOST:PORT KEY
 */

#include <err.h>
#include <stdio.h>
#include <string.h>

#include <ibaccord.h>

static struct ibaccord *accord;

static void check(int result)
{
	if (result < 0)
		errx(1, "%s", ibaccord_error());
}

static const struct ibaccord_event *next(void)
{
	const struct ibaccord_event *event = ibaccord_get_event(accord, -1);

	check(event ? 0 : -1);
	return event;
}

static void serve(const struct ib_accord_addr *local, const char *key)
{
	uint64_t endpoint;

	check(ibaccord_bind(accord, local, NULL, &endpoint));
	check(ibaccord_listen(accord, endpoint, NULL));
	for (;;) {
		const struct ibaccord_event *event = next();
		const struct ibaccord_conn *conn = event->conn;

		if (event->type == IBACCORD_EVENT_UP) {
			puts("up");
			check(ibaccord_disconnect(accord, event->handle));
		} else if (event->type != IBACCORD_EVENT_REQUEST) {
			continue;
		} else if (conn->data_len == strlen(key) && !memcmp(conn->data, key, strlen(key))) {
			check(ibaccord_accept(accord, event->handle, NULL));
		} else {
			/* Nothing is kept: the retry is a new request. */
			puts("refusing");
			check(ibaccord_reject(accord, event->handle, key, strlen(key)));
		}
	}
}

static void call(const struct ib_accord_addr *server, const char *key)
{
	struct ibaccord_connect_attr attr = { .data = key, .data_len = strlen(key) };
	struct ib_accord_addr any = { 0 };
	uint64_t endpoint;

	check(ibaccord_bind(accord, &any, NULL, &endpoint));
	check(ibaccord_connect(accord, endpoint, server, &attr, NULL));
	for (int retries = 0;;) {
		const struct ibaccord_event *event = next();

		if (event->cause == IB_ACCORD_CAUSE_PEER_APPLICATION && !retries++) {
			puts("refused, so trying the server's key");
			attr.data = event->conn->data;
			attr.data_len = event->conn->data_len;
			check(ibaccord_connect(accord, endpoint, server, &attr, NULL));
		} else if (event->type == IBACCORD_EVENT_UP) {
			puts("up");
		} else if (event->type == IBACCORD_EVENT_DOWN) {
			return;
		} else if (event->type == IBACCORD_EVENT_REJECTED ||
			   event->type == IBACCORD_EVENT_FAILED) {
			errx(1, "%s", event->error);
		}
	}
}

int main(int argc, char **argv)
{
	struct ib_accord_addr addr;

	if (argc != 4 || (strcmp(argv[1], "serve") && strcmp(argv[1], "call")))
		errx(2, "usage: accord-c-retry serve '*:PORT' KEY | call HOST:PORT KEY");
	setvbuf(stdout, NULL, _IOLBF, 0);
	check(ibaccord_parse_addr(argv[2], &addr));
	accord = ibaccord_open_verbs(NULL);
	check(accord ? 0 : -1);
	(strcmp(argv[1], "serve") ? call : serve)(&addr, argv[3]);
	return ibaccord_close(accord);
}
