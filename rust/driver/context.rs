// SPDX-License-Identifier: GPL-2.0

//! One caller's objects, under one lock, with one timer.

mod connections;
mod groups;
mod objects;
mod opener;
mod reporter;
mod requests;
mod routes;
mod schedule;
mod state;

pub(crate) use opener::{Opener, Reader};
pub(crate) use state::{CachedRoute, State};

use crate::{
    account::Account,
    api::{Handle, Kind},
    peer::Caller,
    proto::Instant,
    service_ids::Key,
    shared::Shared,
    util::{index, shards::Shards},
};
use compat::PollCondVarBox;
use kernel::{
    new_mutex, new_spinlock,
    prelude::*,
    rbtree::{self, RBTree, RBTreeNodeReservation},
    static_lock_class,
    sync::{
        atomic::{Atomic, Relaxed},
        poll::PollCondVar,
        Arc, Mutex, SpinLock,
    },
};
use kext::{
    work::{Job, Timer},
    MemoryGroup,
};

/// How many objects a scan visits before CM handlers get a turn at the lock.
const OBJECTS_PER_TURN: usize = 128;

struct Tick {
    contexts: Arc<Contexts>,
    token: u32,
}

impl Job for Tick {
    fn run(self: &Timer<Self>) {
        if let Some(context) = self.contexts.get(self.token) {
            context.serve(State::tick);
        }
    }
}

#[pin_data]
pub(crate) struct Context {
    token: u32,
    opened: Instant,
    shared: Arc<Shared>,
    account: Arc<Account>,
    caller: Arc<Caller>,
    #[pin]
    state: Mutex<State>,
    readable: PollCondVarBox,
    /// For a caller in the kernel.
    reader: Option<Arc<dyn Reader>>,
    /// That of the task that opened the file.
    memory: MemoryGroup,
    #[pin]
    timer: Timer<Tick>,
}

impl Context {
    /// The number by which the tables and the CM name it.
    pub(crate) fn token(&self) -> u32 {
        self.token
    }

    /// What was configured before this must hold for its calls, whatever has been cached.
    pub(crate) fn opened(&self) -> Instant {
        self.opened
    }

    pub(crate) fn shared(&self) -> &Shared {
        &self.shared
    }

    pub(crate) fn account(&self) -> &Account {
        &self.account
    }

    pub(crate) fn caller(&self) -> &Caller {
        &self.caller
    }

    /// Whether its caller is a module, which needs no capability of the task that it runs in.
    pub(crate) fn is_kernel(&self) -> bool {
        self.reader.is_some()
    }

    /// Has a caller in the kernel let go of a device, on which the context has nothing left.
    pub(crate) fn release_device(&self, device: &rdma::Device) {
        if let Some(reader) = &self.reader {
            reader.release_device(device);
        }
    }

    pub(crate) fn readable(&self) -> &PollCondVar {
        &self.readable
    }

    /// Runs `f` under the lock, then wakes readers and sets the timer as its changes call for.
    ///
    /// CM handlers wait for this lock, so `f` must not touch user memory, take the RTNL or wait
    /// for a handler.
    pub(crate) fn with<R>(&self, f: impl FnOnce(&mut State) -> R) -> R {
        let mut state = self.state.lock();
        state.read_clock();
        let result = f(&mut state);
        if let Some(delay) = state.earlier_timeout() {
            self.timer.set(delay.0);
        }
        let (has_news, deferred) = (
            state.schedule.take_news(),
            core::mem::take(&mut state.deferred),
        );
        drop(state);
        drop(deferred);
        match &self.reader {
            _ if !has_news => (),
            Some(reader) => reader.wake(),
            None => self.readable.notify_all(),
        }
        result
    }

    /// [`Self::with`], from a worker: the file's owner pays for what `f` allocates.
    pub(crate) fn serve<R>(&self, f: impl FnOnce(&mut State) -> R) -> R {
        self.memory.charge(|| self.with(f))
    }

    /// Calls `f` for each object of these types, and lets go of the lock and the CPU now and then.
    pub(crate) fn each(&self, kinds: &[Kind], mut f: impl FnMut(&mut State, Handle)) {
        for &kind in kinds {
            let mut slots = self.state.lock().objects.slots(kind);
            while !slots.is_empty() {
                self.with(|state| {
                    for slot in slots.by_ref().take(OBJECTS_PER_TURN) {
                        if let Some(handle) = state.objects.handle_at(kind, slot) {
                            f(state, handle);
                        }
                    }
                });
                kext::cond_resched();
            }
        }
    }

    /// Polls the groups that wait for an answer, and those whose turn to ask has come.
    pub(crate) fn poll_pending(&self) {
        let mut next = Some(Default::default());
        while let Some(from) = next {
            let turn = |state: &mut State| {
                (0..OBJECTS_PER_TURN).try_fold(from, |from, _| state.poll_pending(from))
            };
            next = self.with(turn);
            kext::cond_resched();
        }
    }

    /// Drops every object. `unbind` gets each endpoint's key, with the lock released.
    pub(crate) fn clear(&self, mut unbind: impl FnMut(Key)) {
        // The timer's job must not be the one to drop the context, which waits for that job.
        self.timer.stop();
        self.with(|state| (state.is_closing, state.cached) = (true, None));
        self.each(&[Kind::Conn, Kind::Group, Kind::Route], State::discard);
        let slots = self.state.lock().objects.slots(Kind::Endpoint);
        for slot in slots {
            let removed = self.with(|state| {
                let handle = state.objects.handle_at(Kind::Endpoint, slot)?;
                state.remove_endpoint(handle).ok()
            });
            if let Some((key, _)) = removed {
                unbind(key);
            }
            kext::cond_resched();
        }
    }

    /// Waits until the CM ids that its connections have dropped are destroyed.
    pub(crate) fn wait_for_dropped_ids(&self) {
        // Their handlers take the lock.
        let ids = self.state.lock().ids.clone();
        ids.wait_for_dropped();
    }

    pub(crate) fn is_readable(&self) -> bool {
        self.state.lock().is_readable()
    }

    pub(crate) fn wait_until_readable(&self) -> Result {
        let mut state = self.state.lock();
        while !state.is_readable() {
            if self.readable.wait_interruptible_freezable(&mut state) {
                return Err(ERESTARTSYS);
            }
        }
        Ok(())
    }
}

#[pin_data]
pub(crate) struct Contexts {
    #[pin]
    by_token: Shards<SpinLock<RBTree<u32, Arc<Context>>>>,
    next_token: Atomic<u32>,
}

impl Contexts {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            by_token <- Shards::new(|| new_spinlock!(RBTree::new(), "Contexts::by_token")),
            next_token: Atomic::new(0),
        })
    }

    pub(crate) fn open(
        self: &Arc<Self>,
        shared: &Arc<Shared>,
        account: &Arc<Account>,
        opener: Opener,
    ) -> Result<Arc<Context>> {
        let owner = Arc::new(opener.process, GFP_KERNEL_ACCOUNT)?;
        let (memory, reader) = (&opener.memory, &opener.reader);
        let ids = rdma::cm::IdOwner::new()?;
        // A token is taken only if its file has outlived 2³² others.
        loop {
            let token = self.next_token.fetch_add(1, Relaxed);
            let caller = Caller::new(token, account)?;
            let state = State::new(
                shared,
                token,
                owner.clone(),
                account,
                (ids.clone(), caller.clone()),
            );
            let context = try_pin_init!(Context {
                state <- new_mutex!(state, "Context::state"),
                readable: PollCondVarBox::new(c"Context::readable", static_lock_class!())?,
                memory: memory.clone(),
                reader: reader.clone(),
                timer <- Timer::new(Tick { contexts: self.clone(), token }),
                shared: shared.clone(),
                account: account.clone(),
                opened: Instant(kext::now_ms()),
                token,
                caller,
            });
            let context = Arc::pin_init(context, GFP_KERNEL_ACCOUNT)?;
            let node = RBTreeNodeReservation::new(GFP_KERNEL_ACCOUNT)?;
            let mut by_token = self.by_token.of(token.into()).lock();
            if let rbtree::Entry::Vacant(vacant) = by_token.entry(token) {
                vacant.insert(context.clone(), node);
                return Ok(context);
            }
        }
    }

    /// Forgets a context that has been cleared.
    pub(crate) fn close(&self, context: &Context) {
        let shard = self.by_token.of(context.token.into());
        let _node = shard.lock().remove_node(&context.token);
    }

    pub(crate) fn get(&self, token: u32) -> Option<Arc<Context>> {
        self.by_token.of(token.into()).lock().get(&token).cloned()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Arc<Context>> + '_ {
        let shards = self.by_token.iter();
        shards.flat_map(|shard| index::walk(|from| index::first_from(&shard.lock(), from)))
    }
}
