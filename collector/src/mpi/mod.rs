//! Making one process's MPI records into messages with true peers.

mod communicators;
mod counts;
mod repeats;
mod requests;

use rexec_record::live::{Envelope, Record};
use rexec_record::stored::schema::{
    self, Channel, OpenCall, Outcome, ProcessOpening, RankRange, Transfer,
};
use rexec_record::stored::timeline::{ANY, Event};

use self::communicators::Communicators;
use self::counts::ChannelCounts;
pub use self::repeats::{Handover, Tally, is_repeatable};
use self::requests::Requests;
use crate::Shared;
use crate::thread::{Effect, Thread};

#[derive(Clone, Copy, PartialEq)]
pub struct Operation {
    transfer: Transfer,
    /// Where a wildcard's source is looked up, even if the communicator has been freed by then.
    group: u32,
    channel: Channel,
    /// A send's bytes, or a collective's size if it has one.
    bytes: Option<u64>,
    number: u64,
}

impl From<Operation> for schema::Operation {
    fn from(Operation { transfer, channel, bytes, number, .. }: Operation) -> Self {
        Self { transfer: transfer.into(), channel, bytes: bytes.unwrap_or(0), number }
    }
}

/// Something that an open call is doing.
#[derive(Clone, Copy)]
pub enum Detail {
    Started(Operation),
    Seeking(Operation),
    Awaiting { request: u64 },
}

impl Detail {
    #[inline(always)]
    fn posted_receive(&self) -> Option<Operation> {
        match self {
            Self::Started(operation) if operation.transfer == Transfer::Receive => Some(*operation),
            _ => None,
        }
    }
}

#[derive(Default)]
pub struct Mpi {
    communicators: Communicators,
    requests: Requests,
    counts: ChannelCounts,
    world: Option<schema::World>,
    pub lossy: bool,
}

impl Mpi {
    #[inline(always)]
    pub fn apply(&mut self, thread: &mut Thread, record: Record, shared: &mut Shared) {
        match record {
            Record::Send { comm, to, bytes } => {
                let send = self.describe(Transfer::Send, comm, to, Some(bytes), shared);
                let send = self.start(thread, send, shared);
                thread.add_detail(Detail::Started(send));
            }
            Record::Receive { comm, from } => {
                let receive = self.describe(Transfer::Receive, comm, from, None, shared);
                let receive = self.start(thread, receive, shared);
                thread.add_detail(Detail::Started(receive));
            }
            Record::Collective { comm, root, sent, received, size } => {
                let mut collective = self.describe(
                    Transfer::Collective,
                    comm,
                    Envelope { peer: root, tag: 0 },
                    size,
                    shared,
                );
                let Operation { channel, group, .. } = collective;
                collective.number = shared.timeline.new_operation();
                self.count(thread, Transfer::Collective, Channel { peer: 0, ..channel });
                thread.write(
                    &mut shared.timeline,
                    Event::Collective { channel, group, sent, received },
                );
                thread.add_detail(Detail::Started(collective));
            }
            Record::Arrived { from, bytes } => {
                if let Some(Detail::Started(receive)) =
                    thread.take_detail(|detail| detail.posted_receive().is_some())
                {
                    self.receive(thread, receive, from, bytes, shared);
                }
            }
            Record::Request { request } => {
                if let Some(Detail::Started(operation)) = thread.take_detail(|_| true) {
                    self.leave_pending(thread, request, operation);
                }
            }
            Record::Await { request } => thread.add_detail(Detail::Awaiting { request }),
            Record::Completed { request, from, bytes, cancelled } => {
                let handle = request;
                let Some(request) = self.requests.take(handle, thread.call_start()) else {
                    return thread.note_effect(Effect::Unrepeatable);
                };
                let operation = request.operation;
                thread.note_effect(Effect::Handover(Handover::Take { handle, operation }));
                if cancelled && request.cancelling {
                    self.withdraw(thread, operation, shared);
                } else if operation.transfer == Transfer::Receive {
                    self.receive(thread, operation, from, bytes, shared);
                } else {
                    let age = shared.timeline.age_of(operation.number);
                    thread.write(&mut shared.timeline, Event::Complete { age });
                }
            }
            _ => self.apply_rare(thread, record, shared),
        }
    }

    #[inline(never)]
    fn apply_rare(&mut self, thread: &mut Thread, record: Record, shared: &mut Shared) {
        let definitions = &mut shared.definitions;
        match record {
            Record::Probe { comm, from, bytes } => {
                let sought = self.describe(Transfer::Receive, comm, from, None, shared);
                match bytes {
                    Some(bytes) => thread.write(
                        &mut shared.timeline,
                        Event::Probe { channel: sought.channel, bytes },
                    ),
                    None => thread.add_detail(Detail::Seeking(sought)),
                }
            }
            Record::PersistentSend { request, comm, to, bytes } => {
                let send = self.describe(Transfer::Send, comm, to, Some(bytes), shared);
                self.requests.persistent.insert(request, send);
            }
            Record::PersistentReceive { request, comm, from } => {
                let receive = self.describe(Transfer::Receive, comm, from, None, shared);
                self.requests.persistent.insert(request, receive);
            }
            Record::Start { request } => {
                if let Some(&operation) = self.requests.persistent.get(&request) {
                    let operation = self.start(thread, operation, shared);
                    self.leave_pending(thread, request, operation);
                }
            }
            Record::Resume { request } => {
                if let Some(matched) = self.requests.take(request, thread.time()) {
                    thread.add_detail(Detail::Started(matched.operation));
                }
            }
            Record::Cancel { request } => self.requests.cancel(request),
            Record::FreeRequest { request } => {
                self.requests.persistent.remove(&request);
                if let Some(freed) = self.requests.take(request, thread.time())
                    && freed.cancelling
                    && freed.operation.transfer == Transfer::Receive
                {
                    self.withdraw(thread, freed.operation, shared);
                }
            }
            Record::World { world, comm_self, rank, size } => {
                self.world = Some(schema::World { rank, size });
                self.communicators.start_world(world, comm_self, rank, size, definitions);
            }
            Record::Members { first, stride, count, remote } => {
                self.communicators.add_members(
                    thread.id(),
                    RankRange { first, stride, count },
                    remote,
                );
            }
            Record::Communicator { comm, parent, tag } => {
                self.communicators.define(thread.id(), comm, parent, tag, definitions)
            }
            Record::Duplicate { comm, parent } => {
                self.communicators.duplicate(comm, parent, definitions)
            }
            Record::FreeCommunicator { comm } => self.communicators.free(comm),
            _ => {}
        }
    }

    #[inline(always)]
    fn describe(
        &mut self,
        transfer: Transfer,
        comm: u64,
        envelope: Envelope,
        bytes: Option<u64>,
        shared: &mut Shared,
    ) -> Operation {
        let communicator = self.communicators.get(comm, &mut shared.definitions);
        let peer = shared.definitions.world_rank(communicator.group, envelope.peer);
        let channel = Channel { communicator: communicator.name, peer, tag: envelope.tag };
        Operation { transfer, group: communicator.group, channel, bytes, number: 0 }
    }

    #[inline(always)]
    fn count(&mut self, thread: &mut Thread, transfer: Transfer, channel: Channel) {
        self.counts.add(transfer, channel, 1);
        thread.note_effect(Effect::Tally(Tally { transfer, channel }));
    }

    /// Puts a send or a receive on the timeline, which numbers it.
    #[inline(always)]
    fn start(
        &mut self,
        thread: &mut Thread,
        operation: Operation,
        shared: &mut Shared,
    ) -> Operation {
        let channel = operation.channel;
        if operation.transfer == Transfer::Send {
            self.count(thread, Transfer::Send, channel);
            thread.write(
                &mut shared.timeline,
                Event::Send { channel, bytes: operation.bytes.unwrap_or(0) },
            );
        } else {
            thread.write(&mut shared.timeline, Event::Post { pattern: channel });
        }
        Operation { number: shared.timeline.new_operation(), ..operation }
    }

    /// A receive counts in the call that completes it, and anything else in the one that starts it.
    #[inline(always)]
    fn leave_pending(&mut self, thread: &mut Thread, request: u64, operation: Operation) {
        self.requests.activate(request, operation, thread.time());
        thread.note_effect(Effect::Handover(Handover::Activate { handle: request, operation }));
        if operation.transfer != Transfer::Receive {
            thread.add_detail(Detail::Started(operation));
        }
    }

    #[inline(always)]
    fn receive(
        &mut self,
        thread: &mut Thread,
        receive: Operation,
        from: Envelope,
        bytes: u64,
        shared: &mut Shared,
    ) {
        // The status adds something only where the receive had a wildcard.
        let mut channel = receive.channel;
        if channel.peer == ANY {
            channel.peer = shared.definitions.world_rank(receive.group, from.peer);
        }
        if channel.tag == ANY {
            channel.tag = from.tag;
        }
        self.count(thread, Transfer::Receive, channel);
        thread.count_message(Transfer::Receive, channel.peer, bytes);
        let age = shared.timeline.age_of(receive.number);
        thread.write(&mut shared.timeline, Event::Receive { age, channel, bytes });
    }

    #[cold]
    fn withdraw(&mut self, thread: &mut Thread, operation: Operation, shared: &mut Shared) {
        thread.note_effect(Effect::Unrepeatable);
        let (age, channel) = (shared.timeline.age_of(operation.number), operation.channel);
        match operation.transfer {
            Transfer::Send => {
                self.counts.add(Transfer::Send, channel, -1);
                thread.write(&mut shared.timeline, Event::Unsend { age, channel });
            }
            Transfer::Receive => thread.write(&mut shared.timeline, Event::Unpost { age }),
            Transfer::Collective => {}
        }
    }

    /// Settles the innermost call's operations, and ends it.
    #[inline(always)]
    pub fn close_call(&mut self, thread: &mut Thread, outcome: Outcome, shared: &mut Shared) {
        while let Some(detail) = thread.take_detail(|_| true) {
            match (detail, outcome) {
                // An error handler that throws or jumps is the one way to unwind out of MPI.
                (Detail::Started(operation), Outcome::Failed | Outcome::Unwound) => {
                    self.withdraw(thread, operation, shared)
                }
                (Detail::Started(Operation { transfer, channel, bytes: Some(bytes), .. }), _) => {
                    let peer = if transfer == Transfer::Send { channel.peer } else { ANY };
                    thread.count_message(transfer, peer, bytes);
                }
                _ => {}
            }
        }
        thread.exit(outcome, &mut shared.timeline);
    }

    pub fn describe_process(&self, process: &mut schema::Process) {
        process.world = self.world;
    }

    pub fn open_calls(&self, thread: &Thread) -> Vec<OpenCall> {
        let operation = |detail: &Detail| match *detail {
            Detail::Started(operation) | Detail::Seeking(operation) => Some(operation.into()),
            Detail::Awaiting { request } => self.requests.get(request).map(Into::into),
        };
        let fill = |(call, details): (OpenCall, &[Detail])| OpenCall {
            operations: details.iter().filter_map(operation).collect(),
            ..call
        };
        thread.open_calls().map(fill).collect()
    }

    pub fn opening<'a>(
        &self,
        process: u32,
        threads: impl Iterator<Item = &'a Thread>,
    ) -> ProcessOpening {
        let details = threads.flat_map(Thread::open_calls).flat_map(|(_, details)| details);
        let pending =
            self.requests.operations().filter(|operation| operation.transfer == Transfer::Receive);
        ProcessOpening {
            process,
            counts: self.counts.stored(),
            counts_overflowed: self.counts.overflowed,
            posted: pending
                .chain(details.filter_map(Detail::posted_receive))
                .map(Into::into)
                .collect(),
            lossy: self.lossy,
        }
    }
}
