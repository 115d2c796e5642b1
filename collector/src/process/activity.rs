//! What a thread has been doing lately.
//!
//! It is worked out at each checkpoint from how the totals have grown, so calls pay nothing for it.

use rexec_record::stored::schema::{
    Activity, Category, LastSample, MutexOwner, Path, Polling, Scheduling, Site,
};

use crate::calls::CallStack;
use crate::sources::mpi::Progress;

/// A thread that polls is at work if it has this many times more samples outside calls than in
/// them. A bare polling loop has up to about half of its own outside.
const COMPUTING_RATIO: u64 = 4;
/// And this much recent CPU time, which a loop that sleeps between polls does not reach.
const COMPUTING_NS: u64 = 400_000_000;
/// Between two readings, a thread that only wakes now and then wants the CPU for less than this.
const BUSY_NS: u64 = 20_000_000;

#[derive(Default)]
pub struct ActivityTracker {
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

impl ActivityTracker {
    /// `site` is that of the innermost frame.
    pub fn note_sample(
        &mut self,
        calls: &CallStack,
        site: Option<&Site>,
        sample: LastSample,
        ns: u64,
    ) {
        let is_in_a_call = site.is_some_and(|site| site.category().is_call());
        let sum =
            if is_in_a_call { &mut self.sampled_ns_in_calls } else { &mut self.sampled_ns_outside };
        *sum = sum.saturating_add(ns);
        self.stored.last_sample = Some(sample);
        if calls.stored.scheduling.is_none() {
            self.stored.last_busy = sample.time;
        }
    }

    pub fn set_scheduling(&mut self, calls: &mut CallStack, reading: Scheduling) {
        let wanted_ns = |it: &Scheduling| it.running_ns.saturating_add(it.queued_ns);
        let before = calls.stored.scheduling.as_ref().map_or(0, wanted_ns);
        if wanted_ns(&reading).saturating_sub(before) >= BUSY_NS {
            self.stored.last_busy = reading.read_at;
        }
        calls.stored.scheduling = Some(reading);
    }

    pub fn note_owner(&mut self, tid: u32, seen: u64) {
        self.stored.owner = (tid != 0).then_some(MutexOwner { tid, seen });
    }

    /// `is_last` if the time since the last stocktaking may have been too short for a poll.
    pub fn update_activity(
        &mut self,
        calls: &CallStack,
        progress: Progress,
        sites: &[Site],
        is_last: bool,
    ) {
        let weight = |path: &Path| path.calls.wrapping_add(path.ticks);
        let all = calls.paths().map(weight).fold(0, u64::wrapping_add);
        let fingerprint = calls.polling_paths().map(weight).fold(all, u64::wrapping_sub);
        if std::mem::replace(&mut self.fingerprint, fingerprint) != fingerprint {
            self.stored.last_call = calls.time();
        }
        self.follow_polls(calls, progress, sites, is_last);
        let call_start = if calls.depth() > 0 { calls.call_start() } else { u64::MAX };
        self.stored.owner.take_if(|owner| owner.seen < call_start);
    }

    fn follow_polls(
        &mut self,
        calls: &CallStack,
        progress: Progress,
        sites: &[Site],
        is_last: bool,
    ) {
        self.polls.resize(calls.polling_paths().len(), 0);
        let growth = (calls.polling_paths().zip(&mut self.polls))
            .filter(|(path, _)| sites[path.site as usize].category() == Category::Mpi)
            .map(|(path, count)| (path.calls - std::mem::replace(count, path.calls), path.site));
        let busiest = growth.filter(|(count, _)| *count > 0).max();

        let least = self.sampled_ns_in_calls.saturating_mul(COMPUTING_RATIO).max(COMPUTING_NS);
        let is_at_work = self.sampled_ns_outside > least;
        self.sampled_ns_in_calls /= 2;
        self.sampled_ns_outside /= 2;
        let has_moved = std::mem::replace(&mut self.progress, progress) != progress;
        let before = self.stored.polling;
        self.stored.polling = match busiest {
            _ if is_at_work || has_moved => None,
            Some((_, site)) => {
                Some(Polling { site, since: before.map_or(calls.time(), |polling| polling.since) })
            }
            None => before.filter(|_| is_last),
        };
    }

    pub fn activity(&self, calls: &CallStack, awaits_more: bool) -> Activity {
        let last_call = self.stored.last_call.max(calls.stored.started);
        Activity { has_ended: calls.has_ended, last_call, awaits_more, ..self.stored }
    }
}
