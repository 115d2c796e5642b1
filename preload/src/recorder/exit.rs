//! Ending a process's recording: its last records, and the wait for the collector.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};

use rexec_record::live::Record;

use super::connection::Failure;
use super::events::sources;
use super::reserved_signal::EXIT_GRACE_MS;
use super::{process, stop_the_world, thread};
use crate::sys::{change_mask, keeping_errno, on_stack, sleep_ms};

/// Which file stderr was at the start. The program may since have put one of its own there.
static FIRST_STDERR: OnceLock<Option<(u64, u64)>> = OnceLock::new();

static mut STACK: [MaybeUninit<u128>; 4096] = [MaybeUninit::uninit(); _];
/// The process that is using the stack. Unlike a lock, it is not held in a child forked meanwhile.
static STACK_USER: AtomicU32 = AtomicU32::new(0);

fn stderr_file() -> Option<(u64, u64)> {
    rustix::fs::fstat(std::io::stderr()).ok().map(|file| (file.st_dev, file.st_ino))
}

pub fn remember_stderr() {
    FIRST_STDERR.get_or_init(stderr_file);
}

/// Runs `work` on a stack of rexec's, as one that has overflowed, or a handler's, may have no room.
/// It leaves every signal blocked, and gives `work` the mask as it was. Not for a `vfork` child.
pub fn on_exit_stack(mut work: impl FnMut(u64)) {
    let (blocked, stack) = (change_mask(libc::SIG_BLOCK, u64::MAX), &raw mut STACK);
    let process = rustix::process::getpid().as_raw_pid() as u32;
    if STACK_USER.swap(process, Acquire) == process {
        // The thread that came first should also be the one that ends the process.
        while STACK_USER.swap(process, Acquire) == process {
            sleep_ms(EXIT_GRACE_MS);
        }
        sleep_ms(EXIT_GRACE_MS);
    }
    // SAFETY: `STACK_USER` keeps the other threads out.
    on_stack(unsafe { &mut *stack }, &mut || work(blocked));
    STACK_USER.store(0, Release);
}

/// Records that the process exits with `status`, and waits for the collector.
pub fn finish(status: c_int) {
    if process::attached().is_none() {
        return;
    }
    let frame = &raw const status as u64;
    on_exit_stack(|blocked| {
        if status != 0 {
            sources().for_each(|source| source.failed(blocked, frame));
        }
        if let Some(thread) = thread::existing() {
            thread.metrics.read(|record| thread.write_now(record));
            sources().for_each(|source| source.flush(thread));
            thread.write_now(Record::ProcessExit { status });
        }
        keeping_errno(|| await_collector(blocked));
    });
}

/// For a process that is about to have its whole job killed.
pub fn before_abort(status: c_int) {
    let Some(attached) = process::attached() else { return };
    if attached.launched {
        let blocked = change_mask(libc::SIG_BLOCK, 0);
        finish(status);
        change_mask(libc::SIG_SETMASK, blocked);
    } else {
        // The script that has started this process may go on, so the recording must too.
        keeping_errno(|| attached.connection.await_checkpoint());
    }
}

/// Lets the collector read the last records while it can still see what is loaded where.
/// It runs on the exit stack.
pub fn await_collector(blocked: u64) {
    let Some(attached) = process::attached() else { return };
    stop_the_world::during(blocked, || match attached.launched {
        // The launched process waits for the outputs: a shell does not wait for the collector, and
        // a scheduler would kill it.
        true => attached.connection.finish().unwrap_or_else(warn),
        false => _ = attached.connection.drain(),
    });
}

fn warn(failure: Failure) {
    let line: &[u8] = match failure {
        Failure::Gone => {
            b"rexec: warning: the collector died, so nothing later is recorded; \
              'rexec finish' writes the outputs from what it kept\n"
        }
        Failure::Stuck => {
            b"rexec: warning: the collector is stuck, perhaps on a slow disk; \
              the outputs are not complete until it ends\n"
        }
    };
    if FIRST_STDERR.get() == Some(&stderr_file()) {
        let _ = rustix::io::write(std::io::stderr(), line);
    }
}
