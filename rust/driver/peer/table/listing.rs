// SPDX-License-Identifier: GPL-2.0

//! The peers, as one viewer may see them.

use super::{Kind, Peer, Stage, Table, MEMBERS_PER_STEP};
use crate::{
    api::{report::PeerInfo, PortId},
    monitor::Viewer,
    proto::Instant,
};
use kernel::{prelude::*, rbtree::RBTree};

impl Peer {
    /// With no counts yet.
    fn describe(&self, now: Instant) -> PeerInfo {
        let (device, num) = self.key.port;
        PeerInfo {
            sgid: self.key.local.gid.0,
            dgid: self.key.remote.0,
            port: PortId { device, num },
            pkey_index: self.key.pkey_index,
            responder: self.liveness.responder(),
            is_silent: self.is_silent,
            quiet_for: self.liveness.heard().map(|heard| heard.until(now)),
            rtt_us: self.rtt_us,
            ..PeerInfo::default()
        }
    }
}

impl Table {
    /// Counts some members, from the local ID `from` on, and says where to go on.
    pub(crate) fn tally(
        &self,
        mut from: u32,
        viewer: &Viewer,
        seen: &mut RBTree<u32, PeerInfo>,
    ) -> Result<Option<u32>> {
        for _ in 0..MEMBERS_PER_STEP {
            let Some(at) = self.members.cursor_lower_bound(&from) else {
                return Ok(None);
            };
            let (&local, member) = at.current();
            let is_seen = viewer.sees(member.namespace, member.caller.account.user());
            if let Some(peer) = self.peers.get(&member.peer).filter(|_| is_seen) {
                if seen.get(&member.peer).is_none() {
                    seen.try_create_and_insert(
                        member.peer,
                        peer.describe(self.now),
                        GFP_KERNEL_ACCOUNT,
                    )?;
                }
                let info = seen.get_mut(&member.peer).ok_or(ENOENT)?;
                match member.stage {
                    Stage::Up => info.conns += 1,
                    Stage::Queued(Kind::Req) => info.queued += 1,
                    Stage::Sent(Kind::Req) => info.unanswered += 1,
                    stage => info.endings += u32::from(stage.is_ending()),
                }
            }
            let Some(next) = local.checked_add(1) else {
                return Ok(None);
            };
            from = next;
        }
        Ok(Some(from))
    }
}
