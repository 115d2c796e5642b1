//! One thread: its stack of open calls, and what they leave in the totals and on the timeline.

mod activity;
mod functions;
mod openmp;
mod own_calls;
mod polls;
mod ranges;
mod repeats;

use rexec_record::functions::FunctionId;
use rexec_record::live::Record;
use rexec_record::stored::schema::{
    self, Counter, OpenCall, Outcome, Path, Shortfall, Sizes, Transfer, Usage,
};
use rexec_record::stored::timeline::Event;

use self::activity::Recent;
pub use self::own_calls::is_own;
use self::polls::PollRun;
use self::ranges::Ranges;
pub use self::repeats::Effect;
use self::repeats::{Lesson, Repeats};
use crate::Shared;
use crate::addresses::Addresses;
use crate::call_tree::{CallTree, Node, ROOT, shift};
use crate::mpi::{Detail, Mpi};
use crate::resources::ThreadResources;
use crate::timeline::Timeline;

/// Frames further apart than this are on different stacks, and say nothing about each other.
const STACK_REACH: u64 = 8 << 20;
/// As many calls as fit in a stack of 16 MiB.
const DEEPEST: usize = 1 << 20;
/// In place of a stack address, what is no call has a key with this bit, which no address has.
const KEYED: u64 = 1 << 63;

/// How a frame is paired with its end.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Call,
    Hooked,
    Range,
    Region,
    /// A range or a region that has ended, and lasts as long as what is open inside it.
    Popped,
    Master,
    Worker,
    Wait,
    Task,
    Idle,
}

impl Kind {
    #[inline(always)]
    fn is_range(self) -> bool {
        matches!(self, Self::Range | Self::Region | Self::Popped)
    }
}

struct Frame {
    node: Node,
    kind: Kind,
    address: u64,
    /// A hooked function's stack pointer, or the site of the wait that a task has interrupted.
    extra: u64,
    since: u64,
    /// Where its part of `details` starts.
    first_detail: usize,
    object: Option<u64>,
}

pub struct Thread {
    stored: schema::Thread,
    /// Of its latest record. It never goes back.
    time: u64,
    pub has_ended: bool,
    tree: CallTree,
    stack: Vec<Frame>,
    details: Vec<Detail>,
    polls: Option<PollRun>,
    /// The innermost call is a poll that is not on the timeline yet, as it may join `polls`.
    top_is_held: bool,
    /// Taken out while it is in use.
    repeats: Option<Box<Repeats>>,
    lesson: Option<Lesson>,
    /// How many calls to read before the next search for a short cut.
    rest: u32,
    recent: Recent,
    pub ranges: Ranges,
    pub resources: ThreadResources,
}

impl Thread {
    pub fn new(stored: schema::Thread) -> Self {
        Self {
            time: stored.started,
            stored,
            has_ended: false,
            tree: CallTree::default(),
            stack: Vec::new(),
            details: Vec::new(),
            polls: None,
            top_is_held: false,
            repeats: None,
            lesson: None,
            rest: repeats::FIRST_REST,
            recent: Recent::default(),
            ranges: Ranges::default(),
            resources: ThreadResources::default(),
        }
    }

    pub fn id(&self) -> u32 {
        self.stored.id
    }

    pub fn tid(&self) -> u32 {
        self.stored.tid
    }

    pub fn depth(&self) -> usize {
        self.stack.len()
    }

    /// Outermost first.
    pub fn open_sites(&self) -> impl DoubleEndedIterator<Item = u32> {
        self.stack.iter().map(|frame| frame.node.site)
    }

    /// The innermost call's.
    #[inline(always)]
    pub fn path(&self) -> Option<u32> {
        self.stack.last().map(|frame| frame.node.path)
    }

    /// The innermost call's or, outside all calls, the thread's own.
    #[inline(always)]
    pub fn usage(&mut self) -> &mut Usage {
        match self.path() {
            Some(path) => &mut self.tree.paths[path as usize].usage,
            None => &mut self.stored.usage,
        }
        .get_or_insert_default()
    }

    pub fn set_heap_counts(&mut self, counts: Record) {
        if let Record::HeapCounts {
            allocations: count,
            bytes: sum,
            squares,
            squares_high,
            largest: max,
            smallest,
            frees,
        } = counts
        {
            let (min, sum_of_squares) =
                (smallest.min(max), squares as f64 + squares_high as f64 * 2f64.powi(64));
            self.stored.allocated = Sizes { count, min, max, sum, sum_of_squares };
            self.stored.frees = frees;
        }
    }

    pub fn counters(&mut self) -> &mut Vec<Counter> {
        &mut self.stored.counters
    }

    pub fn set_scheduling(&mut self, reading: schema::Scheduling) {
        self.note_scheduling(&reading);
        self.stored.scheduling = Some(reading);
    }

    pub fn fall_short(&mut self, shortfall: Shortfall) {
        if !self.stored.shortfalls().any(|known| known == shortfall) {
            self.stored.push_shortfalls(shortfall);
        }
    }

    #[inline(always)]
    pub fn time(&self) -> u64 {
        self.time
    }

    #[inline(always)]
    pub fn advance_to(&mut self, time: u64) {
        self.time = self.time.max(time);
    }

    /// When the thread ended or, if it has not, `now`.
    pub fn until(&self, now: u64) -> u64 {
        if self.has_ended { self.time } else { self.time.max(now) }
    }

    pub fn is_in_a_call(&self) -> bool {
        !self.stack.is_empty()
    }

    pub fn calls_on_timeline(&self) -> usize {
        self.stack.len() - usize::from(self.top_is_held)
    }

    /// When the innermost call began.
    #[inline(always)]
    pub fn call_start(&self) -> u64 {
        self.stack.last().map_or(self.time, |frame| frame.since)
    }

    /// A new call at `address` is not below the innermost one, so that one never returned.
    #[inline(always)]
    pub fn top_is_abandoned(&self, address: u64) -> bool {
        self.stack.last().is_some_and(|top| address.wrapping_sub(top.address) < STACK_REACH)
    }

    /// The place on the stack of the call at `address`, if that is open.
    #[inline(always)]
    pub fn place_of(&self, address: u64) -> Option<usize> {
        self.stack.iter().rposition(|frame| frame.address == address)
    }

    fn find(&self, kind: Kind, key: u64) -> Option<usize> {
        self.stack.iter().rposition(|frame| (frame.kind, frame.address) == (kind, key | KEYED))
    }

    /// False if the record makes no sense.
    #[inline(always)]
    pub fn enter(
        &mut self,
        function: FunctionId,
        code: u64,
        address: u64,
        addresses: &mut Addresses,
        shared: &mut Shared,
    ) -> bool {
        let (definitions, outer) =
            (&mut shared.definitions, self.stack.last().map(|it| it.node.site));
        let site = || {
            let code = addresses.locate(code, definitions);
            definitions.site_of_call(function, code, outer)
        };
        self.push(function, code, address, site, &mut shared.timeline)
    }

    fn enter_keyed(
        &mut self,
        kind: Kind,
        key: u64,
        function: FunctionId,
        code: u64,
        addresses: &mut Addresses,
        shared: &mut Shared,
    ) -> bool {
        let definitions = &mut shared.definitions;
        let site = || {
            let code = addresses.locate(code, definitions);
            definitions.site(function, code)
        };
        self.push_keyed(kind, key, function, code, site, &mut shared.timeline)
    }

    fn push_keyed(
        &mut self,
        kind: Kind,
        key: u64,
        function: FunctionId,
        code: u64,
        site: impl FnOnce() -> Option<u32>,
        timeline: &mut Timeline,
    ) -> bool {
        let is_pushed = self.push(function, code, key | KEYED, site, timeline);
        if let Some(top) = self.stack.last_mut().filter(|_| is_pushed) {
            top.kind = kind;
            self.ranges.open += usize::from(kind.is_range());
        }
        is_pushed
    }

    /// For what goes on after an interruption, and so is not counted again.
    fn push_again(&mut self, kind: Kind, key: u64, site: u32, timeline: &mut Timeline) {
        if self.push_keyed(
            kind,
            key,
            FunctionId::range,
            KEYED | u64::from(site),
            || Some(site),
            timeline,
        ) && let Some(path) = self.path()
        {
            self.tree.paths[path as usize].calls -= 1;
        }
    }

    /// `site` is asked only the first time.
    #[inline(always)]
    fn push(
        &mut self,
        function: FunctionId,
        code: u64,
        address: u64,
        site: impl FnOnce() -> Option<u32>,
        timeline: &mut Timeline,
    ) -> bool {
        let parent = self.stack.last().map_or(ROOT, |frame| frame.node.path);
        if self.stack.len() >= DEEPEST {
            return false;
        }
        let Some(node) = self.tree.call(parent, function, code, site) else { return false };
        if !node.polls {
            self.write(timeline, Event::Enter { site: node.site });
        } else if self.top_is_held {
            self.release_polls(timeline);
        }
        self.top_is_held = node.polls;
        self.stack.push(Frame {
            node,
            kind: Kind::Call,
            address,
            extra: 0,
            since: self.time,
            first_detail: self.details.len(),
            object: None,
        });
        true
    }

    /// Ends the innermost call.
    #[inline(always)]
    pub fn exit(&mut self, outcome: Outcome, timeline: &mut Timeline) {
        let Some(&Frame { node, kind, since, first_detail, .. }) = self.stack.last() else {
            return;
        };
        if self.top_is_held && outcome == Outcome::Empty {
            self.fold_poll(node.site, since, timeline);
        } else {
            self.write(timeline, Event::Exit { outcome });
        }
        self.details.truncate(first_detail);
        self.stack.pop();
        self.ranges.open -= usize::from(kind.is_range());
        add_time(&mut self.tree.paths, node, &self.stack, self.time - since);
    }

    #[inline(always)]
    pub fn write(&mut self, timeline: &mut Timeline, event: Event) {
        if self.top_is_held || self.polls.is_some() {
            self.release_polls(timeline);
        }
        self.note_effect(Effect::Event(self.time, event));
        timeline.push(self.stored.id, self.time, event);
    }

    /// Gives the innermost call its lock or file, which `event` names.
    pub fn work_on(&mut self, object: u64, event: Event, timeline: &mut Timeline) {
        if let Some(top) = self.stack.last_mut() {
            top.object = Some(object);
            self.write(timeline, event);
        }
    }

    pub fn object(&self) -> Option<u64> {
        self.stack.last()?.object
    }

    pub fn lose(&mut self, records: u64, timeline: &mut Timeline) {
        self.stored.lost_records = self.stored.lost_records.saturating_add(records);
        self.write(timeline, Event::Lost { records });
    }

    #[inline(always)]
    pub fn add_detail(&mut self, detail: Detail) {
        if self.is_in_a_call() {
            self.details.push(detail);
        }
    }

    /// Takes the innermost call's latest detail, if `wanted`.
    #[inline(always)]
    pub fn take_detail(&mut self, wanted: impl FnOnce(&Detail) -> bool) -> Option<Detail> {
        let has_any = self.details.len() > self.stack.last()?.first_detail;
        self.details.pop_if(|detail| has_any && wanted(detail))
    }

    /// Adds a message to the innermost call's totals.
    #[inline(always)]
    pub fn count_message(&mut self, transfer: Transfer, peer: i32, bytes: u64) {
        if let Some(top) = self.stack.last() {
            self.tree.count_messages(top.node.path, transfer, peer, bytes, 1);
            self.note_effect(Effect::Message { transfer, peer, bytes });
        }
    }

    pub fn forget_addresses(&mut self, mpi: &mut Mpi) {
        self.tree.forget_addresses();
        self.forget_repeats(mpi);
    }

    /// Outermost first, each with its details still to be made into operations.
    pub fn open_calls(&self) -> impl Iterator<Item = (OpenCall, &[Detail])> {
        self.stack.iter().enumerate().map(|(depth, frame)| {
            let end =
                self.stack.get(depth + 1).map_or(self.details.len(), |inner| inner.first_detail);
            let call = OpenCall {
                site: frame.node.site,
                since: frame.since,
                operations: Vec::new(),
                object: frame.object,
            };
            (call, &self.details[frame.first_detail..end])
        })
    }

    pub fn snapshot(&self, now: u64, open: Vec<OpenCall>) -> schema::Thread {
        let (until, mut paths) = (self.until(now), self.tree.paths.clone());
        for (place, frame) in self.stack.iter().enumerate() {
            add_time(&mut paths, frame.node, &self.stack[..place], until - frame.since);
        }
        let activity = Some(Box::new(self.activity()));
        schema::Thread { until, paths, open, activity, ..self.stored.clone() }
    }
}

/// A total may be below 0 until all open calls have been added.
#[inline(always)]
fn add_time(paths: &mut [Path], node: Node, outer: &[Frame], ticks: u64) {
    match outer.last().filter(|_| node.is_moved) {
        Some(caller) => shift(paths, [caller.node.path, node.path], ticks),
        None => {
            let total = &mut paths[node.path as usize].ticks;
            *total = total.wrapping_add(ticks);
        }
    }
}
