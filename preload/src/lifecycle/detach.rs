//! Ending a process's recording before it does something that rexec could not live with.
//!
//! Under a seccomp filter, any system call of rexec's could kill the process. And a task that
//! shares its memory without being a thread would share a `ThreadState`. Once it has detached,
//! hooks only pass their calls on.
#![allow(unsafe_code)]

use std::ffi::c_int;

use libc::{CLONE_VFORK, CLONE_VM, PR_SET_SECCOMP, PR_SET_TSC, PR_TSC_SIGSEGV};
use rexec_record::live::handshake::ADDRESS_VARIABLE;
use rexec_record::stored::schema::Degradation;

use super::SOURCES;
use crate::interpose::next;
use crate::recorder::{process, reserved_signal, thread};
use crate::sys::{keeping_errno, sleep_ms};

#[derive(PartialEq)]
enum Extent {
    ThisProgram,
    /// A restriction outlasts an exec.
    LaterProgramsToo,
}

fn detach(extent: Extent) {
    // A `vfork` child would detach its parent too.
    if process::is_vfork_child() {
        return;
    }
    if extent == Extent::LaterProgramsToo {
        hide_the_collector();
    }
    let thread = thread::current();
    if !process::detach() {
        return;
    }
    if let Some(thread) = thread {
        SOURCES.iter().for_each(|source| source.flush(thread));
        thread.degrade(Degradation::Withdrawn);
        thread.connection.drain();
    }
    SOURCES.iter().for_each(|source| source.detach());
    reserved_signal::uninstall();
    // The other threads get the time to finish what they were recording.
    sleep_ms(20);
}

/// Empties the collector's address in the environment. It does so in place, as `unsetenv` would
/// move entries that other threads may be reading.
fn hide_the_collector() {
    // SAFETY: the result is null or a value in the environment, which is only shortened.
    if let Some(first) = unsafe { libc::getenv(ADDRESS_VARIABLE.as_ptr()).as_mut() } {
        *first = 0;
    }
}

/// Calls that only probe for support, as libseccomp's do, change nothing.
pub fn before_seccomp(operation: u32, flags: u32, filter: usize) {
    let takes_effect = match operation {
        libc::SECCOMP_SET_MODE_STRICT => flags == 0,
        libc::SECCOMP_SET_MODE_FILTER => filter != 0,
        _ => false,
    };
    if takes_effect {
        keeping_errno(|| detach(Extent::LaterProgramsToo));
    }
}

pub fn before_prctl(option: c_int, mode: u32, filter: usize) {
    use libc::{SECCOMP_MODE_FILTER, SECCOMP_MODE_STRICT};
    let takes_effect = match option {
        PR_SET_SECCOMP => {
            mode == SECCOMP_MODE_STRICT || (mode == SECCOMP_MODE_FILTER && filter != 0)
        }
        // Reading rexec's clock would fault.
        PR_SET_TSC => mode == PR_TSC_SIGSEGV as u32,
        _ => false,
    };
    if takes_effect {
        keeping_errno(|| detach(Extent::LaterProgramsToo));
    }
}

hook! {
    fn prctl(option: c_int, a: usize, b: usize, c: usize, d: usize) -> c_int,
    found by next, else -1,
    |_, real| {
        before_prctl(option, a as u32, b);
        real(option, a, b, c, d)
    }
}

hook! {
    fn clone(routine: usize, stack: usize, flags: c_int, argument: usize, a: usize, b: usize, c: usize) -> c_int,
    found by next, else -1,
    |_, real| {
        if flags & (CLONE_VM | CLONE_VFORK) == CLONE_VM {
            keeping_errno(|| detach(Extent::ThisProgram));
        }
        real(routine, stack, flags, argument, a, b, c)
    }
}
