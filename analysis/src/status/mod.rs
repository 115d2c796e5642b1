//! What each rank is doing, and who waits for whom, from checkpoints alone.

mod blockers;
mod collectives;
mod cycles;
mod deaths;
mod findings;
mod graph;
mod groups;
mod matching;
mod model;
mod nccl;
mod rows;
mod snapshot;

use rustc_hash::FxHashMap;

use self::blockers::Blockers;
use self::cycles::{Certainty, Cycles};
pub use self::groups::{Group, group, named};
pub use self::model::*;
use self::snapshot::Snapshot;
use crate::humanize::{duration, printable};
use crate::{Job, RankRecording};

const SCHEMA: u32 = 1;
/// More can only come from a damaged recording.
const MAX_RANKS: usize = 1 << 20;
const MAX_OF_A_KIND: usize = 3;

/// Who waits for whom in a job.
struct Diagnosis<'a> {
    size: u32,
    snapshot: Snapshot<'a>,
    blockers: Blockers<'a>,
    cycles: Cycles,
    /// The steps of all cycles.
    steps: FxHashMap<usize, Option<usize>>,
}

impl<'a> Diagnosis<'a> {
    fn of(job: &'a Job) -> Self {
        let snapshot = Snapshot::of(job);
        let blockers = Blockers::of(&snapshot);
        let cycles = cycles::find(&snapshot, &blockers, Certainty::Proven);
        let steps = cycles.all.iter().flat_map(|cycle| cycle.steps.iter().copied()).collect();
        Self { size: job.size(), snapshot, blockers, cycles, steps }
    }

    /// The MPI ranks whose waits cannot be followed.
    fn unchecked(&self) -> Option<Finding> {
        let members = self.snapshot.members.iter().filter(|(_, member)| {
            member.process.has_peers() && member.message_counts.is_none() && !member.has_finalized()
        });
        let ranks: Vec<_> = members.map(|(rank, _)| *rank).collect();
        let message = format!(
            "the waits of {} cannot be followed: message counts are lacking",
            named(&ranks)
        );
        (!ranks.is_empty()).then(|| Finding::new(Kind::NotChecked, ranks, message))
    }
}

/// How old a rank's checkpoint is. The caller has to find that out, as hosts' clocks may differ.
#[derive(Clone, Copy, Default)]
pub struct Age {
    /// A lower bound.
    pub seconds: f64,
    /// Its collector has stopped without saying so.
    pub is_stale: bool,
}

type AgeOf<'a> = &'a dyn Fn(&RankRecording) -> Age;

fn staleness(ranks: &[Rank]) -> Option<Finding> {
    let stale = || ranks.iter().filter(|rank| rank.state == State::Stale);
    let age = duration(stale().filter_map(|rank| rank.age_seconds).reduce(f64::min)?);
    let ranks: Vec<_> = stale().map(|rank| rank.rank).collect();
    let message = format!(
        "the data of {} is stale: no checkpoint for {age} or more, as after a kill, a suspension or a lost node",
        named(&ranks)
    );
    Some(Finding::new(Kind::Stale, ranks, message))
}

/// The status of a job, which [`Job::open_live_state`] reads most cheaply.
pub fn status(job: &Job, age_of: AgeOf) -> Status {
    let diagnosis = Diagnosis::of(job);
    let ranks = diagnosis.ranks(job, age_of);
    let mut findings = diagnosis.deadlocks();
    findings.extend(diagnosis.absences(|_| true));
    findings.extend(deaths::first(&diagnosis.snapshot));
    findings.extend(diagnosis.absent_peers());
    findings.extend(nccl::findings(&diagnosis.snapshot));
    findings.extend(diagnosis.standstills());
    findings.extend(staleness(&ranks));
    findings.extend(diagnosis.unchecked());
    findings.iter_mut().for_each(|finding| finding.message = printable(&finding.message));
    let unfinished = || job.recordings.iter().filter(|it| !it.is_finished);
    let state = match unfinished().next() {
        None if job.recordings.is_empty() => JobState::Starting,
        None => JobState::Ended,
        Some(_) if unfinished().all(|it| age_of(it).is_stale) => JobState::Stale,
        Some(_) => JobState::Running,
    };
    let ages = job.recordings.iter().map(|recording| age_of(recording).seconds);
    Status {
        schema: SCHEMA,
        run: printable(&job.name),
        state,
        is_paused: state == JobState::Running && unfinished().all(|it| it.is_paused()),
        age_seconds: ages.reduce(f64::min).unwrap_or(0.0),
        deadlock: diagnosis.deadlock(),
        findings,
        ranks,
    }
}

/// The first few findings of each kind, each followed by its details behind `indent`.
pub fn finding_lines(findings: &[Finding], indent: &str) -> Vec<String> {
    let mut lines = Vec::new();
    for alike in findings.chunk_by(|a, b| a.kind == b.kind) {
        for finding in alike.iter().take(MAX_OF_A_KIND) {
            lines.push(finding.message.clone());
            lines.extend(finding.details.iter().map(|detail| format!("{indent}{detail}")));
        }
        if let Some(rest) = alike.get(MAX_OF_A_KIND..).filter(|rest| !rest.is_empty()) {
            let mut ranks: Vec<_> = rest.iter().flat_map(|it| it.ranks.iter().copied()).collect();
            ranks.sort_unstable();
            ranks.dedup();
            lines.push(format!("and {} more like that, on {}", rest.len(), named(&ranks)));
        }
    }
    lines
}

/// Plain sentences on the job's deadlocks, few however large it is. Empty if it has none.
pub fn deadlock_lines(job: &Job) -> Vec<String> {
    let diagnosis = Diagnosis::of(job);
    let mut findings = diagnosis.deadlocks();
    findings.extend(diagnosis.absences(|live| diagnosis.cycles.is_stuck[live]));
    finding_lines(&findings, "")
}
