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
