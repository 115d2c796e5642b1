//! Making one process's MPI records into messages with true peers.

mod call;
mod classes;
mod communicators;
mod counts;
mod ledger;
mod persistent;
mod repeats;
mod requests;
mod transfers;

use rexec_record::live::{Envelope, ROOT_HERE, Record};
use rexec_record::stored::schema::{
    self, Channel, OpenCall, Outcome, ProcessOpening, ShortText, Transfer,
};
use rexec_record::stored::timeline::{ANY, Event};
use rustc_hash::FxHashMap;

use self::call::{Call, Unseen, write_unseen};
use self::classes::Classes;
use self::communicators::{Communicators, MOST_MEMBERS};
use self::counts::ChannelCounts;
pub use self::ledger::Progress;
use self::persistent::Persistent;
pub use self::repeats::{Handover, Tally, is_repeatable};
use self::requests::Requests;
use self::transfers::{file_transfer, use_file};
use crate::Shared;
use crate::thread::{Effect, Thread};

#[derive(Clone, Copy, PartialEq)]
pub struct Operation {
    transfer: Transfer,
    /// Where a wildcard's source is looked up, even if the communicator has been freed by then.
    group: u32,
    channel: Channel,
    /// A send's bytes, a collective's size if it has one, or a receive's if its status is not read.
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

/// All that a collective's buffers give and get on this rank.
#[derive(Clone, Copy, Default)]
struct Volume {
    sent: u64,
    received: u64,
}

#[derive(Default)]
pub struct Mpi {
    communicators: Communicators,
    requests: Requests,
    /// What `MPI_Start` starts.
    persistent: FxHashMap<u64, Persistent>,
    counts: ChannelCounts,
    /// By thread.
    unseen: FxHashMap<u32, Unseen>,
    classes: Classes,
    providers: Vec<ShortText>,
    world: Option<schema::World>,
    library_is_unknown: bool,
    is_thread_multiple: bool,
    pub lossy: bool,
}

fn send_to_neighbour(call: &mut Call, peer: i32, bytes: u64, shared: &mut Shared) {
    call.count_message(Transfer::Neighbour, peer, bytes);
    call.write(&mut shared.timeline, Event::Neighbour { peer, bytes });
}

impl Mpi {
    #[inline(always)]
    pub fn apply(&mut self, thread: &mut Thread, record: Record, shared: &mut Shared) {
        if self.unseen.is_empty() {
            self.apply_in(&mut Call { thread, unseen: None }, record, shared);
        } else {
            self.apply_during_pause(thread, record, shared);
        }
    }

    #[cold]
    #[inline(never)]
    fn apply_during_pause(&mut self, thread: &mut Thread, record: Record, shared: &mut Shared) {
        let (id, mut unseen) = (thread.id(), self.unseen.remove(&thread.id()));
        let innermost = unseen.as_mut().filter(|unseen| unseen.is_innermost(thread));
        let call = &mut Call { thread, unseen: innermost };
        match record {
            Record::UnseenExit { outcome } if call.unseen.is_some() => {
                return self.settle_details(call, outcome, shared);
            }
            _ => self.apply_in(call, record, shared),
        }
        if let Some(unseen) = unseen {
            self.unseen.entry(id).or_insert(unseen);
        }
    }

    #[inline(always)]
    fn apply_in(&mut self, call: &mut Call, record: Record, shared: &mut Shared) {
        match record {
            Record::Send { comm, to, bytes } => {
                let send = self.describe(Transfer::Send, comm, to, Some(bytes), shared);
                let send = self.start(call, send, shared);
                call.add_detail(Detail::Started(send));
            }
            Record::Receive { comm, from } => {
                let receive = self.describe(Transfer::Receive, comm, from, None, shared);
                let receive = self.start(call, receive, shared);
                call.add_detail(Detail::Started(receive));
            }
            Record::Collective { comm, root, sent, received, size } => {
                let collective = self.describe_collective(comm, root, size, shared);
                let volume = Volume { sent, received };
                let collective = self.start_collective(call, collective, volume, shared);
                call.add_detail(Detail::Started(collective));
            }
            Record::Arrived { from, bytes } => {
                if let Some(Detail::Started(receive)) =
                    call.take_detail(|detail| detail.posted_receive().is_some())
                {
                    self.receive(call, receive, from, bytes, shared);
                }
            }
            Record::Request { request } => {
                if let Some(Detail::Started(operation)) = call.take_detail(|_| true) {
                    self.leave_pending(call, request, operation);
                }
            }
            Record::Await { request } => call.add_detail(Detail::Awaiting { request }),
            Record::Completed { request, from, bytes, cancelled } => {
                let handle = request;
                let Some(request) = self.requests.take(handle, call.start()) else {
                    return call.thread.note_effect(Effect::Unrepeatable);
                };
                let operation = request.operation;
                call.thread.note_effect(Effect::Handover(Handover::Take { handle, operation }));
                match operation.transfer {
                    _ if cancelled && request.cancelling => {
                        self.withdraw(call.again(), operation, shared)
                    }
                    Transfer::Receive => self.receive(call, operation, from, bytes, shared),
                    Transfer::Send | Transfer::Collective => {
                        let age = shared.timeline.age_of(operation.number);
                        call.write(&mut shared.timeline, Event::Complete { age });
                    }
                    file => {
                        call.thread.note_effect(Effect::Unrepeatable);
                        use_file(&mut call.again(), file, bytes, false, shared);
                    }
                }
            }
            _ => self.apply_rare(&mut call.again(), record, shared),
        }
    }

    #[inline(never)]
    fn apply_rare(&mut self, call: &mut Call, record: Record, shared: &mut Shared) {
        match record {
            Record::Probe { comm, from, bytes } => {
                let sought = self.describe(Transfer::Receive, comm, from, None, shared);
                let channel = sought.channel;
                match bytes {
                    Some(bytes) => {
                        call.write(&mut shared.timeline, Event::Probe { channel, bytes })
                    }
                    None => call.add_detail(Detail::Seeking(sought)),
                }
            }
            Record::Room { bytes } => {
                if let Some(Detail::Started(receive)) =
                    call.take_detail(|detail| detail.posted_receive().is_some())
                {
                    call.add_detail(Detail::Started(Operation { bytes: Some(bytes), ..receive }));
                }
            }
            Record::Neighbour { comm, peer, bytes, request } => {
                let group = self.communicators.get(comm, &mut shared.definitions).group;
                let peer = shared.definitions.world_rank(group, peer);
                match request {
                    Some(request) => self.add_persistent_neighbour(request, peer, bytes),
                    None => send_to_neighbour(call, peer, bytes, shared),
                }
            }
            Record::Access { window, target, put, got } => {
                self.access(call, window, target, [put, got], shared)
            }
            Record::FileData { direction, bytes, whole } => {
                use_file(call, file_transfer(direction), bytes, whole, shared)
            }
            Record::FileRequest { request, direction } => {
                self.start_file_request(call, request, direction)
            }
            Record::Fabric { provider_0, provider_1, provider_2, direction, bytes } => {
                let provider = ShortText([provider_0, provider_1, provider_2]);
                self.use_fabric(call, provider, direction, bytes, shared)
            }
            Record::PersistentSend { .. }
            | Record::PersistentReceive { .. }
            | Record::PersistentCollective { .. }
            | Record::Partitioned { .. } => self.define_persistent(record, shared),
            Record::Start { request } => self.start_persistent(call, request, shared),
            Record::Resume { request } => {
                if let Some(matched) = self.requests.take(request, call.thread.time()) {
                    call.add_detail(Detail::Started(matched.operation));
                }
            }
            Record::Cancel { request } => self.requests.cancel(request),
            Record::FreeRequest { request } => self.free_request(call, request, shared),
            Record::UnseenEnter { since } => {
                self.unseen.insert(call.thread.id(), Unseen::new(call.thread, since));
            }
            Record::UnknownLibrary {} => self.library_is_unknown = true,
            Record::ThreadMultiple {} => self.is_thread_multiple = true,
            Record::ClassName { .. }
            | Record::ClassStart { .. }
            | Record::ClassStop { .. }
            | Record::ClassTrack { .. } => self.classes.apply(call.thread, record),
            Record::Session { rank, size } | Record::World { rank, size, .. } => {
                if rank >= size || u64::from(size) > MOST_MEMBERS {
                    return call.thread.lose(1, &mut shared.timeline);
                }
                self.world = Some(schema::World { rank, size });
                // A session does not tell its level, and may have the highest.
                self.is_thread_multiple |= matches!(record, Record::Session { .. });
                self.communicators.apply(call.thread.id(), record, &mut shared.definitions);
            }
            _ => self.communicators.apply(call.thread.id(), record, &mut shared.definitions),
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
    fn describe_collective(
        &mut self,
        comm: u64,
        root: i32,
        size: Option<u64>,
        shared: &mut Shared,
    ) -> Operation {
        let envelope = Envelope { peer: root, tag: 0 };
        let mut collective = self.describe(Transfer::Collective, comm, envelope, size, shared);
        if let (ROOT_HERE, Some(world)) = (root, self.world) {
            collective.channel.peer = world.rank as i32;
        }
        collective
    }

    #[inline(always)]
    fn count(&mut self, thread: &mut Thread, transfer: Transfer, channel: Channel) {
        self.counts.add(transfer, channel, 1);
        thread.note_effect(Effect::Tally(Tally { transfer, channel }));
    }

    /// Puts a send or a receive on the timeline, which numbers it.
    #[inline(always)]
    fn start(&mut self, call: &mut Call, operation: Operation, shared: &mut Shared) -> Operation {
        let channel = operation.channel;
        if operation.transfer == Transfer::Send {
            self.count(call.thread, Transfer::Send, channel);
            let bytes = operation.bytes.unwrap_or(0);
            call.write(&mut shared.timeline, Event::Send { channel, bytes });
        } else {
            call.write(&mut shared.timeline, Event::Post { pattern: channel });
        }
        Operation { number: shared.timeline.new_operation(), ..operation }
    }

    #[inline(always)]
    fn start_collective(
        &mut self,
        call: &mut Call,
        collective: Operation,
        Volume { sent, received }: Volume,
        shared: &mut Shared,
    ) -> Operation {
        let Operation { channel, group, .. } = collective;
        self.count(call.thread, Transfer::Collective, Channel { peer: 0, ..channel });
        call.write(&mut shared.timeline, Event::Collective { channel, group, sent, received });
        Operation { number: shared.timeline.new_operation(), ..collective }
    }

    /// A receive counts in the call that completes it, and anything else in the one that starts it.
    #[inline(always)]
    fn leave_pending(&mut self, call: &mut Call, handle: u64, operation: Operation) {
        self.requests.activate(handle, operation, call.thread.time());
        call.thread.note_effect(Effect::Handover(Handover::Activate { handle, operation }));
        if operation.transfer != Transfer::Receive {
            call.add_detail(Detail::Started(operation));
        }
    }

    #[inline(always)]
    fn receive(
        &mut self,
        call: &mut Call,
        receive: Operation,
        from: Envelope,
        bytes: u64,
        shared: &mut Shared,
    ) {
        // The status adds something only where the receive had a wildcard.
        let mut channel = receive.channel;
        if let Some(bytes) = receive.bytes
            && (channel.peer == ANY || channel.tag == ANY)
        {
            // It stays posted on the timeline, so no message that it may have taken gets an arrow.
            return call.count_message(Transfer::Receive, ANY, bytes);
        }
        if channel.peer == ANY {
            channel.peer = shared.definitions.world_rank(receive.group, from.peer);
        }
        if channel.tag == ANY {
            channel.tag = from.tag;
        }
        let bytes = receive.bytes.unwrap_or(bytes);
        self.count(call.thread, Transfer::Receive, channel);
        call.count_message(Transfer::Receive, channel.peer, bytes);
        let age = shared.timeline.age_of(receive.number);
        call.write(&mut shared.timeline, Event::Receive { age, channel, bytes });
    }

    fn free_request(&mut self, call: &mut Call, request: u64, shared: &mut Shared) {
        self.persistent.remove(&request);
        let Some(freed) = self.requests.take(request, call.thread.time()) else { return };
        let Operation { transfer: Transfer::Receive, channel, number, .. } = freed.operation else {
            return;
        };
        if freed.cancelling {
            self.withdraw(call.again(), freed.operation, shared);
        } else if channel.peer != ANY && channel.tag != ANY {
            // Nobody will see its message arrive, but later ones come after that.
            self.count(call.thread, Transfer::Receive, channel);
            let event = Event::Receive { age: shared.timeline.age_of(number), channel, bytes: 0 };
            write_unseen(call.thread, &mut shared.timeline, event);
        }
    }

    #[cold]
    fn withdraw(&mut self, mut call: Call, operation: Operation, shared: &mut Shared) {
        call.thread.note_effect(Effect::Unrepeatable);
        let (age, channel) = (|| shared.timeline.age_of(operation.number), operation.channel);
        let event = match operation.transfer {
            Transfer::Send => {
                self.counts.add(Transfer::Send, channel, -1);
                Event::Unsend { age: age(), channel }
            }
            Transfer::Receive => Event::Unpost { age: age() },
            _ => return,
        };
        call.write(&mut shared.timeline, event);
    }

    #[inline(always)]
    fn settle_details(&mut self, call: &mut Call, outcome: Outcome, shared: &mut Shared) {
        while let Some(detail) = call.take_detail(|_| true) {
            match (detail, outcome) {
                // An error handler that throws or jumps is the one way to unwind out of MPI.
                (Detail::Started(operation), Outcome::Failed | Outcome::Unwound) => {
                    self.withdraw(call.again(), operation, shared)
                }
                (Detail::Started(Operation { transfer, channel, bytes: Some(bytes), .. }), _) => {
                    let peer = if transfer == Transfer::Send { channel.peer } else { ANY };
                    call.count_message(transfer, peer, bytes);
                }
                _ => {}
            }
        }
    }

    /// Settles the innermost call's operations, and ends it.
    #[inline(always)]
    pub fn close_call(&mut self, thread: &mut Thread, outcome: Outcome, shared: &mut Shared) {
        self.settle_details(&mut Call { thread, unseen: None }, outcome, shared);
        thread.exit(outcome, &mut shared.timeline);
    }

    pub fn describe_process(&self, process: &mut schema::Process) {
        process.world = self.world;
        process.ledger = self.world.map(|_| Box::new(self.ledger()));
        let library = &mut process.mpi_library;
        library.is_unknown = self.library_is_unknown;
        library.providers = self.providers.iter().map(ShortText::to_string).collect();
        self.classes.describe(library);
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
        let details = details.chain(self.unseen.values().flat_map(|unseen| &unseen.details));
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
