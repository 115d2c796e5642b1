//! One process's messages and collectives.

use std::collections::BTreeSet;
use std::hash::BuildHasher;

use indexmap::IndexMap;
use rexec_analysis::recording::{Action, Channel, Collective, Mode, Outcome, Site};
use rexec_analysis::trace::{CollectiveCall, EventKind, Message};
use rexec_analysis::{Process, RankRecording};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::location::LocationWriter;
use super::part::{Communicator, Mark, Part};
use super::schema::UNDEFINED;
use super::schema::event::*;

/// A request that is freed never completes. Past this many, operations are written as blocking.
const MAX_REQUESTS: usize = 1 << 20;
/// More can only come from a damaged recording.
const MAX_MEMBERS: u64 = 1 << 22;

/// OTF2's number for it.
fn operation_of(collective: Collective) -> Option<u8> {
    use Collective::*;
    Some(match collective {
        Barrier => 0,
        Bcast => 1,
        Gather => 2,
        Gatherv => 3,
        Scatter => 4,
        Scatterv => 5,
        Allgather => 6,
        Allgatherv => 7,
        Alltoall => 8,
        Alltoallv => 9,
        Alltoallw => 10,
        Allreduce => 11,
        Reduce => 12,
        ReduceScatter => 13,
        Scan => 14,
        Exscan => 15,
        ReduceScatterBlock => 16,
        // OTF2 has a number for making a handle, but Scalasca 2.6 aborts on it.
        Neighbour | Split | CreateHandle => return None,
    })
}

/// Ids follow each other, so those of different messages could have the same plain sum.
fn scrambled(id: u64) -> u64 {
    let hash = FxBuildHasher.hash_one(id);
    hash.wrapping_mul(hash.rotate_left(32) | 1)
}

/// A blocking collective whose call is still open.
#[derive(Clone, Copy)]
pub struct Begun {
    mark: Mark,
    operation: u8,
    root: u32,
    bytes: [u64; 2],
}

pub struct Mpi<'a> {
    recording: &'a RankRecording,
    process: &'a Process,
    /// Those in the archive.
    ranks: &'a BTreeSet<u32>,
    communicators: IndexMap<u64, Communicator, FxBuildHasher>,
    /// Those that have been written and are not complete. A send has its mark.
    requests: FxHashMap<u64, Option<Mark>>,
    balance: u64,
    left_out: usize,
}

impl<'a> Mpi<'a> {
    pub fn new(
        recording: &'a RankRecording,
        process: &'a Process,
        ranks: &'a BTreeSet<u32>,
    ) -> Self {
        let (communicators, requests) = Default::default();
        Self { recording, process, ranks, communicators, requests, balance: 0, left_out: 0 }
    }

    /// A program that has started MPI alone is rank 0 there, whatever its rank in the job.
    fn rank_of(&self, peer: i32) -> i32 {
        let is_own = self.process.world.is_some_and(|world| world.rank as i32 == peer);
        if is_own { self.process.rank as i32 } else { peer }
    }

    /// `None` for an inter-communicator, which OTF2 2.3 lacks.
    fn members(&self, group: u32) -> Option<Vec<(i32, i32, u32)>> {
        let group = self.recording.groups.get(group as usize)?;
        let ranges = group.local.iter().map(|it| (self.rank_of(it.first), it.stride, it.count));
        let size: u64 = group.local.iter().map(|it| u64::from(it.count)).sum();
        (group.remote.is_empty() && (1..=MAX_MEMBERS).contains(&size)).then(|| ranges.collect())
    }

    #[inline(always)]
    fn communicator(&mut self, name: u64) -> u32 {
        self.communicators.get_index_of(&name).unwrap_or_else(|| self.add_communicator(name)) as u32
    }

    #[cold]
    fn add_communicator(&mut self, name: u64) -> usize {
        let members = match name {
            Channel::SELF => Some(vec![(self.process.rank as i32, 1, 1)]),
            _ => self.process.group_of(name).and_then(|group| self.members(group)),
        };
        self.communicators.insert_full(name, Communicator { name, members, ..Default::default() }).0
    }

    /// Adds a detail of a call at `site`. Returns the collective that it begins, if any.
    #[inline(always)]
    pub fn add(
        &mut self,
        time: u64,
        kind: &EventKind,
        site: &Site,
        out: &mut LocationWriter,
    ) -> Option<Begun> {
        // A matched probe takes its message at once, and a later call completes that receive.
        let is_pending = site.mode == Mode::Starts || site.action == Action::Probe;
        let opens_request = is_pending && self.requests.len() < MAX_REQUESTS;
        match *kind {
            EventKind::Send(message) if opens_request => {
                let mark = self.write_message(time, MPI_ISEND, message, out)?;
                self.requests.insert(message.request, Some(mark));
            }
            EventKind::Send(message) => _ = self.write_message(time, MPI_SEND, message, out),
            EventKind::Post { request, .. } if opens_request => {
                self.requests.insert(request, None);
                out.event(time, MPI_IRECV_REQUEST, |it| it.u64(request));
            }
            EventKind::Recv(message) => {
                let is_posted = self.requests.remove(&message.request).is_some();
                self.write_message(
                    time,
                    if is_posted { MPI_IRECV } else { MPI_RECV },
                    message,
                    out,
                );
            }
            EventKind::Complete { request } => {
                let mark = Mark { event: MPI_ISEND_COMPLETE, ..self.requests.remove(&request)?? };
                out.marked(time, mark, |it| it.u64(request));
            }
            EventKind::CancelRecv { request } => {
                self.requests.remove(&request)?;
                out.event(time, MPI_REQUEST_CANCELLED, |it| it.u64(request));
            }
            EventKind::Collective(call) => return self.begin_collective(time, call, site, out),
            _ => {}
        }
        None
    }

    #[inline(always)]
    fn write_message(
        &mut self,
        time: u64,
        event: u8,
        Message { request, id, channel, bytes }: Message,
        out: &mut LocationWriter,
    ) -> Option<Mark> {
        // OTF2 knows a rank by one process.
        let Some(id) = id.filter(|_| self.process.number == 0) else {
            self.left_out += 1;
            return None;
        };
        self.balance = match event {
            MPI_SEND | MPI_ISEND => self.balance.wrapping_add(scrambled(id.0)),
            _ => self.balance.wrapping_sub(scrambled(id.0)),
        };
        let mark = Mark { event, communicator: self.communicator(channel.communicator), key: id.0 };
        let peer = self.rank_of(channel.peer) as u32;
        out.marked(time, mark, |it| {
            it.u32(peer).u32(mark.communicator).u32(channel.tag as u32).u64(bytes);
            if matches!(event, MPI_ISEND | MPI_IRECV) { it.u64(request) } else { it }
        });
        Some(mark)
    }

    fn begin_collective(
        &mut self,
        time: u64,
        call: CollectiveCall,
        site: &Site,
        out: &mut LocationWriter,
    ) -> Option<Begun> {
        let operation = match site.action {
            Action::Collective(it) if site.mode == Mode::Blocks => operation_of(it),
            _ => None,
        };
        let Some(ordinal) = call.ordinal.filter(|_| self.process.number == 0) else {
            self.left_out += usize::from(operation.is_some());
            return None;
        };
        let communicator = self.communicator(call.communicator);
        if self.communicators[communicator as usize].members.is_none() {
            self.communicators[communicator as usize].members = self.members(call.group);
        }
        self.communicators[communicator as usize].members.as_ref()?;
        let mark = Mark { event: MPI_COLLECTIVE_BEGIN, communicator, key: ordinal };
        let root = u32::try_from(self.rank_of(call.root)).unwrap_or(UNDEFINED);
        let Some(operation) = operation.filter(|_| root == UNDEFINED || self.ranks.contains(&root))
        else {
            // No member writes it. It is counted so that the ordinals stay in one range.
            self.count(mark);
            self.left_out += usize::from(operation.is_some());
            return None;
        };
        out.marked(time, mark, |it| it);
        Some(Begun { mark, operation, root, bytes: [call.sent, call.received] })
    }

    fn count(&mut self, Mark { communicator, key: ordinal, .. }: Mark) {
        let done = &mut self.communicators[communicator as usize].collectives;
        match done.last_mut().filter(|last| last.end == ordinal) {
            Some(last) => last.end = ordinal.saturating_add(1),
            None => done.push(ordinal..ordinal.saturating_add(1)),
        }
    }

    pub fn end_collective(
        &mut self,
        time: u64,
        Begun { mark, operation, root, bytes: [sent, received] }: Begun,
        outcome: Option<Outcome>,
        out: &mut LocationWriter,
    ) {
        if outcome != Some(Outcome::Returned) {
            return self.communicators[mark.communicator as usize].has_cut_collective = true;
        }
        self.count(mark);
        out.marked(time, Mark { event: MPI_COLLECTIVE_END, ..mark }, |it| {
            it.bytes(&[operation]).u32(mark.communicator).u32(root).u64(sent).u64(received)
        });
    }

    pub fn store(self, part: &mut Part) {
        (part.balance, part.left_out) = (self.balance, self.left_out);
        part.communicators = self.communicators.into_values().collect();
    }
}
