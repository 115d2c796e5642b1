//! One rank's trace as wait points and releases.

use std::ops::Range;

use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::WaitKind;
use super::callers::RecentCallers;
use crate::Progress;
use crate::locations::{Location, LocationId, Locations, Role, SiteId};
use crate::recording::{Action, Blocker, Category, Channel, Outcome};
use crate::trace::{
    CollectiveCall, Event, EventKind, Excerpt, GapOperation, Message, MessageId, Trace,
};

/// A thread that spends this much of its time in polls that find nothing is only waiting.
pub const MIN_IN_POLLS: f64 = 0.25;
/// More unfinished requests than this are ones that the program has freed or forgotten.
const MAX_PENDING: usize = 1 << 20;
/// How long a thread may last after its routine.
const MAX_EXIT_SECONDS: f64 = 0.01;

/// The same at both ends of a dependency.
pub type Key = u64;

/// One call.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    /// The thread that makes it.
    pub location: LocationId,
    /// Where it is made.
    pub site: SiteId,
    /// The narrower site that also says by whom. That is a guess unless it `has_stack`.
    pub full_site: SiteId,
    /// Its own stack was taken.
    pub has_stack: bool,
    /// When it begins.
    pub start: f64,
    /// When it ends.
    pub end: f64,
}

/// A moment that may let another thread's call end.
#[derive(Clone, Copy, Debug)]
pub struct Release {
    /// The thread that acts.
    pub location: LocationId,
    /// The call in which it acts.
    pub site: SiteId,
    /// When it acts.
    pub time: f64,
}

impl Call {
    pub(super) fn release_at(self, time: f64) -> Release {
        let site = if self.has_stack { self.full_site } else { self.site };
        Release { location: self.location, site, time }
    }
}

/// What [`scan`] finds. A call's items come when it ends, and each thread's calls are in order.
#[derive(Debug)]
pub enum Item {
    /// Any call that a thread makes from its own code. Between these, it computes.
    Call(Call),
    /// The call may have had to wait for the releases with this key. It starts with any polls that
    /// led up to it.
    WaitPoint(Key, WaitKind, Call),
    /// A key may have several, such as one for each member of a collective.
    Release(Key, Release),
    /// The call has waited for a mutex that this thread held.
    LockWait(Call, LocationId),
    /// A sample of the thread, with its time, its frame and its periods.
    Sample(LocationId, f64, u32, u64),
    /// The thread was blocked in this frame. The span of a short stay stands for several.
    Blocked(LocationId, Range<f64>, u32, Blocker),
    /// rexec has kept the thread from running.
    Stall(LocationId, Range<f64>),
    /// The rank has no timeline here, except for the calls of at least so many seconds, if given.
    Gap(Range<f64>, Option<f64>),
}

fn key(kind: WaitKind, a: u64, b: u64) -> Key {
    xxh3_64([kind as u64, a, b].map(u64::to_le_bytes).as_flattened())
}

/// A join does not say which thread it is for, so all threads of a process share a key.
fn join_key(main: LocationId) -> Key {
    key(WaitKind::Join, main.into(), 0)
}

/// A request that has been started, and is not yet complete.
#[derive(Clone, Copy)]
enum Pending {
    Receive(Release),
    Other(Key, WaitKind),
}

/// A row of polls that have found nothing.
#[derive(Clone, Copy)]
struct Polling {
    site: SiteId,
    since: f64,
    seconds_inside: f64,
}

#[derive(Default)]
struct ThreadState {
    /// How many calls are open.
    depth: usize,
    /// The details of the outermost.
    details: Vec<EventKind>,
    polling: Option<Polling>,
    /// Its latest call was an OpenMP worker's wait for a region.
    has_idled: bool,
    /// If `depth` is above 0. Ranks leave `MPI_Init` together, so a stall there makes none late.
    is_in_init: bool,
    /// When the last MPI call of a callback ended. Its outer call can wait only from then on.
    callback_end: f64,
    /// The state of the outer call, during such a call.
    outer: Option<Box<ThreadState>>,
}

impl ThreadState {
    /// Returns the call together with the polls that led up to it. `seconds_polling` is present if
    /// it is a poll itself, and has found nothing.
    fn follow_polls(&mut self, call: Call, seconds_polling: Option<f64>) -> Call {
        let is_only_polling =
            |it: &Polling| it.seconds_inside >= MIN_IN_POLLS * (call.start - it.since);
        let earlier = self.polling.take().filter(is_only_polling);
        if let Some(seconds) = seconds_polling {
            let first = Polling { site: call.site, since: call.start, seconds_inside: 0.0 };
            self.polling.insert(earlier.unwrap_or(first)).seconds_inside += seconds;
        }
        let Some(polls) = earlier else { return call };
        let site =
            if polls.seconds_inside > call.end - call.start { polls.site } else { call.site };
        let full_site = if site == call.site { call.full_site } else { site };
        Call { start: polls.since, site, full_site, ..call }
    }
}

struct Scan<'a, V> {
    locations: &'a Locations<'a>,
    /// By the recording's numbers.
    sites: &'a [SiteId],
    first: LocationId,
    /// Of the recording.
    index: usize,
    callers: RecentCallers,
    /// By main thread and tid.
    by_tid: FxHashMap<(LocationId, u32), LocationId>,
    threads: Vec<ThreadState>,
    pending: FxHashMap<u64, Pending>,
    visit: V,
}

/// Gives `visit` at least the items within `excerpt`, for the job's `index`-th recording. A
/// timeline that cannot be read is one gap.
pub fn scan(
    locations: &Locations,
    index: usize,
    excerpt: &Excerpt,
    progress: Progress,
    mut visit: impl FnMut(Item),
) {
    let (job, ids) = (locations.job, locations.by_recording[index].clone());
    let (recording, seconds) = (&job.recordings[index], job.seconds());
    if let Some(Range { start, end }) = job.recorded_interval(recording) {
        visit(Item::Gap(0.0..start.min(seconds), None));
        visit(Item::Gap(end.min(seconds)..seconds, None));
    }
    for location in ids.clone() {
        let Location { main, life, .. } = &locations[location];
        let end = Release { location, site: SiteId::default(), time: life.end };
        visit(Item::Release(join_key(*main), end));
    }
    let is_wanted = recording.launch.traced && !excerpt.bounds.is_empty();
    let Some(Ok(mut trace)) =
        is_wanted.then(|| Trace::covering(recording, Some(excerpt), progress))
    else {
        return visit(Item::Gap(0.0..seconds, None));
    };
    let mut scan = Scan {
        locations,
        sites: locations.sites.of_recording(index),
        first: ids.start,
        index,
        callers: RecentCallers::default(),
        by_tid: ids
            .clone()
            .map(|id| ((locations[id].main, locations[id].thread.tid), id))
            .collect(),
        threads: ids.map(|_| ThreadState::default()).collect(),
        pending: FxHashMap::default(),
        visit,
    };
    while let Some(event) = trace.next_ref() {
        scan.read(event);
    }
}

impl<V: FnMut(Item)> Scan<'_, V> {
    #[inline(always)]
    fn read(&mut self, &Event { time, thread, ref kind }: &Event) {
        let (job, location) = (self.locations.job, self.first + thread as LocationId);
        let state = &mut self.threads[thread];
        match *kind {
            EventKind::Enter { site } => self.enter(thread, self.sites[site as usize], time),
            EventKind::Leave { site, entered, outcome } if state.depth == 1 => {
                let (start, end) = (job.seconds_at(entered), job.seconds_at(time));
                let id = self.sites[site as usize];
                let mut call =
                    Call { location, site: id, full_site: id, has_stack: false, start, end };
                if !self.locations.sites[id].narrower.is_empty() {
                    call = self.add_callers(thread, site, call);
                }
                self.leave(thread, call, outcome == Some(Outcome::Empty));
            }
            EventKind::Leave { .. } => state.depth = state.depth.saturating_sub(1),
            EventKind::CancelSend { request } | EventKind::CancelRecv { request } => {
                self.pending.remove(&request);
            }
            EventKind::Sample { frame, periods } => {
                (self.visit)(Item::Sample(location, job.seconds_at(time), frame, periods))
            }
            EventKind::Blocked { frame, blocker, ns } => {
                let end = job.seconds_at(time);
                (self.visit)(Item::Blocked(location, end - ns as f64 / 1e9..end, frame, blocker))
            }
            EventKind::Stall { ns } if !(state.depth > 0 && state.is_in_init) => {
                let end = job.seconds_at(time);
                (self.visit)(Item::Stall(location, end - ns as f64 / 1e9..end))
            }
            EventKind::Gap { until, min_call_ns } if thread == 0 => {
                self.pending.clear();
                let span = job.seconds_at(time)..job.seconds_at(until);
                (self.visit)(Item::Gap(span, min_call_ns.map(|ns| ns as f64 / 1e9)))
            }
            EventKind::InGap { operation, .. } => state.details.push(operation.as_event()),
            _ if state.depth == 1 && kind.is_detail() => state.details.push(*kind),
            _ => {}
        }
    }

    #[inline(never)]
    fn add_callers(&mut self, thread: usize, number: u32, call: Call) -> Call {
        let taken = self.threads[thread].details.iter().find_map(|detail| match *detail {
            EventKind::Callers { frame, others_ns } => {
                Some((self.locations.sites.with_callers(self.index, number, frame), others_ns > 0))
            }
            _ => None,
        });
        let full_site =
            self.callers.full_site((call.location, call.site), call.end - call.start, taken);
        Call { full_site, has_stack: taken.is_some(), ..call }
    }

    #[inline(always)]
    fn enter(&mut self, thread: usize, id: SiteId, time: u64) {
        let (state, site) = (&mut self.threads[thread], &self.locations.sites[id]);
        // A region's master ends the idling of the workers.
        if site.action == Action::Parallel && !state.has_idled {
            let (location, time) =
                (self.first + thread as LocationId, self.locations.job.seconds_at(time));
            let key = join_key(self.locations[location].main);
            (self.visit)(Item::Release(key, Release { location, site: id, time }));
        }
        if state.depth > 0 && site.category == Category::Mpi {
            state.outer = Some(Box::new(std::mem::take(state)));
        }
        if state.depth == 0 {
            state.is_in_init = site.role == Role::MpiInit;
        }
        state.depth += usize::from(site.role != Role::Routine || state.depth > 0);
    }

    /// For a thread's outermost call, or the MPI call of a callback.
    #[inline(always)]
    fn leave(&mut self, thread: usize, mut call: Call, found_nothing: bool) {
        let (state, role) = (&mut self.threads[thread], self.locations.sites[call.site].role);
        if state.outer.is_none() {
            (self.visit)(Item::Call(call));
        }
        call.start = call.start.max(state.callback_end);
        let mut is_poll = found_nothing || role == Role::MpiProbe;
        let mut seconds_inside = call.end - call.start;
        for detail in &state.details {
            match *detail {
                EventKind::Recv(_) => is_poll = found_nothing,
                EventKind::Folded { busy_ns, .. } => seconds_inside = busy_ns as f64 / 1e9,
                _ => {}
            }
        }
        let with_polls = state.follow_polls(call, is_poll.then_some(seconds_inside));
        (state.depth, state.has_idled) = (0, role == Role::Idle);
        if self.pending.len() > MAX_PENDING {
            self.pending.clear();
        }
        let mut details = std::mem::take(&mut state.details);
        for detail in &details {
            self.add_detail(detail, role, call, with_polls);
        }
        details.clear();
        match role {
            Role::Idle => self.idle(call),
            Role::MpiFinalize => {
                self.meet(key(WaitKind::Collective, 0, 0), WaitKind::Collective, call)
            }
            _ => {}
        }
        let state = &mut self.threads[thread];
        state.details = details;
        if let Some(outer) = state.outer.take() {
            *state = ThreadState { callback_end: call.end, ..*outer };
        }
    }

    /// A message's id is the key of its receive's wait, and the id's complement that of its send's.
    #[inline(always)]
    fn add_detail(&mut self, detail: &EventKind, role: Role, call: Call, with_polls: Call) {
        let Location { main, process, .. } = self.locations[call.location];
        match *detail {
            EventKind::Post { request, .. } => {
                self.pending.insert(request, Pending::Receive(call.release_at(call.start)));
            }
            EventKind::Send(Message { request, id: Some(MessageId(id)), .. }) => {
                (self.visit)(Item::Release(id, call.release_at(call.start)));
                self.start(request, !id, WaitKind::LateReceiver, call, role);
            }
            EventKind::Collective(CollectiveCall {
                request,
                communicator,
                ordinal: Some(ordinal),
                ..
            }) if communicator != Channel::SELF && process.has_peers() => {
                let key = key(WaitKind::Collective, communicator, ordinal);
                (self.visit)(Item::Release(key, call.release_at(call.start)));
                self.start(request, key, WaitKind::Collective, call, role);
            }
            // Most libraries move data only while both ends are inside MPI. So a late `MPI_Wait`
            // holds the other end up just as a late start does, and is a release too.
            EventKind::Complete { request } => {
                if let Some(Pending::Other(key, kind)) = self.pending.remove(&request) {
                    (self.visit)(Item::WaitPoint(key, kind, with_polls));
                    let other_end = if kind == WaitKind::LateReceiver { !key } else { key };
                    (self.visit)(Item::Release(other_end, call.release_at(with_polls.start)));
                }
            }
            EventKind::Recv(Message { request, id, .. }) => {
                let posted = self.pending.remove(&request);
                let Some(MessageId(id)) = id else { return };
                (self.visit)(Item::WaitPoint(id, WaitKind::LateSender, with_polls));
                if let Some(Pending::Receive(posted)) = posted
                    && posted.time < with_polls.start
                {
                    (self.visit)(Item::Release(!id, posted));
                }
                (self.visit)(Item::Release(!id, call.release_at(with_polls.start)));
            }
            EventKind::Object { address } if role == Role::Barrier => {
                self.meet(key(WaitKind::Barrier, main.into(), address), WaitKind::Barrier, call)
            }
            EventKind::Object { .. } if role == Role::Join => {
                (self.visit)(Item::WaitPoint(join_key(main), WaitKind::Join, call))
            }
            EventKind::Holder { tid } if role == Role::Lock => {
                if let Some(&holder) = self.by_tid.get(&(main, tid)) {
                    (self.visit)(Item::LockWait(call, holder));
                }
            }
            _ => {}
        }
    }

    /// A blocking call is a wait point itself. Otherwise the call that completes the request is.
    #[inline(always)]
    fn start(&mut self, request: u64, key: Key, kind: WaitKind, call: Call, role: Role) {
        if role != Role::MpiImmediate {
            (self.visit)(Item::WaitPoint(key, kind, call));
        } else if request != GapOperation::NO_REQUEST {
            self.pending.insert(request, Pending::Other(key, kind));
        }
    }

    /// The call waits for all others with this key, and releases them.
    fn meet(&mut self, key: Key, kind: WaitKind, call: Call) {
        (self.visit)(Item::Release(key, call.release_at(call.start)));
        (self.visit)(Item::WaitPoint(key, kind, call));
    }

    fn idle(&mut self, call: Call) {
        let Location { main, ref life, .. } = self.locations[call.location];
        (self.visit)(Item::WaitPoint(join_key(main), WaitKind::Join, call));
        // No region ends a worker's last idling, but the end of the program does.
        if life.end - call.end < MAX_EXIT_SECONDS {
            let release = Release { location: main, ..call.release_at(call.end) };
            (self.visit)(Item::Release(join_key(main), release));
        }
    }
}
