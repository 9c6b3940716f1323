// SPDX-License-Identifier: GPL-2.0
/* The core kernel's inline functions and macros, which bindgen cannot bind. */

#include "bindings.h"

DEFINE_STATIC_SRCU(accord_globals);

int accord_globals_read_lock(void)
{
	return srcu_read_lock(&accord_globals);
}

void accord_globals_read_unlock(int index)
{
	srcu_read_unlock(&accord_globals, index);
}

void accord_globals_synchronize(void)
{
	synchronize_srcu(&accord_globals);
}

void accord_init_delayed_work(struct delayed_work *work, work_func_t func)
{
	INIT_DELAYED_WORK(work, func);
}

struct workqueue_struct *accord_alloc_workqueue(const char *name, int max_active)
{
	return alloc_workqueue("%s", WQ_UNBOUND, max_active, name);
}

void accord_mod_delayed_work(struct delayed_work *work, unsigned long delay)
{
	mod_delayed_work(system_dfl_wq, work, delay);
}

void accord_queue_delayed_work(struct delayed_work *work, unsigned long delay)
{
	queue_delayed_work(system_dfl_wq, work, delay);
}

struct pid *accord_get_current_tgid(void)
{
	return get_task_pid(current, PIDTYPE_TGID);
}

/* Its numbers on the host and in its own namespace, and the id of that. */
u64 accord_pid_numbers(struct pid *pid, pid_t *global, pid_t *own)
{
	struct pid_namespace *ns = ns_of_pid(pid);

	*global = pid_nr(pid);
	*own = ns ? pid_nr_ns(pid, ns) : 0;
	return ns ? ns->ns.ns_id : 0;
}

/* The one of those that the calling task knows the process by, or 0. */
pid_t accord_pid_as_seen(u64 ns_id, pid_t global, pid_t own)
{
	struct pid_namespace *ns = task_active_pid_ns(current);

	if (ns && !ns->level)
		return global;
	return ns && ns->ns.ns_id == ns_id ? own : 0;
}

void accord_get_current_comm(char *buffer)
{
	strscpy_pad(buffer, current->comm, TASK_COMM_LEN);
}

uid_t accord_munged_uid(kuid_t uid)
{
	return from_kuid_munged(current_user_ns(), uid);
}

void accord_cond_resched(void)
{
	cond_resched();
}

bool accord_in_compat_syscall(void)
{
	return in_compat_syscall();
}

void *accord_get_current_memcg(void)
{
	return get_mem_cgroup_from_mm(current->mm);
}

void *accord_set_active_memcg(void *memcg)
{
	return set_active_memcg(memcg);
}

void accord_get_memcg(void *memcg)
{
#ifdef CONFIG_MEMCG
	if (memcg)
		css_get(&((struct mem_cgroup *)memcg)->css);
#endif
}

void accord_put_memcg(void *memcg)
{
	mem_cgroup_put(memcg);
}
