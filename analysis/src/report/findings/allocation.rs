//! Allocating and freeing in inner loops.

use bytesize::ByteSize;

use super::sentences::{subject, within};
use super::{Candidate, Evidence, Kind};
use crate::locations::Location;
use crate::report::amounts::{Amounts, share};
use crate::report::culprit_code::CulpritCode;
use crate::report::library_calls::{LibraryCall, is_in_a_hook};
use crate::report::{Cause, samples};

const ALLOCATION: Kind = Kind {
    key: "allocation",
    title: "Allocation in a loop",
    cause: Cause::Allocation,
    who: |it| format!("{} allocating and freeing{}.", subject(&it.ranks, "keep"), within(it)),
    advice: "Move the allocation out of the loop and reuse the block, or put it on the stack.",
    ..Kind::BASE
};

/// Of a thread's allocations. With fewer frees, it only builds its data.
const MIN_FREED: f64 = 0.5;
const MIN_ALLOCATIONS: u64 = 100_000;

/// The seconds in the allocator and in rexec's hooks for it, by stack.
fn stacks(location: &Location) -> Amounts<u32> {
    let (recording, thread) = (location.recording, location.thread);
    // A hook's sample does not say which hook it is, but the counts do.
    let calls = thread.paths.iter().map(|path| path.calls).fold(0, u64::saturating_add);
    let of_hooks =
        share(thread.allocated.count as f64, thread.allocated.count as f64 + 5.0 * calls as f64);
    let weight = |frame| match LibraryCall::of(recording, frame) {
        Some(LibraryCall::Allocator) => Some(1.0),
        None if is_in_a_hook(recording, frame) => Some(of_hooks),
        _ => None,
    };
    let samples = location.own_samples().map(|it| (it.context.frame, samples::seconds(it)));
    samples.filter_map(|(frame, seconds)| Some((frame, weight(frame)? * seconds))).collect()
}

pub(super) fn find(evidence: &Evidence) -> Vec<Candidate> {
    let (mut found, mut code) = (Candidate::new(ALLOCATION, None), CulpritCode::default());
    let (mut count, mut bytes) = (0.0, 0.0);
    for location in evidence.locations.programs() {
        let (allocated, frees) = (location.thread.allocated, location.thread.frees);
        let all_frees = || location.process.threads.iter().map(|it| it.frees as f64).sum::<f64>();
        let least = MIN_FREED * allocated.count as f64;
        if allocated.count < MIN_ALLOCATIONS || ((frees as f64) < least && all_frees() < least) {
            continue;
        }
        let stacks = stacks(location);
        found.losers.add(location.rank(), if location.is_counted { stacks.total() } else { 0.0 });
        code.0.extend(CulpritCode::of(location.recording, &stacks).0.0);
        (count, bytes) = (count + allocated.count as f64, bytes + allocated.sum as f64);
    }
    if !evidence.is_a_habit(&found.losers) {
        return Vec::new();
    }
    let mean = ByteSize((bytes / count) as u64);
    found.details.push(format!("The job makes {count:.0} allocations, of {mean} on average."));
    (found.culprits, found.frames) = (found.losers.clone(), code.frames());
    vec![found]
}
