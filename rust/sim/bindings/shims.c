// SPDX-License-Identifier: GPL-2.0
/* Inline functions and macros, which bindgen cannot bind. */

#include "bindings.h"

struct ib_device *ibdevsim_alloc_device(size_t size)
{
	return _ib_alloc_device(size, &init_net);
}

struct device *ibdevsim_device(struct ib_device *device)
{
	return &device->dev;
}

bool ibdevsim_device_try_get(struct ib_device *device)
{
	return ib_device_try_get(device);
}

struct ib_udata *ibdevsim_bundle_udata(struct uverbs_attr_bundle *attrs)
{
	return &attrs->driver_udata;
}

struct ib_ucontext *ibdevsim_udata_context(struct ib_udata *udata)
{
	return rdma_udata_to_uverbs_attr_bundle(udata)->context;
}

struct ib_umem *ibdevsim_umem_get(struct ib_device *device, unsigned long address,
				  size_t size, int access)
{
	return ib_umem_get_va(device, address, size, access);
}

/* Stores the kernel's address of up to @max pages, and returns how many. */
size_t ibdevsim_umem_pages(struct ib_umem *umem, void **pages, size_t max)
{
	struct sg_page_iter iter;
	size_t count = 0;

	for_each_sgtable_page(&umem->sgt_append.sgt, &iter, 0) {
		if (count == max)
			break;
		pages[count++] = page_address(sg_page_iter_page(&iter));
	}
	return count;
}

void *ibdevsim_vmalloc_user(unsigned long size)
{
	return vmalloc_user(size);
}

/*
 * For memory that another party may be writing. rustc cannot see through this call, so it
 * cannot replace a read of the copy with a second read of the source.
 */
void ibdevsim_copy(void *to, const void *from, size_t size)
{
	memcpy(to, from, size);
}

void ibdevsim_bh_disable(void)
{
	local_bh_disable();
}

void ibdevsim_bh_enable(void)
{
	local_bh_enable();
}

/* Returns the thread with a reference held. */
struct task_struct *ibdevsim_kthread_run(int (*run)(void *), void *data, const char *name)
{
	struct task_struct *task = kthread_create(run, data, "%s", name);

	if (IS_ERR(task))
		return task;
	get_task_struct(task);
	set_user_nice(task, MIN_NICE);
	wake_up_process(task);
	return task;
}

void ibdevsim_usleep(unsigned long microseconds)
{
	usleep_range(microseconds, microseconds + 1);
}
