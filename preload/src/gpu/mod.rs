//! GPUs: the calls that give them work, and the times that they took over it.

#[macro_use]
mod gate;
#[macro_use]
mod library;

mod cuda;
mod flusher;
mod hip;
mod lookup;
mod nccl;
mod opencl;
mod ranges;
mod roctracer;

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use rexec_record::live::{NameKey, Record};
use rexec_record::stored::schema::{Category, Cause, Origin, Platform};

pub use self::cuda::check_for_driver;
pub use self::gate::Gate;
pub use self::lookup::forget;
use crate::arch::local;
use crate::hook::keeping_errno;
use crate::lane::Lane;
use crate::{thread, unwind};

/// The collector keeps no more of a name.
const LONGEST_NAME: usize = 4096;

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
    fn frame(&self, library: Category) -> &Cell<u64> {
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

/// Tells the collector the name, unless that has been done lately.
fn name(lane: &Lane, text: &[u8], is_range: bool) -> NameKey {
    static TOLD: [AtomicU64; 4096] = [const { AtomicU64::new(0) }; _];
    let key = NameKey::of(text);
    let told = &TOLD[key.0 as usize % TOLD.len()];
    if told.load(Acquire) != key.0 {
        Record::spell(&text[..text.len().min(LONGEST_NAME)]).for_each(|it| lane.write_now(it));
        lane.write_now(Record::Name { key, is_range });
        told.store(key.0, Release);
    }
    key
}

fn tell(platform: Platform, cause: Cause, code: i32) {
    if let Some(lane) = thread::lane() {
        lane.write_now(Record::GpuTrouble { platform, cause, code });
    }
}

/// For rexec's own calls to a vendor's library, which gates let pass.
fn as_tool<R>(work: impl FnOnce() -> R) -> R {
    let before = local().in_gpu_tool.replace(true);
    let result = keeping_errno(work);
    local().in_gpu_tool.set(before);
    result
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
