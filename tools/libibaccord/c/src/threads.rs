// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The threads that are inside a context's calls, and the results that each may still read.

use ibaccord::{this_thread, Monitor};
use std::{any::Any, cell::RefCell, mem, process, sync::Arc};

/// The monitor's one condition.
const LEFT: usize = 0;

/// What a pointer that was returned points to.
struct Kept {
    /// `None` once it has exited.
    thread: Option<usize>,
    value: Box<dyn Any>,
}

// SAFETY: A result holds plain data, pointers into itself, and pointers that it never follows.
unsafe impl Send for Kept {}

#[derive(Default)]
struct State {
    /// The thread of each call that is under way.
    inside: Vec<usize>,
    /// Oldest first. Of each type there is one for each thread, and one that has outlived its thread.
    kept: Vec<Kept>,
    is_closed: bool,
}

pub struct Threads(Arc<Monitor<State>>);

/// One call, which a close waits for.
pub struct Visit<'a>(&'a Arc<Monitor<State>>);

/// The contexts that keep results for this thread.
#[derive(Default)]
struct Keepers {
    all: Vec<Arc<Monitor<State>>>,
    pid: u32,
}

thread_local! {
    static KEEPERS: RefCell<Keepers> = RefCell::default();
}

impl Kept {
    fn is_like(&self, other: &Self) -> bool {
        (*self.value).type_id() == (*other.value).type_id()
    }
}

impl Threads {
    pub fn new() -> Self {
        Self(Arc::new(Monitor::new(State::default())))
    }

    pub fn visit(&self) -> Visit<'_> {
        self.0.lock().inside.push(this_thread());
        Visit(&self.0)
    }
}

impl Visit<'_> {
    /// Whether this thread is in another call too, and so in a callback.
    pub fn is_nested(&self) -> bool {
        let (state, thread) = (self.0.lock(), this_thread());
        state.inside.iter().filter(|&&it| it == thread).count() > 1
    }

    /// Waits until all other calls have left, and frees every result.
    pub fn outstay(self) {
        let mut state = self.0.lock();
        state.is_closed = true;
        state.wait_until(LEFT, |now| now.inside.len() == 1);
        state.kept = Vec::new();
    }

    /// Keeps a result in place of this thread's last of the same type, and gives what `lend` makes
    /// of it once it has its final address.
    pub fn keep<T: Any, R>(&self, value: T, lend: impl FnOnce(&mut T) -> R) -> R {
        let monitor = self.0;
        // This fails only in a thread that is exiting, whose result then stays until the close.
        let _ = KEEPERS.try_with(|keepers| keepers.borrow_mut().add(monitor));
        let new = Kept {
            thread: Some(this_thread()),
            value: Box::new(value),
        };
        let kept = &mut monitor.lock().kept;
        kept.retain(|old| {
            !(old.is_like(&new) && (old.thread.is_none() || old.thread == new.thread))
        });
        kept.push(new);
        let value = kept.last_mut().and_then(|new| new.value.downcast_mut());
        lend(value.expect("it has just been put there"))
    }
}

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        let (mut state, thread) = (self.0.lock(), this_thread());
        if let Some(index) = state.inside.iter().position(|&it| it == thread) {
            state.inside.swap_remove(index);
        }
        state.notify(LEFT);
    }
}

impl Keepers {
    fn add(&mut self, keeper: &Arc<Monitor<State>>) {
        if !self.all.iter().any(|it| Arc::ptr_eq(it, keeper)) {
            self.forget_inherited();
            self.all.retain(|it| !it.lock().is_closed);
            self.all.push(keeper.clone());
        }
    }

    /// At a fork, another thread may have held their mutexes, which then stay locked in the child.
    fn forget_inherited(&mut self) {
        if mem::replace(&mut self.pid, process::id()) != self.pid {
            mem::forget(mem::take(&mut self.all));
        }
    }
}

/// The newest of each type stays, for a program that passes its context on from thread to thread.
impl Drop for Keepers {
    fn drop(&mut self) {
        self.forget_inherited();
        for keeper in &self.all {
            let kept = &mut keeper.lock().kept;
            while let Some(index) = kept.iter().position(|it| it.thread == Some(this_thread())) {
                match kept[index + 1..].iter().any(|it| it.is_like(&kept[index])) {
                    true => drop(kept.remove(index)),
                    false => kept[index].thread = None,
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::thread;

    #[test]
    fn a_result_lasts_until_its_threads_next_or_its_exit_or_the_close() {
        let threads = Threads::new();
        let results = [(); 4].map(|()| Arc::new(()));
        let keep = |index: usize| threads.visit().keep(results[index].clone(), |_| ());
        let alive = || results.each_ref().map(|it| Arc::strong_count(it) > 1);
        // Only a join waits for a thread's destructors.
        fn elsewhere(f: &(dyn Fn() + Sync)) {
            thread::scope(|s| s.spawn(f).join().unwrap());
        }

        keep(0);
        elsewhere(&|| {
            keep(1);
            elsewhere(&|| keep(2));
            assert_eq!(alive(), [true, true, true, false]);
        });
        assert_eq!(alive(), [true, false, true, false]);
        keep(3);
        assert_eq!(alive(), [false, false, false, true]);
        threads.visit().outstay();
        assert_eq!(alive(), [false; 4]);
    }
}
