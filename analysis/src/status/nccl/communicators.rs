//! NCCL's and RCCL's communicators, each with its members from all ranks.

use std::collections::{BTreeMap, BTreeSet};

use crate::RankRecording;
use crate::recording::{Evidence, Exchange, NcclComm};
use crate::status::groups::subject;
use crate::status::snapshot::{Snapshot, has_blind_spots};

/// A rank, or one of its devices.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub rank: u32,
    pub recording: &'a RankRecording,
    pub stored: &'a NcclComm,
}

impl Member<'_> {
    pub fn started(&self) -> u64 {
        self.stored.collectives
    }
}

pub fn ranks(members: &[Member]) -> Vec<u32> {
    BTreeSet::from_iter(members.iter().map(|it| it.rank)).into_iter().collect()
}

#[derive(Default)]
pub struct Communicators<'a> {
    /// By id. Those that have started the fewest collectives come first.
    members: BTreeMap<u64, Vec<Member<'a>>>,
    /// The id that a grown communicator has for its old members, by that for its new ones.
    aliases: BTreeMap<u64, u64>,
    /// Those on which some member's collective may be queued behind other work.
    held_up: BTreeSet<u64>,
    /// The ranks that are members for several devices.
    with_several: BTreeSet<u32>,
}

impl<'a> Communicators<'a> {
    pub fn of(snapshot: &Snapshot<'a>) -> Self {
        let mut all = Self::default();
        // A rank that has lost records has miscounted.
        let ranks = || snapshot.members.iter().filter(|(_, it)| !has_blind_spots(it.process));
        let stored = ranks().flat_map(|(_, it)| &it.process.gpu.communicators);
        all.aliases = stored.filter(|it| it.alias != 0).map(|it| (it.alias, it.id)).collect();
        for (&rank, state) in ranks() {
            let (gpu, recording) = (&state.process.gpu, state.recording);
            for stored in &gpu.communicators {
                let members = all.members.entry(all.id(stored.id)).or_default();
                all.with_several.extend(members.last().map(|it| it.rank).filter(|it| *it == rank));
                members.push(Member { rank, recording, stored });
            }
            for exchange in gpu.unfinished.iter().filter(|it| it.evidence() != Evidence::KernelRuns)
            {
                all.held_up.insert(all.id(exchange.team));
            }
        }
        all.members
            .values_mut()
            .for_each(|it| it.sort_by_key(|it| (it.started(), it.rank, it.stored.device)));
        all
    }

    pub fn id(&self, stored: u64) -> u64 {
        self.aliases.get(&stored).copied().unwrap_or(stored)
    }

    pub fn all(&self) -> impl Iterator<Item = &[Member<'a>]> {
        self.members.values().map(Vec::as_slice)
    }

    pub fn absent_from(&self, exchange: &Exchange) -> &[Member<'a>] {
        let members = self.members.get(&self.id(exchange.team)).map_or(&[][..], Vec::as_slice);
        &members[..members.partition_point(|it| it.started() < exchange.ordinal)]
    }

    pub fn is_held_up(&self, exchange: &Exchange) -> bool {
        self.held_up.contains(&self.id(exchange.team))
    }

    /// Such as `ranks 0-1 have`, or `on device 2, rank 0 has`.
    pub fn subject(&self, members: &[Member]) -> String {
        let several = members.iter().filter(|it| self.with_several.contains(&it.rank));
        let devices = BTreeSet::from_iter(several.filter_map(|it| it.stored.device));
        let list = Vec::from_iter(devices.iter().map(u32::to_string)).join(", ");
        let who = subject(&ranks(members), "has", "have");
        match devices.len() {
            0 => who,
            1 => format!("on device {list}, {who}"),
            _ => format!("on devices {list}, {who}"),
        }
    }
}
