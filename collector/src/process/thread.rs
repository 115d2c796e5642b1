//! One thread's state in each layer, and the way of each record to its handler.

use rexec_record::live::ring::Consumer;
use rexec_record::live::{CallRecord, Grouped, Record, SampleRecord, UntimedCall};
use rexec_record::sources::FunctionId;
use rexec_record::stored::schema::{self, LastSample, OpenCall, Outcome, Tally};
use rexec_record::stored::timeline::Event;

use super::activity::ActivityTracker;
use crate::calls::{CallStack, Coroutines, Node, Scope};
use crate::definitions::Addresses;
use crate::shared::Shared;
use crate::sources::annotations::Annotations;
use crate::sources::gpu::Gpu;
use crate::sources::heap::{Heap, ThreadHeap};
use crate::sources::io::{Descriptors, FileUsages};
use crate::sources::mpi::{Handler, Mpi, MpiOperations, ThreadMpi};
use crate::sources::samples::{self, LastStack, Readings};
use crate::sources::text::Texts;
use crate::sources::{functions, openmp};

/// What the handlers keep for a whole process.
pub struct Sources {
    pub pid: u32,
    pub addresses: Addresses,
    pub mpi: Mpi,
    pub heap: Heap,
    pub descriptors: Descriptors,
    pub annotations: Annotations,
    pub suspended: Coroutines,
    pub gpu: Option<Box<Gpu>>,
}

pub struct Thread {
    pub calls: CallStack,
    pub mpi: ThreadMpi,
    pub heap: ThreadHeap,
    pub stack: LastStack,
    readings: Readings,
    texts: Texts,
    files: FileUsages,
    pub recent: ActivityTracker,
    /// The untimed call that the next sample has interrupted.
    within: Option<Node>,
    /// The next sample has fallen in the kernel.
    is_in_kernel: bool,
    /// The one that was in progress at the end of the last pass.
    pub untimed: Option<(UntimedCall, Node)>,
}

/// Those that a signal handler may stamp in the middle of another. They do not move the thread's time.
#[inline(always)]
fn may_interrupt(record: Record) -> bool {
    use Record::*;
    matches!(record.grouped(), Grouped::Sample(_))
        || matches!(record, Stalled { .. } | Degraded { .. })
        || matches!(record, Text { is_async: true, .. } | Script { is_async: true, .. })
}

impl Thread {
    pub fn new(stored: schema::Thread) -> Self {
        Self {
            calls: CallStack::new(stored),
            mpi: ThreadMpi::default(),
            heap: ThreadHeap::default(),
            stack: LastStack::default(),
            readings: Readings::default(),
            texts: Texts::default(),
            files: FileUsages::default(),
            recent: ActivityTracker::default(),
            within: None,
            is_in_kernel: false,
            untimed: None,
        }
    }

    #[inline(always)]
    pub(super) fn mpi<'a>(
        &'a mut self,
        sources: &'a mut Sources,
        shared: &'a mut Shared,
    ) -> Handler<'a> {
        Handler { mpi: &mut sources.mpi, own: &mut self.mpi, calls: &mut self.calls, shared }
    }

    /// For work that may end calls.
    pub fn in_scope(
        &mut self,
        sources: &mut Sources,
        shared: &mut Shared,
        work: impl FnOnce(&mut CallStack, &mut Scope),
    ) {
        let operations = &mut MpiOperations(&mut sources.mpi, &mut self.mpi);
        work(&mut self.calls, &mut Scope { addresses: &mut sources.addresses, operations, shared });
        if !self.calls.ranges.imbalances.is_empty() {
            sources.annotations.take_imbalances(&mut self.calls);
        }
    }

    #[inline(always)]
    pub(super) fn enter(
        &mut self,
        function: FunctionId,
        code: u64,
        frame: u64,
        sources: &mut Sources,
        shared: &mut Shared,
    ) {
        if self.calls.top_is_abandoned(frame) || sources.heap.every_allocation {
            let enter = move |calls: &mut CallStack, scope: &mut Scope| {
                calls.enter(function, code, frame, scope.addresses, scope.shared)
            };
            self.enter_slowly(frame, &enter, sources, shared);
        } else if !self.calls.enter(function, code, frame, &mut sources.addresses, shared) {
            self.lose(1, sources, shared);
        }
    }

    #[inline(always)]
    pub(super) fn exit(
        &mut self,
        outcome: Outcome,
        frame: u64,
        sources: &mut Sources,
        shared: &mut Shared,
    ) {
        match self.calls.frames().last() {
            Some(top)
                if top.address == frame
                    && !top.has_operations
                    && !sources.heap.every_allocation =>
            {
                self.calls.exit(outcome, shared);
                self.calls.end_popped(shared);
            }
            _ => self.exit_slowly(outcome, frame, sources, shared),
        }
    }

    #[inline(never)]
    fn enter_slowly(
        &mut self,
        frame: u64,
        enter: &dyn Fn(&mut CallStack, &mut Scope) -> bool,
        sources: &mut Sources,
        shared: &mut Shared,
    ) {
        sources.heap.settle_free(&mut self.calls, &mut self.heap);
        let mut has_entered = false;
        self.in_scope(sources, shared, |calls, scope| {
            while calls.top_is_abandoned(frame) {
                calls.close(Outcome::Unwound, scope);
            }
            has_entered = enter(calls, scope);
        });
        match has_entered {
            true => sources.heap.note_entry(&mut self.calls, &mut self.heap),
            false => self.lose(1, sources, shared),
        }
    }

    #[inline(never)]
    fn exit_slowly(
        &mut self,
        outcome: Outcome,
        frame: u64,
        sources: &mut Sources,
        shared: &mut Shared,
    ) {
        let Some(place) = self.calls.frames().iter().rposition(|it| it.address == frame) else {
            return;
        };
        let mut cuts = Vec::new();
        if place + 1 < self.calls.depth() {
            self.in_scope(sources, shared, |calls, scope| cuts = calls.cut_back_to(place, scope));
        }
        sources.heap.note_exit(&mut self.calls, &mut self.heap);
        self.in_scope(sources, shared, |calls, scope| {
            calls.close(outcome, scope);
            calls.resume(cuts, scope.shared);
        });
    }

    /// Takes the next record, unless it makes no sense or concerns the whole process.
    #[inline(never)]
    pub fn take(
        &mut self,
        time: u64,
        ring: &mut Consumer,
        sources: &mut Sources,
        shared: &mut Shared,
    ) -> bool {
        let mut rest = *ring;
        let is_taken = Record::take(&mut rest).is_some_and(
            #[inline(always)]
            |record| self.apply(time, record, sources, shared),
        );
        if is_taken {
            ring.advance(ring.available() - rest.available());
        }
        is_taken
    }

    #[inline(always)]
    fn apply(
        &mut self,
        time: u64,
        record: Record,
        sources: &mut Sources,
        shared: &mut Shared,
    ) -> bool {
        if !may_interrupt(record) && !matches!(record, Record::LateEnter { .. }) {
            self.calls.advance_to(time);
        }
        let calls = &mut self.calls;
        match record.grouped() {
            Grouped::Process(_) => return false,
            Grouped::Call(record) => self.apply_to_calls(time, record, sources, shared),
            Grouped::Sample(record) => self.apply_to_samples(time, record, sources, shared),
            Grouped::Text(record) => self.texts.apply(record, &mut shared.definitions),
            Grouped::Heap(record) => sources.heap.apply(calls, &mut self.heap, record, shared),
            Grouped::Io(record) => {
                sources.descriptors.apply(calls, &mut self.files, &mut self.texts, record, shared)
            }
            Grouped::Function(record) => self
                .in_scope(sources, shared, |calls, scope| functions::apply(calls, record, scope)),
            Grouped::OpenMp(record) => {
                self.in_scope(sources, shared, |calls, scope| openmp::apply(calls, record, scope))
            }
            Grouped::Annotation(record) => {
                let operations = &mut MpiOperations(&mut sources.mpi, &mut self.mpi);
                let scope = &mut Scope { addresses: &mut sources.addresses, operations, shared };
                sources.annotations.apply(calls, &mut self.texts, record, scope)
            }
            Grouped::Gpu(record) => sources
                .gpu
                .get_or_insert_with(|| Gpu::new(sources.pid))
                .apply(calls, record, shared),
            Grouped::Mpi(record) => self.mpi(sources, shared).apply(record),
            Grouped::Persistent(record) => self.mpi(sources, shared).define_persistent(record),
            Grouped::Communicator(record) => self.mpi(sources, shared).define_communicator(record),
            Grouped::Class(record) => sources.mpi.classes.apply(calls, record),
        }
        true
    }

    #[inline(always)]
    fn apply_to_calls(
        &mut self,
        time: u64,
        record: CallRecord,
        sources: &mut Sources,
        shared: &mut Shared,
    ) {
        use CallRecord::*;
        let calls = &mut self.calls;
        match record {
            Enter { function, code, frame } => self.enter(function, code, frame, sources, shared),
            Exit { outcome, frame } => self.exit(outcome, frame, sources, shared),
            LateEnter { call, frame, since } => {
                self.enter_late(call, frame, since.min(time), sources, shared);
                self.calls.advance_to(time);
            }
            ThreadEnd {} => calls.has_ended = true,
            Object { address } => calls.work_on(address, Event::Object { address }, shared),
            Holder { tid } => calls.write(Event::Holder { tid }, shared),
            Owner { tid } => self.recent.note_owner(tid, calls.time()),
            Callers { depth, due, limit } => {
                calls.note_callers(self.heap.stack.context(calls, depth, shared), due, limit)
            }
            Loading {} => sources.addresses.hold(&self.texts.take(false)),
            Degraded { degradation } => calls.degrade(degradation),
            Stalled { ticks } => shared.timeline.push(calls.id(), time, Event::Stall { ticks }),
            Reentered {} => calls.uncount(),
            Suspended { token } => {
                let mut frames = Vec::new();
                self.in_scope(sources, shared, |calls, scope| frames = calls.suspend(scope));
                sources.suspended.keep(token, frames);
            }
            Resumed { token } => {
                let frames = sources.suspended.take(token);
                self.in_scope(sources, shared, |calls, scope| {
                    calls.resume_coroutine(&frames, scope)
                });
            }
        }
    }

    fn apply_to_samples(
        &mut self,
        time: u64,
        record: SampleRecord,
        sources: &mut Sources,
        shared: &mut Shared,
    ) {
        use SampleRecord::*;
        let (calls, addresses) = (&mut self.calls, &mut sources.addresses);
        match record {
            Frames { is_synchronous, keep, a, b, c, d } => {
                addresses.advance_to(time, &mut shared.definitions);
                let stack = if is_synchronous { &mut self.heap.stack } else { &mut self.stack };
                stack.extend(keep, [a, b, c, d], addresses, shared);
            }
            Sample { .. } | InKernel {} | Blocked { .. } if calls.is_paused() => {}
            Within { call } => self.within = calls.node_of(call, addresses, shared),
            Sample { depth, periods, ns } => self.sample(time, depth, periods, ns, shared),
            InKernel {} => self.is_in_kernel = true,
            Blocked { depth, function, blocker, ns } => {
                let mut context = self.stack.context(calls, depth, shared);
                if function != 0 {
                    let Shared { definitions, stacks, .. } = shared;
                    context.frame =
                        addresses.frame(Some(context.frame), function, definitions, stacks);
                }
                samples::add_blocked(context, time, blocker, ns, shared);
            }
            Calibrated { ticks } => {
                let site = calls.open_sites().next_back();
                if site.is_none_or(|it| !shared.definitions.sites[it as usize].category().is_call())
                {
                    calls
                        .stored
                        .calibration
                        .get_or_insert_default()
                        .add(Tally { count: 1, amount: ticks });
                }
            }
            Reading { metric, value } => self.readings.add(calls, metric as usize, value),
        }
    }

    fn enter_late(
        &mut self,
        call: UntimedCall,
        frame: u64,
        since: u64,
        sources: &mut Sources,
        shared: &mut Shared,
    ) {
        let enter =
            |calls: &mut CallStack, scope: &mut Scope| calls.enter_late(call, frame, since, scope);
        self.enter_slowly(frame, &enter, sources, shared);
    }

    fn sample(&mut self, time: u64, depth: u32, periods: u64, ns: u64, shared: &mut Shared) {
        let (mut context, within) =
            (self.stack.context(&self.calls, depth, shared), self.within.take());
        context.path = within.map(|node| node.path).or(context.path);
        let site = within.map(|node| node.site).or(self.calls.open_sites().next_back());
        let site = site.map(|site| &shared.definitions.sites[site as usize]);
        self.recent.note_sample(&self.calls, site, LastSample { frame: context.frame, time }, ns);
        if std::mem::take(&mut self.is_in_kernel) {
            shared
                .stacks
                .in_kernel
                .entry(context)
                .or_default()
                .add(Tally { count: periods, amount: ns });
        }
        samples::add_sample(context, time, periods, ns, shared);
    }

    #[cold]
    #[inline(never)]
    pub fn lose(&mut self, records: u64, sources: &mut Sources, shared: &mut Shared) {
        sources.mpi.lossy = true;
        self.calls.lose(records, shared);
    }

    pub fn open_calls(&self, mpi: &Mpi) -> Vec<OpenCall> {
        mpi.open_calls(&self.calls, &self.mpi)
    }

    pub fn snapshot(&self, now: u64, mpi: &Mpi) -> schema::Thread {
        let mut open = self.open_calls(mpi);
        let since = self.calls.time();
        open.extend(self.untimed.map(|(_, node)| OpenCall {
            site: node.site,
            since,
            ..OpenCall::default()
        }));
        let activity = self.recent.activity(&self.calls, self.mpi.may_await_more());
        schema::Thread { open, activity, ..self.calls.snapshot(now) }
    }

    /// `time` is the thread's end, unless it has told of an earlier one.
    pub fn retire(
        mut self,
        time: u64,
        sources: &mut Sources,
        shared: &mut Shared,
    ) -> schema::Thread {
        if let Some((call, _)) = self.untimed.take() {
            self.enter_late(call, 0, 0, sources, shared);
        }
        sources.heap.settle_free(&mut self.calls, &mut self.heap);
        let (progress, sites) = (sources.mpi.progress(&shared.timeline), &shared.definitions.sites);
        self.recent.update_activity(&self.calls, progress, sites, true);
        self.calls.advance_to(self.calls.until(time));
        let open = self.open_calls(&sources.mpi);
        let activity = self.recent.activity(&self.calls, self.mpi.may_await_more());
        self.in_scope(sources, shared, CallStack::close_all);
        schema::Thread { open, activity, ..self.calls.snapshot(time) }
    }
}
