//! The MPI call that a wrapper is in.
//!
//! Its records are published together, before the real function and after it. A [`Call`] is never
//! moved, and the frequent roles give its address to no code that is out of line, so that it can
//! stay in registers.
//!
//! # Safety
//! Each `unsafe fn` here needs what the roles do: an argument of the call, which has that meaning
//! in MPI.
#![allow(unsafe_code, unsafe_op_in_unsafe_fn)]

use std::cell::Cell;
use std::ffi::c_int;
use std::mem::{ManuallyDrop, MaybeUninit};

use rexec_record::live::Record;
use rexec_record::sources::FunctionId;
use rexec_record::stored::schema::Outcome;

use super::abi::{Abi, STATUS_WORDS};
use super::intercept::{Admitted, Outermost};
use super::paused;
use super::word::Word;
use crate::recorder::{Encoded, Reservation, ThreadState, process, thread};

/// A wrapper's stack space, for a status and for copies of requests.
pub struct StackBuffer([Cell<MaybeUninit<u64>>; Self::WORDS]);

impl StackBuffer {
    const WORDS: usize = 160;

    pub fn new() -> Self {
        Self([const { Cell::new(MaybeUninit::uninit()) }; _])
    }
}

/// Marks the thread as inside MPI, and records the exit of a call that does not return.
pub struct ExitGuard {
    frame: u64,
}

impl ExitGuard {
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

impl Drop for ExitGuard {
    #[inline(always)]
    fn drop(&mut self) {
        #[cold]
        #[inline(never)]
        fn unwind(frame: u64) {
            let _outermost = Outermost;
            if let Some(thread) = thread::existing() {
                let exit = Record::Exit { outcome: Outcome::Unwound, frame };
                thread.write_record(thread.stamp(), frame, exit);
            }
        }
        unwind(self.frame);
    }
}

const UNSEALABLE: u64 = u64::MAX;

pub struct Call<'a> {
    pub abi: &'static Abi,
    /// The thread, while `reservation` has its ring reserved.
    thread: Cell<Option<&'static ThreadState>>,
    reservation: Cell<Reservation>,
    function: FunctionId,
    /// The position of its `Enter`.
    first: Cell<u64>,
    /// Where its next record must be if it is to be sealed, or [`UNSEALABLE`].
    next: Cell<u64>,
    /// The thread whose ring those positions are in.
    first_thread: &'static ThreadState,
    pub start: u64,
    /// The time of the entry, and later of the return.
    pub time: Cell<u64>,
    frame: u64,
    pub outcome: Cell<Outcome>,
    pub leaves_request: Cell<bool>,
    buffer: &'a StackBuffer,
}

impl<'a> Call<'a> {
    #[inline(always)]
    pub fn new(admitted: Admitted, start: u64, buffer: &'a StackBuffer) -> Self {
        let Admitted { thread, abi, function, frame, .. } = admitted;
        Self {
            abi,
            thread: Cell::new(None),
            reservation: Cell::new(Reservation::FULL),
            function,
            first: Cell::new(0),
            next: Cell::new(UNSEALABLE),
            first_thread: thread,
            start,
            time: Cell::new(start),
            frame,
            outcome: Cell::new(Outcome::Unwound),
            leaves_request: Cell::new(false),
            buffer,
        }
    }

    #[inline(always)]
    pub fn enter(admitted: Admitted, buffer: &'a StackBuffer) -> (Self, ExitGuard) {
        let Admitted { thread, function, code, frame, .. } = admitted;
        let guard = ExitGuard::arm(frame);
        let start =
            if function == FunctionId::PAUSED { paused::stamp(thread) } else { thread.stamp() };
        let call = Self::new(admitted, start, buffer);
        call.write_entry(thread, code);
        (call, guard)
    }

    #[inline(always)]
    pub fn write_entry(&self, thread: &'static ThreadState, code: u64) {
        if let Some(reservation) = thread.reserve(self.frame) {
            self.thread.set(Some(thread));
            self.reservation.set(reservation);
            self.first.set(thread.position(reservation));
            self.next.set(if std::ptr::eq(thread, self.first_thread) { 0 } else { UNSEALABLE });
        }
        self.add(record!(Enter { function: self.function, code, frame: self.frame }));
    }

    #[inline(always)]
    fn reserve(&self, thread: &'static ThreadState) {
        let reservation = thread.reserve(self.frame);
        let follows_on = reservation.is_some_and(|it| thread.position(it) == self.next.get());
        if !follows_on || !std::ptr::eq(thread, self.first_thread) {
            self.next.set(UNSEALABLE);
        }
        if let Some(reservation) = reservation {
            self.thread.set(Some(thread));
            self.reservation.set(reservation);
        }
    }

    #[inline(always)]
    pub fn note<const N: usize>(&self, record: Encoded<N>) {
        if !record.is_operation {
            self.next.set(UNSEALABLE);
        }
        self.add(record);
    }

    #[inline(always)]
    fn add<const N: usize>(&self, record: Encoded<N>) {
        if let Some(longer) = self.reservation.get().with(&record.at(self.time.get())) {
            return self.reservation.set(longer);
        }
        self.next.set(UNSEALABLE);
        self.publish();
        write_alone(self.frame, &record.at(self.time.get()));
    }

    /// Makes what has been noted visible, and frees the ring. It comes before whatever may not
    /// return, or may be recorded itself.
    #[inline(always)]
    pub fn publish(&self) {
        let reservation = self.reservation.replace(Reservation::FULL);
        if let Some(thread) = self.thread.take() {
            if self.next.get() != UNSEALABLE {
                self.next.set(thread.position(reservation));
            }
            thread.publish(reservation);
        }
    }

    /// Publishes the entry before the program's pointers are followed, which may be what crashes
    /// it.
    #[inline(always)]
    pub fn publish_so_far(&self) {
        if let Some(thread) = self.thread.get() {
            thread.publish_so_far(self.reservation.get());
        }
    }

    /// The handle that `place` points to, before the library has looked at it.
    #[inline(always)]
    pub unsafe fn handle_in(&self, place: Word) -> u64 {
        self.publish_so_far();
        self.abi.handle_at(place, 0)
    }

    /// Frees the ring while `question` calls the library.
    #[inline(always)]
    pub fn ask<R>(&self, question: impl FnOnce(&'static Abi) -> R) -> R {
        let thread = self.thread.get();
        self.publish();
        let answer = question(self.abi);
        if let Some(thread) = thread {
            self.reserve(thread);
        }
        answer
    }

    #[inline(always)]
    pub unsafe fn bytes(&self, count: u64, datatype: Word) -> u64 {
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
            self.buffer.0[..STATUS_WORDS].iter().for_each(|word| word.set(MaybeUninit::new(0)));
            *status = Word::to(self.buffer.0.as_ptr().cast_mut());
        }
        *status
    }

    /// The stack space that [`Self::need_status`] leaves.
    pub fn spare_buffer(&self) -> &'a [Cell<MaybeUninit<u64>>] {
        &self.buffer.0[STATUS_WORDS..]
    }

    /// Stamps the end. Results may still be noted.
    #[inline(always)]
    pub fn returned(&self, code: c_int) {
        let worked = code == 0 || self.abi.is_truncation(code);
        self.outcome.set(if worked { Outcome::Returned } else { Outcome::Failed });
        // The call may have forked, or a user-level scheduler may have moved it to another thread.
        if let Some(thread) = thread::existing() {
            self.time.set(match self.function {
                FunctionId::PAUSED if process::is_paused() => paused::stamp(thread),
                _ => thread.stamp_return(self.frame),
            });
            self.reserve(thread);
        }
    }

    #[inline(always)]
    pub fn exit(self, guard: ExitGuard) {
        self.add(record!(Exit { outcome: self.outcome.get(), frame: self.frame }));
        if let Some(thread) = self.thread.get()
            && self.next.get() != UNSEALABLE
            && self.worked()
        {
            thread.seal(self.function, self.first.get(), self.reservation.get());
        }
        self.publish();
        guard.disarm();
    }

    /// It is in no total and no status, so only what matches later messages need be noted.
    #[inline(always)]
    pub fn is_paused(&self) -> bool {
        self.function == FunctionId::PAUSED
    }

    /// A request outlives its call, and a status may then have to show it.
    #[inline(always)]
    pub fn needs_sizes(&self) -> bool {
        self.leaves_request.get() || !self.is_paused()
    }

    /// The results are valid.
    pub fn worked(&self) -> bool {
        self.outcome.get() == Outcome::Returned
    }

    /// The call worked and, if it is a poll, set its flag.
    #[inline(always)]
    pub unsafe fn found(&self, flag: Word) -> bool {
        if self.worked() && !flag.flag_is_set() {
            self.outcome.set(Outcome::Empty);
        }
        self.worked()
    }
}

#[cold]
#[inline(never)]
fn write_alone(frame: u64, words: &[u64]) {
    if let Some(thread) = thread::existing() {
        thread.write_slowly(frame, words);
    }
}

/// A buffer that the thread keeps between calls, so that they need not allocate.
pub struct Scratch(pub Vec<u64>);

impl Scratch {
    /// Empty, and able to hold `words`.
    pub fn with_capacity(words: usize) -> Option<Self> {
        let mut kept = thread::existing().map(|thread| thread.scratch.take()).unwrap_or_default();
        kept.clear();
        // Memory comes in whole pages anyway.
        kept.try_reserve(words.max(512)).ok()?;
        Some(Self(kept))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if let Some(thread) = thread::existing() {
            thread.scratch.set(std::mem::take(&mut self.0));
        }
    }
}

/// What a role has left to do once the real function has returned.
pub trait Epilogue {
    /// Just before that function, once the call's arguments are published.
    #[inline(always)]
    fn prepare(&self) {}

    fn run(self, call: &Call);
}

impl Epilogue for () {
    #[inline(always)]
    fn run(self, _: &Call) {}
}

/// Work that is too rare or too large to be inlined, and is free to call the library.
impl<F: FnOnce(&Call)> Epilogue for F {
    #[inline(always)]
    fn run(self, call: &Call) {
        call.publish();
        self(call);
    }
}

/// Such work, for a call that has worked.
pub fn on_success(work: impl FnOnce(&Call)) -> impl Epilogue {
    move |call: &Call| {
        if call.worked() {
            work(call)
        }
    }
}

/// Work that calls the library only through [`Call::ask`], so that the ring can stay reserved.
pub struct Inline<F>(F);

/// Taking the closure as `FnOnce` lets it run only once. Any other closure is called through a
/// shim, to which its `#[inline(always)]` does not apply.
pub fn inline<F: FnOnce(&Call)>(work: F) -> Inline<F> {
    Inline(work)
}

impl<F: FnOnce(&Call)> Epilogue for Inline<F> {
    #[inline(always)]
    fn run(self, call: &Call) {
        self.0(call);
    }
}

/// An [`Inline`] epilogue, whose closure is inlined into the wrapper.
macro_rules! inline {
    (|$call:ident| $body:expr) => {
        $crate::sources::mpi::call::inline(
            #[inline(always)]
            move |$call| $body,
        )
    };
}
