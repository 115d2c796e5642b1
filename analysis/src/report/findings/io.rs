//! Time that goes to files: in small requests, in look-ups, in syncs, on one rank, or just in bulk.
//!
//! With `-io`, the calls' totals give the cost. Without it, the samples and the blocked time do,
//! and the kernel's counters give the requests' sizes.

use std::collections::BTreeMap;

use bytesize::ByteSize;

use super::sentences::{subject, within};
use super::{Candidate, Evidence, Kind};
use crate::locations::{CallTotal, Location, Locations, Role};
use crate::recording::{Blocker, Category, Movement, Tally, Transfer};
use crate::report::amounts::{Amounts, share};
use crate::report::culprit_code::{CulpritCode, Frames, frames_of, frames_of_call};
use crate::report::library_calls::LibraryCall;
use crate::report::{Cause, files, samples};

const IO: Kind = Kind {
    key: "io",
    title: "File I/O",
    cause: Cause::Io,
    who: |it| format!("{} on files{}.", subject(&it.ranks, "work"), within(it)),
    advice: "Move less data or do so less often, in binary, or beside the computation.",
    ..Kind::BASE
};
const SERIAL_IO: Kind = Kind {
    key: "serial_io",
    title: "I/O on one rank",
    who: |it| format!("{} on files alone{}.", subject(&it.ranks, "work"), within(it)),
    advice: "Let all ranks do their part, as with MPI-IO or parallel HDF5, or do it less often or in the background.",
    ..IO
};
const SYNCS: Kind = Kind {
    key: "file_syncs",
    title: "Syncing files",
    who: |it| format!("{} for the disk{}.", subject(&it.ranks, "wait"), within(it)),
    advice: "Call fsync once, when the file is complete, and not after each write.",
    ..IO
};
const SMALL_IO: Kind = Kind {
    key: "small_io",
    title: "I/O in small pieces",
    cause: Cause::SmallIo,
    who: |it| format!("{} a few bytes at a time{}.", subject(&it.ranks, "move"), within(it)),
    advice: "Buffer them into large blocks, and do not flush after each line.",
    ..IO
};
const METADATA_IO: Kind = Kind {
    key: "metadata_io",
    title: "Storm of file look-ups",
    cause: Cause::MetadataIo,
    who: |it| {
        format!("{} opening files or looking them up{}.", subject(&it.ranks, "keep"), within(it))
    },
    advice: "Look each up once and keep it open, or let one rank do so and tell the others.",
    ..IO
};

/// Requests are small if they are so many, and average at most this. stdio's buffer has 4096 bytes.
const MIN_REQUESTS: u64 = 1000;
const MAX_SMALL_BYTES: u64 = 2048;
/// With less of its own traffic, a thread's formatting is into strings.
const MIN_FORMATTED_BYTES: u64 = 64 << 10;
/// A line that is in I/O for this share of its time is there for that, as the rest prepares it.
const MIN_OF_LINE: f64 = 1.0 / 3.0;
/// Of the job's I/O, for one rank to be doing it alone.
const MIN_ALONE: f64 = 0.85;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Habit {
    Bulk,
    Small,
    Sync,
    Metadata,
}

fn is_small(requests: Tally) -> bool {
    requests.count >= MIN_REQUESTS && requests.amount / requests.count <= MAX_SMALL_BYTES
}

/// The system calls of a thread's process that are behind such a call.
fn requests(location: &Location, call: LibraryCall) -> Tally {
    let counts = location.process.kernel_counts.unwrap_or_default();
    if matches!(call, LibraryCall::Read | LibraryCall::BufferedRead) {
        counts.reads
    } else {
        counts.writes
    }
}

#[derive(Default)]
struct Cost {
    /// Seconds by rank.
    ranks: Amounts<u32>,
    code: CulpritCode,
    /// By rank: those of the heaviest of its stacks or calls, and that one's seconds.
    requests: BTreeMap<u32, (Tally, f64)>,
    /// Seconds by name, with `-io`.
    files: Amounts<String>,
}

#[derive(Default)]
struct Costs(BTreeMap<Habit, Cost>);

impl Costs {
    fn add(
        &mut self,
        rank: u32,
        (call, requests): (LibraryCall, Tally),
        frames: Frames,
        seconds: f64,
    ) -> &mut Cost {
        let habit = match call {
            LibraryCall::Sync => Habit::Sync,
            LibraryCall::Metadata => Habit::Metadata,
            _ if is_small(requests) => Habit::Small,
            _ => Habit::Bulk,
        };
        let cost = self.0.entry(habit).or_default();
        cost.ranks.add(rank, seconds);
        cost.code.0.add(frames, seconds);
        let heaviest = cost.requests.entry(rank).or_default();
        if seconds > heaviest.1 {
            *heaviest = (requests, seconds);
        }
        cost
    }

    fn add_call(
        &mut self,
        locations: &Locations,
        location: &Location,
        call: &CallTotal,
        files: Amounts<String>,
    ) {
        let site = &locations.sites[call.site];
        let (mut kind, mut own) = (LibraryCall::named(&site.call), Tally::default());
        let mut seconds = call.seconds;
        for traffic in call
            .path
            .traffic
            .iter()
            .filter(|it| matches!(it.transfer(), Transfer::FileRead | Transfer::FileWrite))
        {
            own.add(Tally { count: traffic.bytes.count, amount: traffic.bytes.sum });
        }
        if site.category != Category::Mpi {
            let usages = call
                .path
                .usage
                .iter()
                .flat_map(|it| &it.files)
                .filter(|it| it.movement() != Movement::Neither);
            usages.for_each(|it| own.add(Tally { count: it.bytes.count, amount: it.bytes.sum }));
            // A window has no totals by file.
            seconds = if call.path.usage.is_some() { seconds.min(files.total()) } else { seconds };
            kind = kind.or(Some(LibraryCall::Metadata).filter(|_| site.category == Category::Io));
            if kind.is_none() {
                return;
            }
        } else if site.call == "MPI_File_sync" {
            kind = Some(LibraryCall::Sync);
        } else if ["MPI_File_open", "MPI_File_delete"].contains(&&*site.call) {
            kind = Some(LibraryCall::Metadata);
        }
        let kind = kind.unwrap_or(LibraryCall::Write);
        let is_buffered = matches!(kind, LibraryCall::BufferedRead | LibraryCall::BufferedWrite);
        let requests = if is_buffered { requests(location, kind) } else { own };
        for (frames, share) in frames_of_call(location, call) {
            let cost = self.add(location.rank(), (kind, requests), frames, share * seconds);
            cost.files
                .extend(files.0.iter().map(|(name, seconds)| (name.clone(), share * seconds)));
        }
    }

    fn add_calls(&mut self, locations: &Locations, location: &Location) {
        let mut by_path = BTreeMap::<_, Amounts<String>>::new();
        for (path, usage) in files::usages(locations, location) {
            let name = location.recording.file_name(usage.file);
            if !files::is_stream(&name)
                || usage.ticks.count >= MIN_REQUESTS && usage.movement() == Movement::Written
            {
                by_path
                    .entry(std::ptr::from_ref(path))
                    .or_default()
                    .add(name.into(), location.seconds(usage.ticks.sum));
            }
        }
        for call in location.calls.iter().filter(|call| call.role == Role::Io) {
            self.add_call(
                locations,
                location,
                call,
                by_path.remove(&std::ptr::from_ref(call.path)).unwrap_or_default(),
            );
        }
    }

    fn add_stacks(&mut self, location: &Location) {
        let recording = location.recording;
        let is_real = |call: &LibraryCall| match call {
            LibraryCall::BufferedRead | LibraryCall::BufferedWrite => {
                requests(location, *call).amount >= MIN_FORMATTED_BYTES
            }
            _ => call.is_io(),
        };
        let sampled = location.own_samples().map(|it| {
            (
                it.context.frame,
                LibraryCall::of(recording, it.context.frame).filter(is_real),
                samples::seconds(it),
            )
        });
        let blocked = location.own_blocked().filter_map(|it| {
            let call = match it.blocker() {
                Blocker::Read => LibraryCall::Read,
                Blocker::Write => LibraryCall::Write,
                Blocker::Sync => LibraryCall::Sync,
                Blocker::Metadata => LibraryCall::Metadata,
                _ => return None,
            };
            Some((it.context.frame, Some(call), it.share.amount as f64 / 1e9))
        });
        let all = Vec::from_iter(sampled.chain(blocked));
        if all.iter().all(|(_, call, _)| call.is_none()) {
            return;
        }
        let mut lines = BTreeMap::<Frames, Amounts<Option<LibraryCall>>>::new();
        all.into_iter().for_each(|(frame, call, seconds)| {
            lines.entry(frames_of(recording, frame)).or_default().add(call, seconds)
        });
        for (frames, mut calls) in lines {
            let (all, other) = (calls.total(), calls.0.remove(&None).unwrap_or(0.0));
            let scale =
                if share(all - other, all) >= MIN_OF_LINE { all / (all - other) } else { 1.0 };
            for (call, seconds) in
                calls.0.into_iter().filter_map(|(call, seconds)| Some((call?, seconds)))
            {
                self.add(
                    location.rank(),
                    (call, requests(location, call)),
                    frames.clone(),
                    scale * seconds,
                );
            }
        }
    }

    /// A routine that opens, writes, syncs and closes is one cost. Its habit is bulk, unless its
    /// requests are small or it is nearly all look-ups.
    fn join_within_functions(&mut self) {
        let functions =
            BTreeMap::from_iter(self.0.iter().map(|(habit, cost)| (*habit, cost.code.functions())));
        let leader = |habit: &Habit| {
            functions[habit].largest().map(|(name, seconds)| (name.clone(), seconds))
        };
        let mut habits = Vec::from_iter(functions.keys().filter_map(|it| Some((*it, leader(it)?))));
        habits.sort_by(|a, b| b.1.1.total_cmp(&a.1.1));
        for (index, (habit, (function, _))) in habits.iter().enumerate() {
            let Some((first, _)) = habits[..index].iter().find(|it| it.1.0 == *function) else {
                continue;
            };
            let (Some(other), Some(cost)) = (self.0.remove(habit), self.0.get_mut(first)) else {
                continue;
            };
            cost.ranks.extend(other.ranks.0);
            cost.code.0.extend(other.code.0.0);
            cost.files.extend(other.files.0);
        }
    }
}

/// `waiting` has each rank's seconds in MPI.
fn candidate(habit: Habit, cost: Cost, waiting: &Amounts<u32>) -> Option<Candidate> {
    let ((&rank, most), rank_count) = (cost.ranks.largest()?, waiting.0.len());
    let requests = cost.requests.get(&rank).map(|it| it.0).unwrap_or_default();
    let is_alone = rank_count > 1 && most >= MIN_ALONE * cost.ranks.total();
    let mean = requests.amount / requests.count.max(1);
    // One sync of a large file is the cost of writing that.
    let habit =
        if habit == Habit::Sync && mean > 16 * MAX_SMALL_BYTES { Habit::Bulk } else { habit };
    let kind = match habit {
        Habit::Bulk if is_alone => SERIAL_IO,
        Habit::Bulk => IO,
        Habit::Small => SMALL_IO,
        Habit::Sync => SYNCS,
        Habit::Metadata => METADATA_IO,
    };
    let mut found = Candidate::new(kind, None);
    if is_alone {
        // The others gain only as far as they wait.
        let gains =
            waiting.0.iter().map(|(rank, seconds)| most.min(seconds + cost.ranks.get(rank)));
        found.gain = Some(gains.sum::<f64>() / rank_count as f64);
    }
    if matches!(habit, Habit::Bulk | Habit::Small) && requests.count > 0 {
        let (count, [all, mean]) = (requests.count, [requests.amount, mean].map(ByteSize));
        found
            .details
            .push(format!("Rank {rank} moves {all} in {count} calls, of {mean} on average."));
    }
    found.details.push(match cost.files.largest() {
        Some((name, _)) => format!("The costliest file is {name}."),
        None => "With -io, the report names the files.".into(),
    });
    (found.culprits, found.losers, found.frames) =
        (cost.ranks.clone(), cost.ranks, cost.code.frames());
    Some(found)
}

pub(super) fn find(evidence: &Evidence) -> Vec<Candidate> {
    let (locations, mut costs) = (evidence.locations, Costs::default());
    for location in locations.counted() {
        costs.add_calls(locations, location);
        costs.add_stacks(location);
    }
    costs.join_within_functions();
    let waiting = locations.counted().map(|it| (it.rank(), it.split.mpi)).collect();
    let costly = costs.0.into_iter().filter(|(_, cost)| evidence.is_a_habit(&cost.ranks));
    costly.filter_map(|(habit, cost)| candidate(habit, cost, &waiting)).collect()
}
