//! Data that moves without a message to match: one-sided calls, files and libfabric.

use rexec_record::live::{Direction, Envelope};
use rexec_record::stored::schema::{Channel, ShortText, Transfer};
use rexec_record::stored::timeline::{ANY, Event};

use super::call::Call;
use super::{Mpi, Operation};
use crate::Shared;

/// More providers than this can only come from spoiled records.
const MOST_PROVIDERS: usize = 64;

impl Mpi {
    pub(super) fn access(
        &mut self,
        call: &mut Call,
        window: u64,
        target: i32,
        [put, got]: [Option<u64>; 2],
        shared: &mut Shared,
    ) {
        let target = Envelope { peer: target, tag: 0 };
        let channel = self.describe(Transfer::Put, window, target, None, shared).channel;
        for (transfer, bytes) in [(Transfer::Put, put), (Transfer::Get, got)] {
            bytes.inspect(|bytes| call.count_message(transfer, channel.peer, *bytes));
        }
        let (put, got) = (put.unwrap_or(0), got.unwrap_or(0));
        call.write(&mut shared.timeline, Event::Access { channel, put, got });
    }

    pub(super) fn start_file_request(&mut self, call: &Call, request: u64, direction: Direction) {
        let transfer = file_transfer(direction);
        let operation =
            Operation { transfer, group: 0, channel: Channel::default(), bytes: None, number: 0 };
        self.requests.activate(request, operation, call.thread.time());
    }

    pub(super) fn use_fabric(
        &mut self,
        call: &mut Call,
        provider: ShortText,
        direction: Direction,
        bytes: u64,
        shared: &mut Shared,
    ) {
        if !self.providers.contains(&provider) && self.providers.len() < MOST_PROVIDERS {
            self.providers.push(provider);
        }
        let index = self.providers.iter().position(|known| *known == provider);
        let transfer =
            if direction == Direction::Out { Transfer::FabricOut } else { Transfer::FabricIn };
        call.count_message(transfer, index.map_or(ANY, |index| index as i32), bytes);
        call.write(&mut shared.timeline, Event::Fabric { provider, bytes });
    }
}

pub fn file_transfer(direction: Direction) -> Transfer {
    if direction == Direction::In { Transfer::FileRead } else { Transfer::FileWrite }
}

/// `whole` if the call did all of the transfer.
pub fn use_file(call: &mut Call, transfer: Transfer, bytes: u64, whole: bool, shared: &mut Shared) {
    let (rate_of, read, written) = match transfer {
        Transfer::FileRead => (Transfer::FileReadRate, bytes, 0),
        _ => (Transfer::FileWriteRate, 0, bytes),
    };
    call.count_message(transfer, ANY, bytes);
    let ticks = call.thread.time().saturating_sub(call.start());
    if whole && ticks > 0 {
        let rate = bytes as f64 * Transfer::RATE_TICKS as f64 / ticks as f64;
        call.count_message(rate_of, ANY, rate as u64);
    }
    call.write(&mut shared.timeline, Event::FileData { read, written });
}
