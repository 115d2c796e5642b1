//! One Perfetto trace of a whole job: a process for each rank, and a track for each thread
//! and stream.

mod arguments;
mod devices;
mod gauges;
mod output;
mod schema;
mod slices;
mod stacks;
mod wire;

use std::io::{self, Seek, Write};
use std::path::Path;

use rexec_analysis::stacks::file_name;
use rexec_analysis::{Excerpt, Job, Process, RankRecording, parallel, replay_excerpt};
use rexec_record::stored::schema::{Category, Origin, Thread};
use rustc_hash::FxHashSet;

use self::output::Output;
use self::schema::{
    EXPLICIT_ORDER, ProcessDescriptor, ThreadDescriptor, TracePacket, TrackDescriptor,
};
use self::slices::{Owner, Slices, Track};
use self::stacks::Stacks;

/// Linux gives out no pid this high.
const FIRST_MADE_UP_ID: u32 = 5_000_000;
/// The sequence of the packets that describe tracks.
const DESCRIPTIONS: u32 = 1;

/// A rank's slices wait for their turn in memory up to this size, and then on disk.
const MAX_WAITING_BYTES: usize = 4 << 20;
const MAX_IDS: u32 = 0x7000_0000;

/// Traces can be joined end to end if they are different pieces of one whole.
#[derive(Clone, Copy)]
pub struct Piece<'a> {
    pub number: u32,
    pub count: u32,
    /// For temporary files.
    pub folder: &'a Path,
}

impl<'a> Piece<'a> {
    pub fn whole(folder: &'a Path) -> Self {
        Self { number: 0, count: 1, folder }
    }
}

/// Returns the ranks whose timelines have gaps. `progress` is called every few milliseconds.
pub fn write(
    job: &Job,
    excerpt: &Excerpt,
    piece: Piece,
    file: &mut dyn Write,
    progress: &dyn Fn(),
) -> io::Result<Vec<u32>> {
    let mut tracks = Tracks {
        output: Output::new(file),
        last_id: DESCRIPTIONS + MAX_IDS / piece.count * piece.number,
        system_ids: (piece.count == 1 || job.alignment.is_none()).then(FxHashSet::default),
    };
    // Lets the UI keep ranks in order, from its version 57 on.
    tracks.describe(TrackDescriptor {
        process_ordering: EXPLICIT_ORDER,
        thread_ordering: EXPLICIT_ORDER,
        ..Default::default()
    });
    let (span, mut with_gaps) = (&job.span_ns, Vec::new());
    let mut stacks =
        Stacks::start(tracks.new_id(), span.end.saturating_sub(span.start), &mut tracks.output);
    let tracks_of = |part: &RankRecording| {
        Vec::from_iter(part.processes.iter().flat_map(|it| tracks.add(job, part, it)))
    };
    let threads: Vec<_> = job.parts.iter().map(tracks_of).collect();
    let write_slices = |place: usize, progress: &dyn Fn()| {
        let mut waiting = tempfile::spooled_tempfile_in(MAX_WAITING_BYTES, piece.folder);
        let mut output = Output::new(&mut waiting);
        let mut slices = Slices::new(
            &job.parts[place],
            threads[place].clone(),
            span.start,
            &mut output,
            progress,
        );
        let has_gaps = replay_excerpt(&job.parts[place], excerpt, &mut slices)?;
        let samples = slices.finish(excerpt);
        output.finish()?;
        waiting.rewind()?;
        io::Result::Ok((place, waiting, samples, has_gaps))
    };
    let output = &mut tracks.output;
    parallel::try_each("writing the trace", job.parts.len(), progress, write_slices, |written| {
        let (place, mut waiting, samples, has_gaps) = written?;
        let (part, mut main_thread) = (&job.parts[place], 0);
        with_gaps.extend(has_gaps.then(|| part.rank()));
        samples.into_iter().for_each(|sample| stacks.sample(part, sample, output));
        let ns_of = |tick| {
            part.timebase
                .wall_ns(tick)
                .clamp(excerpt.bounds.start, excerpt.bounds.end)
                .saturating_sub(span.start)
        };
        for process in &part.processes {
            stacks.heap(part, process, threads[place][main_thread].owner.pid, ns_of, output);
            main_thread += process.threads.len();
        }
        stacks.next_part();
        output.append(&mut waiting)
    })?;
    stacks.finish(&mut tracks.output);
    tracks.output.finish()?;
    Ok(with_gaps)
}

struct Tracks<'a> {
    output: Output<'a>,
    last_id: u32,
    /// The pids and tids given out. Absent if another piece may have the same from another host.
    system_ids: Option<FxHashSet<u32>>,
}

impl Tracks<'_> {
    fn describe(&mut self, track: TrackDescriptor) {
        let track_descriptor = Some(Box::new(track));
        self.output.push(&TracePacket {
            trusted_packet_sequence_id: DESCRIPTIONS,
            track_descriptor,
            ..Default::default()
        });
    }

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

    fn add(&mut self, job: &Job, part: &RankRecording, process: &Process) -> Vec<Track> {
        let (pid, uuid) = (self.unique(process.stored.pid), self.new_id().into());
        let program = file_name(process.fact("Executable").unwrap_or_default());
        let process_name = match process.number {
            0 => format!("rank {}", process.rank),
            number => format!("rank {}.{number}", process.rank),
        };
        let real_pid = if pid == process.stored.pid {
            String::new()
        } else {
            format!(", pid {}", process.stored.pid)
        };
        let mut process_labels =
            vec![format!("{program} on {}{real_pid}", part.checkpoint.launch.host)];
        process_labels.extend(job.alignment.map(|alignment| alignment.verdict()));
        self.describe(TrackDescriptor {
            uuid,
            process: Some(ProcessDescriptor { pid, process_name, process_labels }),
            sibling_order_rank: Some(process.rank as i32),
            ..Default::default()
        });
        let add_thread = |(number, thread): (i32, &Thread)| {
            let tid = if number == 0 && thread.origin() == Origin::Main {
                pid
            } else {
                self.unique(thread.tid)
            };
            let id = self.new_id();
            self.describe(TrackDescriptor {
                uuid: id.into(),
                thread: Some(ThreadDescriptor { pid, tid, thread_name: thread_name(part, thread) }),
                sibling_order_rank: Some(number),
                ..Default::default()
            });
            Track::start(id, Owner { process_uuid: uuid, pid, tid }, &mut self.output)
        };
        (0..).zip(&process.threads).map(add_thread).collect()
    }
}

fn thread_name(part: &RankRecording, thread: &Thread) -> String {
    let is_routine =
        |site: &u32| part.checkpoint.sites[*site as usize].category() == Category::Routine;
    match thread.paths.iter().map(|path| path.site).find(is_routine) {
        Some(site) => part.site_name(site),
        None if thread.origin() == Origin::Main => "main".into(),
        None => "thread".into(),
    }
}
