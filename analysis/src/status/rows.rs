//! What each rank and thread is doing.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::matching::Blocker;
use super::model::{OperationKind, Position, Rank, State, Thread};
use super::snapshot::{BlockedOn, LiveThread, MIN_STUCK_NS, RankState};
use super::{AgeOf, Diagnosis, MAX_RANKS};
use crate::humanize::printable;
use crate::recording::{ANY, ExitKind, Transfer};
use crate::{Job, RankRecording};

/// The innermost frame that is the program's own, as far as one can tell.
pub fn own_place(recording: &RankRecording, frame: u32) -> Option<String> {
    let innermost = || recording.leaf(frame).pop();
    let place = recording.user_frames(frame).into_iter().next().or_else(innermost);
    place.map(|place| printable(&place.to_string()))
}

impl Diagnosis<'_> {
    /// `through` picks the awaited operation to describe.
    pub fn position(&self, index: usize, through: Option<usize>) -> Position {
        let (live, awaited) = (&self.snapshot.threads[index], &self.blockers.by_thread[index]);
        let likeliest = awaited.iter().min_by_key(|it| match it.blocker {
            Blocker::Certain(_) => 0,
            Blocker::Likely(_) => 1,
            Blocker::Unknown => 2,
            Blocker::Done => 3,
        });
        let operation = through.map(|at| &awaited[at]).or(likeliest).and_then(|it| it.operation);
        let kind = operation.and_then(|operation| match operation.transfer() {
            Transfer::Send => Some(OperationKind::Send),
            Transfer::Receive => Some(OperationKind::Receive),
            Transfer::Collective => Some(OperationKind::Collective),
            _ => None,
        });
        let channel = operation.filter(|_| kind.is_some()).map(|operation| operation.channel);
        let message = channel.filter(|_| kind != Some(OperationKind::Collective));
        let sample =
            live.thread.activity.last_sample.filter(|it| live.ns_since(it.time) < MIN_STUCK_NS);
        Position {
            call: live.site().map(|site| printable(&site.function)),
            operation: kind,
            peer: channel.and_then(|it| it.peer.try_into().ok()),
            tag: message.map(|it| it.tag).filter(|tag| *tag >= 0),
            any_source: message.is_some_and(|it| it.peer == ANY),
            any_tag: message.is_some_and(|it| it.tag == ANY),
            seconds: live.ns_since(live.since) as f64 / 1e9,
            site: match live.site {
                Some(site) => Some(printable(&live.recording.call_site(site).to_string())),
                None => sample
                    .filter(|sample| sample.time > live.since)
                    .and_then(|sample| own_place(live.recording, sample.frame)),
            },
            holder: self
                .snapshot
                .holder(live)
                .map(|(holder, _)| self.snapshot.threads[holder].thread.number),
        }
    }

    fn thread(&self, index: usize) -> Thread {
        let (live, step) = (&self.snapshot.threads[index], self.steps.get(&index));
        let state = match live.blocked_on {
            _ if step.is_some() => State::Deadlocked,
            BlockedOn::Nothing if live.is_idle() => State::Idle,
            BlockedOn::Nothing => State::Running,
            BlockedOn::Polling => State::Polling,
            _ => State::Waiting,
        };
        let (process, thread, tid) = (live.process.number, live.thread.number, live.thread.tid);
        Thread {
            process,
            thread,
            tid,
            state,
            position: self.position(index, step.copied().flatten()),
        }
    }

    /// The threads to show for each rank, and first the one that says the most about it.
    pub fn shown_threads(&self) -> BTreeMap<u32, Vec<usize>> {
        let mut by_rank = BTreeMap::<u32, Vec<usize>>::new();
        for (index, live) in self.snapshot.threads.iter().enumerate() {
            let member = &self.snapshot.members[&live.rank()];
            // Without MPI, the first process may only be a script that waits for the program.
            let is_candidate =
                member.process.world.is_none() && live.process.exit_kind == ExitKind::Running;
            let is_shown =
                live.is_the_programs() && (member.threads.contains(&index) || is_candidate);
            if is_shown || self.steps.contains_key(&index) {
                by_rank.entry(live.rank()).or_default().push(index);
            }
        }
        let weight = |index: &usize| {
            let live: &LiveThread = &self.snapshot.threads[*index];
            let is_at_work = live.blocked_on == BlockedOn::Nothing && !live.is_idle();
            let is_shown_in_cycle =
                self.steps.contains_key(index) && live.blocked_on != BlockedOn::Join;
            let in_gpu_call = live.site().is_some_and(|site| site.category.is_gpu());
            let at_mutex = live.blocked_on == BlockedOn::Mutex;
            Reverse((is_shown_in_cycle, live.is_in_mpi(), in_gpu_call, is_at_work, at_mutex))
        };
        by_rank.values_mut().for_each(|shown| shown.sort_by_cached_key(weight));
        by_rank
    }

    fn rank(&self, member: &RankState, shown: &[usize], age_of: AgeOf) -> Rank {
        let RankState { recording, process, .. } = *member;
        let mut threads: Vec<_> = shown.iter().map(|index| self.thread(*index)).collect();
        let first = threads.first();
        let state = match process.exit_kind {
            _ if process.crash.is_some() => State::Crashed,
            ExitKind::Vanished => State::Killed,
            ExitKind::Exited => State::Exited,
            ExitKind::Replaced | ExitKind::Outlived => State::Unknown,
            ExitKind::Running if age_of(recording).is_stale => State::Stale,
            ExitKind::Running if process.is_stopped => State::Stopped,
            ExitKind::Running => first.map_or(State::Running, |thread| thread.state),
        };
        let mut position = first.map(|thread| thread.position.clone()).unwrap_or_default();
        if let Some(crash) = process.crash {
            let culprit = shown
                .iter()
                .find(|it| self.snapshot.threads[**it].thread.id == crash.context.thread);
            position = culprit.map(|index| self.position(*index, None)).unwrap_or_default();
            position.site = own_place(recording, crash.context.frame).or(position.site);
        } else if state == State::Exited
            && !shown.first().is_some_and(|it| self.snapshot.threads[*it].is_in_mpi())
        {
            position = Position::default();
        }
        threads.sort_by_key(|thread| (thread.process, thread.thread));
        Rank {
            rank: process.rank,
            state,
            position,
            host: Some(printable(&recording.launch.host)),
            pid: Some(process.pid),
            ending: member.has_ended().then(|| process.ending()),
            age_seconds: Some(age_of(recording).seconds),
            threads: if threads.len() > 1 { threads } else { Vec::new() },
            collectives: member.exchanges(),
        }
    }

    pub fn ranks(&self, job: &Job, age_of: AgeOf) -> Vec<Rank> {
        let expected =
            (0..job.size()).take(MAX_RANKS).chain(job.recordings.iter().map(RankRecording::rank));
        let mut ranks: BTreeMap<_, _> =
            expected.map(|rank| (rank, Rank { rank, ..Rank::default() })).collect();
        let by_rank = self.shown_threads();
        for (rank, member) in &self.snapshot.members {
            let shown = by_rank.get(rank).map_or(&[][..], Vec::as_slice);
            ranks.insert(*rank, self.rank(member, shown, age_of));
        }
        ranks.into_values().collect()
    }
}
