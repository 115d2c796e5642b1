//! What launches and waits say about a stream, in CUDA and in HIP alike.
#![allow(unsafe_code)]

use rexec_record::live::Record;
use rexec_record::stored::schema::Platform;

use super::calls::OpenCalls;
use super::{devices, graphs};
use crate::interpose::Invocation;
use crate::recorder::thread;

/// For a launch that does not name its stream.
pub const UNKNOWN: usize = usize::MAX;

/// The stream in the launch's configuration, which is its first argument.
///
/// # Safety
/// That is a `CUlaunchConfig`, or either of HIP's.
pub unsafe fn configured(call: &Invocation) -> usize {
    // SAFETY: as the caller promises. The grid, the block and the shared memory come before.
    unsafe { call.target(0) }.map_or(UNKNOWN, |[.., stream]: [usize; 5]| stream)
}

/// For after a launch that has succeeded. Its work is then awaited, if a tracer has numbered it.
pub fn note_launch(platform: Platform, stream: usize, is_graph: bool) {
    let Some(thread) = thread::existing() else { return };
    let launch = thread.slots.get::<OpenCalls>().launch.take();
    if launch != 0 && !graphs::may_be_capturing() {
        let (stream, device) = (stream as u64, devices::current_of_several());
        thread.write_now(Record::Queued { platform, launch, stream, device, is_graph });
    }
}

/// Made before a wait for a stream, or for the thread's device, and called once that has succeeded.
pub fn after_wait(stream: Option<usize>) -> impl FnOnce(&Invocation) {
    let since = thread::current().map_or(0, |thread| thread.clock.now());
    move |_| {
        let (stream, device) = (stream.map(|it| it as u64), devices::current_of_several());
        thread::write(Record::Synchronized { stream, device, since });
    }
}
