//! Threads that queue for a CPU because more of them share it than it can run.

use std::collections::BTreeMap;

use super::{Candidate, Evidence, Kind, sentences};
use crate::humanize::counted;
use crate::locations::Location;
use crate::recording::Scheduling;
use crate::report::Cause;
use crate::report::amounts::share;
use crate::report::samples::{self, Sampled};

const CROWDED_CORES: Kind = Kind {
    key: "crowded_cores",
    title: "Crowding on cores",
    cause: Cause::CrowdedCores,
    who: |it| format!("Threads of {} queue for a CPU.", sentences::ranks(&it.ranks)),
    meanwhile: Some("They run"),
    advice: "Run fewer threads, or give them more cores (mpirun --bind-to, srun --cpus-per-task).",
    ..Kind::BASE
};

/// A thread that wants a CPU for less of its life crowds nobody.
const MIN_BUSY: f64 = 0.2;

/// Of a list such as `0,4-7`.
fn count_cpus(list: &str) -> usize {
    let count = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some((first.parse::<u16>().ok()?..=last.parse().ok()?).len())
    };
    list.split(',').filter_map(count).sum()
}

/// The shares of its life, up to the last reading, that it ran and that it queued.
fn rates(location: &Location, reading: &Scheduling) -> [f64; 2] {
    let age = location.seconds(reading.read_at.saturating_sub(location.thread.started));
    [reading.running_ns, reading.queued_ns].map(|ns| share(ns as f64 / 1e9, age))
}

/// The time that queueing has cost it. Queueing is free while it only spins inside a call.
fn lost_of(location: &Location, queued: f64) -> f64 {
    let own = location.own_samples().map(samples::seconds).sum();
    let share_of_own_work = match &location.thread.samples[..] {
        [] => share(location.split.compute, location.split.total()),
        all => share(own, all.iter().map(samples::seconds).sum()),
    };
    // A call that yields as it spins queues far more than its samples suggest.
    (queued * share_of_own_work).min(location.split.compute - own)
}

pub(super) fn find(&Evidence { locations, .. }: &Evidence) -> Vec<Candidate> {
    let mut sharers = BTreeMap::<_, Vec<_>>::new();
    for location in locations.programs() {
        let Some(reading) = &location.thread.scheduling else { continue };
        let [running, queued] = rates(location, reading);
        if running + queued >= MIN_BUSY {
            let lost = lost_of(location, queued * location.recorded());
            let cpus = (&location.recording.launch.host, &reading.cpus);
            sharers.entry(cpus).or_default().push((location, lost));
        }
    }
    sharers.retain(|(_, cpus), threads| threads.len() > count_cpus(cpus).max(1));
    let lost = |threads: &[(_, f64)]| threads.iter().map(|(_, lost)| lost).sum::<f64>();
    let worst = sharers.iter().max_by(|a, b| lost(a.1).total_cmp(&lost(b.1)));
    let Some(((host, cpus), worst)) = worst else { return Vec::new() };

    let mut found = Candidate::new(CROWDED_CORES, None);
    let noun = if count_cpus(cpus) == 1 { "CPU" } else { "CPUs" };
    let threads = counted(worst.len() as u64, "busy thread");
    found.details.push(format!("On {host}, {threads} share {noun} {cpus}."));
    let all = || sharers.values().flatten();
    found.losers = all().map(|(location, lost)| (location.rank(), *lost)).collect();
    found.culprits = found.losers.clone();
    let mut sampled = Sampled::of(locations, all().map(|(location, _)| *location));
    sampled.functions.0.remove(samples::remainder_name(locations));
    found.place = sampled.lines.largest().map(|(line, _)| line.clone());
    found.meanwhile = sampled.functions;
    vec![found]
}
