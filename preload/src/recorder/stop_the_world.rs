//! Stopping the other threads while a process's exit waits for the collector.
//!
//! Without rexec the process would be gone by then. A thread or a signal handler that ran on would
//! find its static objects destroyed.

use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::Relaxed;

use rustix::fs::{Mode, OFlags, RawDir};
use rustix::thread::{Pid, futex, gettid};

use super::events::sources;
use super::own_work::own_work;
use super::reserved_signal::{EXITING, park};
use crate::sys::{change_mask, swap_action};

/// Keeps the other threads parked while `wait` runs. The caller has blocked every signal, and
/// `blocked` is the program's own mask.
pub fn during(blocked: u64, wait: impl FnOnce()) {
    open_fatal_signals(blocked);
    EXITING.fetch_add(1, Relaxed);
    own_work(park_other_threads);
    wait();
    EXITING.fetch_sub(1, Relaxed);
    let _ = futex::wake(&EXITING, futex::Flags::PRIVATE, i32::MAX as u32);
}

/// Lets the terminal's signals end the process, if it has no handler for them. Those that launchers
/// and schedulers send stay blocked, as those would kill the collector next.
fn open_fatal_signals(blocked: u64) {
    for signal in [libc::SIGINT, libc::SIGQUIT, libc::SIGTSTP] {
        sources().for_each(|source| source.release_signal(signal));
        if swap_action(signal, None).handler == libc::SIG_DFL {
            change_mask(libc::SIG_UNBLOCK, 1 << (signal - 1) & !blocked);
        }
    }
}

fn park_other_threads() {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let Ok(folder) = rustix::fs::open(c"/proc/self/task", flags, Mode::empty()) else { return };
    let mut buffer = [MaybeUninit::uninit(); 512];
    let mut entries = RawDir::new(folder, &mut buffer);
    while let Some(Ok(entry)) = entries.next() {
        let id = entry.file_name().to_str().ok().and_then(|name| Pid::from_raw(name.parse().ok()?));
        id.into_iter().filter(|id| *id != gettid()).for_each(park);
    }
}
