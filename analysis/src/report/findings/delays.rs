//! What is said of a wait, by its cause.

use super::sentences::{self, inside, subject};
use super::{Candidate, Evidence, MIN_BLAME};
use crate::report::Cause;

/// Less than this share of all time is usual, if the cause is not in the program's own code.
const MIN_UNPLACED_SHARE: f64 = 0.05;
/// Waits of this share of all time are put down to work however busy the machine is.
const MAX_DOUBTFUL_SHARE: f64 = 0.08;
/// A file system holds up any `open` or `close` for so many seconds now and then.
const MAX_FILE_STALL: f64 = 0.25;

/// Who is late.
#[derive(Clone, Copy, PartialEq)]
pub enum Party {
    Ranks,
    Threads,
}

impl Candidate {
    /// Makes it a wait for `cause`, which lies in `frames`. Its culprits must be known.
    pub(super) fn put_down_to(&mut self, cause: Cause, frames: Vec<String>, party: Party) {
        let (culprits, at) = (self.culprits.leaders(MIN_BLAME), inside(&frames));
        let late = |verb: &str| match party {
            Party::Ranks => subject(&culprits, verb),
            Party::Threads => format!("A thread of {} {verb}s", sentences::ranks(&culprits)),
        };
        let take_turns = party == Party::Ranks
            && culprits.len() > 1
            && culprits == self.losers.leaders(MIN_BLAME);
        let has = || {
            if take_turns {
                format!("{} turns at having", late("take"))
            } else {
                late("have").replace("haves", "has")
            }
        };
        let (one, all) =
            if party == Party::Ranks { ("rank", "ranks") } else { ("thread", "threads") };
        let (title, lead, advice) = match cause {
            Cause::UnevenWork => (
                "Uneven work",
                format!("{} more work than the others{at}.", has()),
                format!("Even out that work between the {all}."),
            ),
            Cause::SerialCode => (
                "Serial code",
                format!("{} alone{at}.", late("work")),
                format!("Spread that work over the {all}, or make it shorter."),
            ),
            Cause::Sleep => (
                "Sleeping",
                format!("{}{at}.", late("sleep")),
                "Remove the sleep, or wait for the event itself.".into(),
            ),
            Cause::Io => (
                "Waiting for I/O",
                format!("{} files or streams{at}.", late("use")),
                format!("Do less I/O, do it in the background, or spread it over the {all}."),
            ),
            Cause::Lock => (
                "Lock contention",
                format!("{} for a lock{at}.", late("wait")),
                "Hold the lock for less time, or split it.".into(),
            ),
            Cause::ForeignLoad | Cause::CpuQuota => (
                "Foreign load",
                format!("{} time for want of a core.", late("lose")),
                "The program is not to blame. Give the job cores of its own.".into(),
            ),
            Cause::CrowdedCores => (
                "Crowding on cores",
                format!("{} a core with the job's other threads.", late("share")),
                "Run no more threads than there are cores, and bind each to its own.".into(),
            ),
            Cause::SlowHost => (
                "Slow hardware",
                format!("{} longer for the same work.", late("take")),
                "The program is not to blame. Try other hosts or cores, and tell the site.".into(),
            ),
            Cause::Noise => (
                "Noise",
                format!("No {one} has clearly more work: the delays move, or are within chance."),
                match party {
                    Party::Ranks => "Synchronise less often, or overlap the waits with work.",
                    Party::Threads => "Use fewer barriers, or hand the work out dynamically.",
                }
                .into(),
            ),
            Cause::Communication => (
                "Communication",
                format!("{} late from earlier MPI calls.", late("come")),
                "Send less or less often, or overlap it with work.".into(),
            ),
            _ => (
                self.kind.title,
                String::new(),
                format!("The recording does not show what the late {one} did meanwhile."),
            ),
        };
        (self.cause, self.frames, self.is_symptom) = (cause, frames, true);
        (self.kind.title, self.advice) = (title, Some(advice));
        self.lead = Some(lead).filter(|it| !it.is_empty());
        if cause.is_outside_the_code() {
            (self.frames, self.meanwhile) = Default::default();
        }
    }
}

/// Drops the waits that any job has some of, and those that stalls of the machine may explain.
pub(super) fn drop_usual(found: &mut Vec<Candidate>, evidence: &Evidence) {
    let &Evidence { locations, accounts, all_time, .. } = evidence;
    let counted = accounts.programs(locations).filter(|(_, it, _)| it.is_counted);
    let stalls: f64 =
        counted.map(|(.., it)| (it.without_a_core() - it.behind_rexec).max(0.0)).sum();
    found.retain(|it| {
        let is_unplaced = it.cause.is_outside_the_code()
            || it.cause == Cause::Communication
            || (it.cause == Cause::Io && it.gain() < MAX_FILE_STALL);
        let unplaced = if is_unplaced { MIN_UNPLACED_SHARE * all_time } else { 0.0 };
        // Samples count the hypervisor's time as work.
        let is_work = matches!(it.cause, Cause::UnevenWork | Cause::SerialCode);
        let doubtful =
            if is_work { (2.0 * stalls).min(MAX_DOUBTFUL_SHARE * all_time) } else { 0.0 };
        !it.is_symptom || it.losers.total() >= unplaced.max(doubtful)
    });
}
