// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The UD QPs of datagram endpoints.

use super::pool::{self, QpPool, QpSet};
use super::{Accord, Io};
use crate::error::Result;
use crate::supplier::{Need, Owner, Supplier};
use crate::sys::ioctl::{Destination, Endpoint};
use crate::sys::verbs::QpRef;
use accord_abi::Cause;
use ibaccord_engine::Qpn;
use std::mem;

/// An endpoint's QP on one port and partition.
pub(super) struct Service<Q> {
    pub(super) set: Option<QpSet<Q>>,
    /// Whether the caller may hold a pointer to it.
    is_lent: bool,
    /// One that failed while it was lent. It stays until the caller asks again.
    failed: Option<QpSet<Q>>,
}

impl<Q> Service<Q> {
    pub(super) fn into_sets(self) -> impl Iterator<Item = QpSet<Q>> {
        self.set.into_iter().chain(self.failed)
    }

    fn give_up<S: Supplier<Qp = Q>>(&mut self, pool: &mut QpPool<S>) {
        match (self.set.take(), mem::take(&mut self.is_lent)) {
            (Some(set), true) => pool.retire(self.failed.insert(set)),
            (Some(set), false) => pool.give_back(set),
            (None, _) => {}
        }
    }
}

fn port_and_pkey(to: &Destination) -> (u32, u8, u16) {
    (to.device, to.port_num, to.path.pkey_index)
}

impl<S: Supplier> Accord<S> {
    /// The UD QP that reaches `to`, ready to send. The first call asks the supplier for it.
    ///
    /// Ask again after a completion has failed, since a QP in error is replaced. The new one has
    /// another number, so the peers must look the service up again.
    pub fn datagram_qp(&mut self, to: &Destination) -> Result<&S::Qp> {
        let io = &mut self.split().1;
        io.check_service(to);
        io.open_service(to)?;
        let state = self.endpoints.get_mut(&to.endpoint.0);
        if let Some(service) = state.and_then(|it| it.qps.get_mut(&port_and_pkey(to))) {
            service.is_lent = true;
            if let Some(failed) = service.failed.take() {
                self.pool.give_back(failed);
            }
        }
        Ok(self.existing_datagram_qp(to).ok_or(Cause::BadHandle)?)
    }

    /// [`datagram_qp`](Self::datagram_qp), if that has been supplied and is not known to have failed.
    pub fn existing_datagram_qp(&self, to: &Destination) -> Option<&S::Qp> {
        let service = self
            .endpoints
            .get(&to.endpoint.0)?
            .qps
            .get(&port_and_pkey(to))?;
        service.set.as_ref()?.qps.first()
    }

    /// The QP for a send of the library's own.
    pub(crate) fn sending_qp(&mut self, to: &Destination) -> Result<&S::Qp> {
        self.split().1.open_service(to)?;
        Ok(self.existing_datagram_qp(to).ok_or(Cause::BadHandle)?)
    }
}

impl<S: Supplier> Io<'_, S> {
    fn lend_service(&self, to: &Destination) -> Option<QpRef<'_>> {
        let service = self
            .endpoints
            .get(&to.endpoint.0)?
            .qps
            .get(&port_and_pkey(to))?;
        self.pool.lend(service.set.as_ref()?).next()
    }

    /// The QP to name in the answer to a lookup.
    pub(super) fn service_qpn(&mut self, to: &Destination) -> Result<Qpn> {
        self.check_service(to);
        self.open_service(to)?;
        let qp = self.lend_service(to).ok_or(Cause::BadHandle)?;
        qp.check_path(&to.path).map(|()| qp.qpn)
    }

    pub(super) fn on_broken_service(&mut self, endpoint: Endpoint, qpn: Qpn) {
        let state = self.endpoints.get_mut(&endpoint.0);
        for service in state.into_iter().flat_map(|it| it.qps.values_mut()) {
            if service.set.as_ref().is_some_and(|set| set.qpns == [qpn]) {
                service.give_up(self.pool);
            }
        }
    }

    /// Asks the device, since a supplier need not report its completions.
    fn check_service(&mut self, to: &Destination) {
        let qp = self.lend_service(to);
        if let Some(qpn) = qp.filter(|qp| qp.has_failed()).map(|qp| qp.qpn) {
            self.on_broken_service(to.endpoint, qpn);
        }
    }

    /// Asks the supplier for the QP, unless the endpoint has it.
    fn open_service(&mut self, to: &Destination) -> Result<()> {
        let state = self.endpoints.get_mut(&to.endpoint.0);
        let state = state.filter(|state| state.qkey.is_some());
        let state = state.ok_or(Cause::BadHandle)?;
        let service = state.qps.entry(port_and_pkey(to)).or_insert(Service {
            set: None,
            is_lent: false,
            failed: None,
        });
        if service.set.is_none() {
            let port = self.pool.port(self.file, to.device, to.port_num)?;
            let need = Need {
                owner: Owner::Endpoint(to.endpoint),
                handle: to.endpoint.into(),
                user_data: self.pool.labels.of(to.endpoint),
                port: &port,
                pkey_index: to.path.pkey_index,
                qkey: state.qkey,
                max_datagram: pool::max_datagram(&to.path).max(port.mtu.into()),
                info: None,
            };
            service.set = Some(self.pool.datagram(need)?);
        }
        Ok(())
    }
}
