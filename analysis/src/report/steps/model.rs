//! The `steps` of a report. These are keys of `rexec report --json`, so fields are only added.

use serde::Serialize;

use crate::humanize::{counted, duration};

/// The main loop. Times are seconds, and steps are numbered from 0.
#[derive(Serialize)]
pub struct Steps {
    /// What told the steps apart: `region`, `calls` or `samples`. Samples may miss short steps.
    pub basis: &'static str,
    /// The region, the call or the function that comes once in each step.
    pub marker: String,
    /// The rank on which the loop was followed.
    pub rank: u32,
    /// How many steps there were.
    pub count: u64,
    /// How many of them the timeline has. The other figures are of these.
    pub timed_count: u64,
    /// From the job's start to the first step.
    pub startup_seconds: f64,
    /// From there to the end of the last.
    pub seconds: f64,
    /// The median step.
    pub typical_seconds: f64,
    /// The shortest.
    pub least_seconds: f64,
    /// The longest.
    pub most_seconds: f64,
    /// The median of the first twentieth.
    pub first_seconds: f64,
    /// The median of the last twentieth.
    pub last_seconds: f64,
    /// Present if the steps have become slower, and do more work.
    pub grew: Option<ExtraWork>,
    /// How many steps took at least three times as long as those around them.
    pub slow_count: u64,
    /// The distance between those in which the code did more, if that is nearly always the same.
    pub slow_period: Option<u64>,
    /// The slowest of them: first those in which the code did more.
    pub slow: Vec<SlowStep>,
    /// All steps in order, with neighbours joined if they are many.
    pub series: Vec<StepGroup>,
}

/// What a thread ran for longer than in other steps.
#[derive(Clone, Serialize)]
pub struct ExtraWork {
    /// The rank that had the most.
    pub rank: u32,
    /// Its extra CPU time, in one step.
    pub seconds: f64,
    /// The user's frames that have most of it, innermost first.
    #[serde(rename = "where")]
    pub frames: Vec<String>,
}

/// A step that took far longer than those around it.
#[derive(Serialize)]
pub struct SlowStep {
    /// Which.
    pub number: u64,
    /// Since the job's start.
    pub start: f64,
    /// Its length.
    pub seconds: f64,
    /// Absent if no code ran for longer: the step waited for I/O, a sleep or a core.
    pub work: Option<ExtraWork>,
}

/// Steps that follow each other.
#[derive(Serialize)]
pub struct StepGroup {
    /// That of the first.
    pub number: u64,
    /// How many there are.
    pub count: u64,
    /// Since the job's start.
    pub start: f64,
    /// The shortest.
    pub least_seconds: f64,
    /// The median.
    pub typical_seconds: f64,
    /// The longest.
    pub most_seconds: f64,
}

impl ExtraWork {
    /// Such as `in solve (grid.c:40)`.
    pub fn place(&self) -> String {
        format!("in {}", self.frames.first().map_or("unknown code", String::as_str))
    }
}

impl Steps {
    /// Such as `150 of 10.2 ms (9.80 ms to 505 ms), after 310 ms of start-up.`
    pub fn summary(&self) -> String {
        let [typical, least, most, startup] =
            [self.typical_seconds, self.least_seconds, self.most_seconds, self.startup_seconds]
                .map(duration);
        let about = if self.basis == "samples" { "About " } else { "" };
        format!(
            "{about}{} of {typical} ({least} to {most}), after {startup} of start-up.",
            self.count
        )
    }

    /// A sentence, if the last steps are not as long as the first.
    pub fn trend(&self) -> Option<String> {
        let [first, last] = [self.first_seconds, self.last_seconds].map(duration);
        match (&self.grew, self.last_seconds / self.first_seconds) {
            (Some(work), _) => Some(format!("They grow from {first} to {last}, {}.", work.place())),
            (None, ..0.67 | 1.5..) => Some(format!("They go from {first} to {last}.")),
            _ => None,
        }
    }

    /// A sentence that names the slowest step, if any is slow.
    pub fn slowest(&self) -> Option<String> {
        let SlowStep { number, seconds, work, .. } = self.slow.first()?;
        let (slow, seconds) = (counted(self.slow_count, "slow step"), duration(*seconds));
        let period = self.slow_period.map(|it| format!(", one in {it}")).unwrap_or_default();
        Some(match work {
            Some(work) => {
                format!("{slow}{period}: step {number} took {seconds}, {}.", work.place())
            }
            None => format!("{slow}: step {number} took {seconds}, but did no more work."),
        })
    }
}
