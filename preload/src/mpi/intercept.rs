//! Deciding whether a call is recorded, and under what name.

use std::ffi::c_int;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rexec_record::functions::{FunctionId, Source};
use rexec_record::live::Record;

use super::abi::{self, Abi};
use super::fortran;
use super::word::Word;
use crate::arch::local;
use crate::hook::Caller;
use crate::lane::Lane;
use crate::span::Span;
use crate::{process, thread};

/// A call that is to be recorded with its arguments.
#[derive(Clone, Copy)]
pub struct Entry {
    pub lane: &'static Lane,
    pub abi: &'static Abi,
    pub function: FunctionId,
    /// The return address in the program.
    pub code: u64,
    pub frame: u64,
}

/// MPI's calls to itself are not the program's. This goes by the stack and not by a count, which
/// a `longjmp` out of an error handler would leave raised for good.
#[inline(always)]
fn is_outermost(caller: Caller) -> bool {
    caller.frame() >= local().mpi_frame.get()
}

/// `None` if anything has to be found out first.
#[inline(always)]
pub fn admit_at_once(caller: Caller, function: FunctionId) -> Option<Entry> {
    let lane = thread::existing_lane()?;
    let abi = abi::known().filter(|_| is_outermost(caller) && process::records(Source::Mpi))?;
    let code = fortran::known_program_behind(caller)?;
    Some(Entry { lane, abi, function, code, frame: caller.frame() })
}

/// `None` if the call is for [`pass_on`].
#[inline(always)]
pub fn admit(caller: Caller, function: FunctionId) -> Option<Entry> {
    admit_at_once(caller, function).or_else(
        #[inline(always)]
        || {
            let (function, code) = admit_slowly(caller, function)?;
            let (lane, abi) = (thread::existing_lane()?, abi::known()?);
            Some(Entry { lane, abi, function, code, frame: caller.frame() })
        },
    )
}

#[cold]
#[inline(never)]
fn admit_slowly(caller: Caller, function: FunctionId) -> Option<(FunctionId, u64)> {
    if !is_outermost(caller) || !process::is_on(Source::Mpi) {
        return None;
    }
    let _outermost = Outermost::enter(caller.frame());
    abi::get().and_then(|_| thread::lane())?;
    if is_paused_for(function) {
        let is_local = function.untimed_index().is_some() && !function.polls();
        return (!is_local).then_some((FunctionId::PAUSED, 0));
    }
    Some((function, fortran::program_behind(caller, function)?))
}

fn is_paused_for(function: FunctionId) -> bool {
    process::is_paused() && function != FunctionId::MPI_Pcontrol
}

/// Marks the thread as inside MPI.
pub struct Outermost;

impl Outermost {
    #[inline(always)]
    pub fn enter(frame: u64) -> Self {
        local().mpi_frame.set(frame);
        Self
    }
}

impl Drop for Outermost {
    #[inline(always)]
    fn drop(&mut self) {
        local().mpi_frame.set(0);
    }
}

/// Makes a call whose arguments are not read. That of an unknown library is still timed.
#[inline(never)]
pub fn pass_on(caller: Caller, function: FunctionId, real: &dyn Fn() -> c_int) -> c_int {
    if !is_outermost(caller) {
        return real();
    }
    let _outermost = Outermost::enter(caller.frame());
    let is_wanted = process::is_on(Source::Mpi) && !is_paused_for(function);
    let code = is_wanted.then(|| fortran::program_behind(caller, function)).flatten();
    let span = code.and_then(|code| Span::enter_always(function, caller.with_code(code)));
    static TOLD: AtomicBool = AtomicBool::new(false);
    if let Some(span) =
        span.as_ref().filter(|_| abi::known().is_none() && !TOLD.swap(true, Relaxed))
    {
        span.note(Record::UnknownLibrary {});
    }
    Span::around(span, real)
}

/// `MPI_Pcontrol`. The standard leaves levels other than these to each tool.
pub fn control(level: Word) {
    match level.int() {
        0 if process::is_on(Source::Mpi) => process::set_paused(true),
        1 => process::set_paused(false),
        _ => {}
    }
}
