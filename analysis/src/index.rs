//! Reading some ranks of a job, with what the run's index says about all of them.

use std::fs::File;
use std::io::{self, BufReader};
use std::ops::Range;
use std::path::Path;

use prost::Message;
use rexec_record::stored::block::{Block, Header, Kind, Packer};
use rexec_record::stored::schema::{Index, IndexedPart, WrapUp};
use rexec_record::stored::{INDEX_FILE, RANK_PREFIX, WRAP_UP_FILE};
use xxhash_rust::xxh3::xxh3_64;

use crate::{Alignment, Job, RankRecording, Ranks};

/// A job's size may come from a stray variable.
const MAX_MISSING: usize = 1 << 20;

pub fn load_index(run: &Path) -> Option<Index> {
    let mut file = BufReader::new(File::open(run.join(INDEX_FILE)).ok()?);
    Block::read(&mut file).ok()??.message(Kind::Index).ok()
}

/// How long the job has waited for its outputs, if that is known.
pub fn wrap_up_ns(run: &Path) -> Option<u64> {
    let mut file = BufReader::new(File::open(run.join(WRAP_UP_FILE)).ok()?);
    Some(Block::read(&mut file).ok()??.message::<WrapUp>(Kind::WrapUp).ok()?.ns)
}

fn missing_ranks(index: &Index) -> impl Iterator<Item = Range<u32>> {
    index.missing_ranks.as_chunks().0.iter().map(|&[start, end]| start..end)
}

fn mark(part: &RankRecording) -> u64 {
    xxh3_64(&part.checkpoint.clock.encode_to_vec())
}

impl Job {
    /// For a whole job that is on one clock.
    pub fn index(&self) -> Index {
        let entry = |part: &RankRecording| IndexedPart {
            rank: part.rank(),
            mark: mark(part),
            ranks: part.processes.iter().map(|process| process.rank).collect(),
            numbers: part.processes.iter().map(|process| process.number).collect(),
            timebase: part.timebase.into(),
        };
        Index {
            parts: self.parts.iter().map(entry).collect(),
            start_ns: self.span_ns.start,
            end_ns: self.span_ns.end,
            clocks: self.alignment.map_or(1, |it| it.hosts as u32),
            uncertainty_ns: self.alignment.and_then(|it| it.uncertainty_ns),
            conflict_ns: self.alignment.and_then(|it| it.conflict_ns),
            missing_ranks: self.missing_ranks.iter().flat_map(|it| [it.start, it.end]).collect(),
            problems: self.problems.clone(),
        }
    }

    /// The content of the index file, unless `run` has that already.
    pub fn index_to_store(&self, run: &Path) -> io::Result<Option<Vec<u8>>> {
        let index = Some(self.index()).filter(|index| load_index(run).as_ref() != Some(index));
        index
            .map(|index| Packer::new()?.pack_message(Header::untimed(Kind::Index, 0), &index))
            .transpose()
    }

    /// `None`, with nothing changed, if the index is out of date.
    pub(crate) fn follow(&mut self, index: &Index) -> Option<()> {
        let entry = |part: &RankRecording| {
            let entry =
                &index.parts[index.parts.binary_search_by_key(&part.rank(), |it| it.rank).ok()?];
            (entry.mark == mark(part) && entry.numbers.len() == part.processes.len())
                .then_some(entry)
        };
        let entries: Vec<_> = self.parts.iter().map(entry).collect::<Option<_>>()?;
        for (part, entry) in self.parts.iter_mut().zip(entries) {
            part.timebase = entry.timebase.into();
            part.processes
                .iter_mut()
                .zip(&entry.numbers)
                .for_each(|(it, number)| it.number = *number);
        }
        let Index { clocks, uncertainty_ns, conflict_ns, .. } = *index;
        self.alignment = (clocks > 1).then_some(Alignment {
            hosts: clocks as usize,
            uncertainty_ns,
            conflict_ns,
        });
        self.span_ns = index.start_ns..index.end_ns;
        Some(())
    }

    /// Reads only `expected`, from [`Ranks::expected_in`]. `None` if the index is out of date.
    pub fn open_indexed(run: &Path, index: &Index, expected: &[u32]) -> Option<Self> {
        let is_listed = |rank: &u32| index.parts.binary_search_by_key(rank, |it| it.rank).is_ok();
        let (parts, missing): (Vec<_>, Vec<_>) = expected.iter().copied().partition(is_listed);
        let is_back = |rank: &u32| {
            RankRecording::open(&run.join(format!("{RANK_PREFIX}{rank}")))
                .is_ok_and(|it| it.is_some())
        };
        let mut job = Self::open_parts(run, &parts, &|| {});
        (job.parts.len() == parts.len() && !missing.iter().any(is_back)).then_some(())?;
        job.follow(index)?;
        job.missing_ranks = missing_ranks(index).collect();
        job.problems.clone_from(&index.problems);
        Some(job)
    }

    /// With the help of the index. Where that fails, all ranks are read, and shown to `whole`.
    pub fn open_ranks(
        run: &Path,
        ranks: &Ranks,
        whole: impl FnOnce(&Self),
    ) -> anyhow::Result<Self> {
        let indexed = load_index(run)
            .and_then(|index| Self::open_indexed(run, &index, &ranks.expected_in(&index)));
        let mut job = indexed.map_or_else(|| Self::open(run, &|| {}).inspect(whole), Ok)?;
        job.keep_ranks(ranks);
        anyhow::ensure!(!job.parts.is_empty(), "{} has none of those ranks", job.name);
        Ok(job)
    }
}

impl Ranks {
    /// The collectors that have any of them.
    pub fn parts_in(&self, index: &Index) -> Vec<u32> {
        let has_any = |part: &&IndexedPart| part.ranks.iter().any(|rank| self.contains(*rank));
        index.parts.iter().filter(has_any).map(|part| part.rank).collect()
    }

    /// Those and the missing ones, in order. The list stays the same when a rank is lost or found.
    pub fn expected_in(&self, index: &Index) -> Vec<u32> {
        let mut all = self.parts_in(index);
        all.extend(
            missing_ranks(index).flatten().take(MAX_MISSING).filter(|it| self.contains(*it)),
        );
        all.sort_unstable();
        all
    }
}
