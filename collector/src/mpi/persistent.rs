//! Requests that are described once and started many times.

use rexec_record::live::{Direction, Record};
use rexec_record::stored::schema::Transfer;

use super::call::Call;
use super::{Mpi, Operation, Volume};
use crate::Shared;

pub struct Persistent {
    operation: Operation,
    /// A collective's.
    volume: Volume,
    /// A neighbourhood collective's peers, and the bytes for each.
    neighbours: Vec<(i32, u64)>,
}

impl Mpi {
    pub(super) fn define_persistent(&mut self, record: Record, shared: &mut Shared) {
        let mut volume = Volume::default();
        let (request, operation) = match record {
            Record::PersistentSend { request, comm, to, bytes } => {
                (request, self.describe(Transfer::Send, comm, to, Some(bytes), shared))
            }
            Record::PersistentReceive { request, comm, from } => {
                (request, self.describe(Transfer::Receive, comm, from, None, shared))
            }
            // These two kinds are matched once, when they are made, and may then start in any order.
            Record::Partitioned { request, direction, comm, with, bytes } => {
                let transfer =
                    if direction == Direction::Out { Transfer::Send } else { Transfer::Receive };
                let mut operation = self.describe(transfer, comm, with, Some(bytes), shared);
                operation.channel.communicator =
                    self.communicators.name_partitioned(comm, direction, with);
                (request, operation)
            }
            Record::PersistentCollective { request, comm, root, sent, received, size } => {
                let mut operation = self.describe_collective(comm, root, size, shared);
                operation.channel.communicator = self.communicators.name_persistent(comm);
                volume = Volume { sent, received };
                (request, operation)
            }
            _ => return,
        };
        self.persistent.insert(request, Persistent { operation, volume, neighbours: Vec::new() });
    }

    pub(super) fn add_persistent_neighbour(&mut self, request: u64, peer: i32, bytes: u64) {
        if let Some(persistent) = self.persistent.get_mut(&request) {
            persistent.neighbours.push((peer, bytes));
        }
    }

    pub(super) fn start_persistent(&mut self, call: &mut Call, request: u64, shared: &mut Shared) {
        let Some(persistent) = self.persistent.get(&request) else { return };
        for &(peer, bytes) in &persistent.neighbours {
            super::send_to_neighbour(call, peer, bytes, shared);
        }
        let Persistent { operation, volume, .. } = *persistent;
        let operation = match operation.transfer {
            Transfer::Collective => self.start_collective(call, operation, volume, shared),
            _ => self.start(call, operation, shared),
        };
        self.leave_pending(call, request, operation);
    }
}
