// SPDX-License-Identifier: GPL-2.0 OR MIT

//! How an endpoint listens: as the caller says, and for the sake of its meshes.

use super::Accord;
use crate::sys::ioctl::{Endpoint, Listen};
use crate::{error::Result, supplier::Supplier};
use accord_abi::uapi;
use std::time::Duration;

impl<S: Supplier> Accord<S> {
    /// Takes requests from peers that we have not called, or changes how.
    pub fn listen(&mut self, endpoint: Endpoint, options: &Listen) -> Result<()> {
        self.tell_listen(endpoint, options)?;
        let Some(state) = self.endpoints.get_mut(&endpoint.0) else {
            return Ok(());
        };
        state.listen = options.clone();
        match state.meshes {
            0 => Ok(()),
            _ => self.tell_listen(endpoint, &for_a_mesh(options.deadline)),
        }
    }

    /// Has the endpoint take every request as an event, until [`end_mesh_listen`](Self::end_mesh_listen).
    pub(crate) fn listen_for_mesh(
        &mut self,
        endpoint: Endpoint,
        within: Option<Duration>,
    ) -> Result<()> {
        self.tell_listen(endpoint, &for_a_mesh(within))?;
        (self.endpoints.entry(endpoint.0)).and_modify(|state| state.meshes += 1);
        Ok(())
    }

    pub(crate) fn end_mesh_listen(&mut self, endpoint: Endpoint) -> Result<()> {
        let Some(state) = self.endpoints.get_mut(&endpoint.0) else {
            return Ok(());
        };
        state.meshes -= 1;
        let before = (state.meshes == 0).then(|| state.listen.clone());
        before.map_or(Ok(()), |before| self.tell_listen(endpoint, &before))
    }

    fn tell_listen(&self, endpoint: Endpoint, options: &Listen) -> Result<()> {
        let done = self.file.call(&mut options.call(endpoint)).map(drop);
        done.map_err(|e| e.context(format_args!("cannot listen on port {}", endpoint.port())))
    }
}

fn for_a_mesh(deadline: Option<Duration>) -> Listen {
    Listen {
        backlog: Some(uapi::MAX_BACKLOG as u32),
        deadline,
        accept: None,
    }
}
