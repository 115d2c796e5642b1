//! The MPI call that a wrapper is in.

use std::cell::Cell;
use std::ffi::c_int;

use rexec_record::live::Record;
use rexec_record::stored::schema::Outcome;

use super::abi::{Abi, STATUS_WORDS};
use super::word::Word;
use crate::arch::local;
use crate::hook::Caller;
use crate::span::Span;

/// Marks the thread as inside MPI, whose calls to itself are not the program's.
pub struct Outermost;

impl Outermost {
    /// Goes by the stack and not by a count, which a `longjmp` out of an error handler would
    /// leave raised for good.
    #[inline(always)]
    pub fn enter(caller: Caller) -> Option<Self> {
        let outer = &local().mpi_frame;
        if caller.frame() < outer.get() {
            return None;
        }
        outer.set(caller.frame());
        Some(Self)
    }
}

impl Drop for Outermost {
    #[inline(always)]
    fn drop(&mut self) {
        local().mpi_frame.set(0);
    }
}

pub struct Call<'a> {
    pub abi: &'static Abi,
    pub span: &'a Span,
    status: Cell<[u64; STATUS_WORDS]>,
}

impl<'a> Call<'a> {
    #[inline(always)]
    pub fn new(abi: &'static Abi, span: &'a Span) -> Self {
        Self { abi, span, status: Cell::default() }
    }

    #[inline(always)]
    pub fn note(&self, record: Record) {
        self.span.note(record);
    }

    /// Puts a status of rexec's own in place of `MPI_STATUS_IGNORE`.
    #[inline(always)]
    pub fn need_status(&self, status: &mut Word) -> Word {
        if *status == self.abi.status_ignore {
            *status = Word::to(self.status.as_ptr());
        }
        *status
    }

    #[inline(always)]
    pub fn returned(&self, code: c_int) {
        let worked = code == 0 || self.abi.is_truncation(code);
        self.span.end(if worked { Outcome::Returned } else { Outcome::Failed });
    }

    /// The results are valid.
    #[inline(always)]
    pub fn worked(&self) -> bool {
        self.span.outcome.get() == Outcome::Returned
    }

    /// The call worked and, if it is a poll, set its flag.
    #[inline(always)]
    pub fn found(&self, flag: Word) -> bool {
        if self.worked() && !flag.flag_is_set() {
            self.span.outcome.set(Outcome::Empty);
        }
        self.worked()
    }
}

/// What a role has left to do once the real function has returned.
pub trait Afterwards {
    fn run(self, call: &Call);
}

impl Afterwards for () {
    #[inline(always)]
    fn run(self, _: &Call) {}
}

impl<F: FnOnce(&Call)> Afterwards for F {
    #[inline(always)]
    fn run(self, call: &Call) {
        self(call);
    }
}
