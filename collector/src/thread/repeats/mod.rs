//! The short cut for calls that a thread has made before, word for word.
//!
//! Programs iterate, so most calls differ from an earlier one only in their times. When a call is
//! seen again, it is read in the ordinary way while its effects are noted. From then on, comparing
//! its words is enough: the events are copied, and the totals are added up once a pass.

mod shape;
mod sprint;

use rexec_record::functions::FunctionId;
use rexec_record::live::Record;
use rexec_record::live::ring::Consumer;
use rexec_record::stored::schema::Transfer;
use rexec_record::stored::timeline::{Event, Phrase, Room};
use rustc_hash::FxHashMap;

use self::shape::{Shape, USUAL_WORDS};
use self::sprint::Sprint;
use super::Thread;
use crate::call_tree::{CallTree, Node, ROOT};
use crate::drain::{Turn, Window};
use crate::mpi::{Handover, Mpi, Tally};
use crate::timeline::Timeline;
use crate::wide::{Registers, with_wide_registers};

const MOST_CALLS: usize = 256;
/// A thread gets no short cuts before this many calls, so that short threads stay small.
pub const FIRST_REST: u32 = 64;
/// A failed search costs what a short cut saves. Once failures lead by this much, the thread
/// rests from searching for [`LONG_REST`] calls.
const MOST_CREDIT: usize = 3 * MOST_CALLS;
const LONG_REST: u32 = 16 << 10;
/// After this many failures of its handover, a call is learnt anew.
const MOST_MISSES: u32 = 16;

const NO_PARTNER: (usize, u64) = (usize::MAX, 0);

enum Stop {
    OtherCall,
    NotNow,
    Relearn,
}

pub enum Effect {
    Event(u64, Event),
    Message {
        transfer: Transfer,
        peer: i32,
        bytes: u64,
    },
    Tally(Tally),
    Handover(Handover),
    /// The call did something that depends on more than its words.
    Unrepeatable,
}

pub struct Lesson {
    shape: Shape,
    function: FunctionId,
    code: u64,
    frame: u64,
    first_operation: u64,
    effects: Vec<Effect>,
}

struct Known {
    shape: Shape,
    node: Node,
    /// `None` for a poll that finds nothing.
    phrase: Option<Phrase>,
    sprint: Sprint,
    operations: u64,
    /// It has nothing to do with messages, whose order among the threads matters.
    is_private: bool,
    /// As if the call's first operation had the number 0.
    handover: Option<Handover>,
    /// The effects that can wait.
    sums: Vec<Effect>,
    /// Not yet in the totals.
    calls: u64,
    ticks: u64,
    misses: u32,
    /// Its first operation and its end, when a sprint last passed it.
    passed: (u64, u64),
    /// The call that came after it last time, inside the same outer call.
    next: usize,
    /// The call whose request it took last time, and how many operations later.
    partner: (usize, u64),
}

pub struct Repeats {
    known: Vec<Known>,
    by_hash: FxHashMap<u64, usize>,
    /// Hashes of recent calls. One that never comes again is not worth learning.
    seen: [u32; 256],
    latest: usize,
    room: Option<Box<Room>>,
    credit: usize,
    generation: u64,
}

/// A request that is not in the process's table yet, as its wait may follow at once.
#[derive(Clone, Copy)]
struct Fresh {
    call: usize,
    first_operation: u64,
    since: u64,
}

impl Repeats {
    fn new(generation: u64) -> Box<Self> {
        let (known, by_hash) = Default::default();
        Box::new(Self {
            known,
            by_hash,
            seen: [0; _],
            latest: 0,
            room: None,
            credit: MOST_CREDIT,
            generation,
        })
    }

    /// Does a call's handover the long way. False if its request is not what it was.
    #[inline(always)]
    fn hand_over(&mut self, call: Fresh, start: u64, fresh: Option<Fresh>, mpi: &mut Mpi) -> bool {
        let shifted =
            |call: Fresh| self.known[call.call].handover.map(|it| it.shifted(call.first_operation));
        let (earlier, own) = (fresh.and_then(shifted), shifted(call));
        self.activate(fresh, mpi);
        if let (
            Some(fresh),
            Some(Handover::Activate { handle, operation }),
            Some(Handover::Take { handle: taken, operation: expected }),
        ) = (fresh, earlier, own)
            && (handle, operation) == (taken, expected)
        {
            self.known[call.call].partner =
                (fresh.call, call.first_operation - fresh.first_operation);
        }
        own.is_none_or(|handover| mpi.hand_over(handover, start, call.since))
    }

    #[inline(always)]
    fn activate(&self, fresh: Option<Fresh>, mpi: &mut Mpi) {
        if let Some(Fresh { call, first_operation, since }) = fresh
            && let Some(handover) = self.known[call].handover
        {
            mpi.hand_over(handover.shifted(first_operation), since, since);
        }
    }
}

impl Thread {
    fn outer(&self) -> (u32, u64) {
        self.stack.last().map_or((ROOT, 0), |frame| (frame.node.path, frame.address))
    }

    #[inline(always)]
    pub fn note_effect(&mut self, effect: Effect) {
        if let Some(lesson) = &mut self.lesson {
            lesson.effects.push(effect);
        }
    }

    /// Takes calls from the next `most` words of `ring`, while they are known and end in its turn.
    #[inline(always)]
    pub fn repeat(
        &mut self,
        ring: &mut Consumer,
        window: Window,
        turn: Turn,
        most: usize,
        mpi: &mut Mpi,
        timeline: &mut Timeline,
    ) {
        self.lesson = None;
        if self.rest > 0 {
            self.rest -= 1;
        } else if !self.top_is_held {
            self.search(ring, window, turn, most, mpi, timeline);
        }
    }

    #[inline(never)]
    fn search(
        &mut self,
        ring: &mut Consumer,
        window: Window,
        turn: Turn,
        most: usize,
        mpi: &mut Mpi,
        timeline: &mut Timeline,
    ) {
        if self.repeats.as_ref().is_some_and(|repeats| repeats.generation != mpi.generation()) {
            self.forget_repeats(mpi);
            self.rest = FIRST_REST;
            return;
        }
        let mut repeats = self.repeats.take().unwrap_or_else(|| Repeats::new(mpi.generation()));
        let (outer, enough) = (self.outer(), ring.available().saturating_sub(most));
        let latest = repeats.known.get(repeats.latest).filter(|latest| latest.shape.outer == outer);
        let mut guess = latest.map(|latest| latest.next);
        while ring.available() > enough {
            let Some(first) = guess.or_else(|| self.look_up(&mut repeats, *ring, timeline)) else {
                break;
            };
            let words = ring.straight();
            let words = &words[..words.len().min(most)];
            let (taken, stop) = with_wide_registers(
                #[inline(always)]
                |wide| self.follow(&mut repeats, first, words, window, turn, mpi, timeline, wide),
            );
            ring.advance(taken);
            repeats.credit = MOST_CREDIT.min(repeats.credit + taken / USUAL_WORDS.div_ceil(2));
            match stop {
                Stop::OtherCall if taken > 0 || guess.is_some() => guess = None,
                Stop::Relearn => {
                    self.begin_lesson(*ring, timeline);
                    break;
                }
                _ => break,
            }
        }
        repeats.credit = repeats.credit.saturating_sub(1);
        if repeats.credit == 0 {
            (repeats.credit, self.rest) = (MOST_CREDIT, LONG_REST);
        }
        self.repeats = Some(repeats);
    }

    /// Takes calls while each is the one that followed last time. Returns how many words they had.
    #[inline(always)]
    #[allow(clippy::too_many_arguments)]
    fn follow(
        &mut self,
        repeats: &mut Repeats,
        mut index: usize,
        all: &[u64],
        window: Window,
        turn: Turn,
        mpi: &mut Mpi,
        timeline: &mut Timeline,
        registers: Registers,
    ) -> (usize, Stop) {
        let (mut rest, mut fresh) = (all, None::<Fresh>);
        let stop = loop {
            let Some(words) = rest.first_chunk() else { break Stop::NotNow };
            let mut known = &mut repeats.known[index];
            if !known.shape.starts(words, registers) {
                break Stop::OtherCall;
            }
            let (start, end) = (window.time_in(words[0]), window.time_in(words[known.shape.exit]));
            let until = if known.is_private { turn.private_until } else { turn.until };
            if start < self.time || end < start || end > until {
                break Stop::NotNow;
            }
            if let Some(handover) = &known.handover {
                let call =
                    Fresh { call: index, first_operation: timeline.next_operation(), since: end };
                match (handover, fresh) {
                    (Handover::Activate { .. }, None) => fresh = Some(call),
                    (_, Some(Fresh { call: partner, first_operation, .. }))
                        if known.partner == (partner, call.first_operation - first_operation) =>
                    {
                        fresh = None
                    }
                    _ => {
                        let worked = repeats.hand_over(call, start, fresh.take(), mpi);
                        known = &mut repeats.known[index];
                        if !worked {
                            known.misses += 1;
                            repeats.latest = index;
                            break if known.misses.is_multiple_of(MOST_MISSES) {
                                Stop::Relearn
                            } else {
                                Stop::NotNow
                            };
                        }
                    }
                }
            }
            self.time = end;
            match &known.phrase {
                Some(phrase) => {
                    if self.polls.is_some() {
                        self.release_polls(timeline);
                    }
                    timeline.push_phrase(self.stored.id, start, end, phrase, known.operations);
                }
                None => self.fold_poll(known.node.site, start, timeline),
            }
            (known.calls, known.ticks) = (known.calls + 1, known.ticks + (end - start));
            rest = &rest[known.shape.length..];
            (repeats.latest, index) = (index, known.next);
            if index == repeats.latest && known.sprint == Sprint::Polls {
                rest = self.sprint_over_polls(known, rest, turn, timeline, registers);
            } else if self.polls.is_none() {
                (rest, index) = self.sprint(repeats, index, rest, turn, &mut fresh, timeline);
            }
        };
        repeats.activate(fresh, mpi);
        (all.len() - rest.len(), stop)
    }

    fn look_up(
        &mut self,
        repeats: &mut Repeats,
        ring: Consumer,
        timeline: &Timeline,
    ) -> Option<usize> {
        if ring.available() == 0 || !Record::is_enter(ring.peek(0)) {
            return None;
        }
        let (shape, _) = Shape::read(ring, self.outer())?;
        let Some(&index) = repeats.by_hash.get(&shape.hash) else {
            let (slot, mark) = (shape.hash as u8 as usize, (shape.hash >> 32) as u32);
            if std::mem::replace(&mut repeats.seen[slot], mark) == mark {
                self.begin_lesson(ring, timeline);
            }
            return None;
        };
        let is_sibling = |index: usize| repeats.known[index].shape.outer == shape.outer;
        let (found, follows) = (is_sibling(index), is_sibling(repeats.latest));
        if found && follows {
            repeats.known[repeats.latest].next = index;
        }
        found.then_some(index)
    }

    fn begin_lesson(&mut self, ring: Consumer, timeline: &Timeline) {
        if let Some((shape, Record::Enter { function, code, frame })) =
            Shape::read(ring, self.outer())
            && !self.top_is_abandoned(frame)
        {
            let first_operation = timeline.next_operation();
            self.lesson =
                Some(Lesson { shape, function, code, frame, first_operation, effects: Vec::new() });
        }
    }

    /// Another thread's records may come between this one's, and number operations of their own.
    pub fn abandon_lesson(&mut self) {
        self.lesson = None;
    }

    /// Follows the `Exit` at `frame`, of a call that began at `start`.
    #[inline(always)]
    pub fn finish_lesson(&mut self, frame: u64, start: u64, mpi: &mut Mpi, timeline: &Timeline) {
        if self.lesson.is_some() {
            self.learn(frame, start, mpi, timeline);
        }
    }

    #[cold]
    fn learn(&mut self, frame: u64, start: u64, mpi: &mut Mpi, timeline: &Timeline) -> Option<()> {
        let lesson =
            self.lesson.take().filter(|lesson| lesson.frame == frame && start < self.time)?;
        let Lesson { shape, function, code, first_operation, .. } = lesson;
        let node = self.tree.known(shape.outer.0, function, code).filter(|it| !it.is_moved)?;
        let (mut at_start, mut at_end) = (vec![Event::Enter { site: node.site }], Vec::new());
        let (mut handover, mut sums) = (None, Vec::new());
        for effect in lesson.effects {
            match effect {
                Effect::Event(_, Event::Enter { .. }) => {}
                Effect::Event(time, event) if time == start => at_start.push(event),
                Effect::Event(time, event) if time == self.time => at_end.push(event),
                Effect::Handover(only) if handover.is_none() => {
                    handover = Some(only.shifted(first_operation.wrapping_neg()))
                }
                Effect::Message { .. } | Effect::Tally(_) => sums.push(effect),
                _ => return None,
            }
        }
        // Only a folded poll ends without an event.
        let phrase = if at_end.is_empty() { None } else { Some(Phrase::new(&at_start, &at_end)?) };
        let operations = timeline.next_operation() - first_operation;
        let repeats = self.repeats.as_mut()?;
        let index = *repeats.by_hash.entry(shape.hash).or_insert(repeats.known.len());
        if index == MOST_CALLS {
            self.forget_repeats(mpi);
            self.rest = LONG_REST;
            return None;
        }
        let (calls, ticks, misses) = Default::default();
        let known = Known {
            shape,
            node,
            sprint: Sprint::of(phrase.is_some(), handover, operations),
            phrase,
            operations,
            is_private: operations == 0 && handover.is_none() && sums.is_empty(),
            handover,
            sums,
            calls,
            ticks,
            misses,
            passed: (0, 0),
            next: index,
            partner: NO_PARTNER,
        };
        match repeats.known.get_mut(index) {
            Some(earlier) if earlier.shape.outer != shape.outer => {}
            Some(earlier) => {
                std::mem::replace(earlier, known).settle(&mut self.tree, mpi);
                repeats.known.iter_mut().for_each(|known| known.partner = NO_PARTNER);
            }
            None => repeats.known.push(known),
        }
        Some(())
    }

    /// Brings the totals up to date.
    pub fn settle_repeats(&mut self, mpi: &mut Mpi) {
        for known in self.repeats.iter_mut().flat_map(|repeats| &mut repeats.known) {
            known.settle(&mut self.tree, mpi);
        }
    }

    pub(super) fn forget_repeats(&mut self, mpi: &mut Mpi) {
        self.settle_repeats(mpi);
        self.repeats = None;
    }
}

impl Known {
    fn settle(&mut self, tree: &mut CallTree, mpi: &mut Mpi) {
        let (calls, path) = (std::mem::take(&mut self.calls), self.node.path);
        if calls == 0 {
            return;
        }
        tree.paths[path as usize].calls += calls;
        let ticks = &mut tree.paths[path as usize].ticks;
        *ticks = ticks.wrapping_add(std::mem::take(&mut self.ticks));
        for effect in &self.sums {
            match *effect {
                Effect::Message { transfer, peer, bytes } => {
                    tree.count_messages(path, transfer, peer, bytes, calls)
                }
                Effect::Tally(tally) => mpi.tally(tally, calls),
                _ => {}
            }
        }
    }
}
