//! POSIX and stdio calls, with their files and bytes.

mod blocking;
mod hooks;
mod names;

use std::ffi::c_int;

use rexec_record::sources::{FunctionId, Source};
use rexec_record::stored::schema::{Movement, Outcome};

use crate::recorder::{Lifecycle, Span, is_in_own_work, process, thread};
use crate::sys::Caller;

/// It holds the name of a path for one call, as after a failed `open`.
const NO_DESCRIPTOR: c_int = -1;

pub struct Io;

impl Lifecycle for Io {
    fn new_process(&self) {
        names::forget_all();
    }
}

/// Before the process has attached, every source seems to be on.
fn enter(function: FunctionId, caller: Caller) -> Option<Span> {
    let is_programs = !is_in_own_work() && process::has_environment();
    let is_attached = is_programs && thread::current().is_some();
    if is_attached { Span::enter(Source::Io, function, caller) } else { None }
}

/// `call` returns the bytes that it moved, or `None` if it failed.
#[inline(never)]
fn transfer(
    function: FunctionId,
    caller: Caller,
    descriptor: c_int,
    movement: Movement,
    call: &mut dyn FnMut() -> Option<u64>,
) {
    let span = enter(function, caller);
    if let Some(span) = &span {
        names::name_from_proc(span, descriptor);
        span.note(record!(File { descriptor }));
    }
    if [FunctionId::close, FunctionId::fclose].contains(&function) {
        names::forget(descriptor..=descriptor);
    }
    let moved = call();
    if let Some(span) = &span {
        span.end(if moved.is_some() { Outcome::Returned } else { Outcome::Failed });
        let movement = if moved.is_some() { movement } else { Movement::Neither };
        span.note(record!(Moved { movement, bytes: moved.unwrap_or(0) }));
        span.exit();
    }
}

/// `call` returns the descriptor or -1, and the path if that can be read.
#[inline(never)]
fn open<'a>(
    function: FunctionId,
    caller: Caller,
    call: &mut dyn FnMut() -> (c_int, Option<&'a [u8]>),
) {
    let span = enter(function, caller);
    let (descriptor, path) = call();
    let Some(span) = &span else { return names::forget(descriptor..=descriptor) };
    span.end(if descriptor >= 0 { Outcome::Returned } else { Outcome::Failed });
    match path {
        Some(path) => names::name(span, descriptor, path),
        None => names::name_from_proc(span, descriptor),
    }
    span.note(record!(File { descriptor }));
    span.note(record!(Moved { movement: Movement::Neither, bytes: 0 }));
    span.exit();
}

/// For a call on a path that opens no descriptor. `call` returns whether it has worked, and the
/// path if that can be read.
#[inline(never)]
fn look_up<'a>(
    function: FunctionId,
    caller: Caller,
    call: &mut dyn FnMut() -> (bool, Option<&'a [u8]>),
) {
    let span = enter(function, caller);
    let (has_worked, path) = call();
    let Some(span) = &span else { return };
    span.end(if has_worked { Outcome::Returned } else { Outcome::Failed });
    names::name(span, NO_DESCRIPTOR, path.unwrap_or_default());
    span.note(record!(File { descriptor: NO_DESCRIPTOR }));
    span.note(record!(Moved { movement: Movement::Neither, bytes: 0 }));
    span.exit();
}
