//! Starting the collector where neither the program nor its launcher will notice it.
//!
//! A launcher kills a failed rank's whole process group, and a program may wait for all of its
//! children. So the collector is a grandchild, in a session of its own.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use libc::{
    SIGCHLD, SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ, c_int,
    sigset_t,
};
use rustix::io::{fcntl_dupfd_cloexec, retry_on_intr};
use rustix::process::{Pid, WaitOptions, setsid, waitpid};

/// What schedulers and users send to a whole job, usually not long before they kill it.
const WARNINGS: [c_int; 7] = [SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGXCPU];

/// The collector waits until the launcher has exec'd, which closes this.
pub struct Gate(UnixStream);

impl Gate {
    pub fn call_off(mut self) {
        let _ = self.0.write_all(&[0]);
    }
}

/// Runs `collect` with `listener` in a detached process. The caller must have a single thread.
pub fn spawn(listener: OwnedFd, collect: impl FnOnce(OwnedFd)) -> io::Result<Gate> {
    let (gate, far_end) = UnixStream::pair()?;
    let child_was_pending = is_pending(SIGCHLD);
    if let Some(child) = fork()? {
        // With SIGCHLD ignored there is no status, and the wait ends in an error once it is gone.
        let ended = retry_on_intr(|| waitpid(Some(child), WaitOptions::empty()));
        // If the signal is blocked, the program would inherit it.
        if !child_was_pending {
            take_signal(&[SIGCHLD], Duration::ZERO);
        }
        return match ended.ok().flatten().and_then(|(_, status)| status.exit_status()) {
            Some(0) | None => Ok(Gate(gate)),
            Some(error) => Err(io::Error::from_raw_os_error(error)),
        };
    }
    block(&[&WARNINGS[..], &[SIGPIPE, SIGXFSZ]].concat());
    let _ = setsid();
    match fork() {
        Ok(None) => {}
        Ok(Some(_)) => quit(0),
        Err(error) => quit(error.raw_os_error().unwrap_or(libc::EAGAIN)),
    }
    drop(gate);
    if matches!((&far_end).read(&mut [0]), Ok(0)) {
        drop(far_end);
        let _ = rustix::thread::set_name(c"rexec-collector");
        if let Ok(listener) = keep_only_stderr_and(listener) {
            // A panic must not unwind into the launcher's code.
            let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| collect(listener)));
        }
    }
    quit(0)
}

/// Sleeps in the collector, and tells whether a warning signal ended the sleep.
pub fn await_warning(timeout: Duration) -> bool {
    take_signal(&WARNINGS, timeout)
}

fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: there is a single thread, so the child's copy of every lock is free.
    match unsafe { libc::fork() } {
        ..0 => Err(io::Error::last_os_error()),
        pid => Ok(Pid::from_raw(pid)),
    }
}

fn quit(status: c_int) -> ! {
    // SAFETY: it ends the process, skipping exit handlers that belong to the launcher.
    unsafe { libc::_exit(status) }
}

/// Holding stdout would delay the end of a pipe, and other descriptors are the rank's, as `PMI_FD`
/// is. Launchers wait for stderr to close, and so for the outputs.
fn keep_only_stderr_and(listener: OwnedFd) -> io::Result<OwnedFd> {
    let kept = fcntl_dupfd_cloexec(&listener, 3)?;
    drop(listener);
    let number = |entry: std::fs::DirEntry| entry.file_name().to_str()?.parse::<RawFd>().ok();
    let open: Vec<_> = std::fs::read_dir("/proc/self/fd")?.flatten().filter_map(number).collect();
    for file in open.into_iter().filter(|file| ![2, kept.as_raw_fd()].contains(file)) {
        // SAFETY: nothing in this process owns any of these: they were inherited.
        unsafe { libc::close(file) };
    }
    // Fills the lowest numbers, lest a file of the recording become a standard stream.
    loop {
        let null = File::options().read(true).write(true).open("/dev/null")?;
        if null.as_raw_fd() > 2 {
            return Ok(kept);
        }
        std::mem::forget(null);
    }
}

fn set_of(signals: &[c_int]) -> sigset_t {
    let mut set = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initialises the set.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        signals.iter().for_each(|signal| _ = libc::sigaddset(set.as_mut_ptr(), *signal));
        set.assume_init()
    }
}

fn block(signals: &[c_int]) {
    // SAFETY: the set is valid, and the old mask is not asked for.
    unsafe { libc::sigprocmask(libc::SIG_BLOCK, &set_of(signals), std::ptr::null_mut()) };
}

fn is_pending(signal: c_int) -> bool {
    let mut pending = set_of(&[]);
    // SAFETY: the set is valid and writable.
    unsafe { libc::sigpending(&mut pending) == 0 && libc::sigismember(&pending, signal) == 1 }
}

fn take_signal(signals: &[c_int], timeout: Duration) -> bool {
    let timeout =
        libc::timespec { tv_sec: timeout.as_secs() as _, tv_nsec: timeout.subsec_nanos().into() };
    // SAFETY: the set and the timeout are valid, and no details are asked for.
    unsafe { libc::sigtimedwait(&set_of(signals), std::ptr::null_mut(), &timeout) > 0 }
}
