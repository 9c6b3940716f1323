// SPDX-License-Identifier: GPL-2.0

//! The lock around the world, and the thread that keeps it moving.

use kernel::prelude::*;
use kernel::sync::lock::spinlock::SpinLockIrq;
use kernel::sync::{Arc, CondVar};
use kernel::task::MAX_SCHEDULE_TIMEOUT;
use kernel::time::{msecs_to_jiffies, Jiffies};
use kernel::{new_condvar, new_spinlock_irq};
use provider::thread::{self, Job};

use crate::world::{Errand, World};

#[pin_data]
pub(crate) struct Fabric {
    /// Consumers post with interrupts off, so this is held with them off too.
    #[pin]
    world: SpinLockIrq<World>,
    #[pin]
    wake: CondVar,
}

impl Fabric {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let world = World::new()?;
        let fabric = pin_init!(Self {
            world <- new_spinlock_irq!(world),
            wake <- new_condvar!(),
        });
        Arc::pin_init(fabric, GFP_KERNEL)
    }

    /// Runs `f`, which must not sleep, and wakes the thread if that has left it work.
    pub(crate) fn with<R>(&self, f: impl FnOnce(&mut World) -> R) -> R {
        let mut world = self.world.lock();
        let result = f(&mut world);
        let has_work = world.agenda.take_stirred() || world.subnet.has_news();
        drop(world);
        if has_work {
            self.wake.notify_one();
        }
        result
    }
}

impl Job for Fabric {
    fn run(&self) {
        loop {
            thread::relax();
            let mut world = self.world.lock();
            if world.stopping {
                return;
            }
            match world.step() {
                Errand::Nothing => {}
                Errand::Raise(handle, events) => {
                    drop(world);
                    events.iter().for_each(|event| handle.raise(event));
                }
                Errand::Report(handle, changes) => {
                    drop(world);
                    changes.iter().for_each(|change| handle.report(change));
                }
                Errand::Sleep(time) => {
                    let jiffies = time.map_or(MAX_SCHEDULE_TIMEOUT as Jiffies, |time| {
                        msecs_to_jiffies(time.as_millis_ceil() as u32)
                    });
                    world.agenda.take_stirred();
                    let _ = self.wake.wait_interruptible_timeout(&mut world, jiffies);
                }
            }
        }
    }

    fn stop(&self) {
        self.world.lock().stopping = true;
        self.wake.notify_one();
    }
}
