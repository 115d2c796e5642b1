//! Starting the collector where neither the program nor its launcher will notice it.
//!
//! A launcher kills a failed rank's whole process group, and a program may wait for all of its
//! children. So the collector is a grandchild, in a session of its own.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;

use libc::{SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU, c_int};
use rustix::io::{fcntl_dupfd_cloexec, retry_on_intr};
use rustix::process::{
    Pid, Resource, Rlimit, WaitOptions, child_subreaper, getrlimit, set_child_subreaper, setrlimit,
    setsid, waitpid,
};

use crate::launch::signals;
use crate::rundir::BEAT;

/// What schedulers and users send to a whole job, usually not long before they kill it.
const WARNINGS: [c_int; 7] = [SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGXCPU];

/// The collector waits until the launcher has exec'd, which closes this.
pub struct StartBarrier(UnixStream);

impl StartBarrier {
    pub fn cancel(mut self) {
        let _ = self.0.write_all(&[0]);
    }
}

/// Runs `collect` with `listener` in a detached process. The caller must have a single thread.
pub fn spawn(listener: OwnedFd, collect: impl FnOnce(OwnedFd)) -> io::Result<StartBarrier> {
    let (barrier, far_end) = UnixStream::pair()?;
    if let Some(status) = fork_and_wait()? {
        return if status == 0 {
            Ok(StartBarrier(barrier))
        } else {
            Err(io::Error::from_raw_os_error(status))
        };
    }
    signals::block(&signals::all_but_faults());
    let _ = setsid();
    match fork() {
        Ok(None) => {}
        Ok(Some(_)) => quit(0),
        Err(error) => quit(error.raw_os_error().unwrap_or(libc::EAGAIN)),
    }
    drop(barrier);
    if matches!((&far_end).read(&mut [0]), Ok(0)) {
        drop(far_end);
        let _ = rustix::thread::set_name(c"rexec-collector");
        if let Ok(listener) = keep_only_stderr_and(listener) {
            let most = getrlimit(Resource::Nofile).maximum;
            let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
            // Stopped for good, it would hold stderr, and so the job, for good.
            signals::repeat(SIGCONT, BEAT);
            // A panic must not unwind into the launcher's code.
            let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| collect(listener)));
        }
    }
    quit(0)
}

/// Whether a child process gets to the end of `work`.
pub fn survives(work: impl FnOnce()) -> bool {
    let Ok((mut reader, mut writer)) = io::pipe() else { return false };
    if let Ok(None) = fork_and_wait() {
        work();
        quit(writer.write_all(&[0]).map_or(1, |()| 0));
    }
    drop(writer);
    reader.read_exact(&mut [0]).is_ok()
}

/// Returns the child's exit status, or `None` in the child.
fn fork_and_wait() -> io::Result<Option<c_int>> {
    // A subreaper would get the orphan back.
    let reaper = child_subreaper().ok().flatten();
    let _ = set_child_subreaper(None);
    let status = signals::dropping(&[SIGCHLD], || {
        // With SIGCHLD ignored there is no status, and the wait ends in an error once it is gone.
        let wait = |child| retry_on_intr(|| waitpid(Some(child), WaitOptions::empty())).ok()?;
        Ok(fork()?.map(|child| wait(child).and_then(|(_, it)| it.exit_status()).unwrap_or(0)))
    });
    if !matches!(status, Ok(None)) {
        let _ = set_child_subreaper(reaper);
    }
    status
}

/// Sleeps in the collector until its next heartbeat, and tells whether a warning came first.
pub fn await_warning() -> bool {
    let awaited = [&WARNINGS[..], &[SIGCONT]].concat();
    signals::take(&awaited, 2 * BEAT).is_some_and(|signal| signal.si_signo != SIGCONT)
}

pub fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: there is a single thread, so the child's copy of every lock is free.
    match unsafe { libc::fork() } {
        ..0 => Err(io::Error::last_os_error()),
        pid => Ok(Pid::from_raw(pid)),
    }
}

pub fn quit(status: c_int) -> ! {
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
