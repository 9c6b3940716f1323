// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Threads that wait for a device's firmware.
//!
//! Their jobs mostly sleep, and they outnumber the CPUs. A pool that steals work would spin.

use crate::error::{Error, Result};
use std::collections::VecDeque;
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{Builder, JoinHandle};
use std::{cell::Cell, mem, ptr};

thread_local! {
    static IS_WORKER: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is one of the library's.
pub(crate) fn is_worker() -> bool {
    IS_WORKER.get()
}

type Job = Box<dyn FnOnce() + Send>;

#[derive(Default)]
struct Queue {
    /// `None` once the threads are to end.
    jobs: Mutex<Option<VecDeque<Job>>>,
    has_news: Condvar,
}

/// Dropping it cancels the jobs that have not begun, and waits for the others.
pub(crate) struct Threads {
    queue: Arc<Queue>,
    handles: Vec<JoinHandle<()>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Queue {
    fn next(&self) -> Option<Job> {
        let is_empty =
            |jobs: &mut Option<VecDeque<Job>>| jobs.as_ref().is_some_and(VecDeque::is_empty);
        let jobs = self.has_news.wait_while(lock(&self.jobs), is_empty);
        jobs.ok()?.as_mut()?.pop_front()
    }

    fn serve(&self) {
        IS_WORKER.set(true);
        while let Some(job) = self.next() {
            // Whoever waits for its result finds that there is none.
            let _ = catch_unwind(AssertUnwindSafe(job));
        }
    }
}

/// A thread that `f` starts takes none of the program's signals.
fn without_signals<R>(f: impl FnOnce() -> R) -> R {
    // SAFETY: Zeros are an empty set, and the pointers are to locals.
    let before = unsafe {
        let [mut all, mut before]: [libc::sigset_t; 2] = mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut before);
        before
    };
    let result = f();
    // SAFETY: As above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut()) };
    result
}

struct Batch<T> {
    tasks: Vec<T>,
    run: fn(&T) -> Result<()>,
    next: AtomicUsize,
    /// How many are done, and those that have failed.
    outcome: Mutex<(usize, Vec<(usize, Error)>)>,
    is_done: Condvar,
}

impl<T> Batch<T> {
    fn work(&self) {
        loop {
            let index = self.next.fetch_add(1, Relaxed);
            let Some(task) = self.tasks.get(index) else {
                return;
            };
            let result = catch_unwind(AssertUnwindSafe(|| (self.run)(task)));
            let result = result.unwrap_or_else(|_| std::process::abort());
            let (done, failed) = &mut *lock(&self.outcome);
            *done += 1;
            failed.extend(result.err().map(|error| (index, error)));
            if *done == self.tasks.len() {
                self.is_done.notify_one();
            }
        }
    }
}

impl Threads {
    pub(crate) fn start(count: usize) -> Result<Self> {
        let mut threads = Self {
            queue: Arc::default(),
            handles: Vec::new(),
        };
        *lock(&threads.queue.jobs) = Some(VecDeque::new());
        for _ in 0..count {
            let (queue, builder) = (
                threads.queue.clone(),
                Builder::new().name("ibaccord".into()),
            );
            let started = without_signals(|| builder.spawn(move || queue.serve()));
            threads.handles.push(started?);
        }
        Ok(threads)
    }

    pub(crate) fn count(&self) -> usize {
        self.handles.len()
    }

    /// Has a job done after all that are waiting.
    pub(crate) fn spawn(&self, job: impl FnOnce() + Send + 'static) {
        if let Some(jobs) = &mut *lock(&self.queue.jobs) {
            jobs.push_back(Box::new(job));
        }
        self.queue.has_news.notify_one();
    }

    /// Runs all the tasks ahead of any job, in this thread too. Gives the failures, by index.
    ///
    /// When this returns, `run` has returned for each task, and is not called again.
    pub(crate) fn run_all<T: Send + Sync + 'static>(
        &self,
        tasks: Vec<T>,
        run: fn(&T) -> Result<()>,
    ) -> Vec<(usize, Error)> {
        let len = tasks.len();
        if len <= 1 {
            return Vec::from_iter(tasks.first().and_then(|it| Some((0, run(it).err()?))));
        }
        let batch = Arc::new(Batch {
            tasks,
            run,
            next: AtomicUsize::new(0),
            outcome: Mutex::default(),
            is_done: Condvar::new(),
        });
        let helpers = self.count().min(len - 1);
        if let Some(jobs) = &mut *lock(&self.queue.jobs) {
            for batch in vec![batch.clone(); helpers] {
                jobs.push_front(Box::new(move || batch.work()));
            }
        }
        (0..helpers).for_each(|_| self.queue.has_news.notify_one());
        batch.work();
        let outcome = batch
            .is_done
            .wait_while(lock(&batch.outcome), |it| it.0 < len);
        let mut outcome = outcome.unwrap_or_else(PoisonError::into_inner);
        mem::take(&mut outcome.1)
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        let cancelled = lock(&self.queue.jobs).take();
        drop(cancelled);
        self.queue.has_news.notify_all();
        for handle in self.handles.drain(..) {
            let _ = handle.join();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use accord_abi::Cause;
    use std::sync::Barrier;

    #[test]
    fn tasks_run_at_once_and_failures_keep_their_index() {
        // None returns until all four have begun.
        let barrier = Arc::new(Barrier::new(4));
        let tasks = (0..8).map(|index| (index, barrier.clone())).collect();
        let failed = Threads::start(3)
            .unwrap()
            .run_all(tasks, |(index, barrier)| {
                barrier.wait();
                (*index != 5).then_some(()).ok_or(Cause::NoMemory.into())
            });
        assert_eq!(failed, [(5, Cause::NoMemory.into())]);
    }
}
