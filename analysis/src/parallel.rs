//! Working on all cores, with results that do not depend on how many there are.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock, mpsc};
use std::thread::{self, Builder};
use std::time::Duration;

/// How many results each worker may be ahead by.
const LEAD: usize = 2;
const PULSE: Duration = Duration::from_millis(100);

/// Is told what is being done, for how many items so far, and of how many.
pub static WATCHER: OnceLock<fn(&'static str, usize, usize)> = OnceLock::new();

/// Gives `take` the result of `work` for each of `0..count`, in that order, up to its first error.
///
/// `work` is to call its second argument now and then. The calling thread passes that on to
/// `progress`, so that work which is stuck shows none.
pub fn try_each<R: Send, E>(
    stage: &'static str,
    count: usize,
    progress: &dyn Fn(),
    work: impl Fn(usize, &dyn Fn()) -> R + Sync,
    mut take: impl FnMut(R) -> Result<(), E>,
) -> Result<(), E> {
    let watch = |done| _ = WATCHER.get().map(|watcher| watcher(stage, done, count));
    let show = |done| (progress(), watch(done)).1;
    let wanted = if count > 1 {
        thread::available_parallelism().map_or(1, usize::from).min(count)
    } else {
        count
    };
    let ((orders, queue), (deliver, results)) = (mpsc::channel(), mpsc::channel());
    let (queue, has_moved) = (Mutex::new(queue), AtomicBool::new(false));
    let serve = || {
        while let Some(index) = queue.lock().ok().and_then(|queue| queue.recv().ok()) {
            let result =
                catch_unwind(AssertUnwindSafe(|| work(index, &|| has_moved.store(true, Relaxed))));
            let _ = deliver.send((index, result));
        }
    };
    let outcome = thread::scope(|scope| {
        // Dropped on any way out, which ends the workers.
        let orders = orders;
        // A limit on processes may allow fewer, or none.
        let start = |_: &usize| wanted > 1 && Builder::new().spawn_scoped(scope, serve).is_ok();
        let lead = LEAD * (0..wanted).take_while(start).count();
        if lead == 0 {
            return (0..count).try_for_each(|index| {
                take(work(index, &|| show(index))).map(|()| show(index + 1))
            });
        }
        let (mut ready, mut unordered) = (BTreeMap::new(), 0..count);
        unordered.by_ref().take(lead).for_each(|index| _ = orders.send(index));
        for index in 0..count {
            let result = loop {
                if let Some(result) = ready.remove(&index) {
                    break result;
                }
                ready.extend(results.recv_timeout(PULSE));
                has_moved.swap(false, Relaxed).then(progress);
                watch(index);
            };
            unordered.next().map(|index| orders.send(index));
            take(result.unwrap_or_else(|panic| resume_unwind(panic)))?;
            show(index + 1);
        }
        Ok(())
    });
    show(count);
    outcome
}

pub fn each<R: Send>(
    stage: &'static str,
    count: usize,
    progress: &dyn Fn(),
    work: impl Fn(usize, &dyn Fn()) -> R + Sync,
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
        let work = |index: usize, _: &dyn Fn()| {
            thread::sleep(Duration::from_micros(index as u64 * 7919 % 500));
            index
        };
        let mut taken = Vec::new();
        let take = |index| {
            taken.push(index);
            if index == 70 { Err(index) } else { Ok(()) }
        };
        assert_eq!(try_each("testing", 100, &|| {}, work, take), Err(70));
        assert_eq!(taken, Vec::from_iter(0..=70));
    }
}
