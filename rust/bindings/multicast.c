// SPDX-License-Identifier: GPL-2.0
/* What multicast needs of the network stack's inline functions and macros. */

#include "bindings.h"

/*
 * Starts the timer that a query for the group would start, so that the stack reports it in the
 * version that the link speaks. A pending timer owns a reference.
 */
void accord_igmp_report(struct ip_mc_list *group)
{
	if (!IS_ENABLED(CONFIG_IP_MULTICAST))
		return;
	spin_lock_bh(&group->lock);
	if (refcount_inc_not_zero(&group->refcnt)) {
		group->gsquery = 0;
		WRITE_ONCE(group->tm_running, 1);
		if (mod_timer(&group->timer, jiffies))
			refcount_dec(&group->refcnt);
	}
	spin_unlock_bh(&group->lock);
}

/* The same for MLD, under mc_lock. The work takes that lock, so any workqueue will do. */
void accord_mld_report(struct ifmcaddr6 *group)
{
	if (group->mca_flags & MAF_NOREPORT)
		return;
	WRITE_ONCE(group->mca_flags, (group->mca_flags & ~MAF_GSQUERY) | MAF_TIMER_RUNNING);
	if (!mod_delayed_work(system_dfl_wq, &group->mca_work, 0))
		refcount_inc(&group->mca_refcnt);
}

/* Under RCU or the RTNL. The stack makes the table once an interface has a few groups. */
struct ip_mc_list *accord_find_ipv4_group(struct in_device *in_dev, __be32 address)
{
	struct ip_mc_list __rcu **table = rcu_dereference_rtnl(in_dev->mc_hash);
	u32 bucket = hash_32((__force u32)address, MC_HASH_SZ_LOG);
	struct ip_mc_list *group;

	group = rcu_dereference_rtnl(*(table ? &table[bucket] : &in_dev->mc_list));
	while (group && group->multiaddr != address)
		group = rcu_dereference_rtnl(*(table ? &group->next_hash : &group->next_rcu));
	return group;
}

/* Under the interface's addr_list_lock. */
struct netdev_hw_addr *accord_find_listed(struct net_device *dev, const u8 *address)
{
	struct rb_node *node = dev->mc.tree.rb_node;

	while (node) {
		struct netdev_hw_addr *listed = rb_entry(node, struct netdev_hw_addr, node);
		int order = memcmp(address, listed->addr, dev->addr_len);

		if (!order)
			return listed;
		node = order < 0 ? node->rb_left : node->rb_right;
	}
	return NULL;
}

struct inet6_dev *accord_in6_dev_get(const struct net_device *dev)
{
	return in6_dev_get(dev);
}

void accord_in6_dev_put(struct inet6_dev *idev)
{
	in6_dev_put(idev);
}

int accord_receive_now(struct socket *sock, void *buffer, size_t length)
{
	struct kvec vec = { buffer, length };
	struct msghdr msg = {};

	return kernel_recvmsg(sock, &msg, &vec, 1, length, MSG_DONTWAIT);
}

typedef bool (*accord_keep_fn)(const u8 *packet, size_t length);

static void sift_newest(struct sock *sk)
{
	struct sk_buff_head *queue = &sk->sk_receive_queue;
	accord_keep_fn keep = sk->sk_user_data;
	struct sk_buff *skb;

	scoped_guard(spinlock_irqsave, &queue->lock) {
		skb = skb_peek_tail(queue);
		if (!skb || skb_is_nonlinear(skb) || keep(skb->data, skb->len))
			return;
		__skb_unlink(skb, queue);
	}
	consume_skb(skb);
}

/*
 * For a socket on which nobody sleeps. A module cannot attach a socket filter. Packets arrive under
 * RCU, for which unloading waits.
 */
void accord_sift_packets(struct socket *sock, accord_keep_fn keep)
{
	sock->sk->sk_user_data = keep;
	/* A packet may arrive at any time, and sift_newest() needs the line above. */
	smp_store_release(&sock->sk->sk_data_ready, sift_newest);
}

int accord_socket_drops(struct socket *sock)
{
	return sk_drops_read(sock->sk);
}

/* Calls @fn for each interface under @dev, until it returns other than 0. */
static int walk_down(struct net_device *dev,
		     int (*fn)(struct net_device *, struct netdev_nested_priv *))
{
	struct netdev_nested_priv priv = {};

	guard(rcu)();
	return netdev_walk_all_lower_dev_rcu(dev, fn, &priv);
}

static int is_bond(struct net_device *dev, struct netdev_nested_priv *priv)
{
	return netif_is_lag_master(dev);
}

bool accord_is_bonded(struct net_device *dev)
{
	return netif_is_lag_master(dev) || walk_down(dev, is_bond);
}

/* IPoIB exports nothing, but describes its interfaces to rtnetlink. */
static int umcast(struct net_device *dev, struct netdev_nested_priv *priv)
{
	const struct rtnl_link_ops *ops = dev->rtnl_link_ops;
	struct sk_buff *skb;
	struct nlattr *attr;
	int ret;

	if (!ops || strcmp(ops->kind, "ipoib"))
		return 0;
	skb = alloc_skb(ops->get_size(dev), GFP_NOWAIT);
	if (!skb)
		return -ENOMEM;
	ret = ops->fill_info(skb, dev);
	attr = nla_find((struct nlattr *)skb->data, skb->len, IFLA_IPOIB_UMCAST);
	if (!ret && attr)
		ret = nla_get_u16(attr);
	consume_skb(skb);
	return ret;
}

int accord_ipoib_umcast(struct net_device *dev)
{
	return netif_is_lag_master(dev) ? walk_down(dev, umcast) : umcast(dev, NULL);
}
