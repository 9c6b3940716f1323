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
use compat::errno::ENOBUFS;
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
type InterfaceId = (NamespaceId, u32);

/// What a membership asks for.
pub(crate) struct ClaimParam {
    pub(crate) interface: u32,
    pub(crate) mgid: Gid,
    /// `None` if the IP stack does not know the group.
    pub(crate) group: Option<IpAddr>,
    pub(crate) terms: Terms,
}

struct ClaimInner {
    claims: Arc<Timer<Claims>>,
    namespace: ARef<Namespace>,
    interface: u32,
    key: Key,
    terms: Terms,
    status: Arc<Status>,
    socket: Option<Member>,
    /// The rest of a [`DeferredClaims`] list.
    next: Option<Claim>,
}

impl ClaimInner {
    fn id(&self) -> InterfaceId {
        (self.namespace.id(), self.interface)
    }
}

/// Dropping it puts everything back, for which it takes the RTNL.
pub(crate) struct Claim(KBox<ClaimInner>);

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
pub(crate) struct DeferredClaims(Option<Claim>);

impl DeferredClaims {
    pub(crate) fn extend(&mut self, claim: Option<Claim>) {
        if let Some(mut claim) = claim {
            claim.0.next = self.0.take();
            self.0 = Some(claim);
        }
    }
}

impl Drop for DeferredClaims {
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
    changing: Mutex<RBTree<InterfaceId, Listener>>,
    #[pin]
    interfaces: Mutex<RBTree<InterfaceId, Interface>>,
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
        param: ClaimParam,
        sources: Option<impl Iterator<Item = IpAddr>>,
    ) -> Result<Claim, Cause> {
        let space = KBox::new_uninit(GFP_KERNEL_ACCOUNT).map_err(no_memory)?;
        let (id, key) = (
            (namespace.id(), param.interface),
            Key::new(param.mgid, param.group),
        );
        let changing = self.changing.lock();
        let socket = param.group.zip(sources).map(|(group, sources)| {
            Member::join(namespace, param.interface, group, sources).map_err(|error| match error {
                _ if error == ENOBUFS => Cause::TooManySources,
                _ if error == ENOMEM => Cause::NoMemory,
                _ => Cause::NoInterface,
            })
        });
        let socket = socket.transpose()?;

        let mut interfaces = self.interfaces.lock();
        if interfaces.get(&id).is_none() {
            let interface = Interface::new(namespace.into(), self.wake.clone());
            let added = interfaces.try_create_and_insert(id, interface, GFP_KERNEL_ACCOUNT);
            added.map_err(no_memory)?;
        }
        let interface = interfaces.get_mut(&id).ok_or(Cause::NoMemory)?;
        let status = interface.add(key, param.terms, socket.is_some());
        drop(interfaces);
        self.reconcile(id, Some(key));
        let inner = ClaimInner {
            claims: self.clone(),
            namespace: namespace.into(),
            interface: param.interface,
            key,
            terms: param.terms,
            status: status?,
            socket,
            next: None,
        };
        drop(changing);
        Ok(Claim(space.write(inner)))
    }

    fn release(self: &Timer<Self>, inner: &mut ClaimInner) {
        let mut listeners = self.changing.lock();
        let had_socket = inner.socket.take().is_some();
        if let Some(interface) = self.interfaces.lock().get_mut(&inner.id()) {
            interface.remove(inner.key, &inner.status, inner.terms, had_socket);
        }
        self.reconcile(inner.id(), Some(inner.key));
        let interfaces = self.interfaces.lock();
        let has_claims = interfaces
            .get(&inner.id())
            .is_some_and(Interface::has_claims);
        drop(interfaces);
        if !has_claims {
            listeners.remove(&inner.id());
        }
    }

    /// Voids the claims on an interface that is going.
    pub(crate) fn remove_interface(&self, interface: &NetDevice) {
        let id = (interface.namespace(), interface.index());
        self.interfaces.lock().remove(&id);
    }

    /// Reports the detached groups that other hosts have left, so that routers keep them.
    fn answer_leaves(
        &self,
        listeners: &mut RBTree<InterfaceId, Listener>,
        id: InterfaceId,
        has_changed: bool,
    ) -> Option<()> {
        let interfaces = self.interfaces.lock();
        let interface = interfaces.get(&id)?;
        let (namespace, wanted) = (interface.namespace.clone(), interface.needs_leaves);
        drop(interfaces);
        if !wanted.contains(&true) {
            return listeners.remove(&id).map(drop);
        }
        if listeners.get(&id).is_none() {
            let added = listeners.try_create_and_insert(id, Listener::default(), GFP_KERNEL);
            added.ok()?;
        }
        let (listener, device) = (listeners.get_mut(&id)?, namespace.device(id.1)?);
        listener.adjust(&namespace, &device, wanted, has_changed);

        let mut interfaces = self.interfaces.lock();
        let interface = interfaces.get_mut(&id)?;
        listener.drain(interface);
        interface.report(&device, Instant(kext::now_ms()));
        Some(())
    }

    /// Makes an interface's list agree with the claims: on all groups, or on one and its aliases.
    ///
    /// This is the only step there is, for a new claim, a release and a poll alike. It returns
    /// whether anything may have changed since the last.
    fn reconcile(self: &Timer<Self>, id: InterfaceId, only: Option<Key>) -> bool {
        let mut interfaces = self.interfaces.lock();
        let Some(device) = interfaces.get(&id).and_then(|it| it.namespace.device(id.1)) else {
            interfaces.remove(&id);
            return true;
        };
        if only.is_none()
            && interfaces
                .get_mut(&id)
                .is_some_and(|it| it.is_settled(&device))
        {
            self.set_if_idle(POLL_MS);
            return false;
        }
        let interface = interfaces.get_mut(&id);
        if interface.is_some_and(|it| it.inspect(&device, only)) {
            drop(interfaces);
            let mut rtnl = Rtnl::lock();
            interfaces = self.interfaces.lock();
            if let Some(interface) = interfaces.get_mut(&id) {
                interface.reload(&device, &mut rtnl, only);
                interface.inspect(&device, only);
            }
        }

        let Some(interface) = interfaces.get_mut(&id) else {
            return true;
        };
        if interface.publish(&device, only) {
            self.wake.poll_now();
        }
        if interface.is_unclaimed() {
            interfaces.remove(&id);
        } else if device.is_infiniband() {
            self.set_if_idle(POLL_MS);
        }
        true
    }
}

impl Job for Claims {
    fn run(self: &Timer<Self>) {
        let mut next = self.interfaces.lock().keys().next().copied();
        while let Some(id) = next {
            let mut listeners = self.changing.lock();
            let has_changed = self.reconcile(id, None);
            self.answer_leaves(&mut listeners, id, has_changed);
            drop(listeners);
            let interfaces = self.interfaces.lock();
            let after = interfaces.cursor_lower_bound(&(id.0, id.1.saturating_add(1)));
            next = after.map(|at| *at.current().0);
        }
    }
}
