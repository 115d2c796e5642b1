//! The collector's inner loops, for the records of which there are millions.
//!
//! Each takes records off the front of `words` while they are its own and are due, and returns the
//! rest. Any other goes through [`Thread::take`].

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rexec_record::live::ring::Consumer;
use rexec_record::live::{Record, SealedCall, UntimedCall, kinds};
use rexec_record::sources::FunctionId;
use rexec_record::stored::schema::Outcome;
use rexec_record::stored::timeline::MAX_RUN_BYTES;

use super::thread::{Sources, Thread};
use super::turn::Turn;
use crate::calls::Caller;
use crate::shared::Shared;
use crate::sources::mpi::SealedHandler;

type Words<'a> = &'a [AtomicU64];

/// No record makes more than 20 bytes of events for each of its words.
const MAX_WORDS: u64 = MAX_RUN_BYTES as u64 / 20 - 1;
const MAX_UNTIMED_SITES: usize = 4;

impl Thread {
    pub fn read_frequent(
        &mut self,
        ring: &mut Consumer,
        turn: &Turn,
        sources: &mut Sources,
        shared: &mut Shared,
    ) {
        let most = |ring: &Consumer| turn.end.saturating_sub(ring.position()).min(MAX_WORDS);
        while let words @ [header, ..] = ring.straight(most(ring)) {
            let rest = match header.load(Relaxed) as u8 {
                kinds::Enter if SealedCall::is_paused_at(words) => {
                    match shared.timeline.is_enabled() && !shared.timeline.is_skipping {
                        true => self.read_paused::<true>(words, turn, sources, shared),
                        false => self.read_paused::<false>(words, turn, sources, shared),
                    }
                }
                // With every allocation recorded, a call also notes the heap's level.
                kinds::Enter | kinds::Exit if sources.heap.every_allocation => words,
                kinds::Enter | kinds::Exit => match shared.timeline.is_enabled() {
                    true => self.read_calls::<true>(words, turn, sources, shared),
                    false => self.read_calls::<false>(words, turn, sources, shared),
                },
                kinds::Allocate | kinds::Free => self.read_heap(words, turn, sources, shared),
                UntimedCall::KIND => self.read_untimed(words, sources, shared),
                _ => words,
            };
            if rest.len() == words.len() {
                return;
            }
            ring.advance(words.len() - rest.len());
        }
    }

    #[inline(always)]
    fn read_calls<'w, const TRACED: bool>(
        &mut self,
        words: Words<'w>,
        turn: &Turn,
        sources: &mut Sources,
        shared: &mut Shared,
    ) -> Words<'w> {
        let rest = self.read_local(words, turn, shared);
        let caller = self.calls.caller().filter(|_| rest.len() == words.len());
        let Some(caller) = caller else { return rest };
        let time = Record::time_in(words[0].load(Relaxed), turn.epoch).max(self.calls.time());
        if SealedCall::is_at(words) {
            shared.timeline.note_skipped(self.calls.id(), self.calls.time());
            let rest =
                self.read_sealed::<TRACED, false>(words, caller, time, turn, sources, shared);
            if rest.len() < words.len() {
                return rest;
            }
        }
        self.read_nested::<TRACED>(words, caller, time, turn, shared)
    }

    #[inline(always)]
    fn read_paused<'w, const TRACED: bool>(
        &mut self,
        words: Words<'w>,
        turn: &Turn,
        sources: &mut Sources,
        shared: &mut Shared,
    ) -> Words<'w> {
        let Some(caller) = self.calls.caller() else { return words };
        self.read_sealed::<TRACED, true>(words, caller, self.calls.time(), turn, sources, shared)
    }

    #[inline(always)]
    fn read_local<'w>(&mut self, mut words: Words<'w>, turn: &Turn, shared: &Shared) -> Words<'w> {
        while let Some((call, rest)) = SealedCall::decode(words, turn.epoch)
            && call.function.untimed_index().is_some()
            && call.end <= turn.private_until
            && !self.calls.top_is_abandoned(call.frame)
            && self.calls.join_untimed(&call, shared).is_some()
        {
            words = rest;
        }
        words
    }

    #[inline(never)]
    fn read_sealed<'w, const TRACED: bool, const PAUSED: bool>(
        &mut self,
        mut words: Words<'w>,
        caller: Caller,
        time: u64,
        turn: &Turn,
        sources: &mut Sources,
        shared: &mut Shared,
    ) -> Words<'w> {
        let (first_operation, mut unfinished) = (shared.timeline.operations.count(), None);
        let mut handler = SealedHandler {
            batch: shared.timeline.batch::<TRACED>(self.calls.id(), time),
            mpi: &mut sources.mpi,
            calls: &mut self.calls,
            definitions: &mut shared.definitions,
        };
        // What a call depends on came before its start.
        while let Some((call, rest)) = SealedCall::decode(words, turn.epoch)
            && call.start <= turn.until
            && call.end <= turn.uninterrupted_until
            && let Some(leaf) = match PAUSED {
                true => handler.calls.begin_paused_leaf(caller, &call),
                false => handler.calls.begin_leaf(caller, &call, &mut handler.batch),
            }
        {
            words = rest;
            if let Err(rest) = handler.finish(leaf, call.operations) {
                unfinished = Some(rest);
                break;
            }
        }
        drop(handler);
        if PAUSED && !TRACED {
            shared.timeline.skipped += shared.timeline.operations.count() - first_operation;
        }
        if let Some(unfinished) = unfinished {
            self.mpi(sources, shared).finish_sealed(unfinished);
        }
        words
    }

    /// Entries and exits, up to the next sealed call. Those of the program's own functions concern no
    /// other thread.
    #[inline(never)]
    fn read_nested<'w, const TRACED: bool>(
        &mut self,
        mut words: Words<'w>,
        mut caller: Caller,
        time: u64,
        turn: &Turn,
        shared: &mut Shared,
    ) -> Words<'w> {
        let is_own = |function| [FunctionId::function, FunctionId::python].contains(&function);
        let (calls, length) = (&mut self.calls, words.len());
        let batch = &mut shared.timeline.batch::<TRACED>(calls.id(), time);
        let is_next = |words: Words| words.len() == length || !SealedCall::is_at(words);
        while let Some(header) = words.first().map(|header| header.load(Relaxed))
            && let time = Record::time_in(header, turn.epoch)
            && time <= turn.private_until
        {
            if header as u8 == kinds::Enter
                && let Some((Record::Enter { function, code, frame }, rest)) =
                    Record::decode(kinds::Enter, words)
                && (is_own(function) || (time <= turn.until && is_next(words)))
                && let Some(next) = calls.enter_simple(caller, (function, code, frame), time, batch)
            {
                (caller, words) = (next, rest);
            } else if header as u8 == kinds::Exit
                && let Some((Record::Exit { outcome: Outcome::Returned, frame }, rest)) =
                    Record::decode(kinds::Exit, words)
                && let Some(next) = calls.exit_simple(frame, time, time <= turn.until, batch)
            {
                (caller, words) = (next, rest);
            } else {
                break;
            }
        }
        words
    }

    #[inline(never)]
    fn read_heap<'w>(
        &mut self,
        mut words: Words<'w>,
        turn: &Turn,
        sources: &mut Sources,
        shared: &mut Shared,
    ) -> Words<'w> {
        let (calls, own, heap) = (&mut self.calls, &mut self.heap, &mut sources.heap);
        while let Some(header) = words.first().map(|header| header.load(Relaxed))
            && let time = Record::time_in(header, turn.epoch)
            && time <= turn.until
        {
            if header as u8 == kinds::Free
                && let Some((Record::Free { address }, rest)) = Record::decode(kinds::Free, words)
            {
                calls.advance_to(time);
                heap.free(calls, own, address);
                words = rest;
            } else if header as u8 == kinds::Allocate
                && let Some((Record::Allocate { address, size, weight, depth }, rest)) =
                    Record::decode(kinds::Allocate, words)
            {
                calls.advance_to(time);
                heap.allocate(calls, own, [address, size, weight], depth, shared);
                words = rest;
            } else {
                break;
            }
        }
        words
    }

    #[inline(never)]
    fn read_untimed<'w>(
        &mut self,
        mut words: Words<'w>,
        sources: &mut Sources,
        shared: &mut Shared,
    ) -> Words<'w> {
        // Loops have few sites, and each is looked up only once here.
        let (mut sites, mut used) = ([(0, 0); MAX_UNTIMED_SITES], 0);
        while let Some((first, rest)) = words.split_first() {
            let word = first.load(Relaxed);
            match sites[..used].iter_mut().find(|(call, _)| *call == word) {
                Some((_, count)) => *count += 1,
                None if used < MAX_UNTIMED_SITES && UntimedCall::of(word).is_some() => {
                    (sites[used], used) = ((word, 1), used + 1)
                }
                None => break,
            }
            words = rest;
        }
        for &(call, count) in &sites[..used] {
            match self.calls.node_of(UntimedCall(call), &mut sources.addresses, shared) {
                Some(node) => self.calls.count_untimed(node, count),
                None => self.lose(count, sources, shared),
            }
        }
        words
    }
}
