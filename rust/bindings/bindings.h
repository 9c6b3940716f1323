/* SPDX-License-Identifier: GPL-2.0 */
#ifndef ACCORD_BINDINGS_H
#define ACCORD_BINDINGS_H

#include <linux/compat.h>
#include <linux/if_arp.h>
#include <linux/if_vlan.h>
#include <linux/igmp.h>
#include <linux/inetdevice.h>
#include <linux/memcontrol.h>
#include <linux/miscdevice.h>
#include <linux/netdevice.h>
#include <linux/nsproxy.h>
#include <linux/pid_namespace.h>
#include <linux/poll.h>
#include <linux/random.h>
#include <linux/sched/mm.h>
#include <linux/srcu.h>
#include <linux/user_namespace.h>
#include <linux/workqueue.h>
#include <net/addrconf.h>
#include <net/arp.h>
#include <net/fib_notifier.h>
#include <net/ip.h>
#include <net/ip6_route.h>
#include <net/netevent.h>
#include <net/nexthop.h>
#include <net/route.h>
#include <net/rtnetlink.h>
#include <rdma/ib_accord_kernel.h>
#include <rdma/ib_addr.h>
#include <rdma/ib_cache.h>
#include <rdma/ib_cm.h>
#include <rdma/ib_sa.h>
#include <rdma/ib_verbs.h>
#include <rdma/rdma_cm.h>

#ifdef __BINDGEN__
/* Macros with casts in them, which bindgen cannot evaluate. */
const __poll_t RUST_CONST_HELPER_ACCORD_READABLE = EPOLLIN | EPOLLRDNORM;
const u8 RUST_CONST_HELPER_ACCORD_NUD_VALID = NUD_VALID;
#endif

#endif /* ACCORD_BINDINGS_H */
