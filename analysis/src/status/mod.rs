//! What each rank is doing, and who waits for whom, from checkpoints alone.

mod accounts;
mod cycles;
mod deaths;
mod exchanges;
mod findings;
mod graph;
mod groups;
mod meetings;
mod model;
mod needs;
mod read;
mod rows;
mod scene;

use rustc_hash::FxHashMap;

use self::cycles::{Cycles, Standard};
pub use self::groups::{Group, group, named};
pub use self::model::*;
use self::needs::Needs;
pub use self::read::read;
use self::scene::Scene;
use crate::words::{duration, printable};
use crate::{Job, RankRecording};

const SCHEMA: u32 = 1;
/// More can only come from a damaged recording.
const MAX_RANKS: usize = 1 << 20;
const MAX_OF_A_KIND: usize = 3;

struct Inquiry<'a> {
    size: u32,
    scene: Scene<'a>,
    needs: Needs<'a>,
    cycles: Cycles,
    /// The steps of all cycles.
    steps: FxHashMap<usize, Option<usize>>,
}

impl<'a> Inquiry<'a> {
    fn of(job: &'a Job) -> Self {
        let scene = Scene::of(job);
        let needs = Needs::of(&scene);
        let cycles = cycles::find(&scene, &needs, Standard::Proof);
        let steps = cycles.all.iter().flat_map(|cycle| cycle.steps.iter().copied()).collect();
        Self { size: job.size(), scene, needs, cycles, steps }
    }

    /// The MPI ranks whose waits cannot be followed.
    fn unchecked(&self) -> Option<Finding> {
        let members = self.scene.members.iter().filter(|(_, member)| {
            let is_in_a_job = member.process.stored.world.is_some_and(|world| world.size > 1);
            is_in_a_job && member.message_counts.is_none() && !member.has_finalized()
        });
        let ranks: Vec<_> = members.map(|(rank, _)| *rank).collect();
        let message = format!(
            "the waits of {} cannot be followed: message counts are lacking",
            named(&ranks)
        );
        (!ranks.is_empty()).then(|| Finding::new(Kind::NotChecked, ranks, message))
    }
}

/// How old a part's checkpoint is. Only the reader can tell, as no clock is to be trusted.
#[derive(Clone, Copy, Default)]
pub struct Age {
    /// At least.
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

pub fn status(job: &Job, age_of: AgeOf) -> Status {
    let inquiry = Inquiry::of(job);
    let ranks = inquiry.ranks(job, age_of);
    let mut findings = inquiry.deadlocks();
    findings.extend(inquiry.absences(|_| true));
    findings.extend(deaths::first(&inquiry.scene));
    findings.extend(inquiry.absent_peers());
    findings.extend(exchanges::findings(&inquiry.scene));
    findings.extend(inquiry.standstills());
    findings.extend(staleness(&ranks));
    findings.extend(inquiry.unchecked());
    findings.iter_mut().for_each(|finding| finding.message = printable(&finding.message));
    let mut unfinished = job.parts.iter().filter(|part| !part.checkpoint.last).peekable();
    let state = match unfinished.peek() {
        None if job.parts.is_empty() => JobState::Starting,
        None => JobState::Ended,
        Some(_) => match unfinished.all(|part| age_of(part).is_stale) {
            true => JobState::Stale,
            false => JobState::Running,
        },
    };
    let ages = job.parts.iter().map(|part| age_of(part).seconds);
    Status {
        schema: SCHEMA,
        run: printable(&job.name),
        state,
        age_seconds: ages.reduce(f64::min).unwrap_or(0.0),
        deadlock: inquiry.deadlock(),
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
    let inquiry = Inquiry::of(job);
    let mut findings = inquiry.deadlocks();
    findings.extend(inquiry.absences(|actor| inquiry.cycles.is_stuck[actor]));
    finding_lines(&findings, "")
}
