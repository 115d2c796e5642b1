//! The waits that are worth a sentence.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use rexec_record::stored::schema::{Channel, Transfer};
use rexec_record::stored::timeline::ANY;

use super::Inquiry;
use super::accounts::{Backlog, Need, overlap};
use super::cycles::{self, Cycle, Standard};
use super::groups::{Group, agree, group, named};
use super::meetings::{FINALIZE, Meeting};
use super::model::{Finding, Kind};
use super::needs::Target;
use super::scene::{PATIENCE_NS, Stance};
use crate::words::counted;

const MAX_STEPS: usize = 8;
const MAX_HINTS: usize = 3;

fn sorted(ranks: impl IntoIterator<Item = u32>) -> Vec<u32> {
    Vec::from_iter(BTreeSet::from_iter(ranks))
}

/// Such as `in MPI_Recv from rank 1, tag 0 at main (ring.c:9) for 3.20 s`.
fn whereabouts<L>(Group { call, site, time, .. }: &Group<L>) -> String {
    let call = if call.is_empty() { "outside MPI".into() } else { format!("in {call}") };
    format!("{call}{}{site} for {time}", if site.is_empty() { "" } else { " at " })
}

/// Such as `0 → 1 → 0`.
fn ring(names: &[u32]) -> String {
    let mut words: Vec<_> = names.iter().chain(names.first()).map(u32::to_string).collect();
    if words.len() > MAX_STEPS + 1 {
        words.splice(MAX_STEPS / 2..words.len() - 2, ["…".into()]);
    }
    words.join(" → ")
}

impl Inquiry<'_> {
    fn ranks_of(&self, actors: impl IntoIterator<Item = usize>) -> Vec<u32> {
        sorted(actors.into_iter().map(|index| self.scene.actors[index].rank()))
    }

    /// A line for each group of like actors.
    fn describe(&self, steps: &[(usize, Option<usize>)]) -> Vec<String> {
        let doings: Vec<_> = steps.iter().map(|(it, through)| self.doing(*it, *through)).collect();
        let rows = steps.iter().zip(&doings).map(|((index, _), doing)| {
            let actor = &self.scene.actors[*index];
            let is_one_of_several = actor.number > 0
                || actor.stance != Stance::Mpi && {
                    self.scene
                        .actors_in(&actor.siblings)
                        .filter(|it| it.1.is_the_programs())
                        .count()
                        > 1
                };
            (actor.rank(), is_one_of_several.then_some(actor.number), doing)
        });
        let groups = group(rows, self.size);
        let line = |group: &Group<Option<u32>>| {
            let thread = group.label.map(|it| format!("thread {it} of ")).unwrap_or_default();
            format!("{thread}{}: {}", named(&group.ranks), whereabouts(group))
        };
        let more = groups.len().saturating_sub(MAX_STEPS);
        let more = (more > 0).then(|| format!("and {more} more"));
        groups.iter().take(MAX_STEPS).map(line).chain(more).collect()
    }

    /// The messages that a stuck receive passes over: the mark of a wrong tag or communicator.
    fn near_misses(&self, index: usize) -> impl Iterator<Item = String> {
        let rank = self.scene.actors[index].rank();
        let wanted = (self.needs.by_actor[index].iter())
            .filter(|it| matches!(it.need, Need::Certain(_)))
            .filter_map(|it| it.operation.filter(|it| it.transfer() == Transfer::Receive));
        wanted.filter_map(move |receive| {
            let (wanted, account) = (receive.channel, self.needs.accounts.get(rank)?);
            let is_near = |it: &&Backlog| {
                let is_expected = |other: &_| overlap(it.channel, *other);
                let mut posted = (account.message_counts.pending.iter())
                    .filter(|it| it.transfer() == Transfer::Receive)
                    .map(|it| &it.channel);
                it.count > 0
                    && [ANY, it.channel.peer].contains(&wanted.peer)
                    && !is_expected(&wanted)
                    && !posted.any(is_expected)
            };
            let Backlog { channel, count } = account.backlogs.iter().find(is_near)?;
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

    fn cycle(&self, cycle: &Cycle, standard: Standard) -> Finding {
        let indices = || cycle.steps.iter().map(|(index, _)| *index);
        let actors = || indices().map(|index| &self.scene.actors[index]);
        let ranks = self.ranks_of(indices());
        let is_local = !actors().any(|it| matches!(it.stance, Stance::Mpi | Stance::Polling));
        let mut order: Vec<_> =
            actors().map(|it| if is_local { it.number } else { it.rank() }).collect();
        order.dedup();
        let who = match (is_local, &order[..]) {
            (true, [only]) => format!("thread {only} of {} waits for itself", named(&ranks)),
            (true, _) => format!("threads of {} wait for each other", named(&ranks)),
            _ => format!(
                "{} {}",
                named(&ranks),
                agree(&ranks, "waits for itself", "wait for each other")
            ),
        };
        let path = match cycle.is_ring && order.len() > 1 {
            true => format!(" ({})", ring(&order)),
            false => String::new(),
        };
        let (kind, message) = match standard {
            Standard::Proof if is_local => (Kind::MutexDeadlock, format!("deadlock: {who}{path}")),
            Standard::Proof => (Kind::Deadlock, format!("deadlock: {who}{path}")),
            Standard::Suspicion => (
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
            self.cycles.all.iter().map(|cycle| self.cycle(cycle, Standard::Proof)).collect();
        findings.sort_by_key(|finding| finding.kind);
        let deadlock = self.deadlock();
        let stuck = (0..self.scene.actors.len()).filter(|index| self.cycles.is_stuck[*index]);
        let mut behind = self.ranks_of(stuck);
        behind.retain(|rank| deadlock.binary_search(rank).is_err());
        if !behind.is_empty() {
            let verb = agree(&behind, "is", "are");
            let message = format!("{} {verb} held up by the deadlock", named(&behind));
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
        let cycles = cycles::find(&self.scene, &self.needs, Standard::Suspicion).all;
        cycles.iter().filter(is_new).map(|cycle| self.cycle(cycle, Standard::Suspicion)).collect()
    }

    /// For the collectives that have a waiter for which `matters` holds.
    pub fn absences(&self, matters: impl Fn(usize) -> bool) -> Vec<Finding> {
        let has_waited = |index: &usize| {
            let actor = &self.scene.actors[*index];
            actor.ns_since(actor.since) >= PATIENCE_NS && matters(*index)
        };
        let mut meetings: Vec<_> = (self.needs.meetings.all.iter())
            .filter(|it| !it.missing.is_empty() && it.waiters.iter().any(has_waited))
            .filter(|it| it.key.form.is_none_or(|(function, _)| function != FINALIZE))
            .collect();
        // Where ranks disagree on which collective is due, the majority is taken to be right.
        meetings.sort_by_key(|meeting| Reverse(meeting.waiters.len()));
        let mut told = BTreeSet::new();
        meetings.retain(|it| told.insert((it.key.communicator, it.key.ordinal)));
        let casts = if meetings.is_empty() { BTreeMap::new() } else { self.casts() };
        let finding = |Meeting { waiters, missing, .. }: &Meeting| {
            let (ranks, doing) =
                (self.ranks_of(waiters.iter().copied()), self.doing(waiters[0], None));
            let call = match doing.call.unwrap_or_default() {
                call if call.contains("Wait") || call.contains("Test") => {
                    format!("the collective of {call}")
                }
                call => call,
            };
            let message = format!(
                "{} {} missing from {call} at {}, where {} {}",
                named(missing),
                agree(missing, "is", "are"),
                doing.site.unwrap_or_default(),
                named(&ranks),
                agree(&ranks, "waits", "wait"),
            );
            let absent = missing.iter().filter_map(|rank| Some((*casts.get(rank)?.first()?, None)));
            // A cycle's own lines already say where its ranks are.
            let absent: Vec<_> = absent.filter(|(it, _)| !self.steps.contains_key(it)).collect();
            let finding = Finding::new(Kind::MissingFromCollective, ranks, message);
            Finding { caused_by: missing.clone(), details: self.describe(&absent), ..finding }
        };
        meetings.into_iter().map(finding).collect()
    }

    /// For live ranks that wait for one that has ended or is stopped.
    pub fn absent_peers(&self) -> Vec<Finding> {
        let mut waiters = BTreeMap::<u32, Vec<usize>>::new();
        for (index, actor) in self.scene.actors.iter().enumerate() {
            let is_live = !self.scene.members[&actor.rank()].has_ended() && actor.has_lasted();
            for awaited in self.needs.by_actor[index].iter().filter(|_| is_live) {
                if let Some(Target::Rank(peer)) = awaited.need.target() {
                    waiters.entry(peer).or_default().push(index);
                }
            }
        }
        let finding = |(peer, waiters): (u32, Vec<usize>)| {
            let member = self.scene.members.get(&peer)?;
            let fate = match member.has_ended() {
                true => format!("has ended: {}", member.process.ending()),
                false => member.process.stored.is_stopped.then(|| "is stopped".into())?,
            };
            let ranks = self.ranks_of(waiters.iter().copied());
            let verb = agree(&ranks, "waits", "wait");
            let message = format!("{} {verb} for rank {peer}, which {fate}", named(&ranks));
            let details =
                waiters.iter().flat_map(|it| self.near_misses(*it)).take(MAX_HINTS).collect();
            Some(Finding {
                caused_by: vec![peer],
                details,
                ..Finding::new(Kind::AbsentPeer, ranks, message)
            })
        };
        waiters.into_iter().filter_map(finding).collect()
    }
}
