//! Finding the transits between clocks: messages, and collectives that no member leaves before all
//! have entered.

use std::collections::BTreeMap;

use rexec_record::sources::WhoWaits;
use rustc_hash::FxHashMap;

use super::links::{Link, Transit};
use crate::recording::{Action, Channel, Collective, Mode, Outcome, Site, Transfer};
use crate::trace::{CollectiveCall, Event, EventKind, GapOperation, Message, MessageId, Trace};
use crate::{Progress, RankRecording, parallel};

/// A collective's members are compared with those on this many clocks. Comparing all with all
/// would take work out of proportion to the recording.
const REFERENCE_CLOCKS: usize = 4;
/// Of messages, and of collectives. Past that an even sample stands for all, so that memory does
/// not grow with the run's length.
const MAX_OBSERVATIONS: u64 = 2_000_000;

#[derive(Clone, Copy)]
struct Reading {
    clock: usize,
    ns: u64,
}

enum Observation {
    Sent(MessageId, Reading),
    Arrived(MessageId, Reading),
    /// The communicator and the ordinal, and when one member entered and left.
    Collective((u64, u64), [Reading; 2]),
}

/// One in how many of each is looked at.
#[derive(Clone, Copy)]
struct Strides {
    messages: u64,
    collectives: u64,
}

/// Whether no member returns from it before all have called it, provided that it moves data.
fn synchronises(site: &Site) -> bool {
    site.mode == Mode::Blocks
        && matches!(site.action, Action::Collective(it) if it.who_waits() == WhoWaits::All)
}

fn strides(recordings: &[RankRecording]) -> Strides {
    let (mut messages, mut collectives) = (0u64, 0u64);
    for recording in recordings {
        for path in recording.threads().flat_map(|thread| &thread.paths) {
            let sends = path.traffic.iter().filter(|it| it.transfer() == Transfer::Send);
            messages = sends.map(|it| it.bytes.count).fold(messages, u64::saturating_add);
            if synchronises(recording.site(path.site)) {
                collectives = collectives.saturating_add(path.calls);
            }
        }
    }
    let stride = |count: u64| count.div_ceil(MAX_OBSERVATIONS).max(1);
    Strides { messages: stride(messages), collectives: stride(collectives) }
}

fn has_waited_for_all(recording: &RankRecording, site: &Site, call: CollectiveCall) -> bool {
    synchronises(site)
        // An exchange of no data may return at once.
        && (call.received > 0 || site.action == Action::Collective(Collective::Barrier))
        && call.communicator != Channel::SELF
        // On an inter-communicator, a rank waits only for the other side.
        && recording.groups.get(call.group as usize).is_some_and(|it| it.remote.is_empty())
}

fn observe(
    recording: &RankRecording,
    clock: usize,
    strides: Strides,
    progress: Progress,
) -> Vec<Observation> {
    // A timeline that cannot be read says nothing about clocks, and writing the trace reports it.
    let Ok(mut trace) = Trace::whole(recording, progress) else { return Vec::new() };
    // By thread: when its latest call began, and its latest collective with the start of its call.
    let (mut threads, mut all) = (vec![(0, None); recording.threads().count()], Vec::new());
    let at = |ns| Reading { clock, ns };
    let chosen = |it: Message| it.id.filter(|id| id.0.is_multiple_of(strides.messages));
    while let Some(&Event { time, thread, ref kind }) = trace.next_ref() {
        let (latest_entry, collective) = &mut threads[thread];
        match *kind {
            EventKind::Enter { .. } => *latest_entry = time,
            EventKind::Send(it) => {
                all.extend(chosen(it).map(|id| Observation::Sent(id, at(*latest_entry))))
            }
            EventKind::Recv(it) => {
                all.extend(chosen(it).map(|id| Observation::Arrived(id, at(time))))
            }
            EventKind::Collective(call)
            | EventKind::InGap { operation: GapOperation::Collective(call), is_awaited: false } => {
                *collective = Some((*latest_entry, call))
            }
            EventKind::Leave { site, entered, outcome: Some(Outcome::Returned) } => {
                if let Some((_, call)) = collective.take_if(|(start, _)| *start == entered)
                    && let Some(ordinal) = call.ordinal
                    && ordinal.is_multiple_of(strides.collectives)
                    && has_waited_for_all(recording, recording.site(site), call)
                {
                    let key = (call.communicator, ordinal);
                    all.push(Observation::Collective(key, [at(entered), at(time)]));
                }
            }
            _ => {}
        }
    }
    all
}

/// The transits between each two clocks. `clock_of` is by recording, and `starts_ns` by clock.
pub fn links(
    recordings: &[RankRecording],
    clock_of: &[usize],
    starts_ns: &[u64],
    half_ns: f64,
    progress: Progress,
) -> Vec<Link> {
    let mut links = BTreeMap::new();
    let mut add_transit = |from: Reading, to: Reading| {
        if from.clock != to.clock {
            let between = |earlier: u64, later: u64| later.wrapping_sub(earlier) as i64 as f64;
            let [sent, arrived] =
                [from, to].map(|it| between(starts_ns[it.clock], it.ns) / half_ns - 1.0);
            let link = links.entry((from.clock, to.clock));
            let link = link.or_insert_with(|| Link::new(from.clock, to.clock));
            link.add(Transit { sent, arrived, delay: between(from.ns, to.ns) / 1e3 });
        }
    };
    // The end of each message that was read first, until the other is.
    let mut first_ends = FxHashMap::<MessageId, Reading>::default();
    // For each collective and reference clock: when its last rank entered, and its first left.
    let mut collectives = FxHashMap::<(u64, u64), Vec<[Reading; 2]>>::default();
    let mut add = |observation| match observation {
        Observation::Sent(id, this) | Observation::Arrived(id, this) => {
            match first_ends.remove(&id) {
                Some(other) if matches!(observation, Observation::Sent(..)) => {
                    add_transit(this, other)
                }
                Some(other) => add_transit(other, this),
                None => _ = first_ends.insert(id, this),
            }
        }
        Observation::Collective(key, [entered, left]) => {
            let references = collectives.entry(key).or_default();
            for &[other_entered, other_left] in references.iter() {
                add_transit(entered, other_left);
                add_transit(other_entered, left);
            }
            if let Some([last, first]) = references.iter_mut().find(|it| it[0].clock == left.clock)
            {
                (last.ns, first.ns) = (last.ns.max(entered.ns), first.ns.min(left.ns));
            } else if references.len() < REFERENCE_CLOCKS {
                references.push([entered, left]);
            }
        }
    };
    let strides = strides(recordings);
    let read =
        |index, progress: Progress| observe(&recordings[index], clock_of[index], strides, progress);
    parallel::each("aligning clocks", recordings.len(), progress, read, |observations| {
        observations.into_iter().for_each(&mut add)
    });
    links.values_mut().for_each(Link::prune);
    links.into_values().collect()
}
