//! Threads that are blocked in the program's own code: asleep, or waiting for a child or a pipe.

use super::sentences::{self, subject};
use super::{Candidate, Evidence, Kind};
use crate::locations::LocationId;
use crate::report::amounts::Amounts;
use crate::report::wall_time::{Profile, State};
use crate::report::{Cause, samples};

const SLEEP: Kind = Kind {
    key: "sleep",
    title: "Sleeping",
    cause: Cause::Sleep,
    who: |it| format!("{}{}.", subject(&it.ranks, "sleep"), sentences::inside(&it.frames)),
    advice: "Remove the sleep, or wait for the event itself.",
    yields_to_waits: true,
    ..Kind::BASE
};
const CHILD_WAIT: Kind = Kind {
    key: "child_wait",
    title: "Waiting for child processes",
    who: |it| {
        format!(
            "{} until a child has ended{}.",
            subject(&it.ranks, "sleep"),
            sentences::inside(&it.frames)
        )
    },
    advice: "Run the command less often, or in the background.",
    ..SLEEP
};
const STREAM_WAIT: Kind = Kind {
    key: "stream_wait",
    title: "Waiting for a pipe or a socket",
    cause: Cause::Io,
    who: |it| {
        format!(
            "{} for the other end{}.",
            subject(&it.ranks, "wait"),
            sentences::inside(&it.frames)
        )
    },
    advice: "Speed up the other end, or do other work meanwhile.",
    ..SLEEP
};
const OFF_CPU: Kind = Kind {
    key: "off_cpu",
    title: "Time off the CPU",
    cause: Cause::Unknown,
    who: |it| match sentences::inside(&it.frames) {
        place if place.is_empty() => format!("{} for no known reason.", subject(&it.ranks, "stop")),
        place => format!("{} near or{place}.", subject(&it.ranks, "block")),
    },
    advice: "To see where, record with --sample-clock wall, which can cut sleeps short.",
    ..Kind::BASE
};

/// Each state's kind, and the share of the run that the job must gain.
const KINDS: [(State, Kind, f64); 4] = [
    (State::Sleep, SLEEP, 0.03),
    (State::Child, CHILD_WAIT, 0.03),
    (State::Stream, STREAM_WAIT, 0.1),
    (State::Unknown, OFF_CPU, 0.25),
];
/// The stacks of so many threads are read.
const MAX_PROFILES: usize = 16;

/// By thread. Waiting for the rank's other threads and processes is no loss while they work.
fn losses(&Evidence { locations, accounts, .. }: &Evidence, state: State) -> Amounts<LocationId> {
    let mut busy = Amounts::default();
    for (id, location) in (0..).zip(&locations.all) {
        busy.add(location.rank(), accounts[id].work + accounts[id].own.queued + location.split.gpu);
    }
    let mut losses = Amounts::default();
    for (id, location, account) in accounts.programs(locations) {
        if !location.is_counted || account.is_helper {
            continue;
        }
        let totals = location.own_blocked().filter(|it| State::blocked_on(it.blocker()) == state);
        let mut seconds: f64 =
            totals.map(|it| account.fitted(it.blocker(), it.share.amount as f64 / 1e9)).sum();
        if state == State::Unknown && accounts.has_blocked {
            seconds += account.own.unknown;
        }
        if state != State::Sleep {
            seconds -=
                busy.get(&location.rank()) - account.work - account.own.queued - location.split.gpu;
        }
        losses.extend((seconds > 0.0).then_some((id, seconds)));
    }
    losses
}

pub(super) fn find(evidence: &Evidence) -> Vec<Candidate> {
    let &Evidence { locations, accounts, .. } = evidence;
    let find_one = |(state, kind, least): (State, Kind, f64)| {
        let (losses, mut found) = (losses(evidence, state), Candidate::new(kind, None));
        found.gain =
            Some(evidence.gain_without(&losses)).filter(|it| *it >= least * evidence.run_seconds);
        found.gain?;
        found.losers = losses.0.iter().map(|(id, it)| (locations[*id].rank(), *it)).collect();
        found.culprits = found.losers.clone();
        let (mut profile, mut calls) = (Profile::default(), Amounts::default());
        for id in losses.top(MAX_PROFILES) {
            profile.add(Profile::whole(locations, accounts, id), 1.0);
            for total in
                locations[id].own_blocked().filter(|it| State::blocked_on(it.blocker()) == state)
            {
                let call = samples::function(locations[id].recording, total.context.frame);
                calls.extend(call.map(|name| (name, total.share.amount as f64)));
            }
        }
        found.frames = profile.frames(state);
        found.place = found.frames.first().cloned();
        if let Some((call, _)) = calls.largest().filter(|_| state != State::Unknown) {
            let name = call.rsplit("__").next().unwrap_or(call).trim_start_matches('_');
            found.details.push(format!("The call is {}.", name.trim_start_matches("libc_")));
        }
        Some(found)
    };
    KINDS.into_iter().filter_map(find_one).collect()
}
