//! Sends, receives and collectives, from their start to their end, one record at a time.

use std::hash::BuildHasher;

use rexec_record::live::Envelope;
use rexec_record::stored::schema::{Channel, Outcome, Transfer, Withdrawn};
use rexec_record::stored::timeline::{ANY, Event};
use rustc_hash::FxBuildHasher;

use super::requests::key;
use super::{Mpi, NO_BYTES, NO_PATH, Operation, ThreadMpi, channel_of_arrival};
use crate::calls::CallStack;
use crate::shared::Shared;

/// All that a collective's buffers give and get on this rank.
#[derive(Clone, Copy, Default)]
pub struct Volume {
    pub sent: u64,
    pub received: u64,
}

/// For the records of one thread's innermost call.
pub struct Handler<'a> {
    pub mpi: &'a mut Mpi,
    pub own: &'a mut ThreadMpi,
    pub calls: &'a mut CallStack,
    pub shared: &'a mut Shared,
}

impl Handler<'_> {
    pub(super) fn start(&mut self, mut operation: Operation, volume: Volume) {
        let path = self.calls.path().filter(|_| !self.calls.is_paused());
        (operation.thread, operation.path) = (self.calls.id(), path.unwrap_or(NO_PATH));
        let event = self.mpi.start(&mut operation, volume, &mut self.shared.timeline.operations);
        self.calls.write_operation(event, self.shared);
        self.add_started(operation);
    }

    /// The call's latest operation goes on under `handle`. A receive counts in the call that
    /// completes it, and anything else in the one that starts it.
    pub(super) fn leave_pending(&mut self, handle: u64) {
        let depth = self.calls.depth() as u32;
        let Some(operation) = self.own.started.last().filter(|it| it.depth == depth) else {
            return;
        };
        self.mpi.requests.activate(handle, *operation, self.calls.time());
        self.take_posted();
    }

    pub(super) fn complete(&mut self, handle: u64, from: Envelope, bytes: u64, cancelled: bool) {
        let Some(request) = self.mpi.requests.take(handle, self.calls.call_start()) else { return };
        let operation = request.operation;
        match operation.transfer {
            _ if cancelled && request.cancelling => self.withdraw(operation),
            Transfer::Receive => self.complete_receive(operation, from, bytes),
            Transfer::Send | Transfer::Collective => {
                let age = self.shared.timeline.operations.age_of(operation.number);
                self.calls.write_operation(Event::Complete { age }, self.shared);
                self.keep(operation, true);
            }
            file => self.use_file(file, bytes, false),
        }
    }

    /// Counts what the innermost call has started, or takes it back.
    pub fn settle(&mut self, outcome: Outcome) {
        let (depth, own) = (self.calls.depth() as u32, &mut *self.own);
        own.awaited.truncate(own.awaited.partition_point(|(other, _)| *other < depth));
        own.sought.take_if(|sought| sought.depth >= depth);
        while let Some(operation) = self.own.started.pop_if(|it| it.depth >= depth) {
            // An error handler that throws or jumps is the one way to unwind out of MPI.
            if matches!(outcome, Outcome::Failed | Outcome::Unwound) {
                self.withdraw(Operation { path: NO_PATH, ..operation });
                continue;
            }
            if let Some((peer, bytes)) = operation.traffic() {
                self.calls.count_message(operation.transfer, peer, bytes);
            }
            if operation.transfer != Transfer::Receive {
                self.keep(operation, false);
            }
        }
    }

    /// Returns the depth of the innermost call, which is then to be settled.
    pub(super) fn mark_call(&mut self) -> Option<u32> {
        self.calls.top_mut()?.has_operations = true;
        Some(self.calls.depth() as u32)
    }

    pub(super) fn add_started(&mut self, operation: Operation) {
        if let Some(depth) = self.mark_call() {
            self.own.started.push(Operation { depth, ..operation });
        }
    }

    /// The innermost call's latest operation, if that is a receive.
    pub(super) fn take_posted(&mut self) -> Option<Operation> {
        let depth = self.calls.depth() as u32;
        self.own.started.pop_if(|it| it.depth == depth && it.transfer == Transfer::Receive)
    }

    pub(super) fn complete_receive(&mut self, receive: Operation, from: Envelope, bytes: u64) {
        if receive.bytes != NO_BYTES && (receive.channel.peer == ANY || receive.channel.tag == ANY)
        {
            // It stays posted on the timeline, so no message that it may have taken gets an arrow.
            return self.calls.count_message(Transfer::Receive, ANY, receive.bytes);
        }
        let channel =
            channel_of_arrival(receive.channel, receive.group, from, &self.shared.definitions);
        let bytes = if receive.bytes == NO_BYTES { bytes } else { receive.bytes };
        let ordinal = self.mpi.counts.add(Transfer::Receive, channel);
        self.calls.count_message(Transfer::Receive, channel.peer, bytes);
        let age = self.shared.timeline.operations.age_of(receive.number);
        self.calls.write_operation(Event::Receive { age, channel, bytes }, self.shared);
        self.keep(Operation { channel, bytes, ordinal, ..receive }, false);
    }

    pub(super) fn free_request(&mut self, request: u64) {
        self.mpi.persistent.remove(key(request));
        let Some(freed) = self.mpi.requests.take(request, self.calls.time()) else { return };
        let Operation { transfer: Transfer::Receive, channel, number, .. } = freed.operation else {
            return;
        };
        if freed.cancelling {
            self.withdraw(freed.operation);
        } else if channel.peer != ANY && channel.tag != ANY {
            // Nobody will see its message arrive, but later ones come after that.
            self.mpi.counts.add(Transfer::Receive, channel);
            let age = self.shared.timeline.operations.age_of(number);
            self.calls.write_paused(Event::Receive { age, channel, bytes: 0 }, self.shared);
        } else {
            self.mpi.freed_wildcards += 1;
        }
    }

    fn withdraw(&mut self, operation: Operation) {
        let Operation { transfer, channel, number, thread, path, bytes, .. } = operation;
        let age = || self.shared.timeline.operations.age_of(number);
        let event = match transfer {
            Transfer::Send => {
                self.mpi.counts.take_back(transfer, channel);
                Some(Event::Unsend { age: age(), channel })
            }
            Transfer::Collective => {
                self.mpi.counts.take_back(transfer, Channel { peer: 0, ..channel });
                None
            }
            Transfer::Receive => Some(Event::Unpost { age: age() }),
            _ => return,
        };
        if transfer != Transfer::Receive {
            let path = Some(path).filter(|path| *path != NO_PATH && transfer == Transfer::Send);
            self.shared.ended.withdrawn.push(Withdrawn {
                operation: number,
                thread,
                path,
                peer: channel.peer,
                bytes,
            });
        }
        event.into_iter().for_each(|event| self.calls.write_operation(event, self.shared));
    }

    /// Adds an operation to a long call. `is_completion` if an earlier call has started it.
    fn keep(&mut self, operation: Operation, is_completion: bool) {
        if !self.calls.is_kept(&self.shared.timeline) {
            return;
        }
        let Operation { transfer, channel, bytes, group, ordinal, .. } = operation;
        let event = match transfer {
            Transfer::Send => Event::Send { channel, bytes },
            Transfer::Receive => Event::Receive { age: 0, channel, bytes },
            _ => Event::Collective { channel, group, sent: 0, received: 0 },
        };
        let completion = is_completion.then_some(Event::Complete { age: 0 });
        let ordinal = (ordinal > 0).then_some(Event::Ordinal { ordinal });
        let identity = FxBuildHasher.hash_one((transfer, channel, is_completion));
        self.calls.keep_operation(identity, completion.into_iter().chain(ordinal).chain([event]));
    }
}
