//! The waits that are worth a sentence.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::Diagnosis;
use super::blockers::Target;
use super::collectives::{Key, PendingCollective};
use super::cycles::{self, Certainty, Cycle};
use super::groups::{Group, group, named, subject};
use super::matching::{Backlog, Blocker, overlap};
use super::model::{Finding, Kind};
use super::snapshot::{BlockedOn, MIN_STUCK_NS};
use crate::humanize::{arrows, counted};
use crate::recording::{ANY, Channel, Site, Transfer};

const MAX_STEPS: usize = 8;
const MAX_HINTS: usize = 3;

fn sorted(ranks: impl IntoIterator<Item = u32>) -> Vec<u32> {
    Vec::from_iter(BTreeSet::from_iter(ranks))
}

/// Such as `in MPI_Recv from rank 1, tag 0 at main (ring.c:9) for 3.20 s`.
fn describe_group<L>(Group { call, site, time, .. }: &Group<L>) -> String {
    let call = if call.is_empty() { "outside MPI".into() } else { format!("in {call}") };
    format!("{call}{}{site} for {time}", if site.is_empty() { "" } else { " at " })
}

impl Diagnosis<'_> {
    fn ranks_of(&self, threads: impl IntoIterator<Item = usize>) -> Vec<u32> {
        sorted(threads.into_iter().map(|index| self.snapshot.threads[index].rank()))
    }

    /// A line for each group of like threads.
    fn describe(&self, steps: &[(usize, Option<usize>)]) -> Vec<String> {
        let doings: Vec<_> =
            steps.iter().map(|(it, through)| self.position(*it, *through)).collect();
        let rows = steps.iter().zip(&doings).map(|((index, _), position)| {
            let live = &self.snapshot.threads[*index];
            let (siblings, number) = (self.snapshot.threads_in(&live.siblings), live.thread.number);
            let is_one_of_several = number > 0
                || (live.blocked_on != BlockedOn::Mpi
                    && siblings.filter(|it| it.1.is_the_programs()).count() > 1);
            (live.rank(), is_one_of_several.then_some(number), position)
        });
        let groups = group(rows, self.size);
        let line = |group: &Group<Option<u32>>| {
            let thread = group.label.map(|it| format!("thread {it} of ")).unwrap_or_default();
            format!("{thread}{}: {}", named(&group.ranks), describe_group(group))
        };
        let more = groups.len().saturating_sub(MAX_STEPS);
        let more = (more > 0).then(|| format!("and {more} more"));
        groups.iter().take(MAX_STEPS).map(line).chain(more).collect()
    }

    /// The messages that a stuck receive passes over: the sign of a wrong tag or communicator.
    fn near_misses(&self, index: usize) -> impl Iterator<Item = String> {
        let rank = self.snapshot.threads[index].rank();
        let wanted = (self.blockers.by_thread[index].iter())
            .filter(|it| matches!(it.blocker, Blocker::Certain(_)))
            .filter_map(|it| it.operation.filter(|it| it.transfer() == Transfer::Receive));
        wanted.filter_map(move |receive| {
            let (wanted, counts) = (receive.channel, self.blockers.matching.get(rank)?);
            let is_near = |it: &&Backlog| {
                let is_expected = |other: &_| overlap(it.channel, *other);
                let mut posted = (counts.counts.pending.iter())
                    .filter(|it| it.transfer() == Transfer::Receive)
                    .map(|it| &it.channel);
                it.count > 0
                    && [ANY, it.channel.peer].contains(&wanted.peer)
                    && !is_expected(&wanted)
                    && !posted.any(is_expected)
            };
            let Backlog { channel, count } = counts.backlogs.iter().find(is_near)?;
            let Channel { peer, tag, communicator } = *channel;
            let sent = format!("rank {peer} has sent it {}", counted(*count as u64, "message"));
            Some(match communicator == wanted.communicator {
                true => {
                    format!("rank {rank} asks for tag {}, but {sent} with tag {tag}", wanted.tag)
                }
                false => format!("rank {rank} asks on one communicator, but {sent} on another"),
            })
        })
    }

    fn cycle(&self, cycle: &Cycle, certainty: Certainty) -> Finding {
        let indices = || cycle.steps.iter().map(|(index, _)| *index);
        let threads = || indices().map(|index| &self.snapshot.threads[index]);
        let ranks = self.ranks_of(indices());
        let is_local = !threads().any(|it| it.awaits_messages());
        let mut order: Vec<_> =
            threads().map(|it| if is_local { it.thread.number } else { it.rank() }).collect();
        order.dedup();
        let who = match (is_local, &order[..]) {
            (true, [only]) => format!("thread {only} of {} waits for itself", named(&ranks)),
            (true, _) => format!("threads of {} wait for each other", named(&ranks)),
            _ if ranks.len() == 1 => format!("{} waits for itself", named(&ranks)),
            _ => format!("{} wait for each other", named(&ranks)),
        };
        let ring = || format!(" ({})", arrows(&[&order[..], &order[..1]].concat(), MAX_STEPS + 1));
        let path = if cycle.is_ring && order.len() > 1 { ring() } else { String::new() };
        let (kind, message) = match certainty {
            Certainty::Proven if is_local => {
                (Kind::MutexDeadlock, format!("deadlock: {who}{path}"))
            }
            Certainty::Proven => (Kind::Deadlock, format!("deadlock: {who}{path}")),
            Certainty::Suspected => (
                Kind::Standstill,
                format!("{who}{path}, unless a polling loop gives up or an idle thread wakes"),
            ),
        };
        let mut details = self.describe(&cycle.steps);
        details.extend(indices().flat_map(|index| self.near_misses(index)).take(MAX_HINTS));
        Finding { details, ..Finding::new(kind, ranks, message) }
    }

    /// Each cycle, and then the ranks that they hold up.
    pub fn deadlocks(&self) -> Vec<Finding> {
        let mut findings: Vec<_> =
            self.cycles.all.iter().map(|cycle| self.cycle(cycle, Certainty::Proven)).collect();
        findings.sort_by_key(|finding| finding.kind);
        let deadlock = self.deadlock();
        let stuck = (0..self.snapshot.threads.len()).filter(|index| self.cycles.is_stuck[*index]);
        let mut behind = self.ranks_of(stuck);
        behind.retain(|rank| deadlock.binary_search(rank).is_err());
        if !behind.is_empty() {
            let message = format!("{} held up by the deadlock", subject(&behind, "is", "are"));
            let finding = Finding::new(Kind::BehindDeadlock, behind, message);
            findings.push(Finding { caused_by: deadlock, ..finding });
        }
        findings
    }

    pub fn deadlock(&self) -> Vec<u32> {
        self.ranks_of(self.steps.keys().copied())
    }

    pub fn standstills(&self) -> Vec<Finding> {
        let is_new = |it: &&Cycle| !it.steps.iter().any(|(index, _)| self.cycles.is_stuck[*index]);
        let cycles = cycles::find(&self.snapshot, &self.blockers, Certainty::Suspected).all;
        cycles.iter().filter(is_new).map(|cycle| self.cycle(cycle, Certainty::Suspected)).collect()
    }

    /// For the collectives that have a waiter for which `matters` holds.
    pub fn absences(&self, matters: impl Fn(usize) -> bool) -> Vec<Finding> {
        let has_waited = |index: &usize| {
            let live = &self.snapshot.threads[*index];
            live.ns_since(live.since) >= MIN_STUCK_NS && matters(*index)
        };
        let mut collectives: Vec<_> = (self.blockers.collectives.all.iter())
            .filter(|it| !it.missing.is_empty() && it.waiters.iter().any(has_waited))
            .filter(|it| it.key != Key::FINALIZE)
            .collect();
        // Where ranks disagree on which collective is due, the majority is taken to be right.
        collectives.sort_by_key(|pending| Reverse(pending.waiters.len()));
        let mut told = BTreeSet::new();
        collectives.retain(|it| told.insert((it.key.communicator, it.key.ordinal)));
        let shown = if collectives.is_empty() { BTreeMap::new() } else { self.shown_threads() };
        let finding = |PendingCollective { waiters, missing, .. }: &PendingCollective| {
            let (ranks, position) =
                (self.ranks_of(waiters.iter().copied()), self.position(waiters[0], None));
            let site = self.snapshot.threads[waiters[0]].site();
            let of =
                if site.is_some_and(Site::completes_requests) { "the collective of " } else { "" };
            let call = format!("{of}{}", position.call.unwrap_or_default());
            let (absent, site) = (subject(missing, "is", "are"), position.site.unwrap_or_default());
            let waiting = subject(&ranks, "waits", "wait");
            let message = format!("{absent} missing from {call} at {site}, where {waiting}");
            let absent = missing.iter().filter_map(|rank| Some((*shown.get(rank)?.first()?, None)));
            // A cycle's own lines already say where its ranks are.
            let absent: Vec<_> = absent.filter(|(it, _)| !self.steps.contains_key(it)).collect();
            let finding = Finding::new(Kind::MissingFromCollective, ranks, message);
            Finding { caused_by: missing.clone(), details: self.describe(&absent), ..finding }
        };
        collectives.into_iter().map(finding).collect()
    }

    /// For live ranks that wait for one that has ended or is stopped.
    pub fn absent_peers(&self) -> Vec<Finding> {
        let mut waiters = BTreeMap::<u32, Vec<usize>>::new();
        for (index, live) in self.snapshot.threads.iter().enumerate() {
            let is_live = !self.snapshot.members[&live.rank()].has_ended() && live.has_lasted();
            for awaited in self.blockers.by_thread[index].iter().filter(|_| is_live) {
                if let Some(Target::Rank(peer)) = awaited.blocker.target() {
                    waiters.entry(peer).or_default().push(index);
                }
            }
        }
        let finding = |(peer, waiters): (u32, Vec<usize>)| {
            let member = self.snapshot.members.get(&peer)?;
            let state = match member.has_ended() {
                true => format!("has ended: {}", member.process.ending()),
                false => member.process.is_stopped.then(|| "is stopped".into())?,
            };
            let ranks = self.ranks_of(waiters.iter().copied());
            let message =
                format!("{} for rank {peer}, which {state}", subject(&ranks, "waits", "wait"));
            let details =
                waiters.iter().flat_map(|it| self.near_misses(*it)).take(MAX_HINTS).collect();
            let finding = Finding::new(Kind::AbsentPeer, ranks, message);
            Some(Finding { caused_by: vec![peer], details, ..finding })
        };
        waiters.into_iter().filter_map(finding).collect()
    }
}
