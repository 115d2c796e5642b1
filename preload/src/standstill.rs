//! Holding a process still while its exit waits for the collector.
//!
//! Without rexec it would be gone by then. A thread or a signal handler that ran on would find its
//! static objects destroyed.

use std::mem::MaybeUninit;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rustix::fs::{Mode, OFlags, RawDir};
use rustix::thread::{Pid, futex, gettid};

use crate::sampling::signal;

/// How long the rest of `exit` gets before the threads go on. It may need a lock that one holds.
const GRACE: Duration = Duration::from_millis(100);

/// How many threads are waiting to exit.
static WAITING: AtomicU32 = AtomicU32::new(0);

/// The caller has blocked every signal, where the program had only `blocked` some.
pub fn during(blocked: u64, wait: impl FnOnce()) {
    open_fatal_signals(blocked);
    WAITING.fetch_add(1, Relaxed);
    crate::thread::own_work(|| each_other_thread(signal::send_halt));
    wait();
    WAITING.fetch_sub(1, Relaxed);
    let _ = futex::wake(&WAITING, futex::Flags::PRIVATE, i32::MAX as u32);
}

/// Runs in the signal handler of each other thread.
pub fn halt() {
    while let waiting @ 1.. = WAITING.load(Relaxed) {
        let _ = futex::wait(&WAITING, futex::Flags::PRIVATE, waiting, None);
    }
    give_way();
}

/// Leaves another thread the time to end the process.
pub fn give_way() {
    let _ = rustix::thread::nanosleep(&GRACE.try_into().unwrap_or_default());
}

/// The user can still end a process that has no handler of its own for that. What launchers and
/// schedulers send must wait, as they kill the collector next.
fn open_fatal_signals(blocked: u64) {
    let has_no_handler =
        |number: &i32| signal::swap_action(*number, std::ptr::null()).handler == libc::SIG_DFL;
    let open = [libc::SIGINT, libc::SIGQUIT, libc::SIGTSTP];
    open.into_iter().for_each(crate::crash::uncover);
    let open =
        open.into_iter().filter(has_no_handler).fold(0, |set, number| set | 1 << (number - 1));
    signal::change_mask(libc::SIG_UNBLOCK, &(open & !blocked));
}

fn each_other_thread(visit: fn(Pid)) -> Option<()> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let folder = rustix::fs::open(c"/proc/self/task", flags, Mode::empty()).ok()?;
    let mut buffer = [MaybeUninit::uninit(); 512];
    let mut entries = RawDir::new(folder, &mut buffer);
    while let Some(Ok(entry)) = entries.next() {
        let thread =
            entry.file_name().to_str().ok().and_then(|name| Pid::from_raw(name.parse().ok()?));
        thread.filter(|thread| *thread != gettid()).map(visit);
    }
    Some(())
}
