// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Ids that go to the kernel's rdma_cm.

use super::Cm;
use crate::id::{Id, State};
use crate::settings::{note, say, SETTINGS};
use crate::ucma::{abi, Command};
use rustix::io::{Errno, Result};

/// What a command would have rdma_cm do on the wire, if anything.
fn deed(command: &Command<'_>) -> Option<&'static str> {
    match command.code() {
        abi::LISTEN => Some("listen"),
        abi::CONNECT => Some("connect"),
        abi::JOIN_MCAST | abi::JOIN_IP_MCAST => Some("join"),
        _ => None,
    }
}

/// Binding and resolving are let through, since librdmacm and others do them to see what there is.
fn allow(command: &Command<'_>, number: u32, why: &str) -> Result<()> {
    let Some(deed) = deed(command).filter(|_| SETTINGS.is_strict) else {
        return Ok(());
    };
    say(format_args!(
        "id {number} may not {deed} through rdma_cm under --strict: {why}"
    ));
    Err(Errno::OPNOTSUPP)
}

impl Cm {
    /// Runs a command that is for no id of ours.
    pub(super) fn forward(&mut self, command: &Command<'_>) -> Result<()> {
        let Some((&number, why)) = command.id().and_then(|it| self.foreign.get_key_value(&it))
        else {
            return command.forward();
        };
        allow(command, number, why)?;
        command.forward()?;
        if let Some(deed) = deed(command) {
            note(format_args!("id {number} {deed}s through rdma_cm: {why}"));
        }
        if command.code() == abi::DESTROY_ID {
            self.foreign.remove(&number);
        }
        Ok(())
    }

    /// Has an id's shadow take its place, and run the command that we could not.
    pub(super) fn hand_over(
        &mut self,
        mut id: Box<Id>,
        command: &Command<'_>,
        why: String,
    ) -> Result<()> {
        let number = id.shadow.number;
        let bound = allow(command, number, &why).and_then(|()| self.bind_shadow(&mut id, &why));
        if bound.is_err() {
            self.ids.insert(number, id);
            return bound;
        }
        self.foreign.insert(number, why);
        let result = self.forward(command);
        // A shadow that could not be bound is still idle, so another address may yet be ours.
        if result.is_err() && id.state == State::Idle && command.code() == abi::BIND {
            self.foreign.remove(&number);
            self.ids.insert(number, id);
        } else {
            self.unlist(&id);
        }
        result
    }

    /// Moves an id's port to its shadow, which has had all its options.
    fn bind_shadow(&mut self, id: &mut Id, why: &str) -> Result<()> {
        let number = id.shadow.number;
        let can_go = matches!(id.state, State::Idle | State::Bound | State::AddrResolved);
        if !can_go || !id.shadow.unread.is_empty() || !id.groups.is_empty() {
            say(format_args!(
                "id {number} is in use, and so cannot go to rdma_cm: {why}"
            ));
            return Err(Errno::OPNOTSUPP);
        }
        let (Some(mut src), Some(endpoint)) = (id.src, id.endpoint) else {
            return Ok(());
        };
        if endpoint.has_peer {
            src.set_port(0);
        }
        self.unbind(id);
        let bound = id.shadow.channel.bind(number, src);
        bound.inspect_err(|_| (id.state, id.source) = (State::Idle, None))
    }
}
