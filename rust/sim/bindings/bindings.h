/* SPDX-License-Identifier: GPL-2.0 */

#ifndef IBDEVSIM_BINDINGS_H
#define IBDEVSIM_BINDINGS_H

#include <linux/delay.h>
#include <linux/kthread.h>
#include <linux/vmalloc.h>
#include <rdma/ib_mad.h>
#include <rdma/ib_umem.h>
#include <rdma/ib_verbs.h>
#include <rdma/rdma_user_rxe.h>
#include <rdma/uverbs_ioctl.h>

static const u32 RUST_CONST_HELPER_CORE_PORT_IBA_IB = RDMA_CORE_PORT_IBA_IB;

#endif
