// SPDX-License-Identifier: GPL-2.0

//! All that the core knows of a caller.

use kernel::sync::Arc;
use kext::{MemoryGroup, Process};

/// The front end of a caller in the kernel, which does not sleep in a read.
pub(crate) trait Reader: Send + Sync {
    /// There is an event. This may not sleep.
    fn wake(&self);

    /// A device is going, and the objects on it have ended. No lock is held.
    fn release_device(&self, device: &rdma::Device);
}

/// Who opens a context.
pub(crate) struct Opener {
    pub(crate) process: Process,
    pub(super) memory: MemoryGroup,
    pub(super) reader: Option<Arc<dyn Reader>>,
}

impl Opener {
    /// The calling task.
    pub(crate) fn current() -> Self {
        Self {
            process: Process::current(),
            memory: MemoryGroup::current(),
            reader: None,
        }
    }

    /// A module of this name, whichever task runs its code.
    pub(crate) fn kernel(command: [u8; 16], reader: Arc<dyn Reader>) -> Self {
        Self {
            process: Process::kernel(command),
            memory: MemoryGroup::none(),
            reader: Some(reader),
        }
    }
}
