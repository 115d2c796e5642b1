//! A thread's state: its end of its rings, and a slot for each source.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::compiler_fence;

use rexec_record::clock::Clock;
use rexec_record::live::ring::{Draft, FillLevel, Producer};
use rexec_record::live::{self, Record, RecorderConfig, SealedCall, UntimedCall};
use rexec_record::sources::FunctionId;
use rexec_record::stored::schema::{Degradation, Origin};

use super::callers::CallerSchedule;
use super::connection::Connection;
use super::encoded::Encoded;
use super::metrics::Metrics;
use super::pacing::Pacer;
use super::slots::Slots;
use crate::sys::{ForkMark, Registers, alternate_stack};
use crate::unwind::Cursor;

/// Records that are to be published together, while the main ring is reserved for them.
pub type Reservation = Draft<'static>;

const UNTIMED: u64 = u64::MAX;

/// All that a thread records with. It is aligned so that two threads share no cache line.
#[repr(align(128))]
pub struct ThreadState {
    main: Producer<'static>,
    /// While `main` is being written, a stack address of the call that does so. [`UNTIMED`] while
    /// its open word stands for a call in progress. Otherwise 0.
    pub(super) writer: Cell<u64>,
    /// A stamp needs nothing but the CPU's counter.
    pub is_plain: bool,
    pub has_metrics: bool,
    pub clock: Clock,
    pub mark: ForkMark,
    signal: Producer<'static>,
    writing_signal: Cell<bool>,
    pub connection: &'static Connection,
    /// The counters that follow the rings in shared memory.
    pub tally: live::HeapTally<'static>,
    /// Kept between calls so that they need not allocate.
    pub scratch: Cell<Vec<u64>>,
    /// The lowest and highest address that the thread's stack is known to cover.
    stack_bounds: Cell<(u64, u64)>,
    pub origin: Cell<Origin>,
    pub metrics: Metrics,
    pub slots: Slots,
    /// The frame of the untimed call in progress.
    untimed_frame: Cell<u64>,
    /// The untimed call in progress has had its `LateEnter`.
    is_entered_late: Cell<bool>,
    pub pacer: Pacer,
    pub(super) callers: CallerSchedule,
    /// Set after a wait that is recorded as such, so that it is not taken for blocked time too.
    pub has_waited: Cell<bool>,
}

// SAFETY: one thread at a time uses a state. It changes hands through the pool's lock once its
// thread is gone, or through `pthread_create`.
unsafe impl Sync for ThreadState {}

/// For the stubs that do in assembly what [`Self::stamp`] and [`Self::write`] do.
impl ThreadState {
    pub const MAIN_OFFSET: usize = std::mem::offset_of!(Self, main);
    pub const WRITER_OFFSET: usize = std::mem::offset_of!(Self, writer);
    pub const IS_PLAIN_OFFSET: usize = std::mem::offset_of!(Self, is_plain);
}

impl ThreadState {
    pub fn new(
        rings: live::ThreadRings<'static>,
        clock: Clock,
        config: &RecorderConfig,
        mark: ForkMark,
        connection: &'static Connection,
    ) -> Self {
        Self {
            main: Producer::new(rings.main),
            writer: Cell::new(0),
            is_plain: clock == Clock::Counter && config.metrics[0].is_none(),
            has_metrics: config.metrics[0].is_some(),
            clock,
            mark,
            signal: Producer::new(rings.signal),
            writing_signal: Cell::new(false),
            connection,
            tally: rings.heap,
            scratch: Cell::default(),
            stack_bounds: Cell::default(),
            origin: Cell::default(),
            metrics: Metrics::default(),
            slots: Slots::new(),
            untimed_frame: Cell::new(0),
            is_entered_late: Cell::new(false),
            callers: CallerSchedule::default(),
            pacer: Pacer::new(clock, connection.control),
            has_waited: Cell::new(false),
        }
    }

    /// The start of a walk through the stack.
    ///
    /// # Safety
    /// This is the calling thread, and `registers` are those of a frame that stays on its stack.
    #[inline(always)]
    pub unsafe fn cursor<'a>(&self, registers: &'a mut Registers) -> Cursor<'a> {
        let (lowest, highest) = self.stack_bounds.get();
        // SAFETY: as the caller promises, and as that of `reset` has.
        unsafe { Cursor::new(registers, lowest..highest) }
    }

    /// The time of a call's entry or exit. Any metrics are read first.
    #[inline(always)]
    pub fn stamp(&self) -> u64 {
        if self.is_plain { Clock::Counter.now() } else { self.stamp_slowly() }
    }

    #[inline(never)]
    fn stamp_slowly(&self) -> u64 {
        self.metrics.read(|record| self.write_now(record));
        self.clock.now()
    }

    /// Writes a `record!`. `frame` is a stack address of the call that is being recorded.
    #[inline(always)]
    pub fn write<const N: usize>(&self, time: u64, frame: u64, record: Encoded<N>) {
        if !self.try_write(frame, &record.at(time)) {
            self.write_slowly(frame, &record.at(time));
        }
    }

    /// Like [`Self::write`] for any record, but out of line.
    #[inline(never)]
    pub fn write_record(&self, time: u64, frame: u64, record: Record) {
        if !self.try_write(frame, &record.encode(time)) {
            self.write_slowly(frame, &encode(record, time));
        }
    }

    /// For a record that is an entry or an exit of some kind, and so has its metrics read.
    #[inline(always)]
    pub fn write_stamped(&self, record: Record) {
        self.write_record(self.stamp(), &raw const record as u64, record);
    }

    #[inline(always)]
    fn try_write(&self, frame: u64, words: &[u64]) -> bool {
        if self.writer.get() != 0 {
            return false;
        }
        self.set_writer(frame);
        let is_written = self.main.try_push_straight(words);
        self.set_writer(0);
        is_written
    }

    /// Keeps signal handlers away until [`Self::publish`]. `None` if this is such a handler.
    #[inline(always)]
    pub fn reserve(&self, frame: u64) -> Option<Reservation> {
        if self.writer.get() != 0 {
            return None;
        }
        self.set_writer(frame);
        Some(self.main.draft())
    }

    /// Publishes the records so far, and keeps the ring reserved.
    #[inline(always)]
    pub fn publish_so_far(&self, reservation: Reservation) {
        self.main.publish(reservation);
    }

    #[inline(always)]
    pub fn publish(&self, reservation: Reservation) {
        self.publish_so_far(reservation);
        self.set_writer(0);
    }

    pub fn position(&self, reservation: Reservation) -> u64 {
        self.main.position(reservation)
    }

    /// The call's records reach from `first` to the end of `reservation`.
    #[inline(always)]
    pub fn seal(&self, function: FunctionId, first: u64, reservation: Reservation) {
        self.main.amend(first, SealedCall::seal(function, self.position(reservation) - first));
    }

    /// Begins a call that is only to be counted. False if it has to be timed.
    #[inline(always)]
    pub fn try_begin_untimed(&self, call: UntimedCall, frame: u64) -> bool {
        if self.writer.get() != 0 {
            return false;
        }
        self.set_writer(frame);
        self.untimed_frame.set(frame);
        let is_open = self.main.try_open(call.0);
        self.set_writer(if is_open { UNTIMED } else { 0 });
        is_open
    }

    /// Counts that call, which has returned. If this fails, [`Self::end_untimed_late`] is due.
    #[inline(always)]
    pub fn try_end_untimed(&self, frame: u64) -> bool {
        if self.writer.get() != UNTIMED {
            return false;
        }
        self.set_writer(frame);
        // This also catches a signal handler that has entered the call since the first look.
        if self.pacer.has_ticked() {
            return false;
        }
        self.main.publish_open();
        self.set_writer(0);
        true
    }

    /// Writes the entry of an untimed call that has returned, so that it can end like a timed one.
    #[inline(never)]
    pub fn end_untimed_late(&self, call: UntimedCall, frame: u64) {
        let was_open = [UNTIMED, frame].contains(&self.writer.get());
        self.set_writer(frame);
        if was_open && !self.is_entered_late.get() {
            self.enter_late(call, frame);
        }
        self.is_entered_late.set(false);
        self.set_writer(0);
    }

    /// Writes an untimed call's entry, with an estimated time. The caller has reserved `main`.
    fn enter_late(&self, call: UntimedCall, frame: u64) {
        let now = self.clock.now();
        let since = self.pacer.estimate_start(call.index(), now);
        self.push_or_lose(&record!(LateEnter { call, frame, since }).at(now));
    }

    /// Writes the entry of any untimed call in progress, because the call at `frame` is inside it.
    pub fn enter_untimed_call(&self, frame: u64) {
        if self.writer.get() == UNTIMED {
            self.write_slowly(frame, &[]);
        }
    }

    /// The untimed call that a signal has interrupted.
    pub fn untimed_call(&self) -> Option<UntimedCall> {
        if self.writer.get() == UNTIMED { UntimedCall::of(self.main.open_word()) } else { None }
    }

    /// For the end of a call that was timed from its start.
    pub fn forget_late_entry(&self) {
        self.is_entered_late.set(false);
    }

    /// For a record that belongs to no call.
    pub fn write_now(&self, record: Record) {
        self.write_record(self.clock.now(), &raw const record as u64, record);
    }

    /// Records that something cannot be recorded as was asked.
    pub fn degrade(&self, degradation: Degradation) {
        self.write_now(Record::Degraded { degradation });
    }

    /// Keeps this thread's signal handlers away from `main`, or lets them back.
    #[inline(always)]
    fn set_writer(&self, frame: u64) {
        compiler_fence(SeqCst);
        self.writer.set(frame);
        compiler_fence(SeqCst);
    }

    #[cold]
    #[inline(never)]
    pub fn write_slowly(&self, frame: u64, words: &[u64]) {
        let writer = self.writer.get();
        let is_on_an_alternate_stack = || alternate_stack().ss_flags & libc::SS_ONSTACK != 0;
        // A signal handler's frame is below the write that it interrupted. If this frame is not, a
        // handler has left that write by `longjmp`, and `main` is free.
        if ![0, UNTIMED].contains(&writer) && (frame < writer || is_on_an_alternate_stack()) {
            if !self.try_write_in_signal(words) {
                self.signal.count_lost();
            }
            return;
        }
        self.set_writer(frame);
        // The record belongs inside the untimed call, so that call's entry comes first, unless a
        // signal handler has just written it.
        if writer == UNTIMED && !self.is_entered_late.replace(true) {
            if let Some(call) = UntimedCall::of(self.main.open_word()) {
                self.enter_late(call, self.untimed_frame.get());
            }
            self.pacer.revoke();
        }
        self.push_or_lose(words);
        self.set_writer(0);
    }

    fn push_or_lose(&self, words: &[u64]) {
        if !self.push(&self.main, words, || self.drain()) {
            self.main.count_lost();
        }
    }

    /// Waits until the collector has read the rings. The stall is recorded, so that the program is
    /// not blamed for it.
    pub fn drain(&self) -> bool {
        let since = self.clock.now();
        let drained = self.connection.drain();
        self.has_waited.set(true);
        let now = self.clock.now();
        // `main` may be in the middle of a write.
        self.try_write_in_signal(&record!(Stalled { ticks: now.saturating_sub(since) }).at(now));
        drained
    }

    /// Does `work`, which waits for the collector, so that the program is not blamed for the time.
    pub fn stall<R>(&self, work: impl FnOnce() -> R) -> R {
        let (since, result) = (self.clock.now(), work());
        self.has_waited.set(true);
        self.write_now(Record::Stalled { ticks: self.clock.now().saturating_sub(since) });
        result
    }

    /// Writes to the ring for signal handlers. False if it is full, or if this interrupts such a
    /// write.
    pub fn write_in_signal(&self, time: u64, record: Record) -> bool {
        self.try_write_in_signal(&encode(record, time))
    }

    fn try_write_in_signal(&self, words: &[u64]) -> bool {
        if self.writing_signal.replace(true) {
            return false;
        }
        compiler_fence(SeqCst);
        let written = self.push(&self.signal, words, || false);
        compiler_fence(SeqCst);
        self.writing_signal.set(false);
        written
    }

    /// When `ring` is full, `wait` returns whether to try again.
    fn push(&self, ring: &Producer, words: &[u64], wait: impl Fn() -> bool) -> bool {
        while !ring.try_push(words) {
            match ring.make_room(words.len()) {
                FillLevel::Plenty => {}
                FillLevel::Filling => _ = self.connection.control.ring_doorbell(),
                FillLevel::Full => {
                    ring.republish();
                    if !wait() {
                        return false;
                    }
                }
            }
        }
        true
    }

    /// Prepares for a new thread. The last one may have left a write unfinished.
    ///
    /// # Safety
    /// All of `stack` belongs to the new thread's stack.
    pub(super) unsafe fn reset(&self, origin: Origin, stack: Range<u64>) {
        self.origin.set(origin);
        self.stack_bounds.set((stack.start, stack.end));
        self.writer.set(0);
        self.writing_signal.set(false);
        self.is_entered_late.set(false);
        self.pacer.reset();
    }
}

#[inline(never)]
fn encode(record: Record, time: u64) -> impl std::ops::Deref<Target = [u64]> {
    record.encode(time)
}
