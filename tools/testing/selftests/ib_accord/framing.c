// SPDX-License-Identifier: GPL-2.0
/* A malformed batch, or a call that cannot be answered, is refused and does nothing. */

#include <sys/mman.h>

#include "calls.h"

static void the_ioctl_itself(void)
{
	struct ib_accord_call *bind = CALL(ENDPOINT, BIND, 0, ADDR(LOCAL, NULL, 0));
	struct ib_accord_batch batch = { .calls = (uintptr_t)bind, .num_calls = 1 };
	struct snapshot before;
	__u32 done;

	start();
	take_snapshot(fd, &before);
	CHECK(ioctl(fd, IB_ACCORD_IOCTL + 1, &batch) && errno == ENOTTY);
	CHECK(ioctl(fd, IB_ACCORD_IOCTL + (8 << _IOC_SIZESHIFT), &batch) && errno == ENOTTY);
	CHECK(ioctl(fd, IB_ACCORD_IOCTL, UNMAPPED) && errno == EFAULT);
	batch.reserved = 1;
	CHECK(ioctl(fd, IB_ACCORD_IOCTL, &batch) && errno == EINVAL);
	CHECK_EQ(run_batch(fd, bind, IB_ACCORD_MAX_CALLS + 1, &done), E2BIG);
	CHECK_EQ(done, 0);
	CHECK_EQ(run_batch(fd, UNMAPPED, 1, &done), EFAULT);
	CHECK_EQ(done, 0);
	CHECK_EQ(run_batch(fd, NULL, 0, &done), 0);
	CHECK_EQ(done, 0);
	CHECK(write(fd, "", 1) < 0 && errno == EINVAL);
	CHECK(lseek(fd, 0, SEEK_SET) < 0 && errno == ESPIPE);
	CHECK(is_unchanged(fd, &before));
}

/* A copy that ends where its mapping does. */
static void *mapped(const void *data, size_t size, int protection)
{
	size_t page = getpagesize();
	char *start = mmap(NULL, 2 * page, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(start != MAP_FAILED);
	memcpy(start + page - size, data, size);
	CHECK_EQ(mprotect(start, page, protection), 0);
	CHECK_EQ(mprotect(start + page, page, PROT_NONE), 0);
	return start + page - size;
}

static void an_object_is_not_made_if_it_cannot_be_reported(void)
{
	struct ib_accord_call *bind = CALL(ENDPOINT, BIND, 0, ADDR(LOCAL, NULL, 0),
					   NUMBER(OUT_PORT, 0));
	struct ib_accord_batch batch = { .calls = (uintptr_t)bind, .num_calls = 1 };
	struct ib_accord_attr *attrs = attrs_of(bind);
	struct snapshot before;

	start();
	take_snapshot(fd, &before);
	CHECK(ioctl(fd, IB_ACCORD_IOCTL, mapped(&batch, sizeof(batch), PROT_READ)) &&
	      errno == EFAULT);
	CHECK_EQ(run(fd, mapped(bind, sizeof(*bind), PROT_READ)), EFAULT);
	SPOILT(bind->attrs, (uintptr_t)mapped(attrs, 2 * sizeof(*attrs), PROT_READ), bind, EFAULT,
	       BAD_POINTER, AT(OUT_PORT));
	SPOILT(bind->attrs, (uintptr_t)mapped(attrs, sizeof(*attrs), PROT_WRITE), bind, EFAULT,
	       BAD_POINTER, 0);
	SPOILT(attrs->data, (uintptr_t)mapped(bytes, attrs->len - 1, PROT_READ), bind, EFAULT,
	       BAD_POINTER, AT(LOCAL));
	CHECK(is_unchanged(fd, &before));
}

static void a_batch_stops_at_its_first_failure(void)
{
	static struct ib_accord_call calls[IB_ACCORD_MAX_CALLS];
	struct ib_accord_call *bind = CALL(ENDPOINT, BIND, 0, ADDR(LOCAL, NULL, 0));
	__u64 before;
	__u32 done;

	start();
	before = counter(fd, IB_ACCORD_COUNTER_ENDPOINTS);
	calls[0] = calls[1] = calls[3] = *bind;
	calls[2] = *CALL(ENDPOINT, BIND, 0);
	CHECK_EQ(run_batch(fd, calls, 4, &done), EINVAL);
	CHECK_EQ(done, 2);
	CHECK(calls[0].result && calls[1].result && calls[0].result != calls[1].result);
	CHECK_EQ(calls[2].cause, IB_ACCORD_CAUSE_MISSING_ATTR);
	CHECK_EQ(calls[3].result, 0);
	CHECK_EQ(counter(fd, IB_ACCORD_COUNTER_ENDPOINTS), before + 2);

	CHECK_EQ(run_batch(fd, mapped(bind, sizeof(*bind), PROT_WRITE), 2, &done), EFAULT);
	CHECK_EQ(done, 1);
	CHECK_EQ(counter(fd, IB_ACCORD_COUNTER_ENDPOINTS), before + 3);

	for (size_t i = 0; i < COUNT(calls); i++)
		calls[i] = *CALL(MODULE, QUERY, 0);
	CHECK_EQ(run_batch(fd, calls, COUNT(calls), &done), 0);
	CHECK_EQ(done, COUNT(calls));
}

static void unknown_methods(void)
{
	start();
	for (int object = 0; object <= IB_ACCORD_OBJECT_ROUTE + 1; object++) {
		struct ib_accord_call call = { .object = object };

		REFUSED(&call, EPROTONOSUPPORT, UNKNOWN_METHOD, 0);
		SPOILT(call.method, 0x101, &call, EPROTONOSUPPORT, UNKNOWN_METHOD, 0);
	}
	REFUSED((&(struct ib_accord_call){ .object = 0x101, .method = 1 }), EPROTONOSUPPORT,
		UNKNOWN_METHOD, 0);
}

int main(void)
{
	static const struct test tests[] = {
		TEST(the_ioctl_itself),
		TEST(an_object_is_not_made_if_it_cannot_be_reported),
		TEST(a_batch_stops_at_its_first_failure),
		TEST(unknown_methods),
	};

	return run_tests(tests, COUNT(tests));
}
