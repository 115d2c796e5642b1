//! The innermost loops: known calls that follow each other within microseconds.
//!
//! They call nothing, so that their state stays in registers. Whatever is unusual ends them, and
//! is left to [`Thread::follow`].

use rexec_record::live::{Record, TIME_MASK};
use rexec_record::stored::timeline::{Batch, SHORT_STEP};

use super::{Fresh, Known, Repeats, Thread};
use crate::drain::Turn;
use crate::mpi::Handover;
use crate::timeline::Timeline;
use crate::wide::{Registers, with_wide_registers};

#[derive(Clone, Copy, PartialEq)]
pub enum Sprint {
    Plain,
    Activates,
    Takes,
    Polls,
    Never,
}

impl Sprint {
    pub fn of(has_phrase: bool, handover: Option<Handover>, operations: u64) -> Self {
        match (has_phrase, handover) {
            (true, None) => Self::Plain,
            (true, Some(Handover::Activate { .. })) => Self::Activates,
            (true, Some(Handover::Take { .. })) => Self::Takes,
            (false, None) if operations == 0 => Self::Polls,
            (false, _) => Self::Never,
        }
    }
}

/// From `time` to the start of the call in `words`, and on to its end. `None` unless both are short.
#[inline(always)]
fn steps(time: u64, words: &[u64], exit: usize) -> Option<[u64; 2]> {
    let (start, end) = (Record::time_in(words[0]), Record::time_in(*words.get(exit)?));
    let steps = [start.wrapping_sub(time & TIME_MASK), end.wrapping_sub(start)];
    (steps[0] | steps[1] < SHORT_STEP).then_some(steps)
}

/// The index of no call.
const NONE: usize = usize::MAX;

#[derive(Clone, Copy)]
struct Position<'a> {
    rest: &'a [u64],
    /// Of the call that is expected, and of the one before.
    index: usize,
    latest: usize,
    time: u64,
    operation: u64,
    /// The call whose request is [`Fresh`].
    fresh: usize,
}

#[inline(always)]
fn run<'a, 'room>(
    all: &mut [Known],
    mut at: Position<'a>,
    mut batch: Batch<'room>,
    turn: Turn,
    registers: Registers,
) -> (Position<'a>, Batch<'room>) {
    let mut fresh_operation = all.get(at.fresh).map_or(0, |fresh| fresh.passed.0);
    while let (Some(words), Some(known)) = (at.rest.first_chunk(), all.get_mut(at.index))
        && let Some(phrase) = &known.phrase
        && let Some(steps) = steps(at.time, words, known.shape.exit)
        && batch.has_room()
    {
        let end = at.time + steps[0] + steps[1];
        if (end > turn.until && !(known.is_private && end <= turn.private_until))
            || !known.shape.starts(words, registers)
        {
            break;
        }
        match known.sprint {
            Sprint::Plain => {}
            Sprint::Activates if at.fresh == NONE => {
                (at.fresh, fresh_operation) = (at.index, at.operation);
                known.passed = (at.operation, end);
            }
            Sprint::Takes
                if at.fresh != NONE
                    && known.partner == (at.fresh, at.operation - fresh_operation) =>
            {
                at.fresh = NONE
            }
            _ => break,
        }
        batch.push(steps, phrase);
        (known.calls, known.ticks) = (known.calls + 1, known.ticks + steps[1]);
        (at.time, at.operation) = (end, at.operation + known.operations);
        at.rest = &at.rest[known.shape.length..];
        (at.latest, at.index) = (at.index, known.next);
    }
    (at, batch)
}

impl Thread {
    /// Returns the words that are left, and the call that is expected in them.
    #[inline(always)]
    pub(super) fn sprint<'a>(
        &mut self,
        repeats: &mut Repeats,
        index: usize,
        rest: &'a [u64],
        turn: Turn,
        waiting: &mut Option<Fresh>,
        timeline: &mut Timeline,
    ) -> (&'a [u64], usize) {
        // Calls that are further apart are too few to matter, and their thread needs no room.
        let expected = &repeats.known[index];
        if rest.is_empty() || steps(self.time, rest, expected.shape.exit).is_none() {
            return (rest, index);
        }
        let batch = Batch::new(repeats.room.get_or_insert_default());
        if let Some(Fresh { call, first_operation, since }) = *waiting {
            repeats.known[call].passed = (first_operation, since);
        }
        let from = Position {
            rest,
            index,
            latest: NONE,
            time: self.time,
            operation: timeline.next_operation(),
            fresh: waiting.map_or(NONE, |fresh| fresh.call),
        };
        let all = &mut repeats.known[..];
        let (to, batch) = with_wide_registers(
            #[inline(always)]
            |registers| run(all, from, batch, turn, registers),
        );
        if to.latest != NONE {
            timeline.push_batch(
                self.id(),
                [from.time, to.time],
                batch,
                to.operation - from.operation,
            );
            (self.time, repeats.latest) = (to.time, to.latest);
            *waiting = repeats.known.get(to.fresh).map(|&Known { passed, .. }| Fresh {
                call: to.fresh,
                first_operation: passed.0,
                since: passed.1,
            });
        }
        (to.rest, to.index)
    }

    /// For more of the poll that has just been folded. Returns the words that are left.
    #[inline(always)]
    pub(super) fn sprint_over_polls<'a>(
        &mut self,
        known: &mut Known,
        mut rest: &'a [u64],
        turn: Turn,
        timeline: &Timeline,
        registers: Registers,
    ) -> &'a [u64] {
        let (shape, longest_gap) = (&known.shape, timeline.poll_gap_ticks());
        let until = if known.is_private { turn.private_until } else { turn.until };
        let (mut time, mut count, mut ticks) = (self.time, 0, 0);
        while let Some(words) = rest.first_chunk()
            && let Some([gap, length]) = steps(time, words, shape.exit)
            && gap <= longest_gap
            && time + gap + length <= until
            && shape.starts(words, registers)
        {
            (time, count, ticks) = (time + gap + length, count + 1, ticks + length);
            rest = rest.get(shape.length..).unwrap_or_default();
        }
        (self.time, known.calls, known.ticks) = (time, known.calls + count, known.ticks + ticks);
        self.fold_more_polls(known.node.site, count, ticks);
        rest
    }
}
