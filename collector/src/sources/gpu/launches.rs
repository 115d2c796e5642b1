//! Launches, from their calls until the tracer reports their work.

use std::collections::BTreeMap;

use rexec_record::stored::schema::Work;
use rustc_hash::{FxHashMap, FxHashSet};

use super::exchanges::Place;

/// Far more than a device's queues and a tracer's buffers hold.
const MAX_AWAITED: usize = 1 << 18;
const MAX_THREADS: usize = 4096;

/// A kernel or a graph that is in a stream.
#[derive(Clone, Copy)]
pub struct Queued {
    pub place: Place,
    pub tick: u64,
    /// A graph may have no work to report.
    pub is_graph: bool,
    pub is_nccls: bool,
}

#[derive(Default)]
pub struct Launches {
    /// Each thread's last launch, since its work may be reported before its call has returned.
    latest: FxHashMap<u32, u64>,
    /// Those of `latest` that have not been reported.
    open: FxHashSet<u64>,
    awaited: FxHashMap<u64, Queued>,
    /// What the arguments of copies and fills say.
    sizes: BTreeMap<u64, (Work, u64)>,
    /// Kernels for which `awaited` had no room.
    forgotten: u64,
    /// Kernels that were reported without their launch, and records that were dropped.
    pub unattributed: u64,
}

impl Launches {
    pub fn begin(&mut self, thread: u32, launch: u64) {
        if self.latest.len() >= MAX_THREADS {
            self.latest.clear();
            self.open.clear();
        }
        self.latest.insert(thread, launch).map(|before| self.open.remove(&before));
        self.open.insert(launch);
    }

    /// False if its work has been reported already.
    pub fn queue(&mut self, launch: u64, queued: Queued) -> bool {
        let is_open = self.open.remove(&launch);
        if is_open && self.awaited.len() < MAX_AWAITED {
            self.awaited.insert(launch, queued);
        } else {
            self.forgotten += u64::from(is_open && !queued.is_graph);
        }
        is_open
    }

    pub fn report(&mut self, launch: u64, work: Work) -> Option<Queued> {
        if launch == 0 && work == Work::Kernel {
            self.unattributed = self.unattributed.saturating_add(1);
        }
        self.open.remove(&launch);
        self.awaited.remove(&launch)
    }

    pub fn note_size(&mut self, launch: u64, work: Work, bytes: u64) {
        self.sizes.insert(launch, (work, bytes));
        if self.sizes.len() > MAX_AWAITED {
            self.sizes.pop_first();
        }
    }

    /// Fills in what the tracer has left out of a transfer. ROCTracer gives a copy of pinned memory
    /// no bytes, and rocprofiler-sdk sees only a kernel where the runtime copies with one.
    pub fn complete(&mut self, launch: u64, work: Work, bytes: u64) -> (Work, u64) {
        let Some((asked, size)) = self.sizes.get_mut(&launch) else { return (work, bytes) };
        // A transfer may come in pieces.
        let bytes = if bytes == 0 { *size } else { bytes };
        *size = size.saturating_sub(bytes);
        let work = if work == Work::OtherCopy { *asked } else { work };
        if *size == 0 {
            self.sizes.remove(&launch);
        }
        (work, bytes)
    }

    /// When the oldest launch was made that is not NCCL's and has not been reported.
    pub fn oldest_other(&self) -> Option<u64> {
        self.awaited.values().filter(|it| !it.is_nccls).map(|it| it.tick).min()
    }

    /// The kernels that nothing accounts for.
    pub fn unreported(&self) -> u64 {
        let kernels = self.awaited.values().filter(|it| !it.is_graph).count() as u64;
        (kernels + self.forgotten).saturating_sub(self.unattributed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KERNEL: Queued = Queued {
        place: Place { stream: 0, device: None },
        tick: 0,
        is_graph: false,
        is_nccls: false,
    };

    #[test]
    fn a_kernel_that_is_reported_before_its_call_returns_is_not_missed() {
        let mut launches = Launches::default();
        launches.begin(1, 10);
        launches.begin(2, 11);
        launches.report(10, Work::Kernel);
        assert_eq!([10, 11].map(|launch| launches.queue(launch, KERNEL)), [false, true]);
        assert_eq!(launches.unreported(), 1);
    }

    #[test]
    fn the_pieces_of_a_copy_add_up_to_its_size() {
        let mut launches = Launches::default();
        launches.note_size(1, Work::CopyToHost, 100);
        let pieces = [30, 0, 0].map(|bytes| launches.complete(1, Work::OtherCopy, bytes).1);
        assert_eq!(pieces, [30, 70, 0]);
    }
}
