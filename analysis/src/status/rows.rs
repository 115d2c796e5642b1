//! What each rank and thread is doing.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rexec_record::stored::schema::{ExitKind, Transfer};
use rexec_record::stored::timeline::ANY;

use super::accounts::Need;
use super::model::{Doing, OperationKind, Rank, State, Thread};
use super::scene::{Actor, Member, PATIENCE_NS, Stance};
use super::{AgeOf, Inquiry, MAX_RANKS};
use crate::stacks::Place;
use crate::words::printable;
use crate::{Job, RankRecording};

impl Rank {
    fn unknown(rank: u32) -> Self {
        let (doing, host, pid, ending, age_seconds, threads, collectives) = Default::default();
        let state = State::Unknown;
        Self { rank, state, doing, host, pid, ending, age_seconds, threads, collectives }
    }
}

/// The innermost frame that is the program's own, as far as one can tell.
pub fn own_place(part: &RankRecording, frame: u32) -> Option<String> {
    let places = part.stack_places(frame);
    let is_own = |place: &&Place| {
        !place.file.is_empty()
            && !["/usr/lib", "/lib"].iter().any(|it| place.module.starts_with(it))
    };
    places.iter().rfind(is_own).or(places.last()).map(|place| printable(&place.to_string()))
}

impl Inquiry<'_> {
    /// `through` picks the awaited operation to describe.
    pub fn doing(&self, index: usize, through: Option<usize>) -> Doing {
        let (actor, awaited) = (&self.scene.actors[index], &self.needs.by_actor[index]);
        let telling = awaited.iter().min_by_key(|it| match it.need {
            Need::Certain(_) => 0,
            Need::Likely(_) => 1,
            Need::Open => 2,
            Need::Met => 3,
        });
        let operation = through.map(|at| &awaited[at]).or(telling).and_then(|it| it.operation);
        let kind = operation.and_then(|operation| match operation.transfer() {
            Transfer::Send => Some(OperationKind::Send),
            Transfer::Receive => Some(OperationKind::Receive),
            Transfer::Collective => Some(OperationKind::Collective),
            _ => None,
        });
        let channel = operation.filter(|_| kind.is_some()).map(|operation| operation.channel);
        let message = channel.filter(|_| kind != Some(OperationKind::Collective));
        let sample =
            actor.activity().last_sample.filter(|it| actor.ns_since(it.time) < PATIENCE_NS);
        Doing {
            call: actor.site.map(|_| printable(actor.function())),
            operation: kind,
            peer: channel.and_then(|it| it.peer.try_into().ok()),
            tag: message.map(|it| it.tag).filter(|tag| *tag >= 0),
            any_source: message.is_some_and(|it| it.peer == ANY),
            any_tag: message.is_some_and(|it| it.tag == ANY),
            seconds: actor.ns_since(actor.since) as f64 / 1e9,
            site: match actor.site {
                Some(site) => Some(printable(&actor.part.call_site(site).to_string())),
                None => sample
                    .filter(|sample| sample.time > actor.since)
                    .and_then(|sample| own_place(actor.part, sample.frame)),
            },
            holder: self.scene.holder(actor).map(|(holder, _)| self.scene.actors[holder].number),
        }
    }

    fn thread(&self, index: usize) -> Thread {
        let (actor, step) = (&self.scene.actors[index], self.steps.get(&index));
        let state = match actor.stance {
            _ if step.is_some() => State::Deadlocked,
            Stance::Outside if actor.is_idle() => State::Idle,
            Stance::Outside => State::Running,
            Stance::Polling => State::Polling,
            _ => State::Waiting,
        };
        let (process, thread, tid) = (actor.process.number, actor.number, actor.thread.tid);
        Thread { process, thread, tid, state, doing: self.doing(index, step.copied().flatten()) }
    }

    /// The threads to show for each rank, and first the one that says the most about it.
    pub fn casts(&self) -> BTreeMap<u32, Vec<usize>> {
        let mut casts = BTreeMap::<u32, Vec<usize>>::new();
        for (index, actor) in self.scene.actors.iter().enumerate() {
            let member = &self.scene.members[&actor.rank()];
            // Without MPI, the first process may only be a script that waits for the program.
            let stands_in = member.process.stored.world.is_none()
                && actor.process.stored.ending() == ExitKind::Running;
            let is_shown = actor.is_the_programs() && (member.actors.contains(&index) || stands_in);
            if is_shown || self.steps.contains_key(&index) {
                casts.entry(actor.rank()).or_default().push(index);
            }
        }
        let weight = |index: &usize| {
            let actor: &Actor = &self.scene.actors[*index];
            let in_mpi = actor.function().starts_with("MPI_");
            let is_at_work = actor.stance == Stance::Outside && !actor.is_idle();
            let is_shown_in_cycle = self.steps.contains_key(index) && actor.stance != Stance::Join;
            let site = actor.site.map(|site| &actor.part.checkpoint.sites[site as usize]);
            let in_gpu_call = site.is_some_and(|site| site.category().is_gpu());
            Reverse((
                is_shown_in_cycle,
                in_mpi,
                in_gpu_call,
                is_at_work,
                actor.stance == Stance::Mutex,
            ))
        };
        casts.values_mut().for_each(|cast| cast.sort_by_cached_key(weight));
        casts
    }

    fn rank(&self, member: &Member, cast: &[usize], age_of: AgeOf) -> Rank {
        let Member { part, process, .. } = *member;
        let mut threads: Vec<_> = cast.iter().map(|index| self.thread(*index)).collect();
        let first = threads.first();
        let state = match process.stored.ending() {
            _ if process.stored.crash.is_some() => State::Crashed,
            ExitKind::Vanished => State::Killed,
            ExitKind::Exited => State::Exited,
            ExitKind::Replaced | ExitKind::Outlived => State::Unknown,
            ExitKind::Running if age_of(part).is_stale => State::Stale,
            ExitKind::Running if process.stored.is_stopped => State::Stopped,
            ExitKind::Running => first.map_or(State::Running, |thread| thread.state),
        };
        let mut doing = first.map(|thread| thread.doing.clone()).unwrap_or_default();
        if let Some(crash) = process.stored.crash {
            let culprit =
                cast.iter().find(|it| self.scene.actors[**it].thread.id == crash.context.thread);
            doing = culprit.map(|index| self.doing(*index, None)).unwrap_or_default();
            doing.site = own_place(part, crash.context.frame).or(doing.site);
        } else if state == State::Exited && !doing.call.iter().any(|it| it.starts_with("MPI_")) {
            doing = Doing::default();
        }
        threads.sort_by_key(|thread| (thread.process, thread.thread));
        Rank {
            rank: process.rank,
            state,
            doing,
            host: Some(printable(&part.checkpoint.launch.host)),
            pid: Some(process.stored.pid),
            ending: member.has_ended().then(|| process.ending()),
            age_seconds: Some(age_of(part).seconds),
            threads: if threads.len() > 1 { threads } else { Vec::new() },
            collectives: member.exchanges(),
        }
    }

    pub fn ranks(&self, job: &Job, age_of: AgeOf) -> Vec<Rank> {
        let expected =
            (0..job.size()).take(MAX_RANKS).chain(job.parts.iter().map(RankRecording::rank));
        let mut ranks: BTreeMap<_, _> = expected.map(|rank| (rank, Rank::unknown(rank))).collect();
        let casts = self.casts();
        for (rank, member) in &self.scene.members {
            let cast = casts.get(rank).map_or(&[][..], Vec::as_slice);
            ranks.insert(*rank, self.rank(member, cast, age_of));
        }
        ranks.into_values().collect()
    }
}
