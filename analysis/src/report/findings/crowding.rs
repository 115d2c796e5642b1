//! Threads that queue for a CPU because more of them share it than it can run.

use std::collections::BTreeMap;

use rexec_record::stored::schema::Scheduling;

use super::Draft;
use crate::report::Kind;
use crate::report::cast::{Actor, Cast, seconds_of, share};
use crate::report::samples::{self, Sampled};
use crate::words::counted;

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
fn rates(actor: &Actor, reading: &Scheduling) -> [f64; 2] {
    let age = seconds_of(actor.part, reading.read_at.saturating_sub(actor.thread.started));
    [reading.running_ns, reading.queued_ns].map(|ns| share(ns as f64 / 1e9, age))
}

/// To queue costs nothing while it only spins inside a call.
fn lost_of(actor: &Actor, queued: f64) -> f64 {
    let own = actor.samples().iter().filter(|sample| !actor.is_in_call(sample));
    let own = own.map(samples::seconds).sum();
    let share_of_own_work = match actor.samples() {
        [] => share(actor.split.compute, actor.split.total()),
        all => share(own, all.iter().map(samples::seconds).sum()),
    };
    // A call that yields as it spins queues far more than its samples suggest.
    (queued * share_of_own_work).min(actor.split.compute - own)
}

pub fn find(cast: &Cast) -> Option<Draft> {
    let mut sharers = BTreeMap::<_, Vec<_>>::new();
    for actor in cast.actors.iter().filter(|actor| actor.is_program) {
        let Some(reading) = &actor.thread.scheduling else { continue };
        let [running, queued] = rates(actor, reading);
        if running + queued >= MIN_BUSY {
            let lost = lost_of(actor, queued * actor.recorded());
            let cpus = (&actor.part.checkpoint.launch.host, &reading.cpus);
            sharers.entry(cpus).or_default().push((actor, lost));
        }
    }
    sharers.retain(|(_, cpus), threads| threads.len() > count_cpus(cpus).max(1));
    let lost = |threads: &[(_, f64)]| threads.iter().map(|(_, lost)| lost).sum::<f64>();
    let ((host, cpus), worst) = sharers.iter().max_by(|a, b| lost(a.1).total_cmp(&lost(b.1)))?;

    let mut draft = Draft::new(Kind::CrowdedCores, None);
    let noun = if count_cpus(cpus) == 1 { "CPU" } else { "CPUs" };
    let threads = counted(worst.len() as u64, "busy thread");
    draft.detail = Some(format!("On {host}, {threads} share {noun} {cpus}."));
    let all = || sharers.values().flatten();
    draft.losers = all().map(|(actor, lost)| (actor.rank(), *lost)).collect();
    draft.culprits = draft.losers.clone();
    let mut sampled = Sampled::of(cast, all().map(|(actor, _)| *actor));
    sampled.functions.0.remove(samples::remainder_name(cast));
    draft.place = sampled.lines.largest().map(|(line, _)| line.clone());
    draft.meanwhile = sampled.functions;
    Some(draft)
}
