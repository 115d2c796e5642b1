//! Data that moves without a message to match: one-sided calls, files and libfabric.

use rexec_record::live::{Direction, Envelope};
use rexec_record::stored::schema::{ShortText, Transfer};
use rexec_record::stored::timeline::{ANY, Event};

use super::operations::Handler;

/// More providers than this can only come from spoiled records.
const MAX_PROVIDERS: usize = 64;

pub fn file_transfer(direction: Direction) -> Transfer {
    if direction == Direction::In { Transfer::FileRead } else { Transfer::FileWrite }
}

impl Handler<'_> {
    pub(super) fn send_to_neighbour(&mut self, peer: i32, bytes: u64) {
        self.calls.count_message(Transfer::Neighbour, peer, bytes);
        self.calls.write(Event::Neighbour { peer, bytes }, self.shared);
    }

    pub(super) fn access(&mut self, window: u64, target: i32, [put, got]: [Option<u64>; 2]) {
        let target = Envelope { peer: target, tag: 0 };
        let channel = self.describe(Transfer::Put, window, target, None).channel;
        for (transfer, bytes) in [(Transfer::Put, put), (Transfer::Get, got)] {
            bytes.inspect(|bytes| self.calls.count_message(transfer, channel.peer, *bytes));
        }
        let (put, got) = (put.unwrap_or(0), got.unwrap_or(0));
        self.calls.write(Event::Access { channel, put, got }, self.shared);
    }

    pub(super) fn use_fabric(&mut self, provider: ShortText, direction: Direction, bytes: u64) {
        let providers = &mut self.mpi.providers;
        if !providers.contains(&provider) && providers.len() < MAX_PROVIDERS {
            providers.push(provider);
        }
        let index = providers.iter().position(|known| *known == provider);
        let transfer =
            if direction == Direction::Out { Transfer::FabricOut } else { Transfer::FabricIn };
        self.calls.count_message(transfer, index.map_or(ANY, |index| index as i32), bytes);
        self.calls.write(Event::Fabric { provider, bytes }, self.shared);
    }

    /// `whole` if the call did all of the transfer.
    pub(super) fn use_file(&mut self, transfer: Transfer, bytes: u64, whole: bool) {
        let (rate_of, read, written) = match transfer {
            Transfer::FileRead => (Transfer::FileReadRate, bytes, 0),
            _ => (Transfer::FileWriteRate, 0, bytes),
        };
        self.calls.count_message(transfer, ANY, bytes);
        let ticks = self.calls.time().saturating_sub(self.calls.call_start());
        if whole && ticks > 0 {
            let rate = bytes as f64 * Transfer::RATE_TICKS as f64 / ticks as f64;
            self.calls.count_message(rate_of, ANY, rate as u64);
        }
        self.calls.write(Event::FileData { read, written }, self.shared);
    }
}
