//! Correcting event files for what only the whole job shows.
//!
//! OTF2 pairs a channel's sends and receives by counting them. So one that lacks its partner, as
//! at a crash, a gap or a window's edge, would shift every later arrow, and hang Scalasca. Those are
//! taken out, as are collectives that lack a member. Peers and roots become ranks in their
//! communicators. A file that needs none of this is only renamed.

use std::path::Path;
use std::{fs, io};

use rexec_analysis::{Progress, parallel};
use rustc_hash::FxHashSet;

use super::communicators::Communicators;
use super::part::{Location, Mark, Part};
use super::schema::UNDEFINED;
use super::schema::event::*;
use super::wire::{ChunkedFile, MIN_CHUNK, damaged, read_events, take_number};

fn beat_at_times(count: u64, progress: Progress) {
    if count.is_multiple_of(1 << 16) {
        progress.beat();
    }
}

/// A set of messages, as the ids at which a run of them starts or has ended. A channel's ids
/// follow each other, so it is small however many messages there are.
#[derive(Default)]
struct Edges(FxHashSet<u64>);

impl Edges {
    fn flip(&mut self, edge: u64) {
        if !self.0.remove(&edge) {
            self.0.insert(edge);
        }
    }

    /// Those that one of its ends is in.
    fn of(part: &Part, folder: &Path, progress: Progress) -> io::Result<Self> {
        let mut edges = Self::default();
        for location in &part.locations {
            for (mark, count) in location.marks(folder)?.zip(0..) {
                beat_at_times(count, progress);
                let Mark { event, key, .. } = mark?;
                if Mark::is_message_end(event) {
                    edges.flip(key);
                    edges.flip(key.wrapping_add(1));
                }
            }
        }
        Ok(edges)
    }
}

pub struct Mender<'a> {
    folder: &'a Path,
    parts: &'a [Part],
    communicators: &'a Communicators,
    /// The [`Edges`] of the messages that have only one end, in order.
    unmatched: Vec<u64>,
}

impl<'a> Mender<'a> {
    pub fn new(
        folder: &'a Path,
        parts: &'a [Part],
        communicators: &'a Communicators,
        progress: Progress,
    ) -> io::Result<Self> {
        let mut all = Edges::default();
        if parts.iter().map(|part| part.balance).fold(0, u64::wrapping_add) != 0 {
            let read =
                |index: usize, progress: Progress| Edges::of(&parts[index], folder, progress);
            parallel::try_each("matching messages", parts.len(), progress, read, |own| {
                own.map(|own| own.0.into_iter().for_each(|edge| all.flip(edge)))
            })?;
        }
        let mut unmatched = Vec::from_iter(all.0);
        unmatched.sort_unstable();
        Ok(Self { folder, parts, communicators, unmatched })
    }

    fn is_kept(&self, Mark { event, communicator, key }: Mark, ids: &[u32]) -> bool {
        match (event, ids.get(communicator as usize)) {
            (_, None) => false,
            (MPI_COLLECTIVE_BEGIN | MPI_COLLECTIVE_END, Some(id)) => {
                self.communicators.are_whole(*id, key..key.saturating_add(1))
            }
            _ => self.unmatched.partition_point(|edge| *edge <= key) % 2 == 0,
        }
    }

    fn is_right(&self, part: usize, location: &Location) -> io::Result<bool> {
        let (all, ids) = (self.communicators, &self.communicators.ids[part]);
        let are_right = self.parts[part].communicators.iter().zip(ids).all(|(own, id)| {
            let are_whole = own.collectives.iter().all(|done| all.are_whole(*id, done.clone()));
            are_whole && !own.has_cut_collective && all.group(*id).is_plain()
        });
        if !are_right || self.unmatched.is_empty() {
            return Ok(are_right || !location.has_marks);
        }
        let mut kept = location.marks(self.folder)?.map(|mark| Ok(self.is_kept(mark?, ids)));
        kept.find(|it| !matches!(it, Ok(true))).unwrap_or(Ok(true))
    }

    /// Puts a location's events at `path`. Returns their number, and that of the sends, receives and
    /// collectives that are left out.
    pub fn deliver(
        &self,
        part: usize,
        location: &Location,
        path: &Path,
        progress: Progress,
    ) -> io::Result<(u64, usize)> {
        let (source, ids) = (location.events_file(self.folder), &self.communicators.ids[part]);
        if self.is_right(part, location)? {
            return fs::rename(source, path).map(|()| (location.events, 0));
        }
        let (mut marks, mut count, mut left_out) = (location.marks(self.folder)?, 0, 0);
        let mut out = ChunkedFile::new(path.into(), MIN_CHUNK);
        read_events(&source, |time, event, mut fields| {
            beat_at_times(count, progress);
            count += 1;
            let mark =
                Mark::is_given_to(event).then(|| marks.next().unwrap_or_else(|| Err(damaged())));
            match mark.transpose()? {
                Some(mark) if !self.is_kept(mark, ids) => {
                    left_out +=
                        usize::from(event == MPI_COLLECTIVE_BEGIN || Mark::is_message_end(event))
                }
                Some(mark) if event == MPI_COLLECTIVE_END || Mark::is_message_end(event) => {
                    // A collective's root comes after its operation and its communicator.
                    let all = fields;
                    if event == MPI_COLLECTIVE_END {
                        fields.split_off_first().and_then(|_| take_number(&mut fields));
                    }
                    let before = &all[..all.len() - fields.len()];
                    let rank = take_number(&mut fields).ok_or_else(damaged)? as u32;
                    let group = self.communicators.group(ids[mark.communicator as usize]);
                    let place = group.place_of(rank).unwrap_or(UNDEFINED);
                    out.event(time, event, |it| it.bytes(before).u32(place).bytes(fields));
                }
                _ => out.event(time, event, |it| it.bytes(fields)),
            }
            Ok(())
        })?;
        fs::remove_file(source)?;
        Ok((out.finish()?, left_out))
    }
}
