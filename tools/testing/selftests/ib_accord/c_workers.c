// SPDX-License-Identifier: GPL-2.0
/*
 * usage: c_workers [REPLUG-COMMAND]
 * Worker threads, and the stock of QPs that they keep. The command is lifecycle.sh's, for node 1.
 */

#include <glob.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>

#include "c_library.h"

#define LANES 4

static pthread_t caller;
/* If @meets is set, no QP is made until one is being made for each lane. */
static pthread_barrier_t meeting;
static bool meets, fails;
static sem_t made;
static atomic_int assigned_lanes;
static struct ibv_qp *last_posted;

static struct ibv_qp *make(void *arg, const struct ib_accord_port *port)
{
	struct end *end = arg;
	struct ibv_qp_init_attr attr = {
		.qp_type = IBV_QPT_RC, .cap = { 1, 1, 1, 1, 0 }, .send_cq = end->cq, .recv_cq = end->cq,
	};
	struct ibv_qp *qp;
	sigset_t blocked;

	CHECK(!pthread_equal(pthread_self(), caller));
	CHECK(fails || (int)port->device == ibv_get_device_index(end->pd->context->device));
	pthread_sigmask(SIG_BLOCK, NULL, &blocked);
	CHECK(sigismember(&blocked, SIGINT));
	if (meets)
		pthread_barrier_wait(&meeting);
	qp = fails ? NULL : ibv_create_qp(end->pd, &attr);
	sem_post(&made);
	return qp;
}

static void assign(void *arg, struct ibv_qp *qp, const struct ibaccord_need *need)
{
	CHECK(pthread_equal(pthread_self(), caller));
	CHECK_EQ(qp->state, IBV_QPS_INIT);
	CHECK_EQ(need->conn->endpoint, ((struct end *)arg)->endpoint);
	assigned_lanes |= 1 << need->lane;
}

static int post_and_note(void *arg, struct ibv_qp *qp)
{
	last_posted = qp;
	return post_receives(arg, qp);
}

static void take_back_here(void *arg, struct ibv_qp *qp)
{
	CHECK(pthread_equal(pthread_self(), caller));
	take_back(arg, qp);
}

static void start_maker(struct end *end, unsigned int threads, unsigned int stock)
{
	caller = pthread_self();
	for (struct ibv_device **it = ibv_get_device_list(NULL); !end->pd; it++) {
		const char *name = ibv_get_device_name(*it);

		if (!strcmp(name + 3, end->node == 1 ? "1" : "2"))
			end->pd = ibv_alloc_pd(ibv_open_device(*it));
	}
	end->cq = ibv_create_cq(end->pd->context, 64, NULL, NULL, 0);
	start(end, ibaccord_open(&(struct ibaccord_supplier){
		.comp_mask = IBACCORD_SUPPLIER_MAKE, .arg = end, .supply = supply, .make = make,
		.assign = assign, .post_receives = post_and_note, .take_back = take_back_here,
	}), NULL);
	OK(ibaccord_set_workers(end->accord, threads, stock));
}

static void listen_at(struct end *end)
{
	struct ibaccord_listen_attr attr = { .accept = &(struct ibaccord_accept_attr){} };

	OK(ibaccord_listen(end->accord, end->endpoint, &attr));
}

static uint64_t call(struct end *from, struct end *to, uint8_t lanes)
{
	struct ibaccord_connect_attr attr = { .lanes = lanes };
	uint64_t conn;

	OK(ibaccord_connect(from->accord, from->endpoint, &to->addr, &attr, &conn));
	return conn;
}

static void expect_up(struct end *end, int lanes)
{
	const struct ibaccord_conn *conn = NEXT(end, UP)->conn;

	CHECK_EQ(conn->lanes, lanes);
	for (int lane = 0; lane < lanes; lane++)
		CHECK_EQ(attr_of(ibaccord_qp(end->accord, conn->handle, lane)).qp_state, IBV_QPS_RTS);
}

static size_t count_threads(void)
{
	glob_t found;

	CHECK_EQ(glob("/proc/self/task/*", 0, NULL, &found), 0);
	return found.gl_pathc;
}

static void there_are_only_the_threads_that_were_asked_for(void)
{
	start_both(NULL);
	listen_at(&two);
	call(&one, &two, 1);
	expect_up(&one, 1);
	CHECK_EQ(count_threads(), 1);
	OK(ibaccord_set_workers(one.accord, 3, 0));
	FAILS(ibaccord_set_workers(one.accord, 257, 0), EINVAL);
	CHECK(strstr(ibaccord_error(), "0 to 256"));
	FAILS(ibaccord_set_workers(one.accord, 1, 4097), EINVAL);
	FAILS(ibaccord_set_workers(one.accord, 0, 1), EINVAL);
	CHECK(strstr(ibaccord_error(), "needs at least one thread"));
	CHECK_EQ(count_threads(), 4);
}

static void qps_are_made_side_by_side(void)
{
	meets = true;
	pthread_barrier_init(&meeting, NULL, LANES);
	start_maker(&one, LANES, 0);
	start_maker(&two, LANES, 0);
	listen_at(&two);
	call(&one, &two, LANES);
	expect_up(&one, LANES);
	expect_up(&two, LANES);
	CHECK_EQ(assigned_lanes, (1 << LANES) - 1);
	CHECK_EQ(one.supplied + two.supplied, 0);
	OK(ibaccord_close(one.accord));
	CHECK_EQ(one.returned, LANES);
}

static void a_stock_is_made_ahead_and_filled_again(void)
{
	start_maker(&one, 2, 3);
	for (int i = 0; i < 3; i++)
		sem_wait(&made);
	start_own(&two);
	listen_at(&two);
	call(&one, &two, 2);
	expect_up(&one, 2);
	for (int i = 0; i < 2; i++)
		sem_wait(&made);
	enter_node(1);
	OK(ibaccord_set_workers(one.accord, 1, 1));
	CHECK_EQ(one.returned, 3);
	sem_wait(&made);
	OK(ibaccord_close(one.accord));
	CHECK_EQ(one.returned, 6);
	FAILS(sem_trywait(&made), EAGAIN);
	CHECK_EQ(one.supplied, 0);
}

static void accepted_qps_reach_rts_before_the_rtu(void)
{
	struct ibaccord_accept_attr attr = {};

	start(&one, ibaccord_open_verbs(NULL), NULL);
	start_maker(&two, 2, 0);
	OK(ibaccord_listen(two.accord, two.endpoint, NULL));
	call(&one, &two, 2);
	OK(ibaccord_accept(two.accord, NEXT(&two, REQUEST)->handle, &attr));
	CHECK_EQ(attr_of(last_posted).qp_state, IBV_QPS_RTS);
	expect_up(&two, 2);
}

static void supply_stands_in_for_a_make_that_fails(void)
{
	fails = true;
	start_maker(&one, 2, 0);
	start_own(&two);
	OK(ibaccord_set_workers(two.accord, 2, 2));
	listen_at(&two);
	call(&one, &two, 2);
	expect_up(&one, 2);
	expect_up(&two, 2);
	CHECK_EQ(one.supplied, 2);
	CHECK_EQ(two.supplied, 2);
}

static void break_last_lane(void *arg, const struct ibaccord_step *step)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };

	CHECK(!arg);
	if (step->type == IBACCORD_STEP_ANSWER && step->code == IB_ACCORD_CONN_OFFER)
		CHECK_EQ(ibv_modify_qp(last_posted, &attr, IBV_QP_STATE), 0);
}

static void a_workers_failure_ends_the_connect(void)
{
	start_maker(&one, 2, 0);
	start(&two, ibaccord_open_verbs(NULL), NULL);
	OK(ibaccord_observe(one.accord, break_last_lane, NULL));
	listen_at(&two);
	call(&one, &two, LANES);
	CHECK(strstr(NEXT(&one, FAILED)->error, "to RTR"));
	NEXT(&two, FAILED);
}

static void the_librarys_qps_cross_and_carry_data(void)
{
	uint64_t conn;

	start(&one, ibaccord_open_verbs(NULL), NULL);
	start(&two, ibaccord_open_verbs(&(struct ibaccord_verbs_attr){ .srq_depth = 8 }), NULL);
	OK(ibaccord_set_workers(one.accord, 3, 0));
	OK(ibaccord_set_workers(two.accord, 2, 2));
	conn = call(&one, &two, LANES);
	call(&two, &one, LANES);
	expect_up(&one, LANES);
	expect_up(&two, LANES);
	for (int lane = 0; lane < LANES; lane++) {
		OK(ibaccord_send(one.accord, conn, lane, "stock", 5));
		CHECK_EQ(NEXT(&two, MESSAGE)->lane, lane);
		NEXT(&one, SENT);
	}
	OK(ibaccord_close(two.accord));
}

static void *join_mesh(void *arg)
{
	struct ibaccord_mesh_attr attr = { .connect = &(struct ibaccord_connect_attr){ .lanes = LANES } };
	struct ib_accord_addr ranks[] = { one.addr, two.addr };
	struct end *end = arg;

	OK(ibaccord_mesh(end->accord, end->endpoint, end->node - 1, ranks, 2, &attr) ? 0 : -1);
	return NULL;
}

static void *join_once_the_qps_are_made(void *arg)
{
	for (int i = 0; i < LANES; i++)
		sem_wait(&made);
	return join_mesh(arg);
}

/* Rank 0 is the one that calls. */
static void a_mesh_makes_its_qps_before_it_is_called(void)
{
	pthread_t thread;

	start(&one, ibaccord_open_verbs(NULL), NULL);
	start_maker(&two, 2, 0);
	pthread_create(&thread, NULL, join_once_the_qps_are_made, &one);
	join_mesh(&two);
	pthread_join(thread, NULL);
	OK(ibaccord_close(two.accord));
	CHECK_EQ(two.returned, LANES);
}

static void a_removed_devices_stock_is_given_back(const char *replug)
{
	start_maker(&one, 2, 3);
	for (int i = 0; i < 3; i++)
		sem_wait(&made);
	one.keeps_qps = true;
	fails = true;
	CHECK_EQ(system(replug), 0);
	one.addr.port = 0;
	/* On RoCE the new device's GIDs come a moment later. */
	while (ibaccord_bind(one.accord, &one.addr, NULL, &one.endpoint) < 0)
		CHECK_EQ(errno, EADDRNOTAVAIL);
	CHECK_EQ(one.returned, 3);
}

int main(int argc, char **argv)
{
	static const struct test tests[] = {
		TEST(there_are_only_the_threads_that_were_asked_for),
		TEST(qps_are_made_side_by_side),
		TEST(a_stock_is_made_ahead_and_filled_again),
		TEST(accepted_qps_reach_rts_before_the_rtu),
		TEST(supply_stands_in_for_a_make_that_fails),
		TEST(a_workers_failure_ends_the_connect),
		TEST(the_librarys_qps_cross_and_carry_data),
		TEST(a_mesh_makes_its_qps_before_it_is_called),
	};

	sem_init(&made, 0, 0);
	if (argc > 1) {
		a_removed_devices_stock_is_given_back(argv[1]);
		return 0;
	}
	return run_tests(tests, COUNT(tests));
}
