//! One thread: its stack of open calls, and what they leave in the totals and on the timeline.

mod callers;
mod coroutines;
mod long;
mod paused;
mod polls;
mod ranges;
mod simple;
mod tree;
mod untimed;

use rexec_record::live::{LONG_CALL_NS, OUTLIER_NS, UntimedCall};
use rexec_record::sources::FunctionId;
use rexec_record::stored::schema::{self, Degradation, OpenCall, Outcome, Path, Transfer, Usage};
use rexec_record::stored::timeline::Event;

use self::callers::Taken;
pub use self::coroutines::Coroutines;
use self::long::Burst;
use self::polls::PollRun;
use self::ranges::Ranges;
pub use self::simple::{Caller, Leaf};
pub use self::tree::Node;
use self::tree::{CallTree, ROOT, Treatment, add_time};
use crate::definitions::Addresses;
use crate::shared::Shared;

/// Frames further apart than this are on different stacks, and say nothing about each other.
pub const STACK_REACH: u64 = 8 << 20;
/// As many calls as fit in a stack of 16 MiB.
const MAX_DEPTH: usize = 1 << 20;
/// In place of a stack address, what is no call has a key with this bit, which no address has.
const KEYED: u64 = 1 << 63;

/// How a frame is paired with its end.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Call,
    /// A call whose start is an estimate.
    LateCall,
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

#[derive(Clone, Copy)]
pub struct Frame {
    pub node: Node,
    pub kind: Kind,
    /// Its exit needs nothing but its time and its event.
    is_simple: bool,
    /// [`Operations::settle`] has something to do for it.
    pub has_operations: bool,
    pub address: u64,
    since: u64,
    /// See [`long`].
    weight: u64,
    /// A hooked function's stack pointer, the site of the wait that a task has interrupted, or a
    /// call's lock or file.
    pub extra: Option<u64>,
}

impl Frame {
    #[inline(always)]
    fn new(node: Node, kind: Kind, address: u64, since: u64) -> Self {
        Self {
            node,
            kind,
            is_simple: true,
            has_operations: false,
            address,
            since,
            weight: 0,
            extra: None,
        }
    }

    pub fn key(&self) -> u64 {
        self.address & !KEYED
    }

    #[inline(always)]
    fn is_paused(&self) -> bool {
        self.node.treatment == Treatment::Paused
    }

    fn has_object(&self) -> bool {
        !matches!(self.kind, Kind::Hooked | Kind::Task)
    }
}

/// What calls have started, which must be settled however they end.
pub trait Operations {
    /// The innermost call is about to end.
    fn settle(&mut self, calls: &mut CallStack, outcome: Outcome, shared: &mut Shared);
}

/// What beginning and ending calls takes.
pub struct Scope<'a> {
    pub addresses: &'a mut Addresses,
    pub operations: &'a mut dyn Operations,
    pub shared: &'a mut Shared,
}

pub struct CallStack {
    pub stored: schema::Thread,
    /// Of its latest record. It never goes back.
    time: u64,
    pub has_ended: bool,
    /// None of the next four is in use.
    is_simple: bool,
    polls: Option<PollRun>,
    /// The innermost call is a poll that is not on the timeline yet, as it may join `polls`.
    top_is_held: bool,
    paused_calls: usize,
    burst: Option<Burst>,
    tree: CallTree,
    frames: Vec<Frame>,
    /// The events of the outermost call, in case it is long.
    kept: Vec<Event>,
    /// The nodes that may have untimed calls pending, each with the depth of its caller.
    untimed: Vec<(usize, Node)>,
    taken: Option<Taken>,
    /// The start of the last call that moved any, and its bytes.
    latest_bytes: (u64, u64),
    pub ranges: Ranges,
}

/// The site of a call that is made inside `frames`.
fn locate_call(
    function: FunctionId,
    code: u64,
    frames: &[Frame],
    addresses: &mut Addresses,
    shared: &mut Shared,
) -> Option<u32> {
    if let Some(&stack) = shared.definitions.launch_sites.get(&code) {
        let stack = stack.into_iter().take_while(|address| *address != 0);
        let stack = stack.map(|it| addresses.locate(it, &mut shared.definitions)).collect();
        return shared.definitions.launch_site(function, stack);
    }
    let outer = frames.last().filter(|it| !it.is_paused()).map(|it| it.node.site);
    let code = addresses.locate(code, &mut shared.definitions);
    shared.definitions.site_of_call(function, code, outer)
}

impl CallStack {
    pub fn new(stored: schema::Thread) -> Self {
        Self {
            time: stored.started,
            stored,
            has_ended: false,
            is_simple: true,
            polls: None,
            top_is_held: false,
            paused_calls: 0,
            burst: None,
            tree: CallTree::default(),
            frames: Vec::new(),
            kept: Vec::new(),
            untimed: Vec::new(),
            taken: None,
            latest_bytes: (0, 0),
            ranges: Ranges::default(),
        }
    }

    fn update_is_simple(&mut self) {
        self.is_simple = self.polls.is_none()
            && !self.top_is_held
            && self.paused_calls == 0
            && self.burst.is_none();
    }

    #[inline(always)]
    pub fn id(&self) -> u32 {
        self.stored.id
    }

    /// Outermost first.
    #[inline(always)]
    pub fn frames(&self) -> &[Frame] {
        &self.frames
    }

    #[inline(always)]
    pub fn top_mut(&mut self) -> Option<&mut Frame> {
        self.frames.last_mut()
    }

    #[inline(always)]
    pub fn depth(&self) -> usize {
        self.frames.len()
    }

    /// Outermost first.
    pub fn open_sites(&self) -> impl DoubleEndedIterator<Item = u32> {
        self.frames.iter().filter(|frame| !frame.is_paused()).map(|frame| frame.node.site)
    }

    #[inline(always)]
    fn innermost_path(&self) -> u32 {
        self.frames.last().map_or(ROOT, |frame| frame.node.path)
    }

    /// The innermost call's.
    #[inline(always)]
    pub fn path(&self) -> Option<u32> {
        Some(self.innermost_path()).filter(|path| *path != ROOT)
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.tree.paths.iter().map(|totals| &totals.stored)
    }

    /// Those whose function is a poll. The list only grows, at its end.
    pub fn polling_paths(&self) -> impl ExactSizeIterator<Item = &Path> {
        self.tree.polling.iter().map(|path| &self.tree.paths[*path as usize].stored)
    }

    /// The innermost call's or, outside all calls, the thread's own.
    #[inline(always)]
    pub fn usage(&mut self) -> &mut Usage {
        match self.path() {
            Some(path) => &mut self.tree.paths[path as usize].stored.usage,
            None => &mut self.stored.usage,
        }
        .get_or_insert_default()
    }

    pub fn degrade(&mut self, degradation: Degradation) {
        if !self.stored.degradations().any(|known| known == degradation) {
            self.stored.push_degradations(degradation);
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

    /// When the innermost call began.
    #[inline(always)]
    pub fn call_start(&self) -> u64 {
        self.frames.last().map_or(self.time, |frame| frame.since)
    }

    /// The innermost call was made during a pause.
    #[inline(always)]
    pub fn is_paused(&self) -> bool {
        self.frames.last().is_some_and(Frame::is_paused)
    }

    /// A new call at `address` is not below the innermost one, so that one never returned.
    #[inline(always)]
    pub fn top_is_abandoned(&self, address: u64) -> bool {
        self.frames.last().is_some_and(|top| address.wrapping_sub(top.address) < STACK_REACH)
    }

    pub fn find(&self, kind: Kind, key: u64) -> Option<usize> {
        self.frames.iter().rposition(|frame| (frame.kind, frame.address) == (kind, key | KEYED))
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
        let frames = &self.frames;
        let site = || locate_call(function, code, frames, addresses, shared);
        let node = self.tree.node(self.innermost_path(), function, code, site);
        node.is_some_and(
            #[inline(always)]
            |node| self.push(node, Kind::Call, address, shared),
        )
    }

    /// For a call that began untimed, at about `since`.
    pub fn enter_late(
        &mut self,
        call: UntimedCall,
        address: u64,
        since: u64,
        scope: &mut Scope,
    ) -> bool {
        self.advance_to(since);
        let node = self.node_of(call, scope.addresses, scope.shared);
        node.is_some_and(|node| self.push_slowly(node, Kind::LateCall, address, scope.shared))
    }

    /// For what is paired with its end by `key`, and not by its place on the stack.
    pub fn enter_keyed(
        &mut self,
        kind: Kind,
        key: u64,
        function: FunctionId,
        code: u64,
        scope: &mut Scope,
    ) -> bool {
        let definitions = &mut scope.shared.definitions;
        let site = || {
            let code = scope.addresses.locate(code, definitions);
            definitions.site(function, code)
        };
        let node = self.tree.node(self.innermost_path(), function, code, site);
        node.is_some_and(|node| self.push(node, kind, key | KEYED, scope.shared))
    }

    /// For what goes on after an interruption, and so is not counted again.
    pub fn enter_again(&mut self, kind: Kind, key: u64, site: u32, shared: &mut Shared) {
        let (function, code) = (FunctionId::range, KEYED | u64::from(site));
        let node = self.tree.node(self.innermost_path(), function, code, || Some(site));
        if node.is_some_and(|node| self.push(node, kind, key | KEYED, shared)) {
            self.uncount();
        }
    }

    /// Begins a call that no record stands for. False if there is no room for it.
    pub fn enter_at(&mut self, site: u32, shared: &mut Shared) -> bool {
        let (function, code) = (FunctionId::range, KEYED | u64::from(site));
        let node = self.tree.node(self.innermost_path(), function, code, || Some(site));
        node.is_some_and(|node| self.push(node, Kind::Call, code, shared))
    }

    /// Takes back the count of the innermost call.
    pub fn uncount(&mut self) {
        if let Some(top) = self.frames.last().filter(|top| !top.is_paused()) {
            let calls = &mut self.tree.paths[top.node.path as usize].stored.calls;
            *calls = calls.saturating_sub(1);
        }
    }

    #[inline(always)]
    fn push(&mut self, node: Node, kind: Kind, address: u64, shared: &mut Shared) -> bool {
        let since = self.time;
        if node.is_simple
            && self.is_simple
            && !kind.is_range()
            && self.frames.len() < MAX_DEPTH
            && let totals = &mut self.tree.paths[node.path as usize]
            && since.wrapping_sub(totals.last_entry) < shared.timeline.long_calls.min_ticks()
        {
            totals.last_entry = since;
            totals.stored.calls += 1;
            self.frames.push(Frame::new(node, kind, address, since));
            shared.timeline.push(self.stored.id, since, Event::Enter { site: node.site });
            return true;
        }
        self.push_slowly(node, kind, address, shared)
    }

    #[inline(never)]
    fn push_slowly(&mut self, node: Node, kind: Kind, address: u64, shared: &mut Shared) -> bool {
        if self.frames.len() >= MAX_DEPTH {
            return false;
        }
        if self.top_is_held || (self.polls.is_some() && node.treatment != Treatment::Poll) {
            self.release_polls(shared);
        }
        let (since, mut weight) = (self.time, 0);
        if node.treatment == Treatment::Paused {
            self.paused_calls += 1;
        } else {
            let totals = &mut self.tree.paths[node.path as usize];
            totals.stored.calls += 1;
            let last_entry = std::mem::replace(&mut totals.last_entry, since);
            let idle = since - last_entry.max(self.stored.started).min(since);
            if totals.is_outermost_call && idle >= shared.timeline.long_calls.min_ticks() {
                self.begin_burst(idle);
            }
            weight = self.weight_in_burst();
            self.top_is_held = node.treatment == Treatment::Poll;
            if !self.top_is_held {
                shared.timeline.push(self.stored.id, since, Event::Enter { site: node.site });
            }
        }
        let is_simple = node.is_simple && !kind.is_range() && weight == 0;
        self.ranges.open += usize::from(kind.is_range());
        self.frames.push(Frame { is_simple, weight, ..Frame::new(node, kind, address, since) });
        self.update_is_simple();
        true
    }

    /// Ends the innermost call, whose operations have been settled.
    #[inline(always)]
    pub fn exit(&mut self, outcome: Outcome, shared: &mut Shared) {
        if let Some(top) = self.frames.last()
            && top.is_simple
            && self.is_simple
            && let ticks = self.time - top.since
            && ticks < shared.timeline.long_calls.min_ticks()
        {
            let total = &mut self.tree.paths[top.node.path as usize].stored.ticks;
            *total = total.wrapping_add(ticks);
            self.frames.pop();
            return shared.timeline.push(self.stored.id, self.time, Event::Exit { outcome });
        }
        self.exit_slowly(outcome, shared);
    }

    #[inline(never)]
    pub fn exit_slowly(&mut self, outcome: Outcome, shared: &mut Shared) {
        let Some(&Frame { node, kind, since, .. }) = self.frames.last() else { return };
        self.flush_untimed(shared);
        if node.treatment == Treatment::Paused {
            return self.exit_paused(shared);
        }
        let (ticks, totals) = (self.time - since, &mut self.tree.paths[node.path as usize]);
        let is_usual = match node.treatment {
            Treatment::Local => outcome == Outcome::Returned,
            Treatment::Poll => outcome == Outcome::Empty,
            Treatment::Plain | Treatment::Own | Treatment::Paused => false,
        };
        let takes = |ns: u64| ticks as i64 as f64 >= ns as f64 * shared.ticks_per_ns;
        let is_long = takes(LONG_CALL_NS);
        if is_usual && kind == Kind::Call && !takes(OUTLIER_NS) {
            totals.add_sample(ticks, shared);
        }
        let is_outermost_call = totals.is_outermost_call;
        // A long poll stays a call of its own, where it can be seen.
        let is_folded = self.top_is_held && is_usual && !is_long;
        self.count_callers(is_folded, shared);
        if is_folded {
            self.fold_poll(node, since, shared);
        } else {
            if node.treatment == Treatment::Local
                && !is_long
                && let (count @ 1.., untimed) = self.tree.paths[node.path as usize].take_untimed()
            {
                let event = Event::Polls { count: count + 1, ticks: untimed.saturating_add(ticks) };
                self.push_event(event, shared);
            } else if self.top_is_held && is_usual {
                self.write(Event::Polls { count: 1, ticks }, shared);
            }
            self.push_event(Event::Exit { outcome }, shared);
        }
        let Some(frame) = self.frames.pop() else { return };
        if is_outermost_call && !is_folded {
            self.store_long_calls(&frame, outcome, &mut shared.timeline);
        }
        self.ranges.open -= usize::from(kind.is_range());
        let caller = self.innermost_path();
        add_time(&mut self.tree.paths, node, caller, ticks);
        self.update_is_simple();
    }

    /// Settles the innermost call's operations, and ends it.
    pub fn close(&mut self, outcome: Outcome, scope: &mut Scope) {
        if self.frames.last().is_some_and(|top| top.has_operations) {
            scope.operations.settle(self, outcome, scope.shared);
        }
        self.exit(outcome, scope.shared);
    }

    /// For a thread that has ended.
    pub fn close_all(&mut self, scope: &mut Scope) {
        while !self.frames.is_empty() {
            self.close(Outcome::Unfinished, scope);
        }
        self.release_polls(scope.shared);
        self.flush_untimed(scope.shared);
    }

    /// Puts an event of the innermost call on the timeline.
    pub fn write(&mut self, event: Event, shared: &mut Shared) {
        if !self.is_paused() {
            self.keep(event);
            self.push_event(event, shared);
        }
    }

    /// The same for an operation, which goes among the long calls by [`Self::keep_operation`].
    pub fn write_operation(&mut self, event: Event, shared: &mut Shared) {
        if self.is_paused() {
            self.write_paused(event, shared);
        } else {
            if shared.timeline.skipped > 0 {
                self.release_polls(shared);
                shared.timeline.note_skipped(self.stored.id, self.time);
            }
            self.push_event(event, shared);
        }
    }

    #[inline(never)]
    fn push_event(&mut self, event: Event, shared: &mut Shared) {
        if self.top_is_held || self.polls.is_some() {
            self.release_polls(shared);
        }
        shared.timeline.push(self.stored.id, self.time, event);
    }

    /// Gives the innermost call its lock or file, which `event` names.
    pub fn work_on(&mut self, object: u64, event: Event, shared: &mut Shared) {
        if let Some(top) = self.frames.last_mut().filter(|top| top.has_object()) {
            top.extra = Some(object);
            self.write(event, shared);
        }
    }

    pub fn object(&self) -> Option<u64> {
        self.frames.last().filter(|top| top.has_object())?.extra
    }

    pub fn lose(&mut self, records: u64, shared: &mut Shared) {
        self.stored.lost_records = self.stored.lost_records.saturating_add(records);
        self.push_event(Event::Lost { records }, shared);
    }

    /// Adds a message to the innermost call's totals.
    #[inline(always)]
    pub fn count_message(&mut self, transfer: Transfer, peer: i32, bytes: u64) {
        if let Some(top) = self.frames.last().filter(|top| !top.is_paused()) {
            self.tree.count_message(top.node.path, transfer, peer, bytes);
            if transfer.is_payload() {
                let earlier =
                    if self.latest_bytes.0 == top.since { self.latest_bytes.1 } else { 0 };
                self.latest_bytes = (top.since, earlier.saturating_add(bytes));
            }
        }
    }

    pub fn forget_addresses(&mut self) {
        self.tree.forget_addresses();
    }

    /// Outermost first, each with its depth. They lack their operations.
    pub fn open_calls(&self) -> impl Iterator<Item = (usize, OpenCall)> {
        (1..).zip(&self.frames).filter(|(_, frame)| !frame.is_paused()).map(|(depth, frame)| {
            let (site, object) = (frame.node.site, frame.extra.filter(|_| frame.has_object()));
            (depth, OpenCall { site, since: frame.since, operations: Vec::new(), object })
        })
    }

    /// Whether the innermost call has yet to be put on the timeline.
    pub fn top_is_held(&self) -> bool {
        self.top_is_held
    }

    /// Its open calls and its activity are left to the caller.
    pub fn snapshot(&self, now: u64) -> schema::Thread {
        let (until, mut totals, mut caller) = (self.until(now), self.tree.paths.clone(), ROOT);
        for frame in self.frames.iter().filter(|frame| !frame.is_paused()) {
            add_time(&mut totals, frame.node, caller, until - frame.since);
            caller = frame.node.path;
        }
        if self.stored.untimed_calls > 0 {
            untimed::fit_estimates(&mut totals, until - self.stored.started);
        }
        schema::Thread { until, paths: self.tree.stored(totals), ..self.stored.clone() }
    }
}
