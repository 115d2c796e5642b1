//! What a thread has been doing lately.
//!
//! It is worked out at each checkpoint from how the totals have grown, so calls pay nothing for it.

use rexec_record::live::MOST_AWAITED;
use rexec_record::stored::schema::{
    Activity, Category, LastSample, MutexOwner, Path, Polling, Scheduling, Site,
};

use super::Thread;
use crate::mpi::{Detail, Progress};

/// A thread that polls is at work if it has this many times more samples outside calls than in
/// them. A bare polling loop has up to about half of its own outside.
const COMPUTING_RATIO: u64 = 4;
/// And this much recent CPU time, which a loop that sleeps between polls does not reach.
const COMPUTING_NS: u64 = 400_000_000;
/// Between two readings, a thread that only wakes now and then wants the CPU for less than this.
const BUSY_NS: u64 = 20_000_000;

#[derive(Default)]
pub struct Recent {
    stored: Activity,
    /// As of the last stocktaking.
    progress: Progress,
    /// It changes whenever a call that is no poll begins or ends.
    fingerprint: u64,
    /// The calls of each path that polls.
    polls: Vec<u64>,
    /// Halved at each stocktaking.
    sampled_ns_in_calls: u64,
    sampled_ns_outside: u64,
}

impl Thread {
    pub fn note_sample(&mut self, frame: u32, time: u64, ns: u64, sites: &[Site]) {
        let top = self.open_sites().next_back();
        let is_in_a_call = top.is_some_and(|site| sites[site as usize].category().is_call());
        let Recent { stored, sampled_ns_in_calls, sampled_ns_outside, .. } = &mut self.recent;
        let sum = if is_in_a_call { sampled_ns_in_calls } else { sampled_ns_outside };
        *sum = sum.saturating_add(ns);
        stored.last_sample = Some(LastSample { frame, time });
        if self.stored.scheduling.is_none() {
            stored.last_busy = time;
        }
    }

    pub(super) fn note_scheduling(&mut self, reading: &Scheduling) {
        let wanted_ns = |it: &Scheduling| it.running_ns.saturating_add(it.queued_ns);
        let before = self.stored.scheduling.as_ref().map_or(0, wanted_ns);
        if wanted_ns(reading).saturating_sub(before) >= BUSY_NS {
            self.recent.stored.last_busy = reading.read_at;
        }
    }

    pub fn note_owner(&mut self, tid: u32) {
        self.recent.stored.owner = (tid != 0).then_some(MutexOwner { tid, seen: self.time });
    }

    /// `is_last` if the time since the last stocktaking may have been too short for a poll.
    pub fn take_stock(&mut self, progress: Progress, sites: &[Site], is_last: bool) {
        let paths = &self.tree.paths;
        let weight = |path: &Path| path.calls.wrapping_add(path.ticks);
        let polls = self.tree.polling.iter().map(|path| weight(&paths[*path as usize]));
        let all = paths.iter().map(weight).fold(0, u64::wrapping_add);
        let fingerprint = polls.fold(all, u64::wrapping_sub);
        if std::mem::replace(&mut self.recent.fingerprint, fingerprint) != fingerprint {
            self.recent.stored.last_call = self.time;
        }
        self.follow_polls(progress, sites, is_last);

        let activity = &mut self.recent.stored;
        let awaited = self.details.iter().filter(|it| matches!(it, Detail::Awaiting { .. }));
        activity.awaits_more = awaited.count() >= MOST_AWAITED;
        let call_start = self.stack.last().map_or(u64::MAX, |top| top.since);
        activity.owner.take_if(|owner| owner.seen < call_start);
    }

    fn follow_polls(&mut self, progress: Progress, sites: &[Site], is_last: bool) {
        let recent = &mut self.recent;
        let polls = self.tree.polling.iter().map(|path| &self.tree.paths[*path as usize]);
        // The list only grows, at its end.
        recent.polls.resize(polls.len(), 0);
        let growth = polls
            .zip(&mut recent.polls)
            .filter(|(path, _)| sites[path.site as usize].category() == Category::Mpi)
            .map(|(path, calls)| (path.calls - std::mem::replace(calls, path.calls), path.site));
        let busiest = growth.filter(|(calls, _)| *calls > 0).max();

        let least = recent.sampled_ns_in_calls.saturating_mul(COMPUTING_RATIO).max(COMPUTING_NS);
        let is_at_work = recent.sampled_ns_outside > least;
        recent.sampled_ns_in_calls /= 2;
        recent.sampled_ns_outside /= 2;
        let has_moved = std::mem::replace(&mut recent.progress, progress) != progress;
        let before = recent.stored.polling;
        recent.stored.polling = match busiest {
            _ if is_at_work || has_moved => None,
            Some((_, site)) => {
                Some(Polling { site, since: before.map_or(self.time, |polling| polling.since) })
            }
            None => before.filter(|_| is_last),
        };
    }

    pub(super) fn activity(&self) -> Activity {
        let last_call = self.recent.stored.last_call.max(self.stored.started);
        Activity { has_ended: self.has_ended, last_call, ..self.recent.stored }
    }
}
