//! The MPI call that a wrapper is in.
//!
//! Its records are published together, before the real function and after it. A [`Call`] is never
//! moved, and the frequent roles give its address to no code that is out of line, so that it can
//! stay in registers.

use std::cell::Cell;
use std::ffi::c_int;
use std::mem::{ManuallyDrop, MaybeUninit};

use rexec_record::live::Record;
use rexec_record::live::ring::Draft;
use rexec_record::sources::FunctionId;
use rexec_record::stored::schema::Outcome;

use super::abi::{Abi, STATUS_WORDS};
use super::intercept::{Entry, Outermost};
use super::word::Word;
use crate::lane::Lane;
use crate::thread;

/// A wrapper's stack space, for a status and for copies of requests.
pub struct Room([Cell<MaybeUninit<u64>>; Self::WORDS]);

impl Room {
    const WORDS: usize = 160;

    #[inline(always)]
    pub fn new() -> Self {
        Self([const { Cell::new(MaybeUninit::uninit()) }; _])
    }
}

/// Marks the thread as inside MPI, and records the exit of a call that does not return.
pub struct Unwinding {
    frame: u64,
}

impl Unwinding {
    #[inline(always)]
    pub fn arm(frame: u64) -> Self {
        std::mem::forget(Outermost::enter(frame));
        Self { frame }
    }

    #[inline(always)]
    pub fn disarm(self) {
        let _ = ManuallyDrop::new(self);
        drop(Outermost);
    }
}

impl Drop for Unwinding {
    #[inline(always)]
    fn drop(&mut self) {
        #[cold]
        #[inline(never)]
        fn unwind(frame: u64) {
            let _outermost = Outermost;
            if let Some(lane) = thread::existing_lane() {
                lane.write(lane.stamp(), frame, Record::Exit { outcome: Outcome::Unwound, frame });
            }
        }
        unwind(self.frame);
    }
}

const UNSEALABLE: u64 = u64::MAX;

pub struct Call<'a> {
    pub abi: &'static Abi,
    /// While `draft` has the ring reserved.
    lane: Cell<Option<&'static Lane>>,
    draft: Cell<Draft<'static>>,
    function: FunctionId,
    /// The position of its `Enter`.
    first: Cell<u64>,
    /// Where its next record must be if it is to be sealed, or [`UNSEALABLE`].
    next: Cell<u64>,
    /// The lane that those are in.
    home: &'static Lane,
    pub start: u64,
    /// Of the entry, and later of the return.
    time: Cell<u64>,
    frame: u64,
    outcome: Cell<Outcome>,
    room: &'a Room,
}

impl<'a> Call<'a> {
    #[inline(always)]
    pub fn new(
        Entry { lane, abi, function, frame, .. }: Entry,
        start: u64,
        room: &'a Room,
    ) -> Self {
        Self {
            abi,
            lane: Cell::new(None),
            draft: Cell::new(Draft::FULL),
            function,
            first: Cell::new(0),
            next: Cell::new(UNSEALABLE),
            home: lane,
            start,
            time: Cell::new(start),
            frame,
            outcome: Cell::new(Outcome::Unwound),
            room,
        }
    }

    #[inline(always)]
    pub fn enter(entry: Entry, room: &'a Room) -> (Self, Unwinding) {
        let Entry { lane, function, code, frame, .. } = entry;
        let unwinding = Unwinding::arm(frame);
        let call = Self::new(entry, lane.stamp(), room);
        if let Some(draft) = lane.draft(frame) {
            call.lane.set(Some(lane));
            call.draft.set(draft);
            call.first.set(lane.position(draft));
            call.next.set(0);
        }
        call.add(Record::Enter { function, code, frame });
        (call, unwinding)
    }

    #[inline(always)]
    fn reserve(&self, lane: &'static Lane) {
        let draft = lane.draft(self.frame);
        if draft
            .is_none_or(|it| lane.position(it) != self.next.get() || !std::ptr::eq(lane, self.home))
        {
            self.next.set(UNSEALABLE);
        }
        if let Some(draft) = draft {
            self.lane.set(Some(lane));
            self.draft.set(draft);
        }
    }

    #[inline(always)]
    pub fn note(&self, record: Record) {
        if !record.is_operation() {
            self.next.set(UNSEALABLE);
        }
        self.add(record);
    }

    #[inline(always)]
    fn add(&self, record: Record) {
        let words = record.encode(self.time.get());
        if let Some(longer) = self.draft.get().with(&words) {
            return self.draft.set(longer);
        }
        self.next.set(UNSEALABLE);
        self.publish();
        write_alone(self.frame, &record.encode(self.time.get()));
    }

    /// Makes what has been noted visible, and frees the ring. It comes before whatever may not
    /// return, or may be recorded itself.
    #[inline(always)]
    pub fn publish(&self) {
        let draft = self.draft.replace(Draft::FULL);
        if let Some(lane) = self.lane.take() {
            if self.next.get() != UNSEALABLE {
                self.next.set(lane.position(draft));
            }
            lane.publish(draft);
        }
    }

    /// Comes before the program's pointers are followed, which may be what crashes it.
    #[inline(always)]
    pub fn show(&self) {
        if let Some(lane) = self.lane.get() {
            lane.publish_so_far(self.draft.get());
        }
    }

    /// The handle that `place` points to, before the library has looked at it.
    #[inline(always)]
    pub fn handle_in(&self, place: Word) -> u64 {
        self.show();
        self.abi.handle_at(place, 0)
    }

    /// For a question to the library.
    #[inline(always)]
    pub fn ask<R>(&self, question: impl FnOnce(&'static Abi) -> R) -> R {
        let lane = self.lane.get();
        self.publish();
        let answer = question(self.abi);
        if let Some(lane) = lane {
            self.reserve(lane);
        }
        answer
    }

    #[inline(always)]
    pub fn bytes(&self, count: u64, datatype: Word) -> u64 {
        let datatype = self.abi.handle(datatype);
        match self.abi.type_sizes.get(datatype) {
            Some(size) => count.saturating_mul(size),
            None => self.ask(|abi| abi.bytes(count, datatype)),
        }
    }

    /// Puts a status of rexec's own in place of `MPI_STATUS_IGNORE`.
    #[inline(always)]
    pub fn need_status(&self, status: &mut Word) -> Word {
        if *status == self.abi.status_ignore {
            // A library need not fill every field.
            self.room.0[..STATUS_WORDS].iter().for_each(|word| word.set(MaybeUninit::new(0)));
            *status = Word::to(self.room.0.as_ptr().cast_mut());
        }
        *status
    }

    /// The stack space that [`Self::need_status`] leaves.
    #[inline(always)]
    pub fn spare_room(&self) -> &'a [Cell<MaybeUninit<u64>>] {
        &self.room.0[STATUS_WORDS..]
    }

    /// Stamps the end. Results may still be noted.
    #[inline(always)]
    pub fn returned(&self, code: c_int) {
        let worked = code == 0 || self.abi.is_truncation(code);
        self.outcome.set(if worked { Outcome::Returned } else { Outcome::Failed });
        // The call may have forked, or a user-level scheduler may have moved it to another thread.
        if let Some(lane) = thread::existing_lane() {
            self.time.set(lane.stamp());
            self.reserve(lane);
        }
    }

    #[inline(always)]
    pub fn exit(self, unwinding: Unwinding) {
        self.add(Record::Exit { outcome: self.outcome.get(), frame: self.frame });
        if let Some(lane) = self.lane.get()
            && self.next.get() != UNSEALABLE
            && self.worked()
        {
            lane.seal(self.function, self.first.get(), self.draft.get());
        }
        self.publish();
        unwinding.disarm();
    }

    #[inline(always)]
    pub fn time(&self) -> u64 {
        self.time.get()
    }

    #[inline(always)]
    pub fn outcome(&self) -> &Cell<Outcome> {
        &self.outcome
    }

    /// The results are valid.
    #[inline(always)]
    pub fn worked(&self) -> bool {
        self.outcome.get() == Outcome::Returned
    }

    /// The call worked and, if it is a poll, set its flag.
    #[inline(always)]
    pub fn found(&self, flag: Word) -> bool {
        if self.worked() && !flag.flag_is_set() {
            self.outcome.set(Outcome::Empty);
        }
        self.worked()
    }
}

#[cold]
#[inline(never)]
fn write_alone(frame: u64, words: &[u64]) {
    if let Some(lane) = thread::existing_lane() {
        lane.write_slowly(frame, words);
    }
}

/// Room that the thread keeps between calls, so that they need not allocate.
pub struct Scratch(pub Vec<u64>);

impl Scratch {
    /// Empty, and able to hold `words`.
    pub fn with_room(words: usize) -> Option<Self> {
        let mut kept = thread::existing_lane().map(|lane| lane.scratch.take()).unwrap_or_default();
        kept.clear();
        // Memory comes in whole pages anyway.
        kept.try_reserve(words.max(512)).ok()?;
        Some(Self(kept))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if let Some(lane) = thread::existing_lane() {
            lane.scratch.set(std::mem::take(&mut self.0));
        }
    }
}

/// What a role has left to do once the real function has returned.
pub trait Afterwards {
    /// Just before that function, once the call's arguments are published.
    #[inline(always)]
    fn prepare(&self) {}

    fn run(self, call: &Call);
}

impl Afterwards for () {
    #[inline(always)]
    fn run(self, _: &Call) {}
}

/// Work that is too rare or too large to be inlined, and is free to call the library.
impl<F: FnOnce(&Call)> Afterwards for F {
    #[inline(always)]
    fn run(self, call: &Call) {
        call.publish();
        self(call);
    }
}

/// Work that calls the library only through [`Call::ask`], so that the ring can stay reserved.
pub struct Inline<F>(F);

/// The closure can then only run once. Any other is called through a shim, to which its
/// `#[inline(always)]` does not apply.
#[inline(always)]
pub fn inline<F: FnOnce(&Call)>(work: F) -> Inline<F> {
    Inline(work)
}

impl<F: FnOnce(&Call)> Afterwards for Inline<F> {
    #[inline(always)]
    fn run(self, call: &Call) {
        self.0(call);
    }
}
