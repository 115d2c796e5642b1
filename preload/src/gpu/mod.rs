//! GPUs: the calls that give them work, and the times that they took over it.

mod cuda;
mod flusher;
mod hip;
mod nccl;
mod opencl;
mod ranges;
mod roctracer;

use std::cell::Cell;

use rexec_record::live::Record;
use rexec_record::stored::schema::{Category, Cause, Origin, Platform};

pub use self::cuda::{DRIVER, check_for_driver, note_driver_wanted};
use crate::gate::{Gate, as_tool};
use crate::lane::Lane;
use crate::names::name;
use crate::{thread, unwind};

/// A lane's part.
#[derive(Default)]
pub struct Calls {
    /// For each library, the frame of the call that the thread is in, or 0. Libraries call
    /// themselves, and only the outermost call is the program's.
    frames: [Cell<u64>; 4],
    /// CUPTI's domain and number for that call, and its launch.
    in_cupti: Cell<Option<(u32, u32, u32)>>,
    finder: unwind::CallerFinder,
}

impl Calls {
    pub fn frame(&self, library: Category) -> &Cell<u64> {
        &self.frames[(library as usize).saturating_sub(Category::Cuda as usize)]
    }

    pub fn is_inside(&self, frame: u64) -> bool {
        self.frames.iter().any(|outer| frame < outer.get())
    }

    pub fn reset(&self) {
        self.frames.iter().for_each(|frame| frame.set(0));
        self.in_cupti.take();
    }
}

pub fn gates() -> impl Iterator<Item = &'static Gate> {
    [cuda::GATES, hip::GATES, roctracer::GATES, opencl::GATES, nccl::GATES, ranges::GATES]
        .into_iter()
        .flatten()
        .copied()
}

fn tell(platform: Platform, cause: Cause, code: i32) {
    if let Some(lane) = thread::lane() {
        lane.write_now(Record::GpuTrouble { platform, cause, code });
    }
}

/// For a thread that only does a library's errands, and may not have been seen to start.
fn helpers_lane() -> Option<&'static Lane> {
    thread::existing_lane().or_else(|| {
        thread::claim().inspect(|lane| thread::adopt(lane, Origin::Library, lane.clock.now()))
    })
}

/// Ties the platform's clock to rexec's, by the tightest of a few tries.
fn tell_time(lane: &Lane, platform: Platform, read_ns: impl Fn() -> u64) {
    let try_once = |_| {
        let (before, ns) = (lane.clock.now(), read_ns());
        (lane.clock.now().saturating_sub(before), before, ns)
    };
    if let Some((width, before, ns @ 1..)) = (0..3).map(try_once).min() {
        let record = Record::DeviceClock { platform, ns };
        lane.write(before + width / 2, &raw const record as u64, record);
    }
}
