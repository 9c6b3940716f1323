// SPDX-License-Identifier: GPL-2.0
/* libibaccord keeps within the structures of a caller that was built for another release. */

#include <sys/mman.h>

#include "c_library.h"

#define END(type, field) (offsetof(type, field) + sizeof(((type *)0)->field))
/* A structure of zeros that ends with @field, where the mapping does. */
#define UP_TO(name, field) at_the_edge(END(struct ibaccord_##name, field))

static void *at_the_edge(size_t size)
{
	size_t page = getpagesize();
	char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(pages != MAP_FAILED && !mprotect(pages + page, page, PROT_NONE));
	return pages + page - size;
}

static void later_fields_are_read_only_with_their_bit(void)
{
	struct ibaccord_supplier *supplier = UP_TO(supplier, take_back);
	struct ibaccord_listen_attr *listen = UP_TO(listen_attr, accept);
	struct ib_accord_addr group = parsed("239.1.2.9:0");
	char *join = UP_TO(join_attr, attach);
	uint32_t ifindex;

	supplier->supply = supply;
	supplier->arg = &one;
	start(&one, ibaccord_open(supplier), UP_TO(bind_attr, recv_mtu));
	start(&two, ibaccord_open_verbs(UP_TO(verbs_attr, srq_depth)), NULL);
	listen->accept = UP_TO(accept_attr, rnr_retry_count);
	OK(ibaccord_listen(two.accord, two.endpoint, listen));
	OK(ibaccord_connect(one.accord, one.endpoint, &two.addr, UP_TO(connect_attr, tos), NULL));
	NEXT(&one, UP);

	enter_node(1);
	CHECK(ibaccord_mesh(one.accord, one.endpoint, 0, &one.addr, 1, UP_TO(mesh_attr, arg)));
	OK(ibaccord_resolve(one.accord, &two.addr, UP_TO(resolve_attr, tos), NULL));
	NEXT(&one, RESOLVED);
	ifindex = interface_of(1);
	memcpy(join + offsetof(struct ibaccord_join_attr, ifindex), &ifindex, sizeof(ifindex));
	OK(ibaccord_join(one.accord, &group, (void *)join, NULL));
	NEXT(&one, JOINED);
}

static uint64_t probes(void)
{
	uint64_t counters[IB_ACCORD_COUNTER_PROBES + 1];

	OK(ibaccord_counters(one.accord, counters, COUNT(counters)));
	return counters[IB_ACCORD_COUNTER_PROBES];
}

/* Each side then sends a probe a second. By default both together would send six in this time. */
static void the_keepalive_time_reaches_the_module(void)
{
	struct ibaccord_accept_attr accept = {
		.comp_mask = IBACCORD_CONN_KEEPALIVE, .keepalive_ms = 12000,
	};
	struct ibaccord_connect_attr connect = {
		.comp_mask = IBACCORD_CONN_KEEPALIVE, .keepalive_ms = 12000,
	};
	struct ibaccord_listen_attr listen = { .accept = &accept };
	uint64_t before;

	start_both(NULL);
	before = probes();
	OK(ibaccord_listen(two.accord, two.endpoint, &listen));
	OK(ibaccord_connect(one.accord, one.endpoint, &two.addr, &connect, NULL));
	NEXT(&one, UP);
	for (int tenths = 0; probes() < before + 7; tenths++) {
		CHECK(tenths < 100);
		usleep(100000);
	}
}

static void an_unknown_bit_is_refused_before_more_is_read(void)
{
	uint64_t *mask = at_the_edge(sizeof(*mask)), endpoint;
	void *attr = mask;

	*mask = 1ULL << 63;
	start_both(NULL);
	CHECK(!ibaccord_open(attr) && errno == EOPNOTSUPP);
	CHECK(!ibaccord_open_verbs(attr) && errno == EOPNOTSUPP);
	FAILS(ibaccord_bind(one.accord, &one.addr, attr, &endpoint), EOPNOTSUPP);
	FAILS(ibaccord_listen(one.accord, one.endpoint, attr), EOPNOTSUPP);
	FAILS(ibaccord_connect(one.accord, one.endpoint, &two.addr, attr, NULL), EOPNOTSUPP);
	FAILS(ibaccord_accept(one.accord, 1, attr), EOPNOTSUPP);
	FAILS(ibaccord_join(one.accord, &two.addr, attr, NULL), EOPNOTSUPP);
	FAILS(ibaccord_resolve(one.accord, &two.addr, attr, NULL), EOPNOTSUPP);
	CHECK(!ibaccord_mesh(one.accord, one.endpoint, 0, &one.addr, 1, attr) && errno == EOPNOTSUPP);
}

static void lists_keep_to_the_callers_item_size(void)
{
	size_t size = END(struct ib_accord_info, local);
	struct { struct ib_accord_info info; uint64_t later; } longer[2];
	struct ib_accord_port *port = at_the_edge(96);
	char *shorter = at_the_edge(2 * size);
	struct ib_accord_info *first = at_the_edge(2 * 176);
	uint64_t endpoint;

	start_both(NULL);
	OK(ibaccord_bind(two.accord, &(struct ib_accord_addr){}, NULL, &endpoint));
	memset(longer, 0xff, sizeof(longer));
	CHECK_EQ(ibaccord_objects_sized(two.accord, &longer->info, 2, sizeof(*longer)), 2);
	CHECK_EQ(ibaccord_objects_sized(two.accord, (void *)shorter, 2, size), 2);
	/* The parentheses give the functions that programs of release 1.0 call. */
	CHECK_EQ((ibaccord_objects)(two.accord, first, 2), 2);
	for (int i = 0; i < 2; i++) {
		CHECK(longer[i].info.object == IB_ACCORD_OBJECT_ENDPOINT && !longer[i].later);
		CHECK(!memcmp(shorter + i * size, &longer[i], size));
		CHECK(first[i].age_ms >= longer[i].info.age_ms);
		first[i].age_ms = longer[i].info.age_ms;
		CHECK(!memcmp((char *)first + i * 176, &longer[i], 176));
	}
	CHECK(OK((ibaccord_ports)(two.accord, port, 1)) && port->port_num == 1);
	OK((ibaccord_gids)(two.accord, port->device, 1, at_the_edge(40), 1));
	OK(ibaccord_gids_sized(two.accord, port->device, 1, at_the_edge(16), 1, 16));
	OK(ibaccord_ports_sized(two.accord, at_the_edge(8), 1, 8));
	FAILS(ibaccord_ports_sized(two.accord, port, 1, 0), EINVAL);
	FAILS((ibaccord_ports)(NULL, port, 1), EINVAL);
}

static void a_gid_index_is_not_truncated(void)
{
	struct ib_accord_qp_attr path = { .is_global = 1, .sgid_index = 255 };
	struct ibv_ah_attr ah;

	OK(ibaccord_ah_attr(&path, 1, &ah));
	CHECK_EQ(ah.grh.sgid_index, 255);
	path.sgid_index++;
	FAILS(ibaccord_ah_attr(&path, 1, &ah), EADDRNOTAVAIL);
}

int main(void)
{
	static const struct test tests[] = {
		TEST(later_fields_are_read_only_with_their_bit),
		TEST(the_keepalive_time_reaches_the_module),
		TEST(an_unknown_bit_is_refused_before_more_is_read),
		TEST(lists_keep_to_the_callers_item_size),
		TEST(a_gid_index_is_not_truncated),
	};

	return run_tests(tests, COUNT(tests));
}
