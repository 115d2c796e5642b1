//! A process's memory, CPU time, context switches and page faults, read from outside.

use std::time::{Duration, Instant};

use rexec_record::stored::schema::{self, Gauge, Scheduling};
use rustc_hash::FxHashMap;

use crate::procfs::{self, Usage};

/// The kernel counts context switches by thread. Reading thousands at once would stall the rank,
/// so they take turns.
const THREADS_PER_READING: usize = 16;
/// Readings this far apart mean that the whole job was suspended, collector and all.
const SUSPENSION: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Gauges {
    switches_by_tid: FxHashMap<u32, u64>,
    switches: u64,
    turn: usize,
    last_read: Option<Instant>,
    /// New readings, by tid, that lack their time.
    pub scheduling: FxHashMap<u32, Scheduling>,
}

impl Gauges {
    /// Empty if the process is gone.
    pub fn read(
        &mut self,
        process: &mut schema::Process,
        tids: &[u32],
        time: u64,
    ) -> Vec<(Gauge, u64)> {
        let Some(usage) = procfs::usage(process.pid) else { return Vec::new() };
        let was_suspended =
            self.last_read.replace(Instant::now()).is_some_and(|last| last.elapsed() > SUSPENSION);
        process.is_stopped = usage.is_stopped;
        if usage.is_stopped || was_suspended {
            process.last_stopped = time;
        }
        let counts = process.kernel_counts.get_or_insert_default();
        (counts.page_faults, counts.page_size) =
            (usage.page_faults, rustix::param::page_size() as u32);
        if let Some([reads, writes]) = procfs::reads_and_writes(process.pid) {
            (counts.reads, counts.writes) = (reads, writes);
        }
        let turns = tids.iter().cycle().skip(self.turn % tids.len().max(1));
        for &tid in turns.take(THREADS_PER_READING.min(tids.len())) {
            if let Some((switches, peak_bytes, cpus)) = procfs::thread_status(process.pid, tid) {
                let before = self.switches_by_tid.insert(tid, switches).unwrap_or(0);
                self.switches += switches.saturating_sub(before);
                process.peak_resident_bytes = process.peak_resident_bytes.max(peak_bytes);
                if let Some((running_ns, queued_ns)) = procfs::running_and_queued(process.pid, tid)
                {
                    let reading = Scheduling { read_at: 0, running_ns, queued_ns, cpus };
                    self.scheduling.insert(tid, reading);
                }
            }
        }
        self.turn += THREADS_PER_READING;
        self.values(process, usage)
    }

    pub fn values(&self, process: &mut schema::Process, usage: Usage) -> Vec<(Gauge, u64)> {
        process.resident_bytes.add(usage.resident_bytes, 1);
        vec![
            (Gauge::ResidentBytes, usage.resident_bytes),
            (Gauge::CpuNs, usage.cpu_ns),
            (Gauge::ContextSwitches, self.switches),
            (Gauge::PageFaults, usage.page_faults),
        ]
    }

    pub fn forget_thread(&mut self, tid: u32) {
        self.switches_by_tid.remove(&tid);
    }
}
