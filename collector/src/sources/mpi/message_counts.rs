//! The account of a process's messages that goes into each checkpoint.

use std::collections::BTreeMap;

use rexec_record::stored::schema::{Channel, ChannelCount, Membership, MessageCounts, Transfer};
use rexec_record::stored::timeline::ANY;

use super::Mpi;
use super::counts::COUNTED;
use crate::storage::Timeline;

/// These bound a checkpoint's cost, and a reader's memory at thousands of ranks.
const MAX_CHANNELS: usize = 1024;
const MAX_PENDING: usize = 4096;

/// It stays the same while no operation starts and no request completes.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Progress {
    operations: u64,
    requests: usize,
}

impl Mpi {
    pub fn progress(&self, timeline: &Timeline) -> Progress {
        Progress { operations: timeline.operations.count(), requests: self.requests.len() }
    }

    pub(super) fn message_counts(&self) -> MessageCounts {
        let mut pending: Vec<_> = self.requests.operations().take(MAX_PENDING).collect();
        pending.sort_by_key(|operation| operation.number);
        // A request may outlive its communicator, and a persistent collective has its own.
        let groups: BTreeMap<_, _> = (self.communicators.live().take(MAX_CHANNELS))
            .map(|communicator| (communicator.name, communicator.group))
            .chain(pending.iter().map(|it| (it.channel.communicator, it.group)))
            .collect();
        let mut message_counts = MessageCounts {
            pending: pending.into_iter().map(Into::into).collect(),
            is_unreliable: self.lossy
                || self.requests.len() > MAX_PENDING
                || self.requests.is_any_cancelling(),
            is_thread_multiple: self.is_thread_multiple,
            ..MessageCounts::default()
        };
        for transfer in COUNTED {
            let counts = self.counts.stored(transfer).flat_map(ChannelCount::each);
            if self.counts.channel_count(transfer) <= MAX_CHANNELS
                && !self.counts.has_unknowns(transfer)
            {
                message_counts.counts.extend(counts);
                continue;
            }
            message_counts.push_abridged(transfer);
            if transfer == Transfer::Collective {
                let is_live = |it: &ChannelCount| groups.contains_key(&it.channel.communicator);
                message_counts.counts.extend(counts.filter(is_live));
            } else {
                let sum = |(peer, count)| {
                    let channel = Channel { communicator: Channel::UNKNOWN, peer, tag: ANY };
                    ChannelCount { transfer: transfer.into(), channel, count, tags: 0 }
                };
                message_counts.counts.extend(self.counts.by_peer(transfer).into_iter().map(sum));
            }
        }
        let membership = |(communicator, group)| Membership { communicator, group };
        MessageCounts {
            memberships: groups.into_iter().map(membership).collect(),
            ..message_counts
        }
    }
}
