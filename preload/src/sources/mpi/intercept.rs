//! Deciding whether a call is recorded, and under what name.

use std::ffi::c_int;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rexec_record::sources::{FunctionId, Source};

use super::abi::{self, Abi};
use super::word::Word;
use super::{Export, callbacks, fortran, open_frame};
use crate::recorder::{Span, ThreadState, process, thread};
use crate::sys::Caller;

/// A call that is to be recorded with its arguments.
#[derive(Clone, Copy)]
pub struct Admitted {
    pub thread: &'static ThreadState,
    pub abi: &'static Abi,
    pub function: FunctionId,
    /// The return address in the program.
    pub code: u64,
    pub frame: u64,
}

/// Only the program makes outermost calls. Those inside others may be MPI's own.
#[inline(always)]
fn is_outermost(caller: Caller) -> bool {
    caller.frame() >= open_frame().get()
}

/// `None` if anything has to be found out first.
#[inline(always)]
pub fn admit_at_once(caller: Caller, function: FunctionId) -> Option<Admitted> {
    let thread = thread::existing()?;
    let abi = abi::known().filter(|_| is_outermost(caller) && process::records(Source::Mpi))?;
    let code = fortran::known_program_behind(caller)?;
    Some(Admitted { thread, abi, function, code, frame: caller.frame() })
}

/// `None` unless the process is paused, and nothing has to be found out first.
#[inline(always)]
pub fn admit_paused(caller: Caller) -> Option<Admitted> {
    let is_paused = process::is_paused() && process::is_on(Source::Mpi) && is_outermost(caller);
    let (thread, abi) = (thread::existing().filter(|_| is_paused)?, abi::known()?);
    Some(Admitted { thread, abi, function: FunctionId::PAUSED, code: 0, frame: caller.frame() })
}

/// `None` if the call is for [`pass_on`].
#[inline(always)]
pub fn admit(caller: Caller, function: FunctionId) -> Option<Admitted> {
    if let Some(thread) = thread::existing()
        && let Some(abi) = abi::known().filter(|_| is_outermost(caller))
    {
        let admitted =
            |function, code| Admitted { thread, abi, function, code, frame: caller.frame() };
        if process::records(Source::Mpi) {
            if let Some(code) = fortran::known_program_behind(caller) {
                return Some(admitted(function, code));
            }
        } else if process::is_on(Source::Mpi) && function != FunctionId::MPI_Pcontrol {
            return Some(admitted(FunctionId::PAUSED, 0));
        }
    }
    let (function, code) = admit_slowly(caller, function)?;
    let (thread, abi) = (thread::existing()?, abi::known()?);
    Some(Admitted { thread, abi, function, code, frame: caller.frame() })
}

#[cold]
#[inline(never)]
fn admit_slowly(caller: Caller, function: FunctionId) -> Option<(FunctionId, u64)> {
    if !is_outermost(caller) || !process::is_on(Source::Mpi) {
        return None;
    }
    let _outermost = Outermost::enter(caller.frame());
    abi::get().and_then(|_| thread::current())?;
    if is_paused_for(function) {
        return Some((FunctionId::PAUSED, 0));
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
        open_frame().set(frame);
        Self
    }
}

impl Drop for Outermost {
    fn drop(&mut self) {
        open_frame().set(0);
    }
}

/// Marks the thread as outside MPI, for a call that a callback makes.
struct Callback {
    outer_frame: u64,
}

impl Callback {
    fn enter(caller: Caller) -> Self {
        if let Some(thread) = thread::existing() {
            thread.enter_untimed_call(caller.frame());
        }
        Self { outer_frame: open_frame().replace(0) }
    }
}

impl Drop for Callback {
    fn drop(&mut self) {
        open_frame().set(self.outer_frame);
    }
}

/// Makes a call whose arguments are not read. That of an unknown library is still timed. `call` is
/// to go to the real function or, given true, to the wrapper again.
#[inline(never)]
pub(super) fn pass_on(caller: Caller, export: &Export, call: &dyn Fn(bool) -> c_int) -> c_int {
    let (function, real) = (export.function, || call(false));
    if !is_outermost(caller) {
        let is_callback = process::is_on(Source::Mpi) && callbacks::is_programs(caller, export);
        let _callback = is_callback.then(|| Callback::enter(caller));
        return call(is_callback);
    }
    let _outermost = Outermost::enter(caller.frame());
    let is_wanted = process::is_on(Source::Mpi) && !is_paused_for(function);
    let code = if is_wanted { fortran::program_behind(caller, function) } else { None };
    let span = code.and_then(|code| Span::enter_always(function, code, caller.frame()));
    static SENT: AtomicBool = AtomicBool::new(false);
    if let Some(span) = span.as_ref().filter(|_| abi::get().is_none() && !SENT.swap(true, Relaxed))
    {
        span.note(record!(UnknownLibrary {}));
    }
    Span::around(span, real)
}

/// `MPI_Pcontrol`. The standard leaves levels other than these to each tool.
pub fn control(level: Word) {
    match level.int() {
        0 if process::is_on(Source::Mpi) => thread::set_paused(true),
        1 => thread::set_paused(false),
        _ => {}
    }
}
