//! What happens to a process and its threads, as the sources hear of it.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int};

use super::state::ThreadState;
use crate::interpose::Table;

/// A source implements the events that concern it. Each goes to all sources in the order of their
/// list, whether they are on or not. A thread may start before `load`, in another library's
/// constructor.
#[allow(unused_variables)]
pub trait Lifecycle: Sync {
    /// The tables of its `interposers!`.
    fn interposers(&self) -> &'static [&'static Table] {
        &[]
    }
    /// This library has been loaded, even if the process is not to be recorded.
    fn load(&self) {}
    /// The process is to be recorded, and its main thread has started.
    fn init(&self) {}
    /// A process is about to attach for itself: the first, or a child of any kind of fork.
    fn new_process(&self) {}
    /// In the child of a `fork`, which has not attached yet.
    fn forked(&self) {}
    /// `thread` is about to pass to a new thread, and its last one is gone.
    fn thread_reset(&self, thread: &ThreadState) {}
    fn thread_start(&self, thread: &ThreadState) {}
    fn thread_end(&self) {}
    /// The thread's recording is about to end, so it must write what it has held back.
    fn flush(&self, thread: &ThreadState) {}
    /// Whether `frame` is inside a call into the source's library, so that the library is running.
    fn is_in_call(&self, frame: u64) -> bool {
        false
    }
    /// Sends the stack of the call at `frame`, which returned at `time`, and gives its depth.
    fn send_callers(&self, thread: &ThreadState, time: u64, frame: u64) -> Option<u32> {
        None
    }
    /// A `longjmp` goes to the stack pointer `stack`. Returns whether it may leave recorded calls.
    fn longjmp(&self, stack: u64) -> bool {
        false
    }
    fn before_dlopen(&self, path: &CStr) {}
    /// After a `dlclose`.
    fn unloaded(&self) {}
    /// A timer or a perf event has sent the reserved signal.
    ///
    /// # Safety
    /// The signal's handler is running, and was given these.
    unsafe fn alarm(&self, cause: &libc::siginfo_t, interrupted: &libc::ucontext_t) {}
    /// The program's own action for `signal` must be put back.
    fn release_signal(&self, signal: c_int) {}
    /// In `exit`, after the program's handlers.
    fn at_exit(&self) {}
    /// The thread at `frame` ends the process with a failure, having had these signals `blocked`.
    fn failed(&self, blocked: u64, frame: u64) {}
    /// The process stops recording for good.
    fn detach(&self) {}
}

pub type Sources = &'static [&'static dyn Lifecycle];

/// Gives the recorder the list of sources. The linker does it, as for `#[global_allocator]`, since
/// a hook may run before any constructor.
macro_rules! register_sources {
    ($list:expr) => {
        static REGISTERED: $crate::recorder::events::Sources = $list;
        std::arch::global_asm!(
            ".pushsection .data.rel.ro,\"aw\"\n.balign 8\n.globl rexec_sources\n.hidden rexec_sources",
            "rexec_sources: .quad {}\n.popsection",
            sym REGISTERED,
        );
    };
}

pub fn sources() -> impl Iterator<Item = &'static dyn Lifecycle> {
    unsafe extern "Rust" {
        /// `register_sources!` defines it, with this type.
        safe static rexec_sources: &'static Sources;
    }
    rexec_sources.iter().copied()
}
