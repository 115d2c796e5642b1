//! The time that the kernel takes to map a thread's memory in and out.

use super::amounts::Amounts;
use super::library_calls::{LibraryCall, is_system_call};
use super::samples;
use crate::locations::Location;

/// glibc maps no smaller block by itself.
const MIN_LARGE_BYTES: u64 = 128 << 10;

/// Its seconds in page faults and in calls such as `munmap`, by stack.
pub fn stacks(location: &Location) -> Amounts<u32> {
    let recording = location.recording;
    let is_paging = |frame| match LibraryCall::of(recording, frame) {
        Some(call) => call == LibraryCall::Mapping || call == LibraryCall::Allocator,
        None => !is_system_call(recording, frame),
    };
    let in_kernel = location.thread.in_kernel.iter().filter(|it| location.is_own(it.context));
    in_kernel
        .map(|it| (it.context.frame, samples::seconds(it)))
        .filter(|(frame, _)| is_paging(*frame))
        .collect()
}

/// What its process has allocated in large blocks, in all.
pub fn large_bytes(location: &Location) -> f64 {
    let all = location.process.threads.iter().flat_map(|thread| &thread.allocations);
    let large = all.filter(|it| it.share.amount / it.share.count.max(1) >= MIN_LARGE_BYTES);
    large.map(|it| it.share.amount as f64).sum()
}
