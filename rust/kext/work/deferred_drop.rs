// SPDX-License-Identifier: GPL-2.0

//! Values whose destructors wait, and which a worker therefore drops.

use super::Workqueue;
use core::{
    mem::{ManuallyDrop, MaybeUninit},
    ops::Deref,
};
use kernel::{
    list::{impl_list_arc_safe, impl_list_item, List, ListArc, ListLinks},
    new_condvar, new_spinlock,
    prelude::*,
    sync::{Arc, CondVar, SpinLock, UniqueArc},
    workqueue::{impl_has_work, new_work, Queue, Work, WorkItem},
};

/// How many of one queue's values are with workers at a time. The destructors mostly sleep.
const MAX_ACTIVE: u8 = 4;

/// A value that knows which workqueue is to drop it.
///
/// # Safety
///
/// The workqueue must stay valid until the value's destructor has begun, and after that must be
/// freed only by dropping it.
pub unsafe trait HasWorkqueue: Send + Sync + 'static {
    /// The workqueue.
    fn workqueue(&self) -> &Workqueue;
}

#[pin_data]
struct Item<T: HasWorkqueue> {
    #[pin]
    work: Work<Item<T>>,
    #[pin]
    links: ListLinks,
    queue: Arc<DropQueue<T>>,
    value: T,
}

impl_has_work! { impl{T: HasWorkqueue} HasWork<Self> for Item<T> { self.work } }
impl_list_arc_safe! { impl{T: HasWorkqueue} ListArcSafe<0> for Item<T> { untracked; } }
impl_list_item! { impl{T: HasWorkqueue} ListItem<0> for Item<T> { using ListLinks { self.links }; } }

impl<T: HasWorkqueue> Item<T> {
    /// Gives the only reference to a worker.
    fn enqueue(this: ListArc<Self>) {
        // SAFETY: `HasWorkqueue` promises that the workqueue is valid until the work runs, and
        // destroying it waits for a call that has queued work, and for that work.
        let workqueue = unsafe { Queue::from_raw(this.value.workqueue().0.as_ptr()) };
        // An item is queued only once, so it is not pending.
        let _ = workqueue.enqueue(this.into_arc());
    }
}

impl<T: HasWorkqueue> WorkItem for Item<T> {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        let queue = this.queue.clone();
        drop(this);
        let mut state = queue.state.lock();
        if let Some(next) = state.waiting.pop_front() {
            drop(state);
            return Self::enqueue(next);
        }
        state.active -= 1;
        if state.active == 0 {
            queue.idle.notify_all();
        }
    }
}

/// # Invariants
///
/// `active` counts the items that are with workers. It is [`MAX_ACTIVE`] while any are `waiting`.
struct State<T: HasWorkqueue> {
    active: u8,
    waiting: List<Item<T>>,
}

/// One owner's [`DeferredDrop`]s that have been dropped, and whose values have not been yet.
///
/// It passes only a few at a time to their workqueues. Owners who share a workqueue therefore take
/// turns, and one with many values does not hold up the others.
#[pin_data]
pub struct DropQueue<T: HasWorkqueue> {
    #[pin]
    state: SpinLock<State<T>>,
    #[pin]
    idle: CondVar,
}

impl<T: HasWorkqueue> DropQueue<T> {
    /// An empty queue.
    pub fn new() -> Result<Arc<Self>> {
        let state = State {
            active: 0,
            waiting: List::new(),
        };
        let queue = pin_init!(Self {
            state <- new_spinlock!(state, "DropQueue::state"),
            idle <- new_condvar!("DropQueue::idle"),
        });
        Arc::pin_init(queue, GFP_KERNEL_ACCOUNT)
    }

    /// Waits until it is empty. The caller must hold no lock that the destructors wait for.
    pub fn drain(&self) {
        let mut state = self.state.lock();
        while state.active != 0 {
            self.idle.wait(&mut state);
        }
    }

    fn push(&self, item: ListArc<Item<T>>) {
        let mut state = self.state.lock();
        if state.active == MAX_ACTIVE {
            return state.waiting.push_back(item);
        }
        state.active += 1;
        drop(state);
        Item::enqueue(item);
    }
}

/// The memory for a [`DeferredDrop`], taken while failure is still harmless.
pub struct DropReservation<T: HasWorkqueue> {
    item: UniqueArc<MaybeUninit<Item<T>>>,
    queue: Arc<DropQueue<T>>,
}

impl<T: HasWorkqueue> DropReservation<T> {
    /// Allocates, for a value that is to go to `queue`.
    pub fn new(queue: &Arc<DropQueue<T>>) -> Result<Self> {
        Ok(Self {
            item: UniqueArc::new_uninit(GFP_KERNEL_ACCOUNT)?,
            queue: queue.clone(),
        })
    }

    /// Moves `value` in.
    pub fn fill(self, value: T) -> DeferredDrop<T> {
        let Self { item, queue } = self;
        let Ok(item) = item.pin_init_with(pin_init!(Item::<T> {
            work <- new_work!("DeferredDrop::work"),
            links <- ListLinks::new(),
            queue,
            value,
        }));
        DeferredDrop(ManuallyDrop::new(item.into()))
    }
}

/// A box whose value is dropped by a worker. Dropping the box neither sleeps nor allocates.
///
/// # Examples
///
/// ```
/// use kext::work::{DropQueue, DropReservation, HasWorkqueue};
///
/// fn drop_in_a_worker<T: HasWorkqueue>(make: impl FnOnce() -> T) -> Result {
///     let queue = DropQueue::new()?;
///     // If this fails, there is no value yet that would have to be dropped here.
///     let reservation = DropReservation::new(&queue)?;
///     drop(reservation.fill(make()));
///     queue.drain();
///     Ok(())
/// }
/// ```
pub struct DeferredDrop<T: HasWorkqueue>(ManuallyDrop<ListArc<Item<T>>>);

impl<T: HasWorkqueue> Deref for DeferredDrop<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.value
    }
}

impl<T: HasWorkqueue> Drop for DeferredDrop<T> {
    fn drop(&mut self) {
        // SAFETY: The field is not used again.
        let item = unsafe { ManuallyDrop::take(&mut self.0) };
        item.queue.clone().push(item);
    }
}
