// SPDX-License-Identifier: GPL-2.0 OR MIT

//! QPs that the caller has handed over, until it has them back.

use crate::error::{Error, ErrorKind, Result};
use crate::event::{Event, ReturnedQp};
use crate::supplier::{Need, Supplier};
use crate::{handle::Handle, sys::verbs::QpRef};
use accord_abi::Cause;
use ibaccord_engine::Qpn;
use std::collections::{HashMap, HashSet, VecDeque};

/// Two for each object that a context may have.
const MAX_HANDED: usize = 1 << 19;

pub(super) struct Handed<Q> {
    /// Those that nothing has taken yet, by what they were handed to, oldest first.
    spare: HashMap<Handle, VecDeque<Q>>,
    /// Those, and the ones that are in use or rest, by address and number.
    held: HashSet<(usize, Qpn)>,
    /// Events that have yet to be queued.
    pub(super) returned: Vec<Event>,
}

fn key(qp: QpRef<'_>) -> (usize, Qpn) {
    (qp.address(), qp.qpn)
}

fn bad(message: String) -> Error {
    Error::new(ErrorKind::Cause(Cause::BadValue), message)
}

impl<Q> Handed<Q> {
    pub(super) fn new() -> Self {
        Self {
            spare: HashMap::new(),
            held: HashSet::new(),
            returned: Vec::new(),
        }
    }

    /// Checks QPs and counts them as held: all, or none.
    pub(super) fn admit(
        &mut self,
        supplier: &impl Supplier<Qp = Q>,
        qps: &[Q],
        is_datagram: bool,
    ) -> Result<()> {
        if self.held.len() + qps.len() > MAX_HANDED {
            let message = format!("a context holds up to {MAX_HANDED} QPs of the caller's");
            return Err(Error::new(ErrorKind::Cause(Cause::TooManyObjects), message));
        }
        for (index, qp) in qps.iter().map(|qp| supplier.lend(qp)).enumerate() {
            let fault = match (qp.has_type(is_datagram), is_datagram) {
                (false, true) => "is not a UD QP",
                (false, false) => "is not an RC QP",
                _ if !self.held.insert(key(qp)) => "has been handed over already",
                _ => continue,
            };
            self.withdraw(supplier, &qps[..index]);
            return Err(bad(format!("QP {} {fault}", qp.qpn)));
        }
        Ok(())
    }

    /// Undoes [`admit`](Self::admit).
    pub(super) fn withdraw(&mut self, supplier: &impl Supplier<Qp = Q>, qps: &[Q]) {
        for qp in qps {
            self.held.remove(&key(supplier.lend(qp)));
        }
    }

    /// Leaves those of a refused call that may go back to the supplier: each once, and none that
    /// an earlier call has handed over.
    pub(super) fn sift(&self, supplier: &impl Supplier<Qp = Q>, qps: &mut Vec<Q>) {
        let mut seen = HashSet::new();
        qps.retain(|qp| {
            let key = key(supplier.lend(qp));
            !self.held.contains(&key) && seen.insert(key)
        });
    }

    pub(super) fn put(&mut self, to: Handle, qps: Vec<Q>) {
        if !qps.is_empty() {
            self.spare.entry(to).or_default().extend(qps);
        }
    }

    /// One of the object's own on the right device, or else one of its endpoint's.
    pub(super) fn take(&mut self, supplier: &impl Supplier<Qp = Q>, need: &Need<'_>) -> Option<Q> {
        let endpoint = need.info.map(|info| info.endpoint.into());
        [need.handle].into_iter().chain(endpoint).find_map(|from| {
            let spare = self.spare.get_mut(&from)?;
            let fits = |qp: &Q| supplier.lend(qp).is_on(&need.port.name);
            spare.remove(spare.iter().position(fits)?)
        })
    }

    /// Says why those that were handed over will not do for `count` needs like this one.
    ///
    /// If none ever were, it is for the supplier to say so.
    pub(super) fn check(
        &self,
        supplier: &impl Supplier<Qp = Q>,
        need: &Need<'_>,
        count: usize,
    ) -> Result<()> {
        let own = self.spare.get(&need.handle);
        let endpoints = need.info.and_then(|it| self.spare.get(&it.endpoint.into()));
        let (all, name) = (own.into_iter().chain(endpoints).flatten(), &need.port.name);
        let fitting = all.clone().filter(|qp| supplier.lend(qp).is_on(name));
        let found = fitting.take(count).count();
        if found == count || own.or(endpoints).is_none() || supplier.has_qps() {
            return Ok(());
        }
        Err(if all.count() > found {
            bad(format!("the QPs that were handed over are not on {name}"))
                .with_cure("bind to an address of their device, or hand over QPs of this one")
        } else if endpoints.is_some() {
            Error::os(libc::ENOBUFS, "the endpoint has too few spare QPs left")
                .with_cure("hand over another for each that is taken")
        } else if found > 0 {
            bad(format!("{count} lanes need as many QPs, not {found}"))
                .with_cure("hand over one for each lane, or two if the connects may cross")
        } else {
            bad("the QPs that were handed over are used up".into()).with_cure(
                "the loser of a crossing needs a second QP for each lane: \
                 hand over twice as many, or spare ones to the endpoint",
            )
        })
    }

    /// Takes out those that an object has not used.
    pub(super) fn unused(&mut self, of: Handle) -> VecDeque<Q> {
        match self.spare.is_empty() {
            true => VecDeque::new(),
            false => self.spare.remove(&of).unwrap_or_default(),
        }
    }

    /// Tells the caller, if this is one of its QPs.
    pub(super) fn release(&mut self, qp: QpRef<'_>, was_used: bool) {
        if !self.held.is_empty() && self.held.remove(&key(qp)) {
            self.returned.push(Event::Returned(ReturnedQp {
                qpn: qp.qpn,
                was_used,
                address: qp.address(),
            }));
        }
    }
}
