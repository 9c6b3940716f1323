/* SPDX-License-Identifier: GPL-2.0 */
/* KTAP for tests in C. Each test runs in a process of its own, whose exit cleans up after it. */
#ifndef HARNESS_H
#define HARNESS_H

#include <errno.h>
#include <regex.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define DEADLINE_S 120

#define CHECK_EQ(actual, expected) check_eq(actual, expected, #actual, __FILE__, __LINE__)
#define CHECK(condition) check_eq(!!(condition), 1, #condition, __FILE__, __LINE__)
#define TEST(function) { #function, function }

struct test {
	const char *name;
	void (*run)(void);
};

static inline void check_eq(long long actual, long long expected, const char *what,
			    const char *file, int line)
{
	if (actual == expected)
		return;
	printf("# %s:%d: %s is %lld, not %lld (errno %d)\n", file, line, what, actual, expected,
	       errno);
	exit(1);
}

static inline bool is_picked(const struct test *test)
{
	regex_t pattern;
	bool picked;

	CHECK_EQ(regcomp(&pattern, getenv("KTAP_ONLY") ?: ".", REG_EXTENDED), 0);
	picked = !regexec(&pattern, test->name, 0, NULL, 0);
	regfree(&pattern);
	return picked;
}

static inline int run_tests(const struct test *tests, size_t count)
{
	int planned = 0, number = 0, failed = 0, status;

	setlinebuf(stdout);
	for (size_t i = 0; i < count; i++)
		planned += is_picked(&tests[i]);
	printf("KTAP version 1\n1..%d\n", planned);
	for (size_t i = 0; i < count; i++) {
		if (!is_picked(&tests[i]))
			continue;
		if (!fork()) {
			alarm(DEADLINE_S);
			tests[i].run();
			exit(0);
		}
		CHECK(wait(&status) > 0);
		if (WIFSIGNALED(status))
			printf("# %s\n", strsignal(WTERMSIG(status)));
		printf("%s %d %s\n", status ? "not ok" : "ok", ++number, tests[i].name);
		failed |= status;
	}
	return failed || !planned;
}

#endif
