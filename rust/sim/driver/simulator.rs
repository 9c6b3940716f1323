// SPDX-License-Identifier: GPL-2.0

//! The lock around the fabric, and the thread that keeps it moving.

use kernel::prelude::*;
use kernel::sync::lock::spinlock::SpinLockIrq;
use kernel::sync::{Arc, CondVar};
use kernel::task::MAX_SCHEDULE_TIMEOUT;
use kernel::time::{msecs_to_jiffies, Jiffies};
use kernel::{new_condvar, new_spinlock_irq};
use provider::thread::{self, Job};

use crate::fabric::{Fabric, Step};

#[pin_data]
pub(crate) struct Simulator {
    /// Consumers post with interrupts off, so this is held with them off too.
    #[pin]
    fabric: SpinLockIrq<Fabric>,
    #[pin]
    wake: CondVar,
}

impl Simulator {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let fabric = Fabric::new()?;
        let sim = pin_init!(Self {
            fabric <- new_spinlock_irq!(fabric),
            wake <- new_condvar!(),
        });
        Arc::pin_init(sim, GFP_KERNEL)
    }

    /// Runs `f`, which must not sleep, and wakes the thread if that has left it work.
    pub(crate) fn with<R>(&self, f: impl FnOnce(&mut Fabric) -> R) -> R {
        let mut fabric = self.fabric.lock();
        let result = f(&mut fabric);
        let has_work = fabric.schedule.take_added() || fabric.subnet.has_events();
        drop(fabric);
        if has_work {
            self.wake.notify_one();
        }
        result
    }
}

impl Job for Simulator {
    fn run(&self) {
        loop {
            thread::relax();
            let mut fabric = self.fabric.lock();
            if fabric.stopping {
                return;
            }
            match fabric.step() {
                Step::Nothing => {}
                Step::Raise(handle, events) => {
                    drop(fabric);
                    events.iter().for_each(|event| handle.raise(event));
                }
                Step::Report(handle, changes) => {
                    drop(fabric);
                    changes.iter().for_each(|change| handle.report(change));
                }
                Step::Sleep(time) => {
                    let jiffies = time.map_or(MAX_SCHEDULE_TIMEOUT as Jiffies, |time| {
                        msecs_to_jiffies(time.as_millis_ceil() as u32)
                    });
                    fabric.schedule.take_added();
                    let _ = self.wake.wait_interruptible_timeout(&mut fabric, jiffies);
                }
            }
        }
    }

    fn stop(&self) {
        self.fabric.lock().stopping = true;
        self.wake.notify_one();
    }
}
