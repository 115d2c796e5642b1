//! Working on all cores, with results that do not depend on how many there are.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, Builder};
use std::time::Duration;

use crossbeam_channel::unbounded;

use crate::Progress;

/// How many finished results may wait for their turn, for each worker.
const MAX_AHEAD: usize = 2;
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// How many threads this process can run at once.
pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// Runs `work` for each of `0..count` on all cores, and gives `take` the results in that order, up
/// to its first error. `stage` names the work in the progress display.
///
/// The calling thread passes on the workers' heartbeats, so work that is stuck gives none.
pub fn try_each<R: Send, E>(
    stage: &'static str,
    count: usize,
    progress: Progress,
    work: impl Fn(usize, Progress) -> R + Sync,
    take: impl FnMut(R) -> Result<(), E>,
) -> Result<(), E> {
    try_each_on(if count > 1 { cores() } else { 1 }, (stage, count), progress, work, take)
}

/// [`try_each`], with a given number of threads.
pub(crate) fn try_each_on<R: Send, E>(
    threads: usize,
    (stage, count): (&'static str, usize),
    progress: Progress,
    work: impl Fn(usize, Progress) -> R + Sync,
    mut take: impl FnMut(R) -> Result<(), E>,
) -> Result<(), E> {
    let show = |done| {
        progress.beat();
        (progress.display)(stage, done, count);
    };
    let ((orders, queue), (deliver, results)) = (unbounded(), unbounded());
    let (threads, has_advanced) = (threads.min(count), AtomicBool::new(false));
    let serve = || {
        let heartbeat = || has_advanced.store(true, Relaxed);
        for index in &queue {
            let work = AssertUnwindSafe(|| work(index, Progress::with_heartbeat(&heartbeat)));
            let _ = deliver.send((index, catch_unwind(work)));
        }
    };
    let outcome = thread::scope(|scope| {
        // Dropped on any way out, which ends the workers.
        let orders = orders;
        // A limit on processes may allow fewer threads, or none.
        let start = |_: &usize| threads > 1 && Builder::new().spawn_scoped(scope, serve).is_ok();
        let ahead = MAX_AHEAD * (0..threads).take_while(start).count();
        let (mut ready, mut unordered) = (BTreeMap::new(), 0..count);
        unordered.by_ref().take(ahead).for_each(|index| _ = orders.send(index));
        for index in 0..count {
            let result = loop {
                if ahead == 0 {
                    break work(index, Progress::with_heartbeat(&|| show(index)));
                }
                if let Some(result) = ready.remove(&index) {
                    unordered.next().map(|index| orders.send(index));
                    break Result::unwrap_or_else(result, |panic| resume_unwind(panic));
                }
                ready.extend(results.recv_timeout(POLL_INTERVAL));
                if has_advanced.swap(false, Relaxed) {
                    progress.beat();
                }
                (progress.display)(stage, index, count);
            };
            take(result)?;
            show(index + 1);
        }
        Ok(())
    });
    show(count);
    outcome
}

/// [`try_each`], for a `take` that cannot fail.
pub fn each<R: Send>(
    stage: &'static str,
    count: usize,
    progress: Progress,
    work: impl Fn(usize, Progress) -> R + Sync,
    mut take: impl FnMut(R),
) {
    let take = |result| {
        take(result);
        Ok::<_, std::convert::Infallible>(())
    };
    let Ok(()) = try_each(stage, count, progress, work, take);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_come_in_order_up_to_the_first_error() {
        let work = |index: usize, _: Progress| {
            thread::sleep(Duration::from_micros(index as u64 * 7919 % 500));
            index
        };
        for threads in [1, 4] {
            let mut taken = Vec::new();
            let take = |index| {
                taken.push(index);
                if index == 70 { Err(index) } else { Ok(()) }
            };
            assert_eq!(try_each_on(threads, ("testing", 100), Progress::NONE, work, take), Err(70));
            assert_eq!(taken, Vec::from_iter(0..=70));
        }
    }
}
