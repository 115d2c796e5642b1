//! One Perfetto trace of a whole job: a process for each rank, and a track for each thread
//! and stream. Above the processes, each rank has one row that its samples give.

mod arguments;
mod devices;
mod gauges;
mod labels;
mod output;
mod sampled;
mod schema;
mod slices;
mod stacks;
mod stretches;
mod wire;

use std::io::{self, Seek, Write};
use std::path::Path;

use rexec_analysis::humanize::file_name;
use rexec_analysis::recording::{Origin, Thread};
use rexec_analysis::trace::Excerpt;
use rexec_analysis::{Job, Process, Progress, RankRecording, parallel};
use rustc_hash::FxHashSet;

pub use self::output::run_name;
use self::output::{DESCRIPTIONS, Output};
use self::schema::{
    EXPLICIT_CHILD_ORDER, EXPLICIT_ORDER, ProcessDescriptor, ThreadDescriptor, TrackDescriptor,
};
use self::slices::{Owner, SampledTracks, Track};
use self::stacks::Stacks;
use crate::format::{self, Format, Info, Options, Request, Shard, Timeline, Written};

/// The trace's name, unless the user gives one.
pub const TRACE_FILE: &str = "rexec.pftrace";

/// Linux gives out no pid this high.
const FIRST_MADE_UP_ID: u32 = 5_000_000;

/// A rank's slices wait for their turn in memory up to this size, and then on disk.
const MAX_WAITING_BYTES: usize = 4 << 20;
const MAX_IDS: u32 = 0x7000_0000;

/// Perfetto 52 shows only about so many top-level tracks above the processes. More go in a group.
const MAX_OVERVIEW_ROWS: usize = 32;
/// A thread's or a process's further tracks have its id, with one of these bits.
const IDLE_BIT: u64 = 1 << 57;
const SAMPLED_BIT: u64 = 1 << 58;
const OVERVIEW_BIT: u64 = 1 << 59;
const LIBRARY_BIT: u64 = 1 << 60;

pub(crate) struct Perfetto;

impl Format for Perfetto {
    fn info(&self) -> Info {
        let output = format::Output::File { name: TRACE_FILE, is_text: false };
        Info { name: "perfetto", output, timeline: Timeline::Required }
    }

    fn is_sharded(&self, _: &Options) -> bool {
        true
    }

    fn write(&self, request: &Request, folder: &Path, file: &mut dyn Write) -> io::Result<Written> {
        let &Request { job, excerpt, shard, options, progress, .. } = request;
        write(job, excerpt, shard, options, folder, file, progress)
    }

    fn summary(&self, _: &Request, path: &Path, _: &Written) -> String {
        summary(path)
    }
}

/// The line that tells the user of a trace.
pub fn summary(file: &Path) -> String {
    format!("trace: {} (open it at https://ui.perfetto.dev)", file.display())
}

/// Writes a trace, or one shard of it, with temporary files in `folder`.
pub fn write(
    job: &Job,
    excerpt: &Excerpt,
    shard: Shard,
    options: Options,
    folder: &Path,
    file: &mut dyn Write,
    progress: Progress,
) -> io::Result<Written> {
    let mut tracks = Tracks {
        output: Output::new(file),
        last_id: DESCRIPTIONS + MAX_IDS / shard.count * shard.number,
        system_ids: (shard.count == 1 || job.alignment.is_none()).then(FxHashSet::default),
        rank_count: job.size(),
        has_overview_group: job.recordings.len() * shard.count as usize > MAX_OVERVIEW_ROWS,
    };
    // Lets the UI keep ranks in order, from its version 57 on.
    let [process_ordering, thread_ordering] = [EXPLICIT_ORDER; 2];
    tracks.output.describe(TrackDescriptor {
        name: job.name.clone(),
        child_ordering: EXPLICIT_CHILD_ORDER,
        process_ordering,
        thread_ordering,
        ..Default::default()
    });
    if tracks.has_overview_group {
        let (name, child_ordering) = (" All ranks (sampled)".into(), EXPLICIT_CHILD_ORDER);
        tracks.output.describe(TrackDescriptor {
            uuid: OVERVIEW_BIT,
            name,
            child_ordering,
            ..Default::default()
        });
    }
    let (start, mut written) = (job.span_ns.start, Written::default());
    let end = job.span_ns.end.saturating_sub(start);
    let mut stacks = Stacks::start(tracks.new_id(), end, &mut tracks.output);
    let tracks_of = |recording: &RankRecording| {
        Vec::from_iter(recording.processes.iter().flat_map(|it| tracks.add(job, recording, it)))
    };
    let threads: Vec<_> = job.recordings.iter().map(tracks_of).collect();
    let write_slices = |index: usize, progress: Progress| {
        let mut waiting = tempfile::spooled_tempfile_in(MAX_WAITING_BYTES, folder);
        let (recording, tracks) = (&job.recordings[index], threads[index].clone());
        let rest = slices::write(recording, tracks, start, excerpt, &mut waiting, progress)?;
        waiting.rewind().map(|()| (index, waiting, rest))
    };
    let mut output = tracks.output;
    parallel::try_each("writing the trace", threads.len(), progress, write_slices, |result| {
        let (index, mut waiting, (samples, has_gaps)) = result?;
        let (recording, bounds) = (&job.recordings[index], &excerpt.bounds);
        written.gaps.extend(has_gaps.then(|| recording.rank()));
        samples.into_iter().for_each(|sample| stacks.sample(recording, sample, &mut output));
        let ns_of = |tick| {
            recording.timebase.wall_ns(tick).clamp(bounds.start, bounds.end).saturating_sub(start)
        };
        for ((process, thread), track) in recording.threads_with_processes().zip(&threads[index]) {
            // The UI would open on a heap dump, which only one who asks about the heap wants.
            if thread.number == 0 && (options.view.heap || recording.launch.every_allocation) {
                stacks.heap(recording, process, track.owner.pid, ns_of, &mut output);
            }
        }
        stacks.next_recording();
        output.append(&mut waiting)
    })?;
    stacks.finish(&mut output);
    output.finish().map(|()| written)
}

/// Gives out ids, and describes the tracks of processes and threads.
struct Tracks<'a> {
    output: Output<'a>,
    last_id: u32,
    /// The pids and tids given out. Absent if another shard may have the same from another host.
    system_ids: Option<FxHashSet<u32>>,
    /// The size of the whole job.
    rank_count: u32,
    has_overview_group: bool,
}

impl Tracks<'_> {
    fn new_id(&mut self) -> u32 {
        self.last_id += 1;
        self.last_id
    }

    /// The real id if it is free: Perfetto silently merges equal ones, as from two hosts.
    fn unique(&mut self, real: u32) -> u32 {
        let is_free = (1..FIRST_MADE_UP_ID).contains(&real)
            && self.system_ids.as_mut().is_some_and(|ids| ids.insert(real));
        if is_free { real } else { FIRST_MADE_UP_ID + self.new_id() }
    }

    fn add(&mut self, job: &Job, recording: &RankRecording, process: &Process) -> Vec<Track> {
        let (pid, uuid) = (self.unique(process.pid), self.new_id().into());
        let program = file_name(process.metadata("Executable").unwrap_or_default());
        let process_name = match process.number {
            0 => format!("rank {}", process.rank),
            number => format!("rank {}.{number}", process.rank),
        };
        let real_pid =
            if pid == process.pid { String::new() } else { format!(", pid {}", process.pid) };
        let mut process_labels = vec![format!("{program} on {}{real_pid}", recording.launch.host)];
        process_labels.extend(job.alignment.map(|alignment| alignment.verdict()));
        self.output.describe(TrackDescriptor {
            uuid,
            process: Some(ProcessDescriptor { pid, process_name, process_labels }),
            sibling_order_rank: Some(process.rank as i32),
            ..Default::default()
        });
        let is_idle = |it: &Thread| {
            it.origin == Origin::Library && it.number as usize >= process.profiled_threads
        };
        let child = |uuid, name, parent_uuid| TrackDescriptor {
            uuid,
            name,
            parent_uuid,
            ..Default::default()
        };
        if process.threads.iter().any(is_idle) {
            self.output.describe(child(uuid | IDLE_BIT, "Idle threads".into(), uuid));
        }
        let add_thread = |thread: &Thread| {
            let is_main = thread.number == 0 && thread.origin == Origin::Main;
            let tid = if is_main { pid } else { self.unique(thread.tid) };
            let (id, thread_name) = (self.new_id(), recording.thread_name(thread));
            let (own, name) = (u64::from(id), format!("{thread_name} {tid}"));
            self.output.describe(TrackDescriptor {
                uuid: if is_idle(thread) { own | IDLE_BIT } else { own },
                thread: Some(ThreadDescriptor { pid, tid, thread_name }),
                sibling_order_rank: Some(thread.number as i32),
                ..Default::default()
            });
            let sampled = if is_idle(thread) {
                // A thread's own track cannot be in a group.
                self.output.describe(child(own, name, uuid | IDLE_BIT));
                SampledTracks::default()
            } else {
                let has_overview = self.rank_count > 1 && process.number == 0 && thread.number == 0;
                SampledTracks {
                    // Tracks are in the order of their names, and this one comes before the counters.
                    stacks: Some(child(own | SAMPLED_BIT, format!("(sampled) {name}"), uuid)),
                    overview: has_overview.then(|| self.overview(process.rank, own)),
                }
            };
            Track::start(id, Owner { process_uuid: uuid, pid, tid }, sampled, &mut self.output)
        };
        process.threads.iter().map(add_thread).collect()
    }

    /// Perfetto 52 sorts processes by their sizes, but top-level tracks by their names. The spaces in
    /// front, which it does not show, put these first and in rank order.
    fn overview(&self, rank: u32, thread: u64) -> [TrackDescriptor; 2] {
        let spaces = 1 + self.rank_count.max(rank).to_string().len() - rank.to_string().len();
        let row = TrackDescriptor {
            uuid: thread | OVERVIEW_BIT,
            name: format!("{:spaces$}rank {rank} (sampled)", ""),
            parent_uuid: if self.has_overview_group { OVERVIEW_BIT } else { 0 },
            sibling_order_rank: Some(rank as i32),
            ..Default::default()
        };
        let (uuid, name) = (thread | LIBRARY_BIT, "library (sampled)".into());
        let child = TrackDescriptor { uuid, name, parent_uuid: row.uuid, ..Default::default() };
        [row, child]
    }
}
