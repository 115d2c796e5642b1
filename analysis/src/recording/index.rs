//! The files that describe a run as a whole: its index, and how long its outputs took.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use prost::Message;
use rexec_record::stored::block::Kind;
use rexec_record::stored::schema::{self, IndexedPart, WrapUp};
use xxhash_rust::xxh3::xxh3_64;

use super::checkpoint::{load, pack};
use super::{Alignment, INDEX_FILE, Job, RankRecording, Ranks, WRAP_UP_FILE, find};
use crate::Progress;

/// A job's size may come from a stray variable.
const MAX_MISSING: usize = 1 << 20;

/// How long the job waited for its outputs after its program had ended, if that is known.
pub fn wrap_up_ns(run: &Path) -> Option<u64> {
    Some(load::<WrapUp>(&run.join(WRAP_UP_FILE), Kind::WrapUp)?.ns)
}

/// The content of [`WRAP_UP_FILE`], which [`wrap_up_ns`] reads.
pub fn pack_wrap_up(time: Duration) -> io::Result<Vec<u8>> {
    pack(&WrapUp { ns: time.as_nanos() as u64 }, Kind::WrapUp)
}

/// A job's span, process numbers and clock corrections. With it, some ranks can be read without
/// the others. It is only a cache: a reader that finds it out of date reads all ranks.
#[derive(PartialEq)]
pub struct Index(schema::Index);

/// Changes whenever the collector writes a checkpoint, and when the timeline comes from its spool:
/// the clocks cannot be aligned without that.
fn fingerprint(recording: &RankRecording) -> u64 {
    xxh3_64(&recording.clock.encode_to_vec()) ^ u64::from(recording.is_spooled())
}

impl Index {
    /// `None` if `run` has none, or it is damaged.
    pub fn load(run: &Path) -> Option<Self> {
        load(&run.join(INDEX_FILE), Kind::Index).map(Self)
    }

    /// The index of a whole job whose clocks are aligned.
    pub fn of(job: &Job) -> Self {
        let entry = |recording: &RankRecording| IndexedPart {
            rank: recording.rank(),
            mark: fingerprint(recording),
            ranks: recording.processes.iter().map(|process| process.rank).collect(),
            numbers: recording.processes.iter().map(|process| process.number).collect(),
            timebase: recording.timebase.0,
        };
        Self(schema::Index {
            parts: job.recordings.iter().map(entry).collect(),
            start_ns: job.span_ns.start,
            end_ns: job.span_ns.end,
            clocks: job.alignment.map_or(1, |it| it.hosts as u32),
            uncertainty_ns: job.alignment.and_then(|it| it.uncertainty_ns),
            conflict_ns: job.alignment.and_then(|it| it.conflict_ns),
            missing_ranks: job.missing_ranks.iter().flat_map(|it| [it.start, it.end]).collect(),
            problems: job.problems.clone(),
        })
    }

    /// The content of [`INDEX_FILE`].
    pub fn pack(&self) -> io::Result<Vec<u8>> {
        pack(&self.0, Kind::Index)
    }

    /// The rank of every process.
    pub fn ranks(&self) -> impl Iterator<Item = u32> {
        self.0.parts.iter().flat_map(|entry| &entry.ranks).copied()
    }

    /// The recordings that have any of `ranks`, by the ranks of their collectors.
    pub fn recordings(&self, ranks: &Ranks) -> Vec<u32> {
        let has_any = |entry: &&IndexedPart| entry.ranks.iter().any(|rank| ranks.contains(*rank));
        self.0.parts.iter().filter(has_any).map(|entry| entry.rank).collect()
    }

    /// [`Self::recordings`] and the missing ranks, in order. The list stays the same when a rank
    /// is lost or found.
    pub fn expected(&self, ranks: &Ranks) -> Vec<u32> {
        let mut all = self.recordings(ranks);
        all.extend(self.missing().flatten().take(MAX_MISSING).filter(|it| ranks.contains(*it)));
        all.sort_unstable();
        all
    }

    pub(crate) fn recording_count(&self) -> usize {
        self.0.parts.len()
    }

    fn missing(&self) -> impl Iterator<Item = Range<u32>> {
        self.0.missing_ranks.as_chunks().0.iter().map(|&[start, end]| start..end)
    }

    fn entry(&self, rank: u32) -> Option<&IndexedPart> {
        self.0.parts.get(self.0.parts.binary_search_by_key(&rank, |it| it.rank).ok()?)
    }

    /// Gives `job` the clocks and process numbers of the whole run. Returns false, and changes
    /// nothing, if the index is out of date.
    pub(crate) fn apply(&self, job: &mut Job) -> bool {
        let current = |recording: &RankRecording| {
            let entry = self.entry(recording.rank()).filter(|it| it.mark == fingerprint(recording));
            entry.filter(|it| it.numbers.len() == recording.processes.len())
        };
        let entries: Option<Vec<_>> = job.recordings.iter().map(current).collect();
        let Some(entries) = entries else { return false };
        for (recording, entry) in job.recordings.iter_mut().zip(entries) {
            recording.timebase.0 = entry.timebase;
            let processes = recording.processes.iter_mut().zip(&entry.numbers);
            processes.for_each(|(process, number)| process.number = *number);
        }
        let schema::Index { clocks, uncertainty_ns, conflict_ns, start_ns, end_ns, .. } = self.0;
        let alignment = Alignment { hosts: clocks as usize, uncertainty_ns, conflict_ns };
        (job.alignment, job.span_ns) = ((clocks > 1).then_some(alignment), start_ns..end_ns);
        true
    }

    /// Reads some of the ranks that [`Self::expected`] lists. `None` if the index is out of date.
    pub fn open(&self, run: &Path, expected: &[u32], progress: Progress) -> Option<Job> {
        let (listed, missing): (Vec<u32>, Vec<_>) =
            expected.iter().partition(|rank| self.entry(**rank).is_some());
        let is_back =
            |rank| matches!(RankRecording::open(&find::rank_folder(run, rank)), Ok(Some(_)));
        let mut job = Job::open_some(run, &listed, progress);
        let is_whole = job.recordings.len() == listed.len() && !missing.into_iter().any(is_back);
        let (missing_ranks, problems) = (self.missing().collect(), self.0.problems.clone());
        (is_whole && self.apply(&mut job)).then_some(Job { missing_ranks, problems, ..job })
    }
}
