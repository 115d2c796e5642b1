//! Deciding how a call is recorded.
//!
//! A wrapper hands over `forward`, which calls the real function. Given a [`Call`], it also
//! describes the arguments and results.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rexec_record::functions::{FunctionId, Source};
use rexec_record::live::Record;

use super::abi::{self, Abi};
use super::call::{Call, Recorder, Unseen};
use super::fortran;
use super::quick::QuickSpan;
use super::word::Word;
use crate::arch::local;
use crate::hook::Caller;
use crate::span::Span;
use crate::{process, thread};

/// These get a copy of the usual path to themselves. For all 600, that would be megabytes.
pub const fn is_frequent(function: FunctionId) -> bool {
    matches!(
        function,
        FunctionId::MPI_Send
            | FunctionId::MPI_Isend
            | FunctionId::MPI_Recv
            | FunctionId::MPI_Irecv
            | FunctionId::MPI_Sendrecv
            | FunctionId::MPI_Wait
            | FunctionId::MPI_Waitall
            | FunctionId::MPI_Waitany
            | FunctionId::MPI_Test
            | FunctionId::MPI_Testany
            | FunctionId::MPI_Iprobe
            | FunctionId::MPI_Barrier
            | FunctionId::MPI_Comm_rank
    )
}

/// Marks the thread as inside MPI, whose calls to itself are not the program's.
struct Outermost;

impl Outermost {
    /// Goes by the stack and not by a count, which a `longjmp` out of an error handler would
    /// leave raised for good.
    #[inline(always)]
    fn is_at(caller: Caller) -> bool {
        caller.frame() >= local().mpi_frame.get()
    }

    #[inline(always)]
    fn enter(caller: Caller) -> Self {
        local().mpi_frame.set(caller.frame());
        Self
    }
}

impl Drop for Outermost {
    #[inline(always)]
    fn drop(&mut self) {
        local().mpi_frame.set(0);
    }
}

#[inline(always)]
pub fn run<const FREQUENT: bool>(
    caller: Caller,
    function: FunctionId,
    forward: impl Fn(Option<&Call>) -> c_int + Copy,
) -> c_int {
    if FREQUENT
        && Outermost::is_at(caller)
        && process::records(Source::Mpi)
        && !fortran::may_be_binding(caller.code())
        && let Some(abi) = abi::known()
        && let Some(lane) = thread::existing_lane()
        && lane.is_plain
    {
        let _outermost = Outermost::enter(caller);
        return QuickSpan::around(
            lane,
            function,
            caller,
            #[inline(always)]
            |span| forward(Some(&Call::new(abi, Recorder::Quick(span), &Cell::default()))),
        );
    }
    // Only a copy has its address taken, so the path above keeps the arguments in registers.
    run_any(caller, function, &{ forward })
}

/// `forward` once more. A `dyn Fn` would hold three copies of it, one for each way to call it.
trait Forward {
    fn forward(&self, call: Option<&Call>) -> c_int;
}

impl<F: Fn(Option<&Call>) -> c_int> Forward for F {
    fn forward(&self, call: Option<&Call>) -> c_int {
        self(call.map(Call::sharing_code).as_ref())
    }
}

fn decode(abi: &'static Abi, span: Span, forward: impl Fn(Option<&Call>) -> c_int) -> c_int {
    let status = Cell::default();
    let code = forward(Some(&Call::new(abi, Recorder::Seen(&span), &status)));
    span.exit();
    code
}

#[inline(never)]
fn run_any(caller: Caller, function: FunctionId, wrapper: &dyn Forward) -> c_int {
    let forward = |call: Option<&Call>| wrapper.forward(call);
    if !Outermost::is_at(caller) {
        return forward(None);
    }
    let _outermost = Outermost::enter(caller);
    let is_paused = process::is_paused();
    if !process::is_on(Source::Mpi) {
        return forward(None);
    }
    let abi = abi::get();
    if is_paused && function != FunctionId::MPI_Pcontrol {
        let Some((abi, unseen)) = abi.zip(Unseen::enter()) else { return forward(None) };
        return forward(Some(&Call::new(abi, Recorder::Unseen(&unseen), &Cell::default())));
    }
    let caller = fortran::program_behind(caller, function);
    match (caller.and_then(|caller| Span::enter_always(function, caller)), abi) {
        (None, _) => forward(None),
        (Some(span), Some(abi)) => decode(abi, span, forward),
        (Some(span), None) => {
            static TOLD: AtomicBool = AtomicBool::new(false);
            if !TOLD.load(Relaxed) {
                TOLD.store(true, Relaxed);
                span.note(Record::UnknownLibrary {});
            }
            Span::around(Some(span), || forward(None))
        }
    }
}

/// `MPI_Pcontrol`. The standard leaves levels other than these to each tool.
pub fn control(arguments: &[Word]) {
    match arguments.first().map(|level| level.int()) {
        Some(0) if process::is_on(Source::Mpi) => process::set_paused(true),
        Some(1) => process::set_paused(false),
        _ => {}
    }
}
