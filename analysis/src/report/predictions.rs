//! What a replay adds to a report: each finding's gain, and the parts of communication efficiency.

use serde::Serialize;

use super::totals::loads_of_ranks;
use super::{Cause, Efficiency, Finding, Report};
use crate::Progress;
use crate::humanize::{duration, percent};
use crate::locations::Locations;
use crate::whatif::{MAX_CALLS_IN_REPORT, Remedy, Scenario, Simulator};

/// Later findings keep their estimates.
const MAX_REPLAYED: usize = 10;
/// The kinds of finding in which some wait for others to come.
const LATENESS: [&str; 4] = ["late_sender", "late_receiver", "collective_wait", "barrier_wait"];
/// A higher communication efficiency is shown without its parts.
const NOTABLE: f64 = 0.995;

/// The wall time that a job would gain, by a replay without a finding's cause.
#[derive(Clone, Copy, Serialize)]
pub struct PredictedGain {
    /// The likeliest.
    pub seconds: f64,
    /// The least that the recording allows.
    pub low: f64,
    /// The most.
    pub high: f64,
}

impl Efficiency {
    /// Such as `serialisation 95% × transfer 90%`, where either is worth a word.
    pub fn communication_parts(&self) -> Option<String> {
        let [serialisation, transfer] = [self.serialisation?, self.transfer?].map(percent);
        let is_notable = self.communication < NOTABLE;
        is_notable.then(|| format!("serialisation {serialisation} × transfer {transfer}"))
    }
}

fn remedy(finding: &Finding) -> Option<Remedy> {
    use Cause::*;
    let is_io = matches!(finding.cause, Io | SmallIo | MetadataIo);
    let function = finding.frames.first().map(|it| it.rsplit_once(" (").map_or(&**it, |it| it.0));
    // Where those that lose the time also cause it, it is the cause's own.
    let own = finding.seconds / finding.ranks.len().max(1) as f64;
    let own = if is_io && finding.ranks == finding.caused_by { own } else { 0.0 };
    Some(match finding.cause {
        UnevenWork | Noise => Remedy::Balance,
        SlowHost | FarMemory => Remedy::Mend(finding.caused_by.clone()),
        Communication => Remedy::FreeMessages(finding.site.clone()),
        Lock => Remedy::Unlock(finding.site.clone()),
        SerialCode | Sleep | Io | SmallIo | MetadataIo | Allocation | PageFaults => Remedy::Spare {
            ranks: finding.caused_by.clone(),
            function: function.map(Into::into),
            seconds: finding.gain_seconds.max(own),
            is_io,
        },
        Unknown if LATENESS.contains(&finding.kind) => Remedy::Balance,
        // A replay knows neither how cores are shared, nor what a step should have taken.
        _ => return None,
    })
}

fn gain(scenario: &Scenario, length: f64, share: f64) -> Option<PredictedGain> {
    let lengths = [scenario.seconds?, scenario.high?, scenario.low?];
    let [seconds, low, high] = lengths.map(|it| share * (length - it));
    Some(PredictedGain { seconds, low, high })
}

fn split_communication(efficiency: &mut Efficiency, locations: &Locations, saved: f64) {
    let runtime = loads_of_ranks(locations).values().map(|it| it.runtime).fold(0.0, f64::max);
    let transfer = (1.0 - saved / runtime).max(efficiency.communication).min(1.0);
    if transfer > 0.0 {
        efficiency.transfer = Some(transfer);
        efficiency.serialisation = Some(efficiency.communication / transfer);
    }
}

fn replay(report: &mut Report, locations: &Locations, progress: Progress) -> Option<()> {
    let wanted = Vec::from_iter(report.findings.iter().take(MAX_REPLAYED).map(remedy));
    let efficiency = report.efficiency.as_mut().filter(|it| it.across == "ranks");
    let mut remedies = Vec::from_iter(efficiency.is_some().then_some(Remedy::FreeMessages(None)));
    for remedy in wanted.iter().flatten() {
        if !remedies.contains(remedy) {
            remedies.push(remedy.clone());
        }
    }
    (!remedies.is_empty() && report.coverage > 0.0).then_some(())?;
    let simulator = Simulator::new(locations, Some(MAX_CALLS_IN_REPORT), progress);
    let tried = simulator.and_then(|it| it.try_out(&remedies, progress));
    let scenarios = tried
        .map_err(|error| report.notes.push(format!("No gain is predicted: {error:#}.")))
        .ok()?;
    let length = locations.job.seconds();
    if let Some((efficiency, ideal)) = efficiency.zip(gain(&scenarios[0], length, 1.0)) {
        split_communication(efficiency, locations, ideal.seconds);
    }
    let estimates = Vec::from_iter(report.findings.iter().map(|it| it.gain_seconds));
    for (finding, remedy) in report.findings.iter_mut().zip(&wanted) {
        let Some(index) = remedies.iter().position(|it| Some(it) == remedy.as_ref()) else {
            continue;
        };
        // Findings that have one remedy divide its gain.
        let alike = wanted.iter().zip(&estimates).filter(|(other, _)| *other == remedy);
        let all: f64 = alike.map(|(_, estimate)| estimate).sum();
        let share = if all > 0.0 { finding.gain_seconds / all } else { 0.0 };
        finding.predicted_gain = gain(&scenarios[index], length, share);
    }
    Some(())
}

/// Each finding says what the job would gain, before its advice.
pub fn add(report: &mut Report, locations: &Locations, progress: Progress) {
    replay(report, locations, progress);
    for finding in report.findings.iter_mut().filter(|it| it.gain_seconds > 0.0) {
        let (verb, seconds) = match finding.predicted_gain {
            Some(gain) => ("Predicted", gain.seconds),
            None => ("Estimated", finding.gain_seconds),
        };
        let share = percent(super::share(seconds, report.seconds));
        let before_advice = finding.explanation.len().saturating_sub(1);
        finding
            .explanation
            .insert(before_advice, format!("{verb} gain: {} ({share}).", duration(seconds)));
    }
}
