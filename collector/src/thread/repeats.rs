//! The short cut for calls that a thread has made before, word for word.
//!
//! Programs iterate, so most calls differ from an earlier one only in their times. When a call is
//! seen again, it is read in the ordinary way while its effects are noted. From then on, comparing
//! its words is enough: the events are copied, and the totals are added up once a pass.

use std::hash::Hasher;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rexec_record::functions::FunctionId;
use rexec_record::live::Record;
use rexec_record::live::ring::Consumer;
use rexec_record::stored::schema::Transfer;
use rexec_record::stored::timeline::{Event, Phrase};
use rustc_hash::{FxHashMap, FxHasher};

use super::Thread;
use crate::call_tree::{CallTree, Node, ROOT};
use crate::drain::Window;
use crate::mpi::{self, Handover, Mpi, Tally};
use crate::timeline::Timeline;

const MOST_WORDS: usize = 20;
const MOST_CALLS: usize = 256;
/// A thread gets no short cuts before this many calls, so that short threads stay small.
const CALLS_BEFORE_LEARNING: u64 = 64;
/// After this many failures of its handover, a call is learnt anew.
const MOST_MISSES: u32 = 16;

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

/// A call that has none inside it, as it stands in the ring.
#[derive(Clone, Copy)]
struct Shape {
    /// Each word, and the bits of it that are not time.
    words: [(u64, u64); MOST_WORDS],
    length: usize,
    /// Where the `Exit` starts.
    exit: usize,
    /// The path and the frame of the call around it.
    outer: (u32, u64),
    hash: u64,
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
    operations: u64,
    /// As if the call's first operation had the number 0.
    handover: Option<Handover>,
    /// The effects that can wait.
    sums: Vec<Effect>,
    /// Not yet in the totals.
    calls: u64,
    ticks: u64,
    misses: u32,
    /// The call that came after it last time.
    next: usize,
}

pub struct Repeats {
    known: Vec<Known>,
    by_hash: FxHashMap<u64, usize>,
    /// Hashes of recent calls. One that never comes again is not worth learning.
    seen: [u32; 256],
    latest: usize,
    generation: u64,
}

impl Shape {
    fn read(mut ring: Consumer, outer: (u32, u64)) -> Option<(Self, Record)> {
        let straight = ring.straight();
        let mut words = [(0, u64::MAX); MOST_WORDS];
        let (mut length, enter) = (0, Record::decode(&mut { ring })?);
        let exit = loop {
            let (before, start) = (ring.available(), length);
            let record = Record::decode(&mut ring)?;
            words.get_mut(start)?.1 = Record::KIND_MASK;
            length += before - ring.available();
            match (record, enter) {
                (Record::Exit { frame, .. }, Record::Enter { frame: entered, .. })
                    if frame == entered =>
                {
                    break start;
                }
                (Record::Object { .. }, _) => {}
                _ if start == 0 || mpi::is_repeatable(record) => {}
                _ => return None,
            }
        };
        let mut hasher = FxHasher::with_seed(outer.0 as usize ^ outer.1 as usize);
        for ((kept, mask), word) in words.get_mut(..length)?.iter_mut().zip(straight.get(..length)?)
        {
            *kept = word.load(Relaxed) & *mask;
            hasher.write_u64(*kept);
        }
        Some((Self { words, length, exit, outer, hash: hasher.finish() }, enter))
    }

    /// The headers of the `Enter` and the `Exit`, if `words` start with this call.
    #[inline(always)]
    fn headers_in(&self, words: &[AtomicU64], outer: (u32, u64)) -> Option<(u64, u64)> {
        let words = words.get(..self.length)?;
        let differ = |bits, (word, (kept, mask)): (&AtomicU64, &(u64, u64))| {
            bits | (word.load(Relaxed) & mask) ^ kept
        };
        if words.iter().zip(&self.words).fold(0, differ) != 0 || outer != self.outer {
            return None;
        }
        Some((words.first()?.load(Relaxed), words.get(self.exit)?.load(Relaxed)))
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

    /// Takes up to `most` calls from `ring`, as long as they are known and end by `until`.
    #[inline(never)]
    pub fn repeat(
        &mut self,
        ring: &mut Consumer,
        window: Window,
        until: u64,
        most: usize,
        mpi: &mut Mpi,
        timeline: &mut Timeline,
    ) {
        self.lesson = None;
        if self.repeats.as_ref().is_some_and(|repeats| repeats.generation != mpi.generation()) {
            self.forget_repeats(mpi);
        }
        if self.repeats.is_none() {
            self.unlearnt_calls += 1;
            if self.unlearnt_calls < CALLS_BEFORE_LEARNING {
                return;
            }
            self.unlearnt_calls = 0;
        }
        if self.top_is_held {
            return;
        }
        let fresh = || {
            let (known, by_hash) = Default::default();
            Box::new(Repeats {
                known,
                by_hash,
                seen: [0; _],
                latest: 0,
                generation: mpi.generation(),
            })
        };
        let (mut repeats, outer) = (self.repeats.take().unwrap_or_else(fresh), self.outer());
        for _ in 0..most {
            let words = ring.straight();
            let guess = repeats.known.get(repeats.latest).map_or(0, |latest| latest.next);
            let found =
                repeats.known.get(guess).and_then(|known| known.shape.headers_in(words, outer));
            let found = found.map(|headers| (guess, headers));
            let Some((index, (enter, exit))) =
                found.or_else(|| self.look_up(&mut repeats, *ring, timeline))
            else {
                break;
            };
            let (known, start, end) =
                (&mut repeats.known[index], window.time_in(enter), window.time_in(exit));
            if start < self.time || end < start || end > until {
                break;
            }
            if let Some(handover) = known.handover
                && !mpi.hand_over(handover.shifted(timeline.next_operation()), start, end)
            {
                known.misses += 1;
                if known.misses % MOST_MISSES == 0 {
                    self.begin_lesson(*ring, timeline);
                }
                repeats.latest = index;
                break;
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
            ring.advance(known.shape.length);
            repeats.latest = index;
        }
        self.repeats = Some(repeats);
    }

    #[inline(never)]
    fn look_up(
        &mut self,
        repeats: &mut Repeats,
        ring: Consumer,
        timeline: &Timeline,
    ) -> Option<(usize, (u64, u64))> {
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
        repeats.known[repeats.latest].next = index;
        Some((index, repeats.known[index].shape.headers_in(ring.straight(), shape.outer)?))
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
        let node = self.tree.known(shape.outer.0, function, code)?;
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
        let known = Known {
            shape,
            node,
            phrase,
            operations,
            handover,
            sums,
            calls: 0,
            ticks: 0,
            misses: 0,
            next: 0,
        };

        let repeats = self.repeats.as_mut()?;
        if let Some(&index) = repeats.by_hash.get(&shape.hash) {
            repeats.known[index].settle(&mut self.tree, mpi);
            repeats.known[index] = known;
        } else if repeats.known.len() < MOST_CALLS {
            repeats.by_hash.insert(shape.hash, repeats.known.len());
            repeats.known.push(known);
        } else {
            self.forget_repeats(mpi);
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
        tree.paths[path as usize].ticks += std::mem::take(&mut self.ticks);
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
