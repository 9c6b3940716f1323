// SPDX-License-Identifier: GPL-2.0
/* The network stack's inline functions and macros, which bindgen cannot bind. */

#include "bindings.h"

struct net *accord_current_net(void)
{
	return current->nsproxy->net_ns;
}

struct net *accord_get_net(struct net *net)
{
	return get_net(net);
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
	return READ_ONCE(neigh->nud_state);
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

/* IPoIB exports nothing, but describes its interfaces to rtnetlink. */
int accord_ipoib_umcast(struct net_device *dev)
{
	const struct rtnl_link_ops *ops = dev->rtnl_link_ops;
	struct sk_buff *skb;
	struct nlattr *attr;
	int ret;

	if (!ops || strcmp(ops->kind, "ipoib"))
		return 0;
	skb = alloc_skb(ops->get_size(dev), GFP_KERNEL);
	if (!skb)
		return -ENOMEM;
	ret = ops->fill_info(skb, dev);
	attr = nla_find((struct nlattr *)skb->data, skb->len, IFLA_IPOIB_UMCAST);
	if (!ret && attr)
		ret = nla_get_u16(attr);
	consume_skb(skb);
	return ret;
}
