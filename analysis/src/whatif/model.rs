//! Questions and their answers. The answers' fields are the keys of `rexec whatif --json`.

use serde::Serialize;

use crate::recording::Ranks;

/// Code that is to take less time.
#[derive(Clone, Debug)]
pub struct Faster {
    /// The names of functions, regions, kernels or calls, with `*` and `?`.
    pub pattern: String,
    /// The share of their time that goes, from 0 to 1. Their callees' counts too.
    pub share: f64,
}

/// Changes that are made together.
#[derive(Clone, Debug, Default)]
pub struct Question {
    /// Where several apply, the largest share holds.
    pub faster: Vec<Faster>,
    /// Every rank and thread gets the mean work.
    pub balance: bool,
    /// MPI's calls cost nothing but their waits.
    pub ideal_network: bool,
    /// The seconds that each crossing of the network takes more.
    pub latency: f64,
    /// The only ranks on which `faster` applies. Without that, these work as fast as the others.
    pub ranks: Option<Ranks>,
}

impl Question {
    /// Whether it changes nothing.
    pub fn is_empty(&self) -> bool {
        let changes_network = self.ideal_network || self.latency != 0.0;
        self.faster.is_empty() && !self.balance && !changes_network && self.ranks.is_none()
    }
}

/// What a job would gain. Times are seconds.
#[derive(Serialize)]
pub struct Answers {
    /// The version of these keys.
    pub schema: u32,
    /// The name of the run's folder.
    pub run: String,
    /// The run's length.
    pub seconds: f64,
    /// The part of that up to the end of `MPI_Init`.
    pub startup_seconds: f64,
    /// The share of all ranks' time that was replayed.
    pub coverage: f64,
    /// The one that was asked for, or else a ranking, by gain.
    pub scenarios: Vec<Scenario>,
    /// Sentences on what the answers leave out.
    pub notes: Vec<String>,
}

/// What a [`Scenario`] changes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// Some code takes less time.
    Faster,
    /// The load is balanced.
    Balance,
    /// Slow ranks work as fast as the others.
    Mend,
    /// Messages cost nothing.
    IdealNetwork,
    /// Messages take longer.
    Latency,
    /// Several of these.
    Combined,
}

/// The answer to one question. Where the recording cannot tell, it has a `reason` and no numbers.
#[derive(Serialize)]
pub struct Scenario {
    /// What it changes.
    pub kind: Kind,
    /// The function or the pattern, if there is just one.
    pub name: Option<String>,
    /// Such as `solve 50% faster`.
    pub change: String,
    /// The job's new length.
    pub seconds: Option<f64>,
    /// The shortest that the recording allows.
    pub low: Option<f64>,
    /// The longest.
    pub high: Option<f64>,
    /// The share of the run's length that goes. It is negative for a loss.
    pub gain: Option<f64>,
    /// The first of `path`.
    pub limited_by: Option<String>,
    /// What is on the new critical path, largest first.
    pub path: Vec<Part>,
    /// For one function or pattern: the job's length as ever more of its time goes.
    pub curve: Vec<Point>,
    /// The share of its time beyond which the job gains no more, if there is one.
    pub stops_at: Option<f64>,
    /// Why there are no numbers.
    pub reason: Option<String>,
}

/// A function or a call on the new critical path.
#[derive(Serialize)]
pub struct Part {
    /// What it is.
    pub name: String,
    /// Its time there.
    pub seconds: f64,
    /// Of the path.
    pub share: f64,
    /// The rank that has most of that, in a job of several.
    pub rank: Option<u32>,
}

/// A point of a curve.
#[derive(Clone, Copy, Serialize)]
pub struct Point {
    /// The share of the function's time that goes.
    pub faster: f64,
    /// The job's length.
    pub seconds: f64,
}
