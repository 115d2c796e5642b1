//! Staying on as PID 1 of a container. Its end kills all other processes, the collector included,
//! so the program cannot be that one.

use std::io;
use std::time::{Duration, Instant};

use libc::{SIG_DFL, SIGCHLD};
use rexec_record::live::handshake::may_be_listening;
use rustix::process::{Pid, WaitOptions, wait};

use crate::launch::detach::{fork, quit};
use crate::launch::signals;
use crate::terminal::warn;

/// How long the outputs may take after the program was killed.
const MAX_WAIT: Duration = Duration::from_secs(120);

/// Returns only in a child, which is to become the program. `address` gives that child's collector.
pub fn stay_as_init(address: impl Fn(u32) -> String) -> io::Result<()> {
    let all = signals::all_but_faults();
    let (mask, on_child) = (signals::block(&all), signals::dispose(SIGCHLD, SIG_DFL));
    let program = match fork() {
        Ok(Some(program)) => program,
        in_child_or_failed => {
            signals::dispose(SIGCHLD, on_child);
            mask.restore();
            return in_child_or_failed.map(drop);
        }
    };
    let status = loop {
        if let Some(status) = reap(program) {
            break status;
        }
        // What the terminal sends has reached the program too.
        let is_for_program =
            |info: &libc::siginfo_t| info.si_signo != SIGCHLD && info.si_code != libc::SI_KERNEL;
        if let Some(info) = signals::take(&all, MAX_WAIT).filter(is_for_program) {
            signals::send(program.as_raw_pid(), info.si_signo);
        }
    };
    let (start, address) = (Instant::now(), address(program.as_raw_pid() as u32));
    while may_be_listening(address.as_bytes()) {
        if start.elapsed() > MAX_WAIT {
            warn("the outputs are not complete; 'rexec finish' writes them");
            break;
        }
        signals::take(&[SIGCHLD], Duration::from_millis(100));
    }
    quit(status)
}

/// Reaps all that have ended. If `program` is one, returns its status as a shell would: no signal
/// can end PID 1.
fn reap(program: Pid) -> Option<i32> {
    let mut ended = std::iter::from_fn(|| wait(WaitOptions::NOHANG).ok()?);
    let (_, status) = ended.find(|(pid, _)| *pid == program)?;
    status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal))
}
