// SPDX-License-Identifier: GPL-2.0
/* The network stack's inline functions and macros, which bindgen cannot bind. */

#include "bindings.h"

/* A task that is exiting has none. */
struct net *accord_get_current_net(void)
{
	return current->nsproxy ? get_net(current->nsproxy->net_ns) : NULL;
}

struct net *accord_get_dev_net(const struct net_device *dev)
{
	guard(rcu)();
	return maybe_get_net(dev_net_rcu(dev));
}

/*
 * bindgen leaves out the unnamed struct ns_tree of struct ns_common. So in Rust, no field that
 * follows the @ns of a namespace can be trusted to have its offset.
 */
u64 accord_net_cookie(const struct net *net)
{
	return net->net_cookie;
}

void accord_get_net(struct net *net)
{
	get_net(net);
}

void accord_put_net(struct net *net)
{
	put_net(net);
}

bool accord_port_requires_bind_service(struct net *net, unsigned short port)
{
	return inet_port_requires_bind_service(net, port);
}

void accord_get_local_port_range(const struct net *net, int *low, int *high)
{
	inet_get_local_port_range(net, low, high);
}

void accord_dev_hold(struct net_device *dev)
{
	dev_hold(dev);
}

void accord_dev_put(struct net_device *dev)
{
	dev_put(dev);
}

struct net *accord_dev_net(const struct net_device *dev)
{
	return dev_net(dev);
}

/* In all namespaces, if @net is NULL. */
void accord_each_netdev(struct net *net, void (*visit)(void *, struct net_device *), void *context)
{
	struct net_device *dev;

	guard(rcu)();
	if (net) {
		for_each_netdev_rcu(net, dev)
			visit(context, dev);
		return;
	}
	for_each_net_rcu(net)
		for_each_netdev_rcu(net, dev)
			visit(context, dev);
}

/* IPv4 addresses are given mapped. */
void accord_each_address(struct net_device *dev, void (*visit)(void *, const struct in6_addr *),
			 void *context)
{
	const struct inet6_ifaddr *ifp;
	const struct in_ifaddr *ifa;
	struct in_device *in_dev;
	struct inet6_dev *idev;
	struct in6_addr mapped;

	guard(rcu)();
	in_dev = __in_dev_get_rcu(dev);
	if (in_dev) {
		in_dev_for_each_ifa_rcu(ifa, in_dev) {
			ipv6_addr_set_v4mapped(ifa->ifa_local, &mapped);
			visit(context, &mapped);
		}
	}
	idev = __in6_dev_get(dev);
	if (!idev)
		return;
	list_for_each_entry_rcu(ifp, &idev->addr_list, if_list) {
		u32 flags = READ_ONCE(ifp->flags);

		if (!(flags & IFA_F_TENTATIVE) || (flags & IFA_F_OPTIMISTIC))
			visit(context, &ifp->addr);
	}
}

struct net_device *accord_lower_dev_rcu(struct net_device *dev, unsigned int nth)
{
	struct list_head *iter = &dev->adj_list.lower;
	struct net_device *lower;

	do {
		lower = netdev_next_lower_dev_rcu(dev, &iter);
	} while (lower && nth--);
	return lower;
}

int accord_l3mdev_master_ifindex(struct net_device *dev)
{
	return l3mdev_master_ifindex(dev);
}

int accord_get_num_tc(struct net_device *dev)
{
	return netdev_get_num_tc(dev);
}

bool accord_is_vlan_dev(const struct net_device *dev)
{
	return is_vlan_dev(dev);
}

u16 accord_vlan_id(const struct net_device *dev)
{
	return vlan_dev_vlan_id(dev);
}

u16 accord_vlan_egress_qos_mask(struct net_device *dev, u32 priority)
{
	return vlan_dev_get_egress_qos_mask(dev, priority);
}

int accord_get_prio_tc_map(const struct net_device *dev, u32 priority)
{
	return netdev_get_prio_tc_map(dev, priority);
}

u8 accord_tos2priority(u8 tos)
{
	return rt_tos2priority(tos);
}

struct rtable *accord_ip_route_output_key(struct net *net, struct flowi4 *flow)
{
	return ip_route_output_key(net, flow);
}

int accord_ip4_dst_hoplimit(const struct dst_entry *dst)
{
	return ip4_dst_hoplimit(dst);
}

u32 accord_rt6_flags(struct dst_entry *dst)
{
	return dst_rt6_info(dst)->rt6i_flags;
}

struct net_device *accord_dst_dev_rcu(const struct dst_entry *dst)
{
	return dst_dev_rcu(dst);
}

struct neighbour *accord_dst_neigh_lookup(const struct dst_entry *dst, const void *daddr)
{
	return dst_neigh_lookup(dst, daddr);
}

u8 accord_neigh_state(const struct neighbour *neigh)
{
	/* One that is being removed says nothing. If that is seen late, its state still held. */
	return data_race(neigh->dead) ? NUD_NONE : READ_ONCE(neigh->nud_state);
}

struct net_device *accord_neigh_dev(const struct neighbour *neigh)
{
	return neigh->dev;
}

void accord_neigh_key(struct in6_addr *key, const struct neighbour *neigh)
{
	memcpy(key, neigh->primary_key, min(neigh->tbl->key_len, sizeof(*key)));
}

void accord_neigh_event_send(struct neighbour *neigh)
{
	neigh_event_send(neigh, NULL);
}

void accord_neigh_ha_snapshot(char *address, const struct neighbour *neigh)
{
	neigh_ha_snapshot(address, neigh, neigh->dev);
}

void accord_neigh_release(struct neighbour *neigh)
{
	neigh_release(neigh);
}

struct neighbour *accord_neigh_lookup(bool ipv6, const void *key, struct net_device *dev)
{
	return neigh_lookup(ipv6 ? &nd_tbl : &arp_tbl, key, dev);
}

const struct in6_addr *accord_rt6_nexthop(struct dst_entry *dst, const struct in6_addr *daddr)
{
	return rt6_nexthop(dst_rt6_info(dst), daddr);
}

bool accord_ipv6_mod_enabled(void)
{
	return ipv6_mod_enabled();
}

u32 accord_rt_genid(const struct net *net)
{
	u32 genid = (u32)rt_genid_ipv4(net) + fnhe_genid(net);

	if (!ipv6_mod_enabled())
		return genid;
	/* IPv6 does not count a deletion as a new generation. */
	return genid + rt_genid_ipv6(net) + data_race(net->ipv6.rt6_stats->fib_discarded_routes);
}

bool accord_netif_usable(const struct net_device *dev)
{
	return netif_running(dev) && netif_carrier_ok(dev);
}

struct in_device *accord_in_dev_rcu_rtnl(const struct net_device *dev)
{
	return rcu_dereference_rtnl(dev->ip_ptr);
}

struct inet6_dev *accord_in6_dev_rcu_rtnl(const struct net_device *dev)
{
	return __in6_dev_get(dev);
}

void accord_mc_lock(struct inet6_dev *idev)
{
	mutex_lock(&idev->mc_lock);
}

void accord_mc_unlock(struct inet6_dev *idev)
{
	mutex_unlock(&idev->mc_lock);
}

void accord_addr_lock_bh(struct net_device *dev)
{
	netif_addr_lock_bh(dev);
}

void accord_addr_unlock_bh(struct net_device *dev)
{
	netif_addr_unlock_bh(dev);
}

void accord_ip_ib_mc_map(__be32 addr, const unsigned char *broadcast, char *buffer)
{
	ip_ib_mc_map(addr, broadcast, buffer);
}

void accord_ipv6_ib_mc_map(const struct in6_addr *addr, const unsigned char *broadcast,
			   char *buffer)
{
	ipv6_ib_mc_map(addr, broadcast, buffer);
}

int accord_setsockopt(struct socket *sock, int level, int name, void *value, unsigned int length)
{
	return sock->ops->setsockopt(sock, level, name, KERNEL_SOCKPTR(value), length);
}
