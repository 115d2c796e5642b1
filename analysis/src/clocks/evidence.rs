//! Finding the flights between clocks: messages, and collectives that nobody leaves before all
//! have come.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;

use rexec_record::stored::schema::{Channel, Outcome, Path, Transfer};
use rexec_record::stored::timeline::Event;
use rustc_hash::FxHashMap;

use super::links::{Flight, Link};
use crate::{Arrival, MessageId, Observer, RankRecording, parallel, replay};

/// A collective's members are compared with those of this many clocks. Comparing all with all
/// would take work out of proportion to the recording.
const WITNESSES: usize = 4;
/// Of each kind. Past that, an even sample stands for all, so that memory does not follow the run's length.
const MAX_CLUES: u64 = 2_000_000;

enum Clue {
    Sent(MessageId, Reading),
    Arrived(MessageId, Reading),
    Visit((u64, u64), [Reading; 2]),
}

#[derive(Clone, Copy)]
struct Reading {
    clock: usize,
    ns: u64,
}

pub struct Evidence<'a> {
    starts_ns: &'a [u64],
    half_ns: f64,
    links: BTreeMap<(usize, usize), Link>,
    /// The end that was read first, until the other is.
    messages: FxHashMap<MessageId, Reading>,
    /// By communicator and ordinal, for each witness: when its last rank came and its first left.
    collectives: FxHashMap<(u64, u64), Vec<[Reading; 2]>>,
}

impl<'a> Evidence<'a> {
    pub fn new(starts_ns: &'a [u64], half_ns: f64) -> Self {
        let (links, messages, collectives) = Default::default();
        Self { starts_ns, half_ns, links, messages, collectives }
    }

    pub fn read(&mut self, parts: &[RankRecording], clock_of: &[usize], progress: &dyn Fn()) {
        let strides = strides(parts);
        let read = |place: usize, progress: &dyn Fn()| {
            let (part, clock) = (&parts[place], clock_of[place]);
            let entered = vec![Vec::new(); part.threads().count()];
            let mut reader = Reader { clues: Vec::new(), strides, part, clock, entered, progress };
            // A timeline that cannot be read is no evidence, and writing the trace reports it.
            let _ = replay(part, &mut reader);
            reader.clues
        };
        parallel::each("aligning clocks", parts.len(), progress, read, |clues| {
            clues.into_iter().for_each(|it| self.add(it))
        });
    }

    fn add(&mut self, clue: Clue) {
        let flight = match clue {
            Clue::Sent(id, sent) => self.other_end(id, sent).map(|arrived| (sent, arrived)),
            Clue::Arrived(id, arrived) => self.other_end(id, arrived).map(|sent| (sent, arrived)),
            Clue::Visit(collective, [came, left]) => return self.add_visit(collective, came, left),
        };
        flight.into_iter().for_each(|(sent, arrived)| self.add_flight(sent, arrived));
    }

    pub fn into_links(mut self) -> Vec<Link> {
        self.links.values_mut().for_each(Link::prune);
        self.links.into_values().collect()
    }

    fn add_flight(&mut self, from: Reading, to: Reading) {
        if from.clock == to.clock {
            return;
        }
        let between = |earlier: u64, later: u64| later.wrapping_sub(earlier) as i64 as f64;
        let moment = |at: Reading| between(self.starts_ns[at.clock], at.ns) / self.half_ns - 1.0;
        let flight = Flight {
            sent: moment(from),
            arrived: moment(to),
            delay: between(from.ns, to.ns) / 1e3,
        };
        let link = self.links.entry((from.clock, to.clock));
        link.or_insert_with(|| Link::new(from.clock, to.clock)).add(flight);
    }

    fn add_visit(&mut self, collective: (u64, u64), came: Reading, left: Reading) {
        let mut witnesses = self.collectives.remove(&collective).unwrap_or_default();
        for &[witness_came, witness_left] in &witnesses {
            self.add_flight(came, witness_left);
            self.add_flight(witness_came, left);
        }
        match witnesses.iter().position(|[witness, _]| witness.clock == came.clock) {
            Some(own) => {
                let [last_came, first_left] = &mut witnesses[own];
                (last_came.ns, first_left.ns) =
                    (last_came.ns.max(came.ns), first_left.ns.min(left.ns));
            }
            None if witnesses.len() < WITNESSES => witnesses.push([came, left]),
            None => {}
        }
        self.collectives.insert(collective, witnesses);
    }

    fn other_end(&mut self, id: MessageId, this: Reading) -> Option<Reading> {
        match self.messages.entry(id) {
            Entry::Occupied(other) => return Some(other.remove()),
            Entry::Vacant(place) => place.insert(this),
        };
        None
    }
}

/// One in how many of each is looked at.
#[derive(Clone, Copy)]
struct Strides {
    messages: u64,
    collectives: u64,
}

fn strides(parts: &[RankRecording]) -> Strides {
    let paths = || {
        parts
            .iter()
            .flat_map(|part| part.threads().flat_map(|it| &it.paths).map(move |path| (part, path)))
    };
    let traffic =
        paths().flat_map(|(_, path)| &path.traffic).filter(|it| it.transfer() == Transfer::Send);
    let messages = traffic.map(|it| it.bytes.count).fold(0, u64::saturating_add);
    let is_telling = |(part, path): &(&RankRecording, &Path)| {
        can_wait_for_all(&part.checkpoint.sites[path.site as usize].function)
    };
    let visits =
        paths().filter(is_telling).map(|(_, path)| path.calls).fold(0, u64::saturating_add);
    let stride = |count: u64| count.div_ceil(MAX_CLUES).max(1);
    Strides { messages: stride(messages), collectives: stride(visits) }
}

fn can_wait_for_all(function: &str) -> bool {
    let function = function.trim_end_matches("_c");
    matches!(function, "MPI_Barrier" | "MPI_Allreduce" | "MPI_Allgather" | "MPI_Alltoall")
}

struct Reader<'a> {
    clues: Vec<Clue>,
    strides: Strides,
    part: &'a RankRecording,
    clock: usize,
    /// When each thread's open calls began.
    entered: Vec<Vec<u64>>,
    progress: &'a dyn Fn(),
}

impl Reader<'_> {
    fn at(&self, tick: u64) -> Reading {
        Reading { clock: self.clock, ns: self.part.timebase.wall_ns(tick) }
    }

    fn waits_for_all(&self, site: u32, group: u32, received: u64) -> bool {
        let checkpoint = &self.part.checkpoint;
        let function = &checkpoint.sites[site as usize].function;
        // An exchange of no data may return at once.
        let needs_all = can_wait_for_all(function) && (received > 0 || function == "MPI_Barrier");
        // On an inter-communicator, a rank waits only for the other side.
        needs_all && checkpoint.groups.get(group as usize).is_some_and(|it| it.remote.is_empty())
    }
}

impl Observer for Reader<'_> {
    fn begin(&mut self, thread: usize, time: u64, _: u32, sends: &[MessageId]) {
        self.entered[thread].push(time);
        let sent = self.at(time);
        let chosen = sends.iter().filter(|id| id.0.is_multiple_of(self.strides.messages));
        self.clues.extend(chosen.map(|id| Clue::Sent(*id, sent)));
    }

    fn end(&mut self, thread: usize, time: u64, site: u32, outcome: Outcome, details: &[Event]) {
        if let Some(entered) = self.entered[thread].pop()
            && let [Event::Ordinal { ordinal }, Event::Collective { channel, group, received, .. }] =
                *details
            && outcome == Outcome::Returned
            && ordinal.is_multiple_of(self.strides.collectives)
            && channel.communicator != Channel::SELF
            && self.waits_for_all(site, group, received)
        {
            self.clues.push(Clue::Visit(
                (channel.communicator, ordinal),
                [self.at(entered), self.at(time)],
            ));
        }
    }

    fn arrival(&mut self, arrival: Arrival, id: Option<MessageId>) {
        let arrived = self.at(arrival.time);
        self.clues.extend(
            id.filter(|id| id.0.is_multiple_of(self.strides.messages))
                .map(|id| Clue::Arrived(id, arrived)),
        );
    }

    fn lost(&mut self, _: usize, _: u64, _: u64) {}

    fn gap(&mut self, _: u64, _: u64) {}

    fn block_done(&mut self) {
        (self.progress)();
    }
}
