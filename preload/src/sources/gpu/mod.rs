//! GPUs: the calls that give them work, and the times that they took over it.

mod calls;
mod cuda;
mod devices;
mod flusher;
mod graphs;
mod hip;
mod nccl;
mod opencl;
mod ranges;
mod streams;

use rexec_record::live::Record;
use rexec_record::stored::schema::{Cause, Origin, Platform};

use self::calls::OpenCalls;
use crate::interpose::Table;
use crate::recorder::{Lifecycle, ThreadState, thread};

pub struct Gpu;

impl Lifecycle for Gpu {
    fn interposers(&self) -> &'static [&'static Table] {
        const {
            &[
                &cuda::INTERPOSERS,
                &hip::INTERPOSERS,
                &hip::rocprofiler::INTERPOSERS,
                &hip::roctracer::INTERPOSERS,
                &opencl::INTERPOSERS,
                &nccl::INTERPOSERS,
                &nccl::communicators::INTERPOSERS,
                &ranges::INTERPOSERS,
            ]
        }
    }

    fn thread_reset(&self, thread: &ThreadState) {
        thread.slots.get::<OpenCalls>().leave_below(u64::MAX);
    }

    fn is_in_call(&self, frame: u64) -> bool {
        thread::existing().is_some_and(|thread| thread.slots.get::<OpenCalls>().is_inside(frame))
    }

    fn longjmp(&self, stack: u64) -> bool {
        thread::existing().is_some_and(|thread| thread.slots.get::<OpenCalls>().leave_below(stack))
    }

    fn before_dlopen(&self, path: &std::ffi::CStr) {
        cuda::note_library(path);
    }

    fn at_exit(&self) {
        cuda::check_for_driver();
    }
}

fn report_trouble(platform: Platform, cause: Cause, code: i32) {
    thread::write(Record::GpuTrouble { platform, cause, code });
}

/// The state of a thread that only works for a GPU library, and may not have been seen to start.
fn helper_thread() -> Option<&'static ThreadState> {
    thread::existing()
        .or_else(|| thread::claim().inspect(|thread| thread::adopt(thread, Origin::Library)))
}

/// Records a pair of readings of the platform's clock and rexec's: the closest of a few tries.
fn write_clock_pair(thread: &ThreadState, platform: Platform, read_ns: impl Fn() -> u64) {
    let try_once = |_| {
        let (before, ns) = (thread.clock.now(), read_ns());
        (thread.clock.now().saturating_sub(before), before, ns)
    };
    if let Some((width, before, ns @ 1..)) = (0..3).map(try_once).min() {
        let record = Record::DeviceClock { platform, ns };
        thread.write_record(before + width / 2, &raw const record as u64, record);
    }
}
