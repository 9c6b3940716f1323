// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The idle id of rdma_cm's that gives one of ours, or a membership, its place in a channel.

use crate::ucma::abi::Event;
use crate::ucma::{Channel, Token};
use std::collections::VecDeque;

pub struct Unread {
    token: Token,
    pub event: Event,
    /// The module's connection, if this is a request.
    pub request: Option<u64>,
}

pub struct Shadow {
    pub channel: Channel,
    pub number: u32,
    /// What librdmacm knows it by. A request has none, and gets no events, until it is accepted.
    pub uid: u64,
    pub unread: VecDeque<Unread>,
    /// How many events the program has been given. librdmacm waits until it has acknowledged them.
    pub reported: u32,
}

impl Shadow {
    pub fn new(channel: Channel, number: u32, uid: u64) -> Self {
        Self {
            channel,
            number,
            uid,
            unread: VecDeque::new(),
            reported: 0,
        }
    }

    /// As in the kernel, an event for which there is no memory is lost.
    pub fn post(&mut self, event: Event) {
        self.post_request(event, None);
    }

    /// Says whether it has been queued.
    pub fn post_request(&mut self, mut event: Event, request: Option<u64>) -> bool {
        let token = (self.uid != 0).then(|| self.channel.post(self.number).ok());
        (event.uid, event.id) = (self.uid, self.number);
        let unread = token.flatten().map(|token| Unread {
            token,
            event,
            request,
        });
        unread.map(|it| self.unread.push_back(it)).is_some()
    }

    /// The event that a token stands for.
    pub fn take(&mut self, token: Token) -> Option<Unread> {
        let position = self.unread.iter().position(|it| it.token == token)?;
        let unread = self.unread.remove(position);
        if self.unread.is_empty() {
            self.unread.shrink_to_fit();
        }
        unread
    }
}
