//! Marking the stretches in which a thread works for rexec, and not for the program.

use std::cell::Cell;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::compiler_fence;

use crate::sys::{keeping_errno, without_cancellation};

thread_local_block!(fn flag() -> Cell<bool>, "rexec_own_work");

/// A signal handler must then not lock the pool, and I/O calls are not the program's.
pub fn is_in_own_work() -> bool {
    flag().get()
}

pub fn own_work<R>(work: impl FnOnce() -> R) -> R {
    let before = flag().replace(true);
    compiler_fence(SeqCst);
    let result = keeping_errno(|| without_cancellation(work));
    compiler_fence(SeqCst);
    flag().set(before);
    result
}
