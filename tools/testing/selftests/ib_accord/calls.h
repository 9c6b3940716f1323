/* SPDX-License-Identifier: GPL-2.0 */
/* Spoils calls, and checks their errno, cause and attribute against Documentation/abi.md. */
#ifndef CALLS_H
#define CALLS_H

#include "accord.h"

#define HERE "192.0.2.1"
#define IP_GROUP "239.1.2.3"
#define ANY_U32 0xffffffffULL
#define ANY_U64 (~0ULL)
#define UNMAPPED ((void *)8)

#define REFUSED(call, error, cause, attr) \
	refused(call, error, IB_ACCORD_CAUSE_##cause, attr, __LINE__)
#define AT(name) IB_ACCORD_ATTR_##name

/* An attribute with a good value. A number may be from @min to @max; for FLAGS @max is a mask. */
struct rule {
	struct ib_accord_attr attr;
	__u64 min, max;
	bool required;
};

#define RANGE(name, good, low, high) { NUMBER(name, good), low, high, false }
#define OPTIONAL(buffer) { buffer, 0, 0, false }
#define REQUIRED(buffer) { buffer, 0, 0, true }
#define EXCHANGE(prompt) { NUMBER(EXCHANGE, (prompt).conn.exchange), 0, ANY_U32, true }
#define DEADLINE RANGE(DEADLINE_MS, 100000, 1, ANY_U32)

#define RULES(...) ((struct rule[]){ __VA_ARGS__ })
#define CHECK_METHOD(type, name, handle, ...)				\
	check_method(*CALL(type, name, handle), RULES(__VA_ARGS__),	\
		     sizeof(RULES(__VA_ARGS__)) / sizeof(struct rule))

static int fd;
static char bytes[IB_ACCORD_MAX_DATA + 1];

static inline void start(void)
{
	enter_node(1);
	fd = open_accord(0);
}

static inline void refused(struct ib_accord_call *call, int error, int cause, int attr, int line)
{
	struct snapshot before;
	int got;

	take_snapshot(fd, &before);
	call->result = ~0;
	call->cause = call->bad_attr = ~0;
	got = run(fd, call);
	if (got != error || call->cause != cause || call->bad_attr != attr) {
		printf("# line %d, method %d.%d: errno %d, cause %d, attribute %d; not %d, %d, %d\n",
		       line, call->object, call->method, got, call->cause, call->bad_attr, error,
		       cause, attr);
		exit(1);
	}
	check_eq(call->result, 0, "the result", __FILE__, line);
	check_eq(is_unchanged(fd, &before), true, "all is unchanged", __FILE__, line);
	check_eq(is_readable(fd, 0), false, "there is an event", __FILE__, line);
}

/* Assigns @value to @field for the length of one call, which must be refused. */
#define SPOILT(field, value, ...) do {		\
	__typeof__(field) good = (field);	\
						\
	(field) = (value);			\
	REFUSED(__VA_ARGS__);			\
	(field) = good;				\
} while (0)

static inline void check_address(struct ib_accord_call *call, struct ib_accord_attr *attr)
{
	struct ib_accord_addr *addr = (void *)(uintptr_t)attr->data;

	SPOILT(attr->len, 0, call, EINVAL, BAD_LENGTH, attr->id);
	SPOILT(attr->len, sizeof(*addr) - 1, call, EINVAL, BAD_LENGTH, attr->id);
	SPOILT(attr->len, sizeof(*addr) + 1, call, EINVAL, BAD_LENGTH, attr->id);
	SPOILT(attr->len, ANY_U32, call, EINVAL, BAD_LENGTH, attr->id);
	SPOILT(addr->reserved, 1, call, EINVAL, RESERVED, attr->id);
	SPOILT(addr->family, 3, call, EINVAL, BAD_VALUE, attr->id);
	SPOILT(addr->family, IB_ACCORD_FAMILY_ANY, call, EINVAL, BAD_VALUE, attr->id);
	SPOILT(addr->pkey, 1, call, EINVAL, BAD_VALUE, attr->id);
	SPOILT(addr->ifindex, 1U << 31, call, EINVAL, BAD_VALUE, attr->id);
}

static inline void check_buffer(struct ib_accord_call *call, struct ib_accord_attr *attr)
{
	SPOILT(attr->data, 0, call, EFAULT, BAD_POINTER, attr->id);
	SPOILT(attr->data, ANY_U64, call, EFAULT, BAD_POINTER, attr->id);
	switch (attr->id) {
	case AT(LOCAL):
	case AT(PEER):
	case AT(GROUP):
		check_address(call, attr);
		break;
	case AT(DATA):
		SPOILT(attr->len, sizeof(bytes), call, EMSGSIZE, DATA_TOO_LONG, attr->id);
		SPOILT(attr->len, ANY_U32, call, EMSGSIZE, DATA_TOO_LONG, attr->id);
		break;
	case AT(QPNS):
		SPOILT(attr->len, 0, call, EINVAL, BAD_LENGTH, attr->id);
		SPOILT(attr->len, 3, call, EINVAL, BAD_LENGTH, attr->id);
		SPOILT(attr->len, ANY_U32 - 3, call, EINVAL, BAD_LENGTH, attr->id);
		SPOILT(*(__u32 *)(uintptr_t)attr->data, 1, call, EINVAL, BAD_VALUE, attr->id);
		SPOILT(*(__u32 *)(uintptr_t)attr->data, 0xffffff, call, EINVAL, BAD_VALUE, attr->id);
		break;
	}
}

static inline void check_number(struct ib_accord_call *call, struct ib_accord_attr *attr,
			 const struct rule *rule)
{
	SPOILT(attr->len, 8, call, EINVAL, BAD_LENGTH, attr->id);
	if (attr->id == AT(FLAGS)) {
		SPOILT(attr->data, rule->max + 1, call, EINVAL, RESERVED, attr->id);
		SPOILT(attr->data, 1ULL << 32, call, EINVAL, RESERVED, attr->id);
		return;
	}
	if (rule->min > 0)
		SPOILT(attr->data, rule->min - 1, call, EINVAL, BAD_VALUE, attr->id);
	if (rule->max < ANY_U64) {
		SPOILT(attr->data, rule->max + 1, call, EINVAL, BAD_VALUE, attr->id);
		SPOILT(attr->data, attr->data | 1ULL << 32, call, EINVAL, BAD_VALUE, attr->id);
	}
}

static inline void check_frame(struct ib_accord_call *call)
{
	SPOILT(call->reserved, 1, call, EINVAL, RESERVED, 0);
	SPOILT(call->reserved2, 1, call, EINVAL, RESERVED, 0);
	SPOILT(call->num_attrs, IB_ACCORD_MAX_ATTRS + 1, call, E2BIG, TOO_MANY_ATTRS, 0);
	SPOILT(call->attrs, 0, call, EFAULT, BAD_POINTER, 0);
	SPOILT(call->attrs, ANY_U64, call, EFAULT, BAD_POINTER, 0);
	for (int bit = 7; bit < 64; bit += 8)
		SPOILT(call->handle, call->handle ^ 1ULL << bit, call, ENOENT, BAD_HANDLE, 0);
	if (call->handle)
		SPOILT(call->handle, 0, call, ENOENT, BAD_HANDLE, 0);
}

/* Spoils a good call in one way at a time. Then it must still work: returns its result. */
static inline __u64 check_method(struct ib_accord_call good_call, const struct rule *rules, size_t count)
{
	struct ib_accord_attr attrs[IB_ACCORD_MAX_ATTRS + 1] = {}, *extra = &attrs[count];
	const struct ib_accord_attr unknown = { .id = 0x7777, .len = 1 };
	struct ib_accord_call *call = &good_call;

	for (size_t i = 0; i < count; i++) {
		attrs[i] = rules[i].attr;
		attrs[i].flags = IB_ACCORD_ATTR_F_MANDATORY;
	}
	*extra = unknown;
	call->attrs = (uintptr_t)attrs;
	call->num_attrs = count + 1;

	check_frame(call);
	SPOILT(extra->flags, IB_ACCORD_ATTR_F_MANDATORY, call, EPROTONOSUPPORT, UNKNOWN_ATTR,
	       unknown.id);
	for (size_t i = 0; i < count; i++) {
		struct ib_accord_attr *attr = &attrs[i];

		SPOILT(attr->flags, 1 << 2, call, EINVAL, RESERVED, attr->id);
		SPOILT(*extra, *attr, call, EINVAL, DUPLICATE_ATTR, attr->id);
		if (rules[i].required)
			SPOILT(*attr, (struct ib_accord_attr){ .id = 0x7778 }, call, EINVAL,
			       MISSING_ATTR, rules[i].attr.id);
		if (attr->len)
			check_buffer(call, attr);
		else
			check_number(call, attr, &rules[i]);
	}
	return must(fd, call, __FILE__, __LINE__);
}

#endif
