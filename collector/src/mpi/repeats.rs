//! What an MPI call does to the process's state, in a form that can be done again.
//!
//! See [`crate::thread`]'s `repeats`. A record may be listed here only if every change that it
//! makes is noted as an effect.

use rexec_record::live::Record;
use rexec_record::stored::schema::{Channel, Transfer};

use super::{Mpi, Operation};

pub fn is_repeatable(record: Record) -> bool {
    use Record::*;
    matches!(
        record,
        Send { .. }
            | Receive { .. }
            | Collective { .. }
            | Arrived { .. }
            | Request { .. }
            | Await { .. }
            | Neighbour { request: None, .. }
            | Access { .. }
            | Completed { cancelled: false, .. }
    )
}

/// One more message on a channel.
#[derive(Clone, Copy)]
pub struct Tally {
    pub transfer: Transfer,
    pub channel: Channel,
}

/// A request changes hands between the program and the library.
#[derive(Clone, Copy)]
pub enum Handover {
    Activate { handle: u64, operation: Operation },
    Take { handle: u64, operation: Operation },
}

impl Handover {
    /// The same, had `operations` more been numbered before the call.
    #[inline(always)]
    pub fn shifted(mut self, operations: u64) -> Self {
        let (Self::Activate { operation, .. } | Self::Take { operation, .. }) = &mut self;
        operation.number = operation.number.wrapping_add(operations);
        self
    }
}

impl Mpi {
    /// While this stays the same, so does the meaning of repeatable records.
    #[inline(always)]
    pub fn generation(&self) -> u64 {
        self.communicators.changes
    }

    /// False, with nothing changed, if the request is not what it was the first time.
    #[inline(always)]
    pub fn hand_over(&mut self, handover: Handover, start: u64, end: u64) -> bool {
        match handover {
            Handover::Activate { handle, operation } => {
                self.requests.activate(handle, operation, end);
                true
            }
            Handover::Take { handle, operation } => self.requests.take_if(handle, start, operation),
        }
    }

    pub fn tally(&mut self, Tally { transfer, channel }: Tally, times: u64) {
        self.counts.add(transfer, channel, times as i64);
    }
}
