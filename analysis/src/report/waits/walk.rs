//! The timeline as calls that *need* something from another thread, and calls that *offer* it.
//!
//! Both ends work out the same key from their own rank's events, so ranks are read one by one.

use std::ops::Range;

use rexec_record::stored::schema::{Category, Channel, Outcome};
use rexec_record::stored::timeline::Event;
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::Reason;
use crate::replay::replay_around;
use crate::report::cast::{Actor, ActorId, Cast, seconds_of, time_of, window_of};
use crate::report::sites::{Role, SiteId};
use crate::{Arrival, Excerpt, MessageId, Observer, RankRecording, Started, Thinned, parallel};

/// A thread that spends this much of its time in polls that find nothing is only waiting.
const MIN_IN_POLLS: f64 = 0.25;
/// More unfinished operations than this are requests that the program has freed or forgotten.
const MAX_PENDING: usize = 1 << 20;
/// In seconds: how long a thread may last after its routine.
const SHUTTING_DOWN: f64 = 0.01;

/// For an operation that no later event refers to.
const NO_NUMBER: u64 = u64::MAX;

pub type Key = u64;

#[derive(Clone, Copy)]
pub struct Call {
    pub actor: ActorId,
    pub site: SiteId,
    pub start: f64,
    pub end: f64,
}

#[derive(Clone, Copy)]
pub struct Offer {
    pub actor: ActorId,
    pub site: SiteId,
    pub time: f64,
}

impl Call {
    fn offer(self) -> Offer {
        Offer { actor: self.actor, site: self.site, time: self.start }
    }
}

pub trait Visitor {
    fn is_interested(&self) -> bool {
        true
    }
    /// The call may have had to wait for the key. It starts with any polls that led up to it.
    fn need(&mut self, _key: Key, _reason: Reason, _call: Call) {}
    fn offer(&mut self, _key: Key, _offer: Offer) {}
    fn lock_wait(&mut self, _call: Call, _holder: ActorId) {}
    /// Any that a thread makes from its own code.
    fn call(&mut self, _call: Call) {}
    fn sample(&mut self, _actor: ActorId, _time: f64, _frame: u32, _periods: u64) {}
    fn stall(&mut self, _actor: ActorId, _span: Range<f64>) {}
    fn gap(&mut self, _span: Range<f64>) {}
    /// A gap that has the calls of at least so many seconds.
    fn thinned(&mut self, _span: Range<f64>, _min_seconds: f64) {}
}

fn key(reason: Reason, a: u64, b: u64) -> Key {
    xxh3_64([reason as u64, a, b].map(u64::to_le_bytes).as_flattened())
}

/// What the end of a thread offers to the others in its process.
pub fn join_key(main: ActorId) -> Key {
    key(Reason::Join, main.into(), 0)
}

#[derive(Clone, Copy)]
enum Pending {
    Receive(Offer),
    Other(Key, Reason),
}

#[derive(Clone, Copy)]
struct Polling {
    site: SiteId,
    since: f64,
    seconds_inside: f64,
}

impl Polling {
    fn lasts_until(&self, time: f64) -> bool {
        self.seconds_inside >= MIN_IN_POLLS * (time - self.since)
    }
}

#[derive(Default)]
struct ThreadState {
    /// How many calls are open, and when the outermost began.
    depth: usize,
    since: u64,
    started: Vec<(u64, Started)>,
    completed: Vec<u64>,
    arrivals: Vec<(u64, Option<MessageId>)>,
    polling: Option<Polling>,
    /// Its latest call was OpenMP's idling.
    has_idled: bool,
    /// If `depth` is above 0. Ranks leave `MPI_Init` together, so a stall there makes none late.
    is_in_init: bool,
    /// How many of `started` are the outermost call's.
    own_started: usize,
    /// When the last MPI call of a callback ended. Its outer call can wait only from then on.
    callback_end: u64,
    /// The state of the outer call, during such a call.
    outer: Option<Box<ThreadState>>,
}

/// A call that has ended before all of its messages had their names.
struct Unnamed {
    call: Call,
    with_polls: Call,
    messages: usize,
}

struct Walk<'a, V> {
    cast: &'a Cast<'a>,
    part: &'a RankRecording,
    sites: &'a [SiteId],
    first_actor: ActorId,
    /// By main thread and tid.
    actors: FxHashMap<(ActorId, u32), ActorId>,
    threads: Vec<ThreadState>,
    pending: FxHashMap<u64, Pending>,
    unnamed: FxHashMap<(usize, u64), Unnamed>,
    visitor: &'a mut V,
    progress: &'a dyn Fn(),
}

/// Visits at least what happens in the excerpt, with a visitor for each part. `done` gets those in
/// order. A timeline that cannot be read is one gap.
pub fn walk<V: Visitor + Send>(
    stage: &'static str,
    cast: &Cast,
    excerpt: &Excerpt,
    progress: &dyn Fn(),
    visitor_for: impl Fn(Range<ActorId>) -> V + Sync,
    done: impl FnMut(V),
) {
    let visit = |index: usize, progress: &dyn Fn()| {
        let (part, first_actor) = (&cast.job.parts[index], cast.first_actors[index]);
        let actors = first_actor..first_actor + part.threads().count() as ActorId;
        let mut visitor = visitor_for(actors.clone());
        if let Some(Range { start, end }) = window_of(cast.job, part) {
            visitor.gap(0.0..start.min(cast.seconds()));
            visitor.gap(end.min(cast.seconds())..cast.seconds());
        }
        let mut walk = Walk {
            cast,
            part,
            sites: cast.sites.of_part(index),
            first_actor,
            actors: actors.clone().map(|id| ((cast[id].main, cast[id].thread.tid), id)).collect(),
            threads: actors.map(|_| ThreadState::default()).collect(),
            pending: FxHashMap::default(),
            unnamed: FxHashMap::default(),
            visitor: &mut visitor,
            progress,
        };
        let is_wanted = part.checkpoint.launch.traced
            && !excerpt.bounds.is_empty()
            && walk.visitor.is_interested();
        if !is_wanted || replay_around(part, &excerpt.windows_in_ticks(part), &mut walk).is_err() {
            visitor.gap(0.0..cast.seconds());
        }
        visitor
    };
    parallel::each(stage, cast.job.parts.len(), progress, visit, done);
}

impl<V: Visitor> Walk<'_, V> {
    fn time(&self, tick: u64) -> f64 {
        time_of(self.cast.job, self.part, tick)
    }

    fn role(&self, site: u32) -> Role {
        self.cast.sites[self.sites[site as usize]].role
    }

    /// The call as it looks with the polls before it.
    fn follow_polls(&mut self, thread: usize, call: Call, seconds_polling: Option<f64>) -> Call {
        let polling = &mut self.threads[thread].polling;
        let earlier = polling.take().filter(|polling| polling.lasts_until(call.start));
        if let Some(seconds) = seconds_polling {
            let first = Polling { site: call.site, since: call.start, seconds_inside: 0.0 };
            let earlier = earlier.unwrap_or(first);
            *polling =
                Some(Polling { seconds_inside: earlier.seconds_inside + seconds, ..earlier });
        }
        earlier.map_or(call, |polls| {
            let is_longer = polls.seconds_inside > call.end - call.start;
            Call {
                start: polls.since,
                site: if is_longer { polls.site } else { call.site },
                ..call
            }
        })
    }

    fn start(&mut self, number: u64, operation: Started, call: Call, role: Role) {
        let is_alone = self.cast[call.actor].process.stored.world.is_none_or(|it| it.size < 2);
        let (needed, reason) = match operation {
            Started::Receive => {
                self.pending.insert(number, Pending::Receive(call.offer()));
                return;
            }
            Started::Send { id: Some(MessageId(id)), .. } => {
                self.visitor.offer(id, call.offer());
                (!id, Reason::LateReceiver)
            }
            Started::Collective { channel, ordinal: Some(ordinal), .. }
                if channel.communicator != Channel::SELF && !is_alone =>
            {
                let key = key(Reason::Collective, channel.communicator, ordinal);
                self.visitor.offer(key, call.offer());
                (key, Reason::Collective)
            }
            _ => return,
        };
        match role {
            Role::MpiImmediate if number == NO_NUMBER => {}
            Role::MpiImmediate => _ = self.pending.insert(number, Pending::Other(needed, reason)),
            _ => self.visitor.need(needed, reason, call),
        }
    }

    /// Most libraries move data only while both ends are inside MPI. So a late `MPI_Wait` holds
    /// the other end up just as a late start does, and is an offer too.
    fn complete(&mut self, number: u64, call: Call, with_polls: Call) {
        if let Some(Pending::Other(key, reason)) = self.pending.remove(&number) {
            self.visitor.need(key, reason, with_polls);
            let offered = if reason == Reason::LateReceiver { !key } else { key };
            self.visitor.offer(offered, Offer { time: with_polls.start, ..call.offer() });
        }
    }

    fn receive(&mut self, number: u64, id: Option<MessageId>, call: Call, with_polls: Call) {
        let posted = self.pending.remove(&number);
        let Some(MessageId(id)) = id else { return };
        self.visitor.need(id, Reason::LateSender, with_polls);
        if let Some(Pending::Receive(posted)) = posted
            && posted.time < with_polls.start
        {
            self.visitor.offer(!id, posted);
        }
        self.visitor.offer(!id, Offer { time: with_polls.start, ..call.offer() });
    }

    /// Those that the thread's call has started, completed or received.
    #[inline(never)]
    fn visit_operations(&mut self, thread: usize, role: Role, call: Call, with_polls: Call) {
        if self.pending.len() > MAX_PENDING {
            self.pending.clear();
        }
        for place in 0..self.threads[thread].started.len() {
            let (number, operation) = self.threads[thread].started[place];
            self.start(number, operation, call, role);
        }
        for place in 0..self.threads[thread].completed.len() {
            self.complete(self.threads[thread].completed[place], call, with_polls);
        }
        for place in 0..self.threads[thread].arrivals.len() {
            let (number, id) = self.threads[thread].arrivals[place];
            self.receive(number, id, call, with_polls);
        }
        let state = &mut self.threads[thread];
        state.started.clear();
        state.completed.clear();
        state.arrivals.clear();
    }

    fn meet(&mut self, key: Key, reason: Reason, call: Call) {
        self.visitor.offer(key, call.offer());
        self.visitor.need(key, reason, call);
    }

    fn idle(&mut self, call: Call) {
        let Actor { main, life, .. } = &self.cast[call.actor];
        self.visitor.need(join_key(*main), Reason::Join, call);
        // No region ends the last idling, but the program does.
        if life.end - call.end < SHUTTING_DOWN {
            self.visitor
                .offer(join_key(*main), Offer { actor: *main, site: call.site, time: call.end });
        }
    }

    fn wait_for_threads(&mut self, call: Call, role: Role, details: &[Event]) {
        let main = self.cast[call.actor].main;
        for detail in details {
            match (role, *detail) {
                (Role::Barrier, Event::Object { address }) => {
                    self.meet(key(Reason::Barrier, main.into(), address), Reason::Barrier, call)
                }
                (Role::Join, Event::Object { .. }) => {
                    self.visitor.need(join_key(main), Reason::Join, call)
                }
                (Role::Lock, Event::Holder { tid }) => {
                    if let Some(&holder) = self.actors.get(&(main, tid)) {
                        self.visitor.lock_wait(call, holder);
                    }
                }
                _ => {}
            }
        }
    }
}

impl<V: Visitor> Observer for Walk<'_, V> {
    fn begin(&mut self, thread: usize, time: u64, site: u32, _: &[MessageId]) {
        let is_call = self.role(site) != Role::Routine;
        let (site, actor) = (self.sites[site as usize], self.first_actor + thread as u32);
        // A region's master ends the idling of the others.
        if !is_call && self.cast.sites[site].is_parallel_region() && !self.threads[thread].has_idled
        {
            self.visitor.offer(
                join_key(self.cast[actor].main),
                Offer { actor, site, time: self.time(time) },
            );
        }
        let state = &mut self.threads[thread];
        if state.depth > 0 && self.cast.sites[site].category == Category::Mpi {
            let mut outer = Box::new(std::mem::take(state));
            // A call's operations come before its beginning.
            state.started = outer.started.split_off(outer.own_started.min(outer.started.len()));
            state.completed = std::mem::take(&mut outer.completed);
            state.outer = Some(outer);
        }
        if state.depth == 0 {
            (state.since, state.own_started) = (time, state.started.len());
            state.is_in_init = self.cast.sites[site].role == Role::MpiInit;
        }
        state.depth += usize::from(is_call || state.depth > 0);
    }

    fn end(&mut self, thread: usize, time: u64, site: u32, outcome: Outcome, details: &[Event]) {
        let state = &mut self.threads[thread];
        let was_outermost = state.depth == 1;
        state.depth = state.depth.saturating_sub(1);
        if !was_outermost {
            return;
        }
        let (since, role, actor) = (state.since, self.role(site), self.first_actor + thread as u32);
        let site = self.sites[site as usize];
        let call = Call { actor, site, start: self.time(since), end: self.time(time) };
        if self.threads[thread].outer.is_none() {
            self.visitor.call(call);
        }
        let call = match self.threads[thread].callback_end {
            end if end > since => Call { start: self.time(end), ..call },
            _ => call,
        };
        let (mut messages, mut seconds_inside) = (0, call.end - call.start);
        for detail in details {
            match *detail {
                Event::Receive { .. } => messages += 1,
                Event::Polls { ticks, .. } => seconds_inside = seconds_of(self.part, ticks),
                _ => {}
            }
        }
        let is_poll = outcome == Outcome::Empty || (role == Role::MpiProbe && messages == 0);
        let with_polls = self.follow_polls(thread, call, is_poll.then_some(seconds_inside));

        let state = &mut self.threads[thread];
        state.has_idled = role == Role::Idle;
        if messages > state.arrivals.len() {
            let messages = messages - state.arrivals.len();
            self.unnamed.insert((thread, since), Unnamed { call, with_polls, messages });
        }
        if !(state.started.is_empty() && state.completed.is_empty() && state.arrivals.is_empty()) {
            self.visit_operations(thread, role, call, with_polls);
        }
        match role {
            Role::Idle => self.idle(call),
            Role::MpiFinalize => self.meet(key(Reason::Collective, 0, 0), Reason::Collective, call),
            Role::Barrier | Role::Join | Role::Lock => self.wait_for_threads(call, role, details),
            _ => {}
        }
        if let Some(outer) = self.threads[thread].outer.take() {
            self.threads[thread] = ThreadState { callback_end: time, ..*outer };
        }
    }

    fn arrival(&mut self, arrival: Arrival, id: Option<MessageId>) {
        let (state, place) =
            (&mut self.threads[arrival.thread], (arrival.thread, arrival.call_start));
        if let Some(unnamed) = self.unnamed.get_mut(&place) {
            unnamed.messages -= 1;
            let Unnamed { call, with_polls, messages } = *unnamed;
            if messages == 0 {
                self.unnamed.remove(&place);
            }
            self.receive(arrival.operation, id, call, with_polls);
        } else if state.depth > 0 && arrival.call_start >= state.since {
            state.arrivals.push((arrival.operation, id));
        }
    }

    fn started(&mut self, thread: usize, number: u64, operation: Started) {
        self.threads[thread].started.push((number, operation));
    }

    fn settled(&mut self, thread: usize, number: u64, is_complete: bool) {
        match is_complete {
            true => self.threads[thread].completed.push(number),
            false => _ = self.pending.remove(&number),
        }
    }

    fn aside(&mut self, thread: usize, tick: u64, event: Event) {
        let (actor, time) = (self.first_actor + thread as u32, self.time(tick));
        match event {
            Event::Sample { frame, periods } => self.visitor.sample(actor, time, frame, periods),
            Event::Stall { .. }
                if self.threads[thread].depth > 0 && self.threads[thread].is_in_init => {}
            Event::Stall { ticks } => {
                self.visitor.stall(actor, time - seconds_of(self.part, ticks)..time)
            }
            _ => {}
        }
    }

    fn gap(&mut self, from: u64, to: u64) {
        self.pending.clear();
        self.visitor.gap(self.time(from)..self.time(to));
    }

    fn thinned(&mut self, from: u64, to: u64, min_ticks: u64) {
        self.pending.clear();
        self.visitor.thinned(self.time(from)..self.time(to), seconds_of(self.part, min_ticks));
    }

    fn thinned_operation(&mut self, thread: usize, operation: Thinned) {
        match operation {
            Thinned::Started(started) => self.threads[thread].started.push((NO_NUMBER, started)),
            Thinned::Received(id) => self.threads[thread].arrivals.push((NO_NUMBER, id)),
        }
    }

    fn lost(&mut self, _: usize, _: u64, _: u64) {}

    fn block_done(&mut self) {
        (self.progress)();
    }
}
