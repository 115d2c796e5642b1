//! How a process ended, in words.

use super::stacks::Place;
use super::{Action, ExitKind, Job, Process, RankRecording};

/// Linux's, from 1 on.
const SIGNALS: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM \
    STKFLT CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";

pub(super) fn signal_name(signal: u32) -> String {
    let name = SIGNALS.split(' ').nth((signal as usize).wrapping_sub(1));
    name.map_or_else(|| format!("signal {signal}"), |name| format!("SIG{name}"))
}

impl Process {
    /// Such as `crashed with SIGSEGV`. `None` if it exited, exec'd or is still running.
    pub fn death(&self) -> Option<String> {
        match (self.crash, self.exit_kind, self.fatal_signal) {
            (Some(crash), ..) => Some(format!("crashed with {}", signal_name(crash.signal))),
            (None, ExitKind::Vanished, 0) => Some("ended without calling exit".into()),
            (None, ExitKind::Vanished, signal) => {
                Some(format!("killed by {}", signal_name(signal)))
            }
            _ => None,
        }
    }

    /// Such as `exited with status 3`.
    pub fn ending(&self) -> String {
        self.death().unwrap_or_else(|| match self.exit_kind {
            ExitKind::Exited => format!("exited with status {}", self.exit_status as u8),
            ExitKind::Replaced => "replaced by exec".into(),
            _ => "still running".into(),
        })
    }
}

impl RankRecording {
    /// Innermost first. Empty if the process did not crash.
    pub fn crash_stack(&self, process: &Process) -> Vec<Place<'_>> {
        let stack = process.crash.map(|crash| self.stack_places(crash.context.frame));
        stack.into_iter().flatten().rev().collect()
    }

    /// How a rank has failed, such as `exited with status 3`. `None` for a helper of one.
    pub fn failure_of(&self, process: &Process) -> Option<String> {
        let mut open = process.threads.iter().flat_map(|thread| &thread.open);
        let has_aborted = open.any(|it| {
            self.sites.get(it.site as usize).is_some_and(|it| it.action == Action::Abort)
        });
        let has_bad_status =
            process.exit_kind == ExitKind::Exited && process.exit_status as u8 != 0;
        let failure = has_aborted.then(|| "called MPI_Abort".into()).or(process.death());
        failure.or(has_bad_status.then(|| process.ending())).filter(|_| self.is_principal(process))
    }

    /// Whether the process is a rank itself, and not a helper that one has started.
    pub fn is_principal(&self, process: &Process) -> bool {
        process.pid == self.launch.pid
            || process.world.is_some()
            || (process.has_own_rank && process.number == 0)
    }
}

impl Job {
    /// The first failure, such as `rank 1 exited with status 3`. Those that were killed for it come last.
    pub fn failure(&self) -> Option<String> {
        let all = self.processes().filter_map(|(recording, process)| {
            let (how, time) =
                (recording.failure_of(process)?, recording.timebase.wall_ns(process.ended));
            let was_killed = process.crash.is_none() && process.death().as_ref() == Some(&how);
            Some(((was_killed, time), process, how))
        });
        let (_, process, how) = all.min_by_key(|(order, ..)| *order)?;
        Some(format!("rank {} {}", process.rank, how.replace("killed", "was killed")))
    }
}
