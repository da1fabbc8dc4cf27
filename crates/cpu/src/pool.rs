//! A thread pool for data-parallel loops that may last only microseconds.

use std::any::Any;
use std::marker::PhantomData;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use num_traits::Float;

use crate::FlushDenormals;

/// How long an idle worker polls before it parks. Waking a parked thread takes tens of microseconds, longer
/// than many ops, so workers stay awake across the gaps between the ops of one step.
const SPIN: Duration = Duration::from_micros(300);

/// The least work worth handing to another core, in the units of a cost hint.
const MIN_TASK_COST: usize = 32_768;

/// More tasks than threads let the others make up for a core that starts late or is shared.
const TASKS_PER_THREAD: usize = 4;

/// Runs loops on several cores, the caller's included.
///
/// One loop owns the workers at a time. A call that finds them taken, by another thread or by the loop that it
/// is nested in, runs on its own thread, so no call ever waits for another.
///
/// A *cost* is a rough count of simple operations (one for copying or adding an element, ten for an `exp`). It
/// only decides how finely a loop is split, and whether at all.
pub struct Pool {
    threads: usize,
    shared: Arc<Shared>,
    /// Started by the first loop that needs them, so that small models never pay for threads.
    workers: OnceLock<Vec<Thread>>,
}

#[derive(Default)]
struct Shared {
    taken: AtomicBool,
    /// The open `Job`, which lives on its caller's stack, or null.
    job: AtomicPtr<()>,
    /// Counts published jobs; a change is the workers' cue to look.
    epoch: AtomicUsize,
    /// Workers that may hold the job pointer.
    visitors: AtomicUsize,
    closed: AtomicBool,
    /// For each thread, the next task of its share.
    cursors: Vec<Cursor>,
}

/// On a cache line of its own.
#[derive(Default)]
#[repr(align(128))]
struct Cursor(AtomicUsize);

struct Job<'a> {
    task: &'a (dyn Fn(usize) + Sync),
    count: usize,
    cursors: &'a [Cursor],
    flushes_denormals: bool,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Job<'_> {
    /// A thread does its own share first and then helps the others. So from one loop to the next it mostly gets the
    /// same part of the data, which is still in its cache.
    fn work(&self, thread: usize) {
        let shares = self.cursors.len();
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            for owner in (thread..thread + shares).map(|owner| owner % shares) {
                let (Cursor(next), end) = (&self.cursors[owner], share(self.count, shares, owner).end);
                while next.load(Relaxed) < end
                    && let index = next.fetch_add(1, Relaxed)
                    && index < end
                {
                    (self.task)(index);
                }
            }
        }));
        if let Err(payload) = outcome {
            self.cursors.iter().for_each(|Cursor(next)| next.store(self.count, Relaxed));
            self.panic.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(payload);
        }
    }
}

impl Shared {
    fn serve(&self, thread: usize) {
        let mut seen = 0;
        while !self.closed.load(Acquire) {
            seen = self.await_epoch_after(seen);
            self.visitors.fetch_add(1, SeqCst);
            // SAFETY: the caller clears the pointer and then waits for `visitors` to reach zero before its job
            // goes out of scope. Both sides use `SeqCst`, so either it sees this visit or this load sees null.
            if let Some(job) = unsafe { self.job.load(SeqCst).cast::<Job>().as_ref() } {
                let _mode = FlushDenormals::set(job.flushes_denormals);
                job.work(thread);
            }
            self.visitors.fetch_sub(1, Release);
        }
    }

    fn await_epoch_after(&self, seen: usize) -> usize {
        let start = Instant::now();
        loop {
            for _ in 0..128 {
                let epoch = self.epoch.load(Acquire);
                if epoch != seen {
                    return epoch;
                }
                std::hint::spin_loop();
            }
            if start.elapsed() < SPIN { thread::yield_now() } else { thread::park() }
        }
    }
}

impl Pool {
    /// A pool that uses up to `threads` cores, counting the caller's. Zero means all that the process may use.
    pub fn new(threads: usize) -> Self {
        let threads = match threads {
            0 => thread::available_parallelism().map_or(1, usize::from),
            n => n,
        };
        let cursors = (0..threads).map(|_| Cursor::default()).collect();
        Self { threads, shared: Arc::new(Shared { cursors, ..Shared::default() }), workers: OnceLock::new() }
    }

    /// A shared pool that runs everything on the caller's thread.
    pub fn serial() -> &'static Self {
        static SERIAL: OnceLock<Pool> = OnceLock::new();
        SERIAL.get_or_init(|| Self::new(1))
    }

    /// The most threads that one loop runs on.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// How many tasks work of this total cost should be split into: 1 if it is best left on the caller.
    pub fn tasks_for(&self, cost: usize) -> usize {
        match (cost / MIN_TASK_COST).clamp(1, self.threads * TASKS_PER_THREAD) {
            _ if self.threads == 1 => 1,
            tasks if tasks > self.threads => tasks - tasks % self.threads,
            tasks => tasks,
        }
    }

    /// Calls `task(i)` for each `i` below `count`, each taken to be worth a thread of its own.
    ///
    /// If a task panics, tasks not yet started are skipped and the panic resumes here.
    pub fn for_each(&self, count: usize, task: impl Fn(usize) + Sync) {
        self.run(count, &task);
    }

    /// Calls `task` on disjoint ranges that cover `0..count`, where each index costs `cost`.
    pub fn for_each_range(&self, count: usize, cost: usize, task: impl Fn(Range<usize>) + Sync) {
        self.run_ranges(count, cost, &task);
    }

    /// Calls `task(first_row, rows)` on disjoint runs of whole rows that cover `data`, where each row has
    /// `row_len` elements (the last may be short) and costs `cost`.
    pub fn for_each_rows<T: Send>(
        &self,
        data: &mut [T],
        row_len: usize,
        cost: usize,
        task: impl Fn(usize, &mut [T]) + Sync,
    ) {
        let (len, row_len) = (data.len(), row_len.max(1));
        let data = Disjoint::new(data);
        self.run_ranges(len.div_ceil(row_len), cost, &|rows| {
            // SAFETY: the ranges of rows do not overlap.
            task(rows.start, unsafe { data.slice(rows.start * row_len..len.min(rows.end * row_len)) });
        });
    }

    /// Calls `task(i, chunk)` for each of `data.chunks_mut(chunk_len)`, where each chunk costs `cost`.
    pub fn for_each_chunk<T: Send>(
        &self,
        data: &mut [T],
        chunk_len: usize,
        cost: usize,
        task: impl Fn(usize, &mut [T]) + Sync,
    ) {
        self.for_each_rows(data, chunk_len, cost, |first, rows| {
            for (i, chunk) in rows.chunks_mut(chunk_len.max(1)).enumerate() {
                task(first + i, chunk);
            }
        });
    }

    fn run_ranges(&self, count: usize, cost: usize, task: &(dyn Fn(Range<usize>) + Sync)) {
        match self.tasks_for(count.saturating_mul(cost)).min(count) {
            0 => {}
            1 => task(0..count),
            tasks => self.run(tasks, &|i| task(share(count, tasks, i))),
        }
    }

    fn run(&self, count: usize, task: &(dyn Fn(usize) + Sync)) {
        let shared = &*self.shared;
        if count < 2 || self.threads == 1 || shared.taken.swap(true, Acquire) {
            return (0..count).for_each(task);
        }
        let workers = self.workers.get_or_init(|| self.start_workers());
        let cursors = &shared.cursors[..count.min(self.threads)];
        for (owner, Cursor(next)) in cursors.iter().enumerate() {
            next.store(share(count, cursors.len(), owner).start, Relaxed);
        }
        let job = Job { task, count, cursors, flushes_denormals: FlushDenormals::is_on(), panic: Mutex::new(None) };
        shared.job.store((&raw const job).cast_mut().cast(), SeqCst);
        shared.epoch.fetch_add(1, Release);
        workers.iter().take(count - 1).for_each(Thread::unpark);
        job.work(0);
        shared.job.store(std::ptr::null_mut(), SeqCst);
        let mut polls = 0_usize;
        while shared.visitors.load(SeqCst) != 0 {
            polls += 1;
            if polls < 256 { std::hint::spin_loop() } else { thread::yield_now() }
        }
        shared.taken.store(false, Release);
        if let Some(payload) = job.panic.into_inner().unwrap_or_else(PoisonError::into_inner) {
            resume_unwind(payload);
        }
    }

    /// Starts as many workers as the system allows: the caller does whatever they do not.
    fn start_workers(&self) -> Vec<Thread> {
        let start = |i| {
            let shared = Arc::clone(&self.shared);
            thread::Builder::new().name(format!("tensorferry-{i}")).spawn(move || shared.serve(i)).ok()
        };
        (1..self.threads).map_while(start).map(|handle| handle.thread().clone()).collect()
    }
}

impl Drop for Pool {
    /// Tells the workers to leave without joining them, since a forked child has none to join.
    fn drop(&mut self) {
        self.shared.closed.store(true, Release);
        self.shared.epoch.fetch_add(1, Release);
        self.workers.get().into_iter().flatten().for_each(Thread::unpark);
    }
}

impl std::fmt::Debug for Pool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Pool").field("threads", &self.threads).finish()
    }
}

/// The `index`th of `parts` nearly equal ranges that cover `0..count`.
pub(crate) fn share(count: usize, parts: usize, index: usize) -> Range<usize> {
    if parts == 1 {
        return 0..count;
    }
    let start = |i: usize| i * (count / parts) + i.min(count % parts);
    start(index)..start(index + 1)
}

/// Adds up the arrays of `len` values that tasks have summed separately, in the first of them.
pub(crate) fn add_parts<T: Float>(parts: &mut [T], len: usize) -> &[T] {
    let (totals, others) = parts.split_at_mut(len);
    for sums in others.chunks(len) {
        totals.iter_mut().zip(sums).for_each(|(total, &sum)| *total = *total + sum);
    }
    totals
}

/// A mutable slice whose parts several tasks write at once.
pub(crate) struct Disjoint<'a, T> {
    start: *mut T,
    len: usize,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: each element is reached by one thread only, which `slice` demands of its callers.
unsafe impl<T: Send> Sync for Disjoint<'_, T> {}

impl<'a, T> Disjoint<'a, T> {
    pub(crate) fn new(data: &'a mut [T]) -> Self {
        Self { start: data.as_mut_ptr(), len: data.len(), borrow: PhantomData }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn as_ptr(&self) -> *mut T {
        self.start
    }

    /// # Safety
    /// Nothing else may touch the elements in `range` while the result lives.
    pub(crate) unsafe fn slice(&self, range: Range<usize>) -> &'a mut [T] {
        assert!(range.start <= range.end && range.end <= self.len);
        // SAFETY: the range is in bounds, and the caller has it to itself.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(range.start), range.len()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_cover_the_slice_once() {
        let pool = Pool::new(3);
        for (len, chunk_len) in [(0, 4), (1, 4), (1000, 7), (1001, 1), (64, 64)] {
            let mut data = vec![0; len];
            pool.for_each_chunk(&mut data, chunk_len, MIN_TASK_COST, |i, chunk| {
                chunk.iter_mut().enumerate().for_each(|(j, x)| *x += i * chunk_len + j);
            });
            assert_eq!(data, (0..len).collect::<Vec<_>>());
        }
    }

    #[test]
    fn small_work_stays_on_the_caller() {
        let caller = thread::current().id();
        Pool::new(4).for_each_range(100, 1, |range| assert_eq!((range, thread::current().id()), (0..100, caller)));
    }

    #[test]
    fn concurrent_and_nested_loops_finish() {
        let (pool, calls) = (Pool::new(3), AtomicUsize::new(0));
        let nested = || pool.for_each(5, |_| pool.for_each(3, |_| _ = calls.fetch_add(1, Relaxed)));
        thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(|| (0..200).for_each(|_| nested()))));
        assert_eq!(calls.into_inner(), 4 * 200 * 5 * 3);
    }

    #[test]
    fn a_workers_panic_reaches_the_caller_and_spares_the_pool() {
        let (pool, caller, both) = (Pool::new(2), thread::current().id(), std::sync::Barrier::new(2));
        for _ in 0..2 {
            let fail_on_worker = |_| {
                both.wait();
                assert!(thread::current().id() == caller, "on the worker");
            };
            let payload = catch_unwind(AssertUnwindSafe(|| pool.for_each(2, fail_on_worker))).unwrap_err();
            assert_eq!(payload.downcast_ref::<&str>(), Some(&"on the worker"));
        }
    }
}
