//! NCCL's and RCCL's calls, until their work is seen to end.
//!
//! A call only queues work. That has ended once the kernel that it launched has its times, or the
//! program has waited for its stream. rexec puts nothing of its own into a stream to find out.

use std::collections::VecDeque;
use std::hash::BuildHasher;

use rexec_record::stored::schema::{self, Exchange, Gpu};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::calls::CallStack;

/// A device's queue holds fewer, so an older one has ended.
const MAX_PENDING: usize = 2048;
const MAX_STORED: usize = 16;
const MAX_TEAMS: usize = 4096;

#[derive(Default)]
struct NcclComm {
    stored: schema::NcclComm,
    splits: u64,
}

struct Pending {
    stored: Exchange,
    thread: u32,
    /// Handles.
    team: u64,
    stream: u64,
    launch: Option<u64>,
}

#[derive(Default)]
pub struct Exchanges {
    /// By handle.
    communicators: FxHashMap<u64, NcclComm>,
    /// Oldest first.
    pending: VecDeque<Pending>,
    /// The stream of each launch in `pending`, and when its last exchange began.
    launches: FxHashMap<u64, (u64, u64)>,
}

impl Exchanges {
    pub fn make_communicator(&mut self, handle: u64, id: u64) {
        if self.communicators.len() < MAX_TEAMS {
            let stored = schema::NcclComm { id, collectives: 0 };
            self.communicators.insert(handle, NcclComm { stored, splits: 0 });
        }
    }

    pub fn split_communicator(&mut self, parent: u64, handle: u64, colour: i32) {
        let id = self.communicators.get_mut(&parent).filter(|it| it.stored.id != 0).map(|parent| {
            parent.splits += 1;
            FxBuildHasher.hash_one((parent.stored.id, parent.splits, colour))
        });
        // A rank that asks for no colour gets no communicator.
        if handle != 0 {
            self.make_communicator(handle, id.unwrap_or(0));
        }
    }

    pub fn end_communicator(&mut self, handle: u64) {
        self.communicators.remove(&handle);
        self.forget(|pending| pending.team == handle);
    }

    pub fn begin(
        &mut self,
        calls: &CallStack,
        team: u64,
        stream: u64,
        bytes: u64,
        peer: Option<u64>,
    ) {
        let Some(site) = calls.open_sites().next_back() else { return };
        if !self.communicators.contains_key(&team) {
            self.make_communicator(team, 0);
        }
        let (since, peer) = (calls.call_start(), peer.map(|peer| peer as u32));
        let mut stored = Exchange { site, since, bytes, peer, team: 0, ordinal: 0 };
        if let Some(NcclComm { stored: team, .. }) = self.communicators.get_mut(&team) {
            team.collectives += u64::from(peer.is_none());
            stored.team = team.id;
            stored.ordinal = if peer.is_none() { team.collectives } else { 0 };
        }
        self.pending.push_back(Pending { stored, thread: calls.id(), team, stream, launch: None });
        if self.pending.len() > MAX_PENDING {
            let oldest = self.pending.pop_front().and_then(|oldest| oldest.launch);
            oldest.map(|launch| self.launches.remove(&launch));
        }
    }

    /// A group's exchanges are launched together, as it ends.
    pub fn launch(&mut self, thread: u32, launch: u64) {
        let own = self.pending.iter_mut().rev().filter(|pending| pending.thread == thread);
        for pending in own.take_while(|pending| pending.launch.is_none()) {
            pending.launch = Some(launch);
            self.launches.entry(launch).or_insert((pending.stream, pending.stored.since));
        }
    }

    pub fn finish_launch(&mut self, launch: u64) {
        if let Some(&(stream, since)) = self.launches.get(&launch) {
            self.forget(|it| {
                it.launch == Some(launch) || (it.stream == stream && it.stored.since <= since)
            });
        }
    }

    /// What was begun by `since` has ended: on `stream`, or on all.
    pub fn finish(&mut self, stream: Option<u64>, since: u64) {
        self.forget(|it| it.stored.since <= since && stream.is_none_or(|own| own == it.stream));
    }

    fn forget(&mut self, has_ended: impl Fn(&Pending) -> bool) {
        self.pending.retain(|pending| {
            let has_ended = has_ended(pending);
            pending.launch.filter(|_| has_ended).map(|launch| self.launches.remove(&launch));
            !has_ended
        });
    }

    pub fn describe(&self, gpu: &mut Gpu) {
        gpu.communicators =
            self.communicators.values().map(|team| team.stored).filter(|it| it.id != 0).collect();
        let left_out = MAX_STORED / 2..self.pending.len().saturating_sub(MAX_STORED / 2);
        let kept = self.pending.iter().enumerate().filter(|(place, _)| !left_out.contains(place));
        gpu.unfinished = kept.map(|(_, pending)| pending.stored).collect();
    }
}
