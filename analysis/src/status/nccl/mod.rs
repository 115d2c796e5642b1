//! NCCL's and RCCL's operations that have not been seen to end.
//!
//! That alone says little: the end may be unseen, or a long kernel may be ahead in the stream. So
//! one is named early only if a member has not started it, or if nothing else can be holding it up.

mod communicators;
mod mismatches;

use std::collections::BTreeMap;

use bytesize::ByteSize;

use self::communicators::{Communicators, Member};
use super::groups::subject;
use super::model::{Exchange, Finding, Kind};
use super::snapshot::{MIN_STUCK_NS, RankState, Snapshot};
use crate::humanize::{counted, duration, printable};
use crate::recording::{self, Evidence, ExitKind};

/// For an operation that may only be queued behind other work.
const PATIENCE_NS: u64 = 30_000_000_000;
/// A slow network's.
const NS_PER_BYTE: u64 = 10;

impl RankState<'_> {
    fn ns_since(&self, tick: u64) -> u64 {
        let ended = Some(self.process.ended).filter(|ended| *ended > 0);
        let now = ended.unwrap_or(self.recording.clock.last.tick);
        self.recording.timebase.duration_ns(now.saturating_sub(tick))
    }

    fn unfinished(&self) -> impl Iterator<Item = &recording::Exchange> {
        // A program need not wait for its last work in any way that rexec sees.
        let has_succeeded =
            self.process.exit_kind == ExitKind::Exited && self.process.exit_status == 0;
        let all = self.process.gpu.unfinished.iter();
        all.filter(move |it| !has_succeeded && (it.site as usize) < self.recording.sites.len())
    }

    fn describe(&self, exchange: &recording::Exchange) -> Exchange {
        Exchange {
            call: printable(&self.recording.site(exchange.site).function),
            site: printable(&self.recording.call_site(exchange.site).to_string()),
            bytes: exchange.bytes,
            seconds: self.ns_since(exchange.since) as f64 / 1e9,
            ordinal: Some(exchange.ordinal).filter(|ordinal| *ordinal > 0),
            peer: exchange.peer,
        }
    }

    pub fn exchanges(&self) -> Vec<Exchange> {
        self.unfinished().map(|exchange| self.describe(exchange)).collect()
    }

    /// A job at work always has some exchanges under way.
    fn has_stalled_for(&self, ns: u64) -> bool {
        self.has_ended() || self.ns_since(self.process.gpu.last_progress) >= ns
    }
}

/// The operation to name for a rank, if any, and how many before it may have ended unseen.
fn suspect<'a>(
    rank: &'a RankState,
    snapshot: &Snapshot,
    communicators: &Communicators,
) -> Option<(&'a recording::Exchange, usize)> {
    let lacks_a_member = |it: &&recording::Exchange| !communicators.absent_from(it).is_empty();
    if let Some(exchange) = rank.unfinished().find(lacks_a_member) {
        return Some((exchange, 0));
    }
    let threads = &snapshot.threads[rank.threads.clone()];
    let is_waiting = threads.iter().any(|it| it.site().is_some_and(|site| site.category.is_gpu()));
    let bytes = rank.unfinished().map(|it| it.bytes).fold(0, u64::saturating_add);
    let usual_ns = MIN_STUCK_NS.saturating_add(bytes.saturating_mul(NS_PER_BYTE));
    let is_late = |it: &&recording::Exchange| match it.evidence() {
        Evidence::KernelRuns if !communicators.is_held_up(it) => rank.has_stalled_for(usual_ns),
        Evidence::Unwatched if !is_waiting => false,
        _ => rank.has_stalled_for(usual_ns.max(PATIENCE_NS)),
    };
    // A tracer holds back the times of all that share a buffer with a kernel that never ends. So
    // only the last is sure not to have ended.
    let last = rank.unfinished().filter(is_late).last()?;
    Some((last, rank.unfinished().take_while(|it| !std::ptr::eq(*it, last)).count()))
}

fn absentees(absent: &[Member], communicators: &Communicators) -> Vec<String> {
    let line = |alike: &[Member]| {
        let (who, count) =
            (communicators.subject(alike), counted(alike[0].started(), "collective"));
        format!("{who} started only {count} there")
    };
    absent
        .chunk_by(|a, b| a.started() == b.started())
        .take(super::MAX_OF_A_KIND)
        .map(line)
        .collect()
}

pub fn findings(snapshot: &Snapshot) -> Vec<Finding> {
    let communicators = Communicators::of(snapshot);
    let mut alike = BTreeMap::<_, (_, Exchange, usize, Vec<u32>)>::new();
    for (rank, member) in snapshot.members.iter().filter(|(_, it)| it.has_stalled_for(MIN_STUCK_NS))
    {
        let Some((stored, earlier)) = suspect(member, snapshot, &communicators) else { continue };
        let exchange = member.describe(stored);
        let Exchange { call, site, bytes, peer, .. } = exchange.clone();
        let key = (communicators.id(stored.team), stored.ordinal, call, site, bytes, peer);
        alike.entry(key).or_insert((stored, exchange, earlier, Vec::new())).3.push(*rank);
    }
    let finding = |(stored, exchange, earlier, ranks): (&recording::Exchange, _, usize, Vec<_>)| {
        let Exchange { call, site, bytes, seconds, peer, .. } = exchange;
        let which = match peer {
            Some(peer) => format!("with peer {peer}"),
            None => format!("collective {} of its communicator", stored.ordinal),
        };
        let (who, size, age) = (subject(&ranks, "has", "have"), ByteSize(bytes), duration(seconds));
        let message =
            format!("{who} an unfinished {call} of {size} at {site}: {which}, begun {age} ago");
        let absent = communicators.absent_from(stored);
        let mut details = absentees(absent, &communicators);
        if earlier > 0 {
            details.push("earlier operations have not been seen to end either, and one of them may be what is stuck".into());
        }
        if absent.is_empty() && stored.evidence() != Evidence::KernelRuns {
            details.push("it may only be queued behind other work".into());
        }
        let caused_by = communicators::ranks(absent);
        Finding { caused_by, details, ..Finding::new(Kind::UnfinishedCollective, ranks, message) }
    };
    let mut findings: Vec<_> = alike.into_values().map(finding).collect();
    findings.sort_by_key(|finding| finding.caused_by.is_empty());
    let mismatches = communicators.all().filter_map(|it| mismatches::first(it, &communicators));
    mismatches.take(super::MAX_OF_A_KIND).chain(findings).collect()
}
