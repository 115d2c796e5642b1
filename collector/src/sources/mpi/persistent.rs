//! Requests that are described once and started many times.

use rexec_record::live::{Direction, PersistentRecord};
use rexec_record::stored::schema::Transfer;

use super::Operation;
use super::operations::{Handler, Volume};
use super::requests::key;

#[derive(Clone, Default)]
pub struct Persistent {
    pub operation: Operation,
    /// A collective's.
    volume: Volume,
    /// A neighbourhood collective's peers, and the bytes for each.
    neighbours: Vec<(i32, u64)>,
}

impl Handler<'_> {
    pub fn define_persistent(&mut self, record: PersistentRecord) {
        use PersistentRecord::*;
        let mut volume = Volume::default();
        let (request, operation) = match record {
            PersistentSend { request, comm, to, bytes } => {
                (request, self.describe(Transfer::Send, comm, to, Some(bytes)))
            }
            PersistentReceive { request, comm, from } => {
                (request, self.describe(Transfer::Receive, comm, from, None))
            }
            // These two kinds are matched once, when they are made, and may then start in any order.
            Partitioned { request, direction, comm, with, bytes } => {
                let transfer =
                    if direction == Direction::Out { Transfer::Send } else { Transfer::Receive };
                let mut operation = self.describe(transfer, comm, with, Some(bytes));
                operation.channel.communicator =
                    self.mpi.communicators.name_partitioned(comm, direction, with);
                (request, operation)
            }
            PersistentCollective { request, comm, root, sent, received, size } => {
                let mut operation =
                    self.mpi.describe_collective(comm, root, size, &mut self.shared.definitions);
                operation.channel.communicator = self.mpi.communicators.name_persistent(comm);
                volume = Volume { sent, received };
                (request, operation)
            }
        };
        let persistent = Persistent { operation, volume, neighbours: Vec::new() };
        self.mpi.persistent.insert(key(request), persistent);
    }

    pub(super) fn add_persistent_neighbour(&mut self, request: u64, peer: i32, bytes: u64) {
        if let Some(persistent) = self.mpi.persistent.get_mut(key(request)) {
            persistent.neighbours.push((peer, bytes));
        }
    }

    pub(super) fn start_persistent(&mut self, request: u64) {
        let Some(persistent) = self.mpi.persistent.get(key(request)).cloned() else { return };
        for (peer, bytes) in persistent.neighbours {
            self.send_to_neighbour(peer, bytes);
        }
        self.start(persistent.operation, persistent.volume);
        self.leave_pending(request);
    }
}
