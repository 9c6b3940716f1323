// SPDX-License-Identifier: GPL-2.0
/* Commits the fault that it is loaded with, for the lab to notice. For guests only. */

#include <linux/completion.h>
#include <linux/module.h>
#include <linux/mutex.h>
#include <linux/slab.h>
#include <linux/stop_machine.h>

static char *fault = "";
module_param(fault, charp, 0);

static void warning(void)
{
	WARN_ON(1);
}

static void oops(void)
{
	int *nowhere = NULL;

	OPTIMIZER_HIDE_VAR(nowhere);
	WRITE_ONCE(*nowhere, 1);
}

static int halt_cpu(void *unused)
{
	for (;;)
		halt();
	return 0;
}

/* Every CPU stops with interrupts off, so that not even a watchdog speaks. */
static void freeze(void)
{
	stop_machine(halt_cpu, NULL, cpu_online_mask);
}

static void hung_task(void)
{
	DECLARE_COMPLETION_ONSTACK(never);

	wait_for_completion(&never);
}

/* Several, since a stale pointer may hide any one of them from kmemleak. */
static void leak(void)
{
	for (int i = 0; i < 16; i++) {
		void *object = kzalloc(1234, GFP_KERNEL);

		barrier_data(object);
	}
}

static void use_after_free(void)
{
	char *object = kzalloc(64, GFP_KERNEL), *stale = object;

	OPTIMIZER_HIDE_VAR(stale);
	kfree(object);
	if (stale)
		READ_ONCE(*stale);
}

static void lock_both(struct mutex *outer, struct mutex *inner)
{
	guard(mutex)(outer);
	guard(mutex)(inner);
}

static void lock_inversion(void)
{
	static DEFINE_MUTEX(first);
	static DEFINE_MUTEX(second);

	lock_both(&first, &second);
	lock_both(&second, &first);
}

static void atomic_sleep(void)
{
	guard(preempt)();
	might_sleep();
}

static const struct {
	const char *name;
	void (*commit)(void);
} faults[] = {
	{ "warning", warning },
	{ "oops", oops },
	{ "freeze", freeze },
	{ "hung_task", hung_task },
	{ "leak", leak },
	{ "use_after_free", use_after_free },
	{ "lock_inversion", lock_inversion },
	{ "atomic_sleep", atomic_sleep },
};

static int __init lab_faults_init(void)
{
	for (int i = 0; i < ARRAY_SIZE(faults); i++) {
		if (!strcmp(fault, faults[i].name)) {
			faults[i].commit();
			return 0;
		}
	}
	return -EINVAL;
}
module_init(lab_faults_init);

static void __exit lab_faults_exit(void)
{
}
module_exit(lab_faults_exit);

MODULE_DESCRIPTION("Faults for the tests of the ib_accord lab");
MODULE_LICENSE("GPL");
