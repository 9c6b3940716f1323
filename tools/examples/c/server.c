// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * A server that answers each message in upper case. One thread takes the events in an epoll loop,
 * and worker threads reply. Each connection carries a pointer to its client, so there is no table.
 * Several of these processes may share the port, and then share the clients.
 *
 * usage: accord-c-server HOST:PORT    until SIGINT or SIGTERM; accord-c-client calls it
 */

#include <ctype.h>
#include <err.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <ibaccord.h>

#define WORKERS 4

struct client {
	atomic_int refs;	/* one for the connection, and one for each job */
	atomic_int answered;
	uint64_t conn;
	char name[IBACCORD_ADDRSTRLEN];
};

struct job {
	struct client *client;
	size_t length;
	unsigned char text[];
};

static struct ibaccord *accord;
/* A pipe of pointers is the workers' queue. When it is full, the event loop waits. */
static int jobs[2];

static void put_client(struct client *client)
{
	if (atomic_fetch_sub(&client->refs, 1) > 1)
		return;
	printf("%s has left after %d answers\n", client->name, client->answered);
	free(client);
}

/* The library needs no lock of ours around its calls. */
static void *work(void *arg)
{
	struct job *job;

	while (read(jobs[0], &job, sizeof(job)) == sizeof(job)) {
		for (size_t i = 0; i < job->length; i++)
			job->text[i] = toupper(job->text[i]);
		/* The client may have gone, or may not be reading its answers. */
		if (ibaccord_send(accord, job->client->conn, 0, job->text, job->length))
			ibaccord_disconnect(accord, job->client->conn);
		else
			job->client->answered++;
		put_client(job->client);
		free(job);
	}
	return arg;
}

static void on_request(const struct ibaccord_conn *conn)
{
	struct client *client = calloc(1, sizeof(*client));
	struct ibaccord_accept_attr attr = {
		.comp_mask = IBACCORD_CONN_USER_DATA, .user_data = client,
	};

	if (!client)
		err(1, "calloc");
	client->refs = 1;
	client->conn = conn->handle;
	ibaccord_format_addr(&conn->peer, client->name, sizeof(client->name));
	if (ibaccord_accept(accord, conn->handle, &attr)) {
		warnx("%s", ibaccord_error());
		ibaccord_reject(accord, conn->handle, NULL, 0);
		free(client);
	}
}

static void on_message(struct client *client, const void *text, size_t length)
{
	struct job *job = malloc(sizeof(*job) + length);

	if (!job)
		err(1, "malloc");
	client->refs++;
	job->client = client;
	job->length = length;
	memcpy(job->text, text, length);
	if (write(jobs[1], &job, sizeof(job)) != sizeof(job))
		err(1, "write");
}

static void take_events(void)
{
	const struct ibaccord_event *event;

	while ((event = ibaccord_get_event(accord, 0))) {
		switch (event->type) {
		case IBACCORD_EVENT_REQUEST:
			on_request(event->conn);
			break;
		case IBACCORD_EVENT_MESSAGE:
			on_message(event->user_data, event->data, event->data_len);
			break;
		case IBACCORD_EVENT_DOWN:
		case IBACCORD_EVENT_REJECTED:
		case IBACCORD_EVENT_FAILED:
		case IBACCORD_EVENT_MERGED:
			/* One that we did not accept has the endpoint's pointer, which is NULL. */
			if (event->user_data)
				put_client(event->user_data);
		}
	}
	if (errno != EAGAIN)
		errx(1, "%s", ibaccord_error());
}

static void watch(int epoll, int fd)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET, .data.fd = fd };

	if (epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event))
		err(1, "epoll_ctl");
}

int main(int argc, char **argv)
{
	struct ibaccord_bind_attr attr = { .flags = IB_ACCORD_BIND_REUSEPORT };
	struct epoll_event ready = { .data.fd = -1 };
	int epoll = epoll_create1(0), signals;
	pthread_t workers[WORKERS];
	struct ib_accord_addr local;
	uint64_t endpoint;
	sigset_t ending;

	if (argc != 2)
		errx(2, "usage: accord-c-server HOST:PORT");
	accord = ibaccord_open_verbs(NULL);
	if (!accord || ibaccord_parse_addr(argv[1], &local) ||
	    ibaccord_bind(accord, &local, &attr, &endpoint) < 0 ||
	    ibaccord_listen(accord, endpoint, NULL))
		errx(1, "%s", ibaccord_error());

	sigemptyset(&ending);
	sigaddset(&ending, SIGINT);
	sigaddset(&ending, SIGTERM);
	sigprocmask(SIG_BLOCK, &ending, NULL);
	signals = signalfd(-1, &ending, 0);
	watch(epoll, signals);
	watch(epoll, ibaccord_fd(accord));
	if (pipe(jobs))
		err(1, "pipe");
	for (int i = 0; i < WORKERS; i++)
		if (pthread_create(&workers[i], NULL, work, NULL))
			errx(1, "cannot start a worker");

	setlinebuf(stdout);
	puts("listening");
	while (ready.data.fd != signals) {
		take_events();
		if (epoll_wait(epoll, &ready, 1, -1) < 0 && errno != EINTR)
			err(1, "epoll_wait");
	}

	/* No thread may begin a call once the close has begun. */
	close(jobs[1]);
	for (int i = 0; i < WORKERS; i++)
		pthread_join(workers[i], NULL);
	return ibaccord_close(accord);
}
