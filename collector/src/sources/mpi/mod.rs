//! Making one process's MPI records into messages with true peers.

mod classes;
mod communicators;
mod counts;
mod handles;
mod message_counts;
mod operations;
mod persistent;
mod requests;
mod sealed;
mod transfers;
mod worlds;

use std::ops::Range;

use rexec_record::live::{CommunicatorRecord, Envelope, MAX_AWAITED, MpiRecord, ROOT_HERE};
use rexec_record::stored::schema::{
    self, Channel, Degradation, OpenCall, Outcome, ProcessHeader, RankRange, ShortText, Spawn,
    Transfer,
};
use rexec_record::stored::timeline::{ANY, Event};
use rexec_record::table::Table;

use self::classes::Classes;
use self::communicators::{Communicators, MAX_MEMBERS};
use self::counts::{COUNTED, Counts};
use self::handles::Makers;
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
    makers: Makers,
    requests: Requests,
    /// What `MPI_Start` starts.
    persistent: Table<u64, Persistent>,
    counts: Counts,
    freed_wildcards: u64,
    pub classes: Classes,
    providers: Vec<ShortText>,
    world: Option<schema::World>,
    library_is_unknown: bool,
    is_thread_multiple: bool,
    pub lossy: bool,
}

/// Settles the calls of one thread that end otherwise than by their own records.
pub struct MpiOperations<'a>(pub &'a mut Mpi, pub &'a mut ThreadMpi);

impl Operations for MpiOperations<'_> {
    fn settle(&mut self, calls: &mut CallStack, outcome: Outcome, shared: &mut Shared) {
        Handler { mpi: self.0, own: self.1, calls, shared }.settle(outcome);
    }
}

impl Handler<'_> {
    #[inline(never)]
    pub fn apply(&mut self, record: MpiRecord) {
        use MpiRecord::*;
        match record {
            Send { comm, to, bytes } => {
                let send = self.describe(Transfer::Send, comm, to, Some(bytes));
                self.start(send, Volume::default())
            }
            Receive { comm, from } => {
                let receive = self.describe(Transfer::Receive, comm, from, None);
                self.start(receive, Volume::default())
            }
            Collective { comm, root, sent, received, size } => {
                let collective =
                    self.mpi.describe_collective(comm, root, size, &mut self.shared.definitions);
                self.start(collective, Volume { sent, received })
            }
            Start { request } => self.start_persistent(request),
            Request { request } => self.leave_pending(request),
            Await { request } => {
                let depth = self.mark_call();
                self.own.awaited.extend(depth.map(|depth| (depth, request)));
            }
            Arrived { from, bytes } => {
                if let Some(receive) = self.take_posted() {
                    self.complete_receive(receive, from, bytes);
                }
            }
            Completed { request, from, bytes, cancelled } => {
                self.complete(request, from, bytes, cancelled)
            }
            Probe { comm, from, bytes } => {
                let sought = self.describe(Transfer::Receive, comm, from, None);
                let channel = sought.channel;
                match bytes {
                    Some(bytes) => self.calls.write(Event::Probe { channel, bytes }, self.shared),
                    None => {
                        self.own.sought =
                            self.mark_call().map(|depth| Operation { depth, ..sought })
                    }
                }
            }
            ReceiveBuffer { bytes } => {
                if let Some(receive) = self.take_posted() {
                    self.add_started(Operation { bytes, ..receive });
                }
            }
            Neighbour { comm, peer, bytes, request } => {
                let definitions = &mut self.shared.definitions;
                let peer =
                    self.mpi.communicators.get(comm, definitions).world_rank(peer, definitions);
                match request {
                    Some(request) => self.add_persistent_neighbour(request, peer, bytes),
                    None => self.send_to_neighbour(peer, bytes),
                }
            }
            Access { window, target, put, got } => self.access(window, target, [put, got]),
            FileData { direction, bytes, whole } => {
                self.use_file(file_transfer(direction), bytes, whole)
            }
            FileRequest { request, direction } => {
                let transfer = file_transfer(direction);
                let operation = Operation { transfer, bytes: NO_BYTES, ..Operation::default() };
                self.mpi.requests.activate(request, operation, self.calls.time())
            }
            Fabric { provider_0, provider_1, provider_2, direction, bytes } => {
                self.use_fabric(ShortText([provider_0, provider_1, provider_2]), direction, bytes)
            }
            Resume { request } => {
                if let Some(matched) = self.mpi.requests.take(request, self.calls.time()) {
                    self.add_started(matched.operation);
                }
            }
            Cancel { request } => self.mpi.requests.cancel(request),
            FreeRequest { request } => self.free_request(request),
            UnknownLibrary {} => self.mpi.library_is_unknown = true,
            ThreadMultiple {} => self.mpi.is_thread_multiple = true,
        }
    }

    fn describe(
        &mut self,
        transfer: Transfer,
        comm: u64,
        with: Envelope,
        bytes: Option<u64>,
    ) -> Operation {
        self.mpi.describe(transfer, comm, with, bytes, &mut self.shared.definitions)
    }

    #[inline(never)]
    pub fn define_communicator(&mut self, record: CommunicatorRecord) {
        use CommunicatorRecord::*;
        let (thread, call) = (self.calls.id(), self.calls.call_start()..self.calls.time());
        if let Communicator { comm, .. } | Duplicate { comm, .. } = record {
            let path = self.calls.path().filter(|_| !self.calls.is_paused());
            self.mpi.makers.0.insert(comm, (thread, path.unwrap_or(NO_PATH)));
        }
        let (communicators, definitions) =
            (&mut self.mpi.communicators, &mut self.shared.definitions);
        match record {
            Session { rank, size } | World { rank, size, .. }
                if rank >= size || u64::from(size) > MAX_MEMBERS =>
            {
                self.calls.lose(1, self.shared)
            }
            Session { rank, size } => {
                self.mpi.set_world(rank, size, 0..0);
                // A session does not tell its thread level, and may have the highest.
                self.mpi.is_thread_multiple = true;
            }
            World { world, comm_self, rank, size } => {
                communicators.start_world(world, comm_self, rank, size, definitions);
                self.mpi.set_world(rank, size, call);
            }
            Members { first, stride, count, remote } => {
                communicators.add_members(thread, RankRange { first, stride, count }, remote)
            }
            Communicator { comm, parent, tag } => {
                communicators.define(thread, comm, parent, tag, call.end, definitions)
            }
            Duplicate { comm, parent } => {
                communicators.duplicate(comm, parent, call.end, definitions)
            }
            FreeCommunicator { comm } => {
                self.mpi.makers.0.remove(&comm);
                communicators.free(comm, call.start)
            }
            Spawning { comm, token, count } => {
                let key = communicators.name_spawn(comm, false);
                let group = communicators.get(comm, definitions).group;
                let parents = &definitions.groups[group as usize].stored.local;
                if let Some(spawns) = &self.shared.spawns {
                    spawns.add(key, token, count, self.mpi.world_size().unwrap_or(1), parents);
                }
            }
            Connected { spawner, count } => self.meet_world(spawner, count),
        }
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

    /// Only the first world's `MPI_Init` says anything about the job's clocks.
    fn set_world(&mut self, rank: u32, size: u32, init: Range<u64>) {
        let first = self.communicators.worlds.first_rank();
        let Range { start: init_start, end: init_end } = if first == 0 { init } else { 0..0 };
        let (rank, size) = (first + rank, first + size);
        self.world = Some(schema::World { rank, size, init_start, init_end });
    }

    pub fn world_size(&self) -> Option<u32> {
        Some(self.world?.size)
    }

    pub fn describe_process(&self, process: &mut schema::Process) {
        process.world = self.world;
        process.message_counts = self.world.map(|_| Box::new(self.message_counts()));
        process.handles = self.world.map(|_| Box::new(self.handles()));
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
