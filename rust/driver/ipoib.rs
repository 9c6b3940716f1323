// SPDX-License-Identifier: GPL-2.0

//! The claims of all memberships on their interfaces, and the poll that enforces them on IPoIB.
//!
//! IPoIB attaches to exactly the groups on its interface's list. A claim announces its group with
//! a socket, which lists it, and the terms then decide whether it stays listed.

mod interface;
mod listener;

use crate::{
    api::{Cause, IpoibFlags},
    proto::{Instant, Terms},
    util::alloc::no_memory,
    wake::Wake,
};
use core::net::IpAddr;
use interface::{Interface, Key, Status};
use kernel::{
    new_mutex,
    prelude::*,
    rbtree::RBTree,
    sync::{aref::ARef, Arc, Mutex},
};
use kext::{
    net::{Member, Namespace, NamespaceId, NetDevice, Rtnl},
    work::{Job, Timer},
};
use listener::Listener;
use rdma::Gid;

/// A socket that joins a group which the interface has already causes no notification.
const POLL_MS: u32 = 100;

/// A namespace, and an interface's index in it.
type Place = (NamespaceId, u32);

/// What a membership asks for.
pub(crate) struct Wish {
    pub(crate) interface: u32,
    pub(crate) mgid: Gid,
    /// `None` if the IP stack does not know the group.
    pub(crate) group: Option<IpAddr>,
    pub(crate) terms: Terms,
}

struct Stake {
    claims: Arc<Timer<Claims>>,
    namespace: ARef<Namespace>,
    interface: u32,
    key: Key,
    terms: Terms,
    status: Arc<Status>,
    socket: Option<Member>,
    /// The rest of a [`Spent`] list.
    next: Option<Claim>,
}

impl Stake {
    fn place(&self) -> Place {
        (self.namespace.id(), self.interface)
    }
}

/// Dropping it puts everything back, for which it takes the RTNL.
pub(crate) struct Claim(KBox<Stake>);

impl Claim {
    pub(crate) fn flags(&self) -> IpoibFlags {
        self.0.status.flags()
    }

    /// Whether its interface has gone, or has dropped the group.
    pub(crate) fn is_void(&self) -> bool {
        self.0.status.is_void()
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.claims.clone().release(&mut self.0);
    }
}

/// Claims that are to be dropped later. Adding one cannot fail.
#[derive(Default)]
pub(crate) struct Spent(Option<Claim>);

impl Spent {
    pub(crate) fn extend(&mut self, claim: Option<Claim>) {
        if let Some(mut claim) = claim {
            claim.0.next = self.0.take();
            self.0 = Some(claim);
        }
    }
}

impl Drop for Spent {
    fn drop(&mut self) {
        // Left to itself, the list would be dropped by recursion.
        while let Some(mut claim) = self.0.take() {
            self.0 = claim.0.next.take();
        }
    }
}

#[pin_data]
pub(crate) struct Claims {
    /// Held while a socket of ours joins or leaves, so that a poll never takes it for another's.
    /// The listeners are here because, unlike `interfaces`, it may be held to take the RTNL.
    #[pin]
    changing: Mutex<RBTree<Place, Listener>>,
    #[pin]
    interfaces: Mutex<RBTree<Place, Interface>>,
    wake: Arc<dyn Wake>,
}

impl Claims {
    pub(crate) fn new(wake: Arc<dyn Wake>) -> impl PinInit<Timer<Self>> {
        Timer::new(pin_init!(Self {
            changing <- new_mutex!(RBTree::new(), "Claims::changing"),
            interfaces <- new_mutex!(RBTree::new(), "Claims::interfaces"),
            wake,
        }))
    }

    /// Makes a claim. If there are `sources`, even none, the group is announced for them.
    pub(crate) fn claim(
        self: &Arc<Timer<Self>>,
        namespace: &Namespace,
        wish: Wish,
        sources: Option<impl Iterator<Item = IpAddr>>,
    ) -> Result<Claim, Cause> {
        let space = KBox::new_uninit(GFP_KERNEL_ACCOUNT).map_err(no_memory)?;
        let (place, key) = (
            (namespace.id(), wish.interface),
            Key::new(wish.mgid, wish.group),
        );
        let changing = self.changing.lock();
        let socket = wish.group.zip(sources).map(|(group, sources)| {
            Member::join(namespace, wish.interface, group, sources).map_err(|error| match error {
                _ if error == ENOBUFS => Cause::TooManySources,
                _ if error == ENOMEM => Cause::NoMemory,
                _ => Cause::NoInterface,
            })
        });
        let socket = socket.transpose()?;

        let mut interfaces = self.interfaces.lock();
        if interfaces.get(&place).is_none() {
            let interface = Interface::new(namespace.into(), self.wake.clone());
            let added = interfaces.try_create_and_insert(place, interface, GFP_KERNEL_ACCOUNT);
            added.map_err(no_memory)?;
        }
        let interface = interfaces.get_mut(&place).ok_or(Cause::NoMemory)?;
        let status = interface.add(key, wish.terms, socket.is_some());
        drop(interfaces);
        self.reconcile(place, Some(key));
        let stake = Stake {
            claims: self.clone(),
            namespace: namespace.into(),
            interface: wish.interface,
            key,
            terms: wish.terms,
            status: status?,
            socket,
            next: None,
        };
        drop(changing);
        Ok(Claim(space.write(stake)))
    }

    fn release(self: &Timer<Self>, stake: &mut Stake) {
        let mut listeners = self.changing.lock();
        let had_socket = stake.socket.take().is_some();
        if let Some(interface) = self.interfaces.lock().get_mut(&stake.place()) {
            interface.remove(stake.key, &stake.status, stake.terms, had_socket);
        }
        self.reconcile(stake.place(), Some(stake.key));
        let interfaces = self.interfaces.lock();
        let has_claims = interfaces
            .get(&stake.place())
            .is_some_and(Interface::has_claims);
        drop(interfaces);
        if !has_claims {
            listeners.remove(&stake.place());
        }
    }

    /// Voids the claims on an interface that is going.
    pub(crate) fn remove_interface(&self, interface: &NetDevice) {
        let place = (interface.namespace(), interface.index());
        self.interfaces.lock().remove(&place);
    }

    /// Reports the detached groups that other hosts have left, so that routers keep them.
    fn answer_leaves(&self, listeners: &mut RBTree<Place, Listener>, place: Place) -> Option<()> {
        let interfaces = self.interfaces.lock();
        let interface = interfaces.get(&place)?;
        let (namespace, wanted) = (interface.namespace.clone(), interface.needs_leaves());
        drop(interfaces);
        if !wanted.contains(&true) {
            return listeners.remove(&place).map(drop);
        }
        if listeners.get(&place).is_none() {
            let added = listeners.try_create_and_insert(place, Listener::default(), GFP_KERNEL);
            added.ok()?;
        }
        let (listener, device) = (listeners.get_mut(&place)?, namespace.device(place.1)?);
        listener.adjust(&namespace, &device, wanted);

        let mut interfaces = self.interfaces.lock();
        let interface = interfaces.get_mut(&place)?;
        listener.drain(interface);
        interface.report(&device, Instant(kext::now_ms()));
        Some(())
    }

    /// Makes an interface's list agree with the claims: on all groups, or on one and its aliases.
    ///
    /// This is the only step there is, for a new claim, a release and a poll alike.
    fn reconcile(self: &Timer<Self>, place: Place, only: Option<Key>) {
        let mut interfaces = self.interfaces.lock();
        let Some(device) = interfaces
            .get(&place)
            .and_then(|it| it.namespace.device(place.1))
        else {
            interfaces.remove(&place);
            return;
        };
        let interface = interfaces.get_mut(&place);
        if interface.is_some_and(|it| it.inspect(&device, only)) {
            drop(interfaces);
            let mut rtnl = Rtnl::lock();
            interfaces = self.interfaces.lock();
            if let Some(interface) = interfaces.get_mut(&place) {
                interface.reload(&device, &mut rtnl, only);
                interface.inspect(&device, only);
            }
        }

        let Some(interface) = interfaces.get_mut(&place) else {
            return;
        };
        if interface.publish(&device, only) {
            self.wake.glance_now();
        }
        if interface.is_unclaimed() {
            interfaces.remove(&place);
        } else if device.is_infiniband() {
            self.set_if_idle(POLL_MS);
        }
    }
}

impl Job for Claims {
    fn run(self: &Timer<Self>) {
        let mut next = self.interfaces.lock().keys().next().copied();
        while let Some(place) = next {
            let mut listeners = self.changing.lock();
            self.reconcile(place, None);
            self.answer_leaves(&mut listeners, place);
            drop(listeners);
            let interfaces = self.interfaces.lock();
            let after = interfaces.cursor_lower_bound(&(place.0, place.1.saturating_add(1)));
            next = after.map(|at| *at.current().0);
        }
    }
}
