//! Choosing which of a thread's local calls and polls to time.
//!
//! All are timed while they are few. A function that is called densely earns *credit*: a number of
//! its next calls that are only counted. That number is random, so the calls that are timed are a
//! fair sample, from which the collector estimates the others.
//!
//! No long call is missed. Each untimed call reads the [`CoarseClock`] before and after, and is
//! timed after all if that clock has moved. And after a long call, all calls of its function are
//! timed for a while, which catches similar ones that are shorter than a scheduler tick.

use std::cell::Cell;

use rexec_record::clock::Clock;
use rexec_record::live::{ControlBlock, LONG_CALL_NS, OUTLIER_NS};
use rexec_record::sources::UNTIMED_FUNCTIONS;

use crate::sys::{CoarseClock, leak};

const FUNCTION_COUNT: usize = UNTIMED_FUNCTIONS.len();
/// Timing one call in each interval of this length costs well under 1%.
const AFFORDABLE_SPACING_NS: u64 = 8_000;
/// One call of credit is earned by this many calls beyond the affordable ones.
const CALLS_PER_CREDIT: u64 = 32;
const MAX_CREDIT: u64 = u8::MAX as u64;
/// After a long call, all calls are timed for this many times its length. Long calls that are
/// missed can then take only the inverse of this as a share of the thread's time.
const HOLD_FACTOR: u64 = 64;
const MAX_HOLD_NS: u64 = 250_000_000;
/// A value that the coarse clock never has.
const STALE: u64 = u64::MAX;

/// One function's recent calls. Times are ticks.
#[derive(Clone, Copy, Default)]
struct Pace {
    /// The end of the last call that was timed.
    last_end: u64,
    /// The usual time from one call to the next.
    period: u64,
    /// The time by which the calls are ahead of the affordable spacing.
    excess: u64,
    timed_until: u64,
    /// What a poll that finds something usually takes.
    finding_ticks: u64,
    granted: u8,
}

/// How a call that has an end time got its start time.
#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    Read(u64),
    Estimated,
}

/// One thread's credit and history for each function that need not be timed.
pub struct Pacer {
    clock: Clock,
    control: &'static ControlBlock,
    credits: [Cell<u8>; 1 << u8::BITS],
    coarse: Cell<CoarseClock>,
    /// The coarse clock's reading when the present credits were given.
    seen: Cell<u64>,
    /// It gets its memory at first use.
    paces: Cell<&'static [Cell<Pace>]>,
    random: Cell<u64>,
    /// The collector's progress at the last timed call.
    progress: Cell<u32>,
}

impl Pacer {
    pub fn new(clock: Clock, control: &'static ControlBlock) -> Self {
        Self {
            clock,
            control,
            credits: [const { Cell::new(0) }; _],
            coarse: Cell::new(CoarseClock::stopped()),
            seen: Cell::new(STALE),
            paces: Cell::default(),
            random: Cell::new(1),
            progress: Cell::new(0),
        }
    }

    /// `index` is the function's place among the [`UNTIMED_FUNCTIONS`].
    #[inline(always)]
    pub fn has_credit(&self, index: u8) -> bool {
        self.credits[usize::from(index)].get() > 0 && !self.has_ticked()
    }

    #[inline(always)]
    pub fn spend(&self, index: u8) {
        self.credits[usize::from(index)].update(|credit| credit.wrapping_sub(1));
    }

    pub fn has_ticked(&self) -> bool {
        self.coarse.get().reading() != self.seen.get()
    }

    /// Makes the next call a timed one, and the present one too.
    pub fn revoke(&self) {
        self.seen.set(STALE);
    }

    fn pace(&self, index: u8) -> Option<&Cell<Pace>> {
        if self.paces.get().is_empty() {
            self.paces.set(leak(FUNCTION_COUNT, std::iter::repeat(Cell::default()))?);
        }
        self.paces.get().get(usize::from(index))
    }

    /// How many calls were untimed since the function's last timed one, including the present one.
    fn untimed_calls(&self, index: u8, pace: &Pace) -> u64 {
        pace.granted.saturating_sub(self.credits[usize::from(index)].get()).into()
    }

    /// When the untimed call that is in progress began.
    pub fn estimate_start(&self, index: u8, now: u64) -> u64 {
        let Some(cell) = self.paces.get().get(usize::from(index)) else { return now };
        let mut pace = cell.get();
        let expected = (pace.last_end + self.untimed_calls(index, &pace) * pace.period).min(now);
        // Unless the clock has moved during the call, the program may have used the time itself.
        if !self.has_ticked() {
            return now.saturating_sub(pace.finding_ticks);
        }
        if self.control.progress() == self.progress.get() {
            pace.hold_if_long(now - expected, now, true, self.clock);
            cell.set(pace);
        }
        expected
    }

    /// Takes note of a call whose end was timed, and gives credit for the next ones.
    #[inline(never)]
    pub fn note(&self, index: u8, start: Start, end: u64, has_found: bool) {
        let (clock, progress) = (self.clock, self.control.progress());
        let Some(cell) = self.pace(index) else { return };
        let mut pace = cell.get();
        let calls =
            (self.untimed_calls(index, &pace) + u64::from(start != Start::Estimated)).max(1);
        let elapsed = end.saturating_sub(std::mem::replace(&mut pace.last_end, end));
        let spacing = clock.ticks_in(AFFORDABLE_SPACING_NS);
        let step = CALLS_PER_CREDIT * spacing;
        pace.excess =
            (pace.excess + calls * spacing).saturating_sub(elapsed).min(MAX_CREDIT * step);
        // A call that the collector has interrupted says nothing about others.
        if let (Start::Read(start), true) = (start, self.progress.replace(progress) == progress) {
            let ticks = end.saturating_sub(start);
            if !pace.hold_if_long(ticks, end, self.has_ticked(), clock) && has_found {
                pace.finding_ticks = (3 * pace.finding_ticks + ticks) / 4;
            }
        }
        pace.granted = 0;
        if pace.excess >= step && self.watch_coarse_clock() && end >= pace.timed_until {
            // Stretches without such calls say little about the next few.
            pace.period = (3 * pace.period + (elapsed / calls).min(spacing)) / 4;
            pace.granted = self.random_below(pace.excess / step + 1) as u8;
        }
        self.credits[usize::from(index)].set(pace.granted);
        cell.set(pace);
    }

    /// Returns whether there is a coarse clock. Credit from before its last move is cancelled, so
    /// that an untimed call always starts within one scheduler tick of a timed one.
    fn watch_coarse_clock(&self) -> bool {
        if self.has_ticked() {
            let Some(coarse) = CoarseClock::find() else { return false };
            for (credit, cell) in self.credits.iter().zip(self.paces.get()) {
                if let left @ 1.. = credit.take() {
                    cell.update(|it| Pace { granted: it.granted.saturating_sub(left), ..it });
                }
            }
            self.coarse.set(coarse);
            self.seen.set(coarse.reading());
        }
        true
    }

    fn random_below(&self, bound: u64) -> u64 {
        self.random.update(|it| it.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1));
        ((self.random.get() >> 32) * bound) >> 32
    }

    /// For a new thread.
    pub fn reset(&self) {
        self.revoke();
        self.credits.iter().for_each(|credit| credit.set(0));
        self.paces.get().iter().for_each(|pace| pace.set(Pace::default()));
    }
}

impl Pace {
    fn hold_if_long(&mut self, ticks: u64, now: u64, has_ticked: bool, clock: Clock) -> bool {
        let is_long = ticks >= clock.ticks_in(if has_ticked { LONG_CALL_NS } else { OUTLIER_NS });
        if is_long {
            let hold = ticks.saturating_mul(HOLD_FACTOR).min(clock.ticks_in(MAX_HOLD_NS));
            self.timed_until = self.timed_until.max(now + hold);
        }
        is_long
    }
}
