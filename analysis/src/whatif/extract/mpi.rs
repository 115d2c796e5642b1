//! The steps of messages and collectives.

use std::ops::Range;

use rexec_record::sources::WhoWaits;
use rustc_hash::FxHashMap;

use super::{Call, Extractor, Space, key};
use crate::dependencies::Key;
use crate::locations::Role;
use crate::recording::{ANY, Action, Channel, Collective, Mode};
use crate::trace::{CollectiveCall, EventKind, Message, MessageId};
use crate::whatif::steps::Act;

/// More unfinished requests than this are ones that the program has freed or forgotten.
const MAX_REQUESTS: usize = 1 << 20;

/// One that has been started, and is not yet complete.
#[derive(Clone, Copy)]
pub enum Request {
    Receive { thread: usize, posted: u64, is_from_any: bool },
    Send(Key),
    Collective(Key, Act),
}

/// A thread's time between two collectives of all ranks.
#[derive(Default)]
pub struct Phase {
    /// The key of the collective that began it, and when the thread entered that.
    opening: Option<(Key, u64)>,
    /// It lies before `MPI_Init` or after `MPI_Finalize`.
    is_outside: bool,
    calls_mpi: bool,
    pub load_ns: u64,
    pub gap_ns: u64,
}

/// A rank that gives work to whichever other asks first.
pub struct WorkQueue {
    pub rank: u32,
    /// In nanoseconds since the job's start.
    pub span: Range<u64>,
}

/// Tells a [`WorkQueue`] by its habit: it takes a message from anyone, and answers that sender.
#[derive(Default)]
pub struct Replies {
    /// The receives whose senders the thread did not name in advance, or did not wait for in turn.
    chosen: u64,
    from_any: u64,
    /// The sender of the last of those, until the thread's next send.
    unanswered: Option<i32>,
    replies: u64,
    latest: Option<i32>,
    /// For each peer that has had a reply, the one that had the next.
    successors: FxHashMap<i32, i32>,
    /// How often that has changed.
    irregular: u64,
    span: Range<u64>,
}

impl Replies {
    fn receive(&mut self, peer: i32, is_from_any: bool) {
        (self.chosen, self.from_any) = (self.chosen + 1, self.from_any + u64::from(is_from_any));
        self.unanswered = Some(peer);
    }

    #[inline]
    fn send(&mut self, peer: i32, time: u64) {
        if self.unanswered.take() != Some(peer) {
            return;
        }
        self.span = if self.replies == 0 { time } else { self.span.start }..time;
        self.replies += 1;
        let known = self.latest.replace(peer).and_then(|it| self.successors.insert(it, peer));
        self.irregular += u64::from(known.is_some_and(|known| known != peer));
    }

    pub fn queue(&self, rank: u32) -> Option<WorkQueue> {
        let peers = self.successors.len() as u64;
        // An exchange with neighbours answers at most every other message, or in a fixed order.
        let is_habit = peers > 1 && self.replies > peers && 3 * self.replies > 2 * self.chosen;
        let is_unordered = 2 * self.from_any > self.chosen || 10 * self.irregular > self.replies;
        (is_habit && is_unordered).then(|| WorkQueue { rank, span: self.span.clone() })
    }
}

/// What a member needs before it can leave.
fn need_of(collective: Collective, is_root: bool) -> Act {
    use Collective::*;
    match collective {
        Bcast | Scatter | Scatterv if !is_root => Act::LeaveAfterRoot,
        Bcast | Scatter | Scatterv => Act::LeaveAlone,
        Reduce | Gather | Gatherv if !is_root => Act::LeaveAlone,
        Scan | Exscan | Neighbour => Act::LeaveAlone,
        Reduce | Gather | Gatherv | Barrier | Allreduce | ReduceScatter | ReduceScatterBlock
        | Allgather | Allgatherv | Alltoall | Alltoallv | Alltoallw | Split | CreateHandle => {
            Act::LeaveAfterAll
        }
    }
}

impl Extractor<'_> {
    /// Any call may have MPI's details, since MPI may be called from inside another.
    #[inline]
    pub(super) fn mpi_call(&mut self, call: Call, details: &[EventKind], has_polled: bool) {
        let (track, site) = (self.track(call.thread), &self.source.locations.sites[call.site]);
        if self.requests.len() > MAX_REQUESTS {
            self.requests.clear();
        }
        self.threads[call.thread].phase.calls_mpi |= site.role.is_mpi();
        for detail in details {
            match *detail {
                EventKind::Post { request, pattern } => {
                    let (thread, posted, is_from_any) =
                        (call.thread, call.start, pattern.peer == ANY);
                    self.requests.insert(request, Request::Receive { thread, posted, is_from_any });
                }
                EventKind::Send(message) => self.send(call, message),
                EventKind::Recv(message) => {
                    self.receive(call, message, has_polled || site.action == Action::CompleteAny)
                }
                EventKind::Collective(collective) => self.collective(call, collective),
                EventKind::Complete { request } => {
                    let (key, waits, need) = match self.requests.remove(&request) {
                        Some(Request::Send(key)) => (key, Act::SenderWaits, Act::SendEnd),
                        Some(Request::Collective(key, need)) => (key, Act::MemberWaits, need),
                        _ => continue,
                    };
                    self.steps.act(track, call.start, waits, key, 0);
                    self.needs.push((need, key, 0));
                }
                EventKind::CancelSend { request } | EventKind::CancelRecv { request } => {
                    self.requests.remove(&request);
                }
                _ => {}
            }
        }
        match site.action {
            Action::Init | Action::Finalize => self.start_or_end(call, site.role),
            Action::Epoch if self.needs.is_empty() => self.needs.push((Act::AfterUnknown, 0, 0)),
            _ => {}
        }
    }

    #[inline]
    fn send(&mut self, call: Call, Message { request, id, channel, bytes }: Message) {
        self.threads[call.thread].replies.send(channel.peer, call.start);
        let Some(MessageId(key)) = id else { return };
        let name = self.source.locations.sites[call.site].call.as_bytes();
        let act = match name.get("MPI_".len()..) {
            Some([b'S', b's', ..] | [b'I', b's', b's', ..]) => Act::SynchronousSend,
            Some([b'B', b's', ..] | [b'I', b'b', b's', ..]) => Act::BufferedSend,
            _ => Act::Send,
        };
        self.steps.act(self.track(call.thread), call.start, act, key, bytes);
        if call.mode == Mode::Starts {
            self.requests.insert(request, Request::Send(key));
        } else {
            self.needs.push((Act::SendEnd, key, 0));
        }
    }

    #[inline]
    fn receive(
        &mut self,
        call: Call,
        Message { request, id, channel, .. }: Message,
        is_chosen: bool,
    ) {
        let (thread, posted, is_from_any) = match self.requests.remove(&request) {
            Some(Request::Receive { thread, posted, is_from_any }) => (thread, posted, is_from_any),
            _ => (call.thread, call.start, false),
        };
        if is_chosen || is_from_any {
            self.threads[call.thread].replies.receive(channel.peer, is_from_any);
        }
        let Some(MessageId(key)) = id else { return self.needs.push((Act::AfterUnknown, 0, 0)) };
        self.steps.act(self.track(thread), posted, Act::Post, key, 0);
        if posted < call.start {
            self.steps.act(self.track(call.thread), call.start, Act::ReceiverWaits, key, 0);
        }
        self.needs.push((Act::ReceiveEnd, key, 0));
    }

    #[inline]
    fn collective(&mut self, call: Call, part: CollectiveCall) {
        let process = self.location(call.thread).process;
        let world = process.world.filter(|it| it.size > 1 && part.communicator != Channel::SELF);
        let Some(world) = world else { return };
        let Some(ordinal) = part.ordinal else { return self.needs.push((Act::AfterUnknown, 0, 0)) };
        let group = self.recording.groups.get(part.group as usize);
        let size = group.map_or(world.size.into(), |group| {
            group.local.iter().chain(&group.remote).map(|range| u64::from(range.count)).sum()
        });
        let (key, is_root) =
            (key(Space::Collective, part.communicator, ordinal), part.root == world.rank as i32);
        let (need, is_for_all) = match self.source.locations.sites[call.site].action {
            Action::Collective(it) => (need_of(it, is_root), it.who_waits() == WhoWaits::All),
            _ => (Act::LeaveAlone, false),
        };
        let arrival = if is_root { Act::RootArrives } else { Act::Arrive };
        self.steps.act(self.track(call.thread), call.start, arrival, key, size);
        if call.mode == Mode::Starts {
            self.requests.insert(part.request, Request::Collective(key, need));
            return;
        }
        self.needs.push((need, key, 1));
        if is_for_all && size == u64::from(world.size) {
            self.begin_phase(call, key);
        }
    }

    /// Ranks leave `MPI_Init` and `MPI_Finalize` together.
    fn start_or_end(&mut self, call: Call, role: Role) {
        let world = self.location(call.thread).process.world;
        let Some(world) = world.filter(|it| it.size > 1) else { return };
        let key = key(Space::Startup, role as u64, 0);
        self.steps.act(self.track(call.thread), call.start, Act::Arrive, key, world.size.into());
        self.needs.push((Act::LeaveAfterAll, key, 1));
        self.threads[call.thread].phase.is_outside = role == Role::MpiInit;
        self.begin_phase(call, key);
        self.threads[call.thread].phase.is_outside = role == Role::MpiFinalize;
    }

    #[inline]
    fn begin_phase(&mut self, call: Call, key: Key) {
        self.end_phase(call.thread, call.start);
        self.threads[call.thread].phase.opening = Some((key, call.start));
    }

    #[inline]
    pub(super) fn end_phase(&mut self, thread: usize, end: u64) {
        let Phase { opening, is_outside, calls_mpi, mut load_ns, gap_ns } =
            std::mem::take(&mut self.threads[thread].phase);
        if gap_ns > 0 {
            // Ranks have different gaps, so each one's load is taken to go on through its own.
            let ns = end.saturating_sub(opening.map_or(0, |(_, start)| start)) as f64;
            load_ns = (load_ns as f64 * ns / (ns - gap_ns as f64).max(load_ns as f64 + 1.0)) as u64;
        }
        match opening {
            _ if is_outside => {}
            Some((key, start)) => {
                self.steps.act(self.track(thread), start, Act::Load, key, load_ns)
            }
            None if calls_mpi => self.first_loads.push((self.location(thread).main, load_ns)),
            None => {}
        }
    }
}
