//! Making one process's MPI records into messages with true peers.

mod classes;
mod communicators;
mod counts;
mod message_counts;
mod operations;
mod persistent;
mod requests;
mod sealed;
mod transfers;
mod worlds;

use rexec_record::live::{Envelope, MAX_AWAITED, ROOT_HERE, Record};
use rexec_record::stored::schema::{
    self, Channel, Degradation, OpenCall, Outcome, ProcessHeader, ShortText, Spawn, Transfer,
};
use rexec_record::stored::timeline::{ANY, Event};
use rexec_record::table::Table;

use self::classes::Classes;
use self::communicators::{Communicators, MAX_MEMBERS};
use self::counts::{COUNTED, Counts};
pub use self::message_counts::Progress;
pub use self::operations::Handler;
use self::operations::Volume;
use self::persistent::Persistent;
use self::requests::Requests;
pub use self::sealed::SealedHandler;
use self::transfers::file_transfer;
use self::worlds::Worlds;
use crate::calls::{CallStack, Operations};
use crate::definitions::Definitions;
use crate::shared::Shared;
use crate::storage::Numbering;

const NO_BYTES: u64 = u64::MAX;
const NO_PATH: u32 = u32::MAX;

#[derive(Clone, Copy, Default)]
pub struct Operation {
    channel: Channel,
    /// A send's, a collective's size, or a receive's if its status is not read. Else [`NO_BYTES`].
    bytes: u64,
    number: u64,
    /// A send's place on its channel, or a collective's on its communicator. 0 if it is unknown.
    ordinal: u64,
    /// Where a wildcard's source is looked up, even if the communicator has been freed by then.
    group: u32,
    /// Of the call that it is part of.
    depth: u32,
    /// The thread that has started it, and the path that counts it.
    thread: u32,
    path: u32,
    transfer: Transfer,
}

impl Operation {
    /// The peer and the size under which a call that has started it counts it, if at all.
    #[inline(always)]
    fn traffic(&self) -> Option<(i32, u64)> {
        let peer = if self.transfer == Transfer::Send { self.channel.peer } else { ANY };
        (self.bytes != NO_BYTES).then_some((peer, self.bytes))
    }
}

/// The channel of a receive's message. The status adds something only where it had a wildcard.
#[inline(always)]
fn channel_of_arrival(
    mut channel: Channel,
    group: u32,
    from: Envelope,
    definitions: &Definitions,
) -> Channel {
    if channel.peer == ANY {
        channel.peer = definitions.world_rank(group, from.peer);
    }
    if channel.tag == ANY {
        channel.tag = from.tag;
    }
    channel
}

impl From<Operation> for schema::Operation {
    fn from(Operation { transfer, channel, bytes, number, .. }: Operation) -> Self {
        let bytes = if bytes == NO_BYTES { 0 } else { bytes };
        Self { transfer: transfer.into(), channel, bytes, number }
    }
}

/// What a thread's open calls are doing.
#[derive(Default)]
pub struct ThreadMpi {
    /// Outermost first, as are the others.
    started: Vec<Operation>,
    /// The depth of a call, and a request that it blocks on.
    awaited: Vec<(u32, u64)>,
    /// What a probe looks for.
    sought: Option<Operation>,
}

impl ThreadMpi {
    /// A call may wait for more requests than it lists.
    pub fn may_await_more(&self) -> bool {
        self.awaited.len() >= MAX_AWAITED
    }
}

/// A process's part.
#[derive(Default)]
pub struct Mpi {
    communicators: Communicators,
    requests: Requests,
    /// What `MPI_Start` starts.
    persistent: Table<u64, Persistent>,
    counts: Counts,
    classes: Classes,
    providers: Vec<ShortText>,
    world: Option<schema::World>,
    library_is_unknown: bool,
    is_thread_multiple: bool,
    pub lossy: bool,
}

/// Settles the calls of one thread that end otherwise than by their own records.
pub struct Settler<'a>(pub &'a mut Mpi, pub &'a mut ThreadMpi);

impl Operations for Settler<'_> {
    fn settle(&mut self, calls: &mut CallStack, outcome: Outcome, shared: &mut Shared) {
        Handler { mpi: self.0, own: self.1, calls, shared }.settle(outcome);
    }
}

impl Handler<'_> {
    #[inline(never)]
    pub fn apply(&mut self, record: Record) {
        match record {
            Record::Send { comm, to, bytes } => {
                let send = self.mpi.describe(
                    Transfer::Send,
                    comm,
                    to,
                    Some(bytes),
                    &mut self.shared.definitions,
                );
                self.start(send, Volume::default())
            }
            Record::Receive { comm, from } => {
                let receive = self.mpi.describe(
                    Transfer::Receive,
                    comm,
                    from,
                    None,
                    &mut self.shared.definitions,
                );
                self.start(receive, Volume::default())
            }
            Record::Collective { comm, root, sent, received, size } => {
                let collective =
                    self.mpi.describe_collective(comm, root, size, &mut self.shared.definitions);
                self.start(collective, Volume { sent, received })
            }
            Record::Start { request } => self.start_persistent(request),
            Record::Request { request } => self.leave_pending(request),
            Record::Await { request } => {
                let depth = self.mark_call();
                self.own.awaited.extend(depth.map(|depth| (depth, request)));
            }
            Record::Arrived { from, bytes } => {
                if let Some(receive) = self.take_posted() {
                    self.complete_receive(receive, from, bytes);
                }
            }
            Record::Completed { request, from, bytes, cancelled } => {
                self.complete(request, from, bytes, cancelled)
            }
            Record::Probe { comm, from, bytes } => {
                let sought = self.mpi.describe(
                    Transfer::Receive,
                    comm,
                    from,
                    None,
                    &mut self.shared.definitions,
                );
                let channel = sought.channel;
                match bytes {
                    Some(bytes) => self.calls.write(Event::Probe { channel, bytes }, self.shared),
                    None => {
                        self.own.sought =
                            self.mark_call().map(|depth| Operation { depth, ..sought })
                    }
                }
            }
            Record::Room { bytes } => {
                if let Some(receive) = self.take_posted() {
                    self.add_started(Operation { bytes, ..receive });
                }
            }
            Record::Neighbour { comm, peer, bytes, request } => {
                let definitions = &mut self.shared.definitions;
                let peer =
                    self.mpi.communicators.get(comm, definitions).world_rank(peer, definitions);
                match request {
                    Some(request) => self.add_persistent_neighbour(request, peer, bytes),
                    None => self.send_to_neighbour(peer, bytes),
                }
            }
            Record::Access { window, target, put, got } => self.access(window, target, [put, got]),
            Record::FileData { direction, bytes, whole } => {
                self.use_file(file_transfer(direction), bytes, whole)
            }
            Record::FileRequest { request, direction } => {
                let transfer = file_transfer(direction);
                let operation = Operation { transfer, bytes: NO_BYTES, ..Operation::default() };
                self.mpi.requests.activate(request, operation, self.calls.time())
            }
            Record::Fabric { provider_0, provider_1, provider_2, direction, bytes } => {
                self.use_fabric(ShortText([provider_0, provider_1, provider_2]), direction, bytes)
            }
            Record::PersistentSend { .. }
            | Record::PersistentReceive { .. }
            | Record::PersistentCollective { .. }
            | Record::Partitioned { .. } => self.define_persistent(record),
            Record::Resume { request } => {
                if let Some(matched) = self.mpi.requests.take(request, self.calls.time()) {
                    self.add_started(matched.operation);
                }
            }
            Record::Cancel { request } => self.mpi.requests.cancel(request),
            Record::FreeRequest { request } => self.free_request(request),
            Record::UnknownLibrary {} => self.mpi.library_is_unknown = true,
            Record::ThreadMultiple {} => self.mpi.is_thread_multiple = true,
            Record::ClassName { .. }
            | Record::ClassStart { .. }
            | Record::ClassStop { .. }
            | Record::ClassTrack { .. } => self.mpi.classes.apply(self.calls, record),
            Record::Session { rank, size } | Record::World { rank, size, .. } => {
                if rank >= size || u64::from(size) > MAX_MEMBERS {
                    return self.calls.lose(1, self.shared);
                }
                let first = self.mpi.communicators.worlds.first_rank();
                let (init_start, init_end) = match record {
                    Record::World { .. } if first == 0 => {
                        (self.calls.call_start(), self.calls.time())
                    }
                    _ => (0, 0),
                };
                self.mpi.world = Some(schema::World {
                    rank: first + rank,
                    size: first + size,
                    init_start,
                    init_end,
                });
                // A session does not tell its level, and may have the highest.
                self.mpi.is_thread_multiple |= matches!(record, Record::Session { .. });
                self.apply_to_communicators(record);
            }
            Record::Spawning { comm, token, count } => {
                let (communicators, definitions) =
                    (&mut self.mpi.communicators, &mut self.shared.definitions);
                let (key, group) = (
                    communicators.name_spawn(comm, false),
                    communicators.get(comm, definitions).group,
                );
                let parents = &definitions.groups[group as usize].stored.local;
                let ranks = self.mpi.world_size().unwrap_or(1);
                self.shared
                    .spawns
                    .iter()
                    .for_each(|spawns| spawns.add(key, token, count, ranks, parents));
            }
            Record::Connected { spawner, count } => self.meet_world(spawner, count),
            _ => self.apply_to_communicators(record),
        }
    }

    fn apply_to_communicators(&mut self, record: Record) {
        let call = self.calls.call_start()..self.calls.time();
        self.mpi.communicators.apply(self.calls.id(), call, record, &mut self.shared.definitions);
    }

    fn meet_world(&mut self, spawner: Option<u64>, count: u32) {
        let communicators = &mut self.mpi.communicators;
        if communicators.worlds.foreign_count() as u64 + u64::from(count) > MAX_MEMBERS {
            return self.calls.lose(1, self.shared);
        }
        let Some(spawner) = spawner else { return communicators.worlds.add_parents(count) };
        let key = communicators.name_spawn(spawner, true);
        let first = self.shared.spawns.as_ref().and_then(|spawns| spawns.first_rank(key));
        communicators.worlds.add_children(first, count);
        if first.is_none() {
            self.calls.degrade(Degradation::SpawnNotRecorded);
        }
    }
}

impl Mpi {
    pub fn new(spawn: Option<Spawn>) -> Self {
        let mut mpi = Self::default();
        mpi.communicators.worlds = Worlds::new(spawn);
        mpi
    }

    #[inline(always)]
    fn describe(
        &mut self,
        transfer: Transfer,
        comm: u64,
        envelope: Envelope,
        bytes: Option<u64>,
        definitions: &mut Definitions,
    ) -> Operation {
        let communicator = self.communicators.get(comm, definitions);
        let peer = communicator.world_rank(envelope.peer, definitions);
        let channel = Channel { communicator: communicator.name, peer, tag: envelope.tag };
        let (group, bytes) = (communicator.group, bytes.unwrap_or(NO_BYTES));
        Operation { transfer, group, channel, bytes, ..Operation::default() }
    }

    #[inline(always)]
    fn describe_collective(
        &mut self,
        comm: u64,
        root: i32,
        size: Option<u64>,
        definitions: &mut Definitions,
    ) -> Operation {
        let envelope = Envelope { peer: root, tag: 0 };
        let mut collective = self.describe(Transfer::Collective, comm, envelope, size, definitions);
        if let (ROOT_HERE, Some(world)) = (root, self.world) {
            collective.channel.peer = world.rank as i32;
        }
        collective
    }

    /// Counts and numbers an operation that starts, and gives its event.
    #[inline(always)]
    fn start(
        &mut self,
        operation: &mut Operation,
        volume: Volume,
        numbering: &mut Numbering,
    ) -> Event {
        let (Operation { channel, bytes, group, .. }, Volume { sent, received }) =
            (*operation, volume);
        operation.number = numbering.add();
        match operation.transfer {
            Transfer::Receive => Event::Post { pattern: channel },
            Transfer::Send => {
                operation.ordinal = self.counts.add(Transfer::Send, channel);
                Event::Send { channel, bytes }
            }
            _ => {
                operation.ordinal =
                    self.counts.add(Transfer::Collective, Channel { peer: 0, ..channel });
                Event::Collective { channel, group, sent, received }
            }
        }
    }

    pub fn world_size(&self) -> Option<u32> {
        Some(self.world?.size)
    }

    pub fn describe_process(&self, process: &mut schema::Process) {
        process.world = self.world;
        process.message_counts = self.world.map(|_| Box::new(self.message_counts()));
        let library = &mut process.mpi_library;
        library.is_unknown = self.library_is_unknown;
        library.providers = self.providers.iter().map(ShortText::to_string).collect();
        self.classes.describe(library);
    }

    /// With their operations.
    pub fn open_calls(&self, calls: &CallStack, own: &ThreadMpi) -> Vec<OpenCall> {
        let awaited = own.awaited.iter().filter_map(|&(depth, request)| {
            Some(Operation { depth, ..self.requests.get(request)? })
        });
        let mut all = Vec::from_iter(own.started.iter().copied().chain(own.sought).chain(awaited));
        all.sort_by_key(|operation| operation.depth);
        let fill = |(depth, call)| {
            let inner = &all[all.partition_point(|it| (it.depth as usize) < depth)..];
            let own = inner.iter().take_while(|it| it.depth as usize == depth);
            OpenCall { operations: own.map(|&operation| operation.into()).collect(), ..call }
        };
        calls.open_calls().map(fill).collect()
    }

    pub fn segment_header<'a>(
        &self,
        process: u32,
        threads: impl Iterator<Item = &'a ThreadMpi>,
    ) -> ProcessHeader {
        let started = threads.flat_map(|thread| &thread.started).copied();
        let posted = self.requests.operations().chain(started);
        ProcessHeader {
            process,
            counts: COUNTED.into_iter().flat_map(|transfer| self.counts.stored(transfer)).collect(),
            counts_overflowed: COUNTED.into_iter().any(|it| self.counts.has_unknowns(it)),
            posted: posted.filter(|it| it.transfer == Transfer::Receive).map(Into::into).collect(),
            lossy: self.lossy,
        }
    }
}
