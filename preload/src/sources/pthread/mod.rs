//! Threads, and what they wait for.

/// C11's functions go by the names of the POSIX ones, which glibc calls past the hooks.
macro_rules! recorded_as {
    ($_name:ident $posix:ident) => {
        recorded_as!($posix)
    };
    ($name:ident) => {
        rexec_record::sources::FunctionId::$name
    };
}

mod create;
mod locks;
mod waits;

use std::ffi::{c_int, c_void};

use rexec_record::sources::{FunctionId, Source};

use crate::recorder::{Lifecycle, Span, thread};
use crate::sources::openmp;
use crate::sys::Caller;

type Opaque = *mut c_void;
type Deadline = *const libc::timespec;

pub struct Pthread;

impl Lifecycle for Pthread {
    fn load(&self) {
        create::measure_thread_locals();
    }
}

/// Records a wait for the object at `address`. Out of line, to keep an uncontended lock's hook free
/// of a large frame.
#[inline(never)]
fn wait_for(
    function: FunctionId,
    caller: Caller,
    address: u64,
    holder: Option<u32>,
    wait: impl FnOnce() -> c_int,
) -> c_int {
    let wait = || {
        let result = wait();
        thread::existing().inspect(|thread| thread.has_waited.set(true));
        result
    };
    // An OpenMP runtime's sleep is part of a wait that is recorded already.
    if openmp::is_waiting() {
        return wait();
    }
    let span = Span::enter(Source::Pthread, function, caller);
    if let Some(span) = &span {
        span.note(record!(Object { address }));
        holder.inspect(|&tid| span.note(record!(Holder { tid })));
    }
    Span::around(span, wait)
}
