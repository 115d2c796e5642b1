//! Every kind of record, in groups. The collector has one exhaustive handler for each group.
#![allow(missing_docs, reason = "each record's comment describes its fields")]

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::Words;
use super::fields::*;
use crate::sources::{FunctionId, Platform};
use crate::stored::schema::{Blocker, Cause, Degradation, Movement, Origin, Outcome, Work};

macro_rules! records {
    ($(
        $(#[$group_doc:meta])*
        $group:ident: $enum:ident { $($(#[$doc:meta])+ $name:ident { $($field:ident: $type:ty),* })* }
    )*) => {
        /// What a hook writes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Record { $($($(#[$doc])* $name { $($field: $type),* },)*)* }

        /// A [`Record`] within its group, as the collector routes it.
        #[derive(Clone, Copy, Debug)]
        pub enum Grouped { $($(#[$group_doc])* $group($enum),)* }

        $(
            $(#[$group_doc])*
            #[derive(Clone, Copy, Debug)]
            pub enum $enum { $($(#[$doc])* $name { $($field: $type),* },)* }
        )*

        #[repr(u8)]
        enum Kind { _Nothing, $($($name,)*)* _End }

        /// The low byte of each record's header.
        #[allow(non_upper_case_globals)]
        pub mod kinds {
            $($(pub const $name: u8 = super::Kind::$name as u8;)*)*
            /// Those of all records but [`UntimedCall`](crate::live::UntimedCall).
            pub const ALL: std::ops::Range<u8> = 1..super::Kind::_End as u8;
        }

        impl Record {
            /// The record's words, with `time` in the header.
            #[inline(always)]
            pub fn encode(self, time: u64) -> Words {
                match self {
                    $($(Self::$name { $($field),* } => {
                        Words::new([time << 8 | Kind::$name as u64, $($field.pack()),*])
                    })*)*
                }
            }

            /// The record at the start of `words`, which is of that `kind`, and the words after it.
            /// With a constant for `kind`, only its own code is left.
            #[inline(always)]
            pub fn decode(kind: u8, words: &[AtomicU64]) -> Option<(Self, &[AtomicU64])> {
                match kind {
                    $($(kinds::$name => {
                        let ([_, $($field),*], rest) = words.split_first_chunk()?;
                        Some((Self::$name { $($field: Word::unpack($field.load(Relaxed))),* }, rest))
                    })*)*
                    _ => None,
                }
            }

            /// The same record, within its group.
            #[inline(always)]
            pub fn grouped(self) -> Grouped {
                match self {
                    $($(Self::$name { $($field),* } => Grouped::$group($enum::$name { $($field),* }),)*)*
                }
            }
        }
    };
}

records! {
    /// What concerns a whole process.
    Process: ProcessRecord {
        /// A new thread has the rings, and the one before is gone. `created` is a whole tick.
        ThreadStart { tid: u32, origin: Origin, created: u64 }
        /// The process is exiting.
        ProcessExit { status: i32 }
        /// The thread is about to exec.
        Exec {}
        /// The exec has returned.
        ExecFailed {}
        /// A fatal signal came at the `depth` outermost frames of the stack for samples.
        Crash { signal: u32, depth: u32 }
        /// A signal that means no crash is about to end the process.
        Killed { signal: u32 }
        /// As `Crash`, for a SIGABRT that goes to a handler. If that returns, `abort` ends the
        /// process by a way that no hook sees.
        Aborting { depth: u32 }
        /// A library may have been unloaded, so addresses may mean something new.
        Unloaded {}
        /// The program has paused the recording of its process, or resumed it.
        Paused { is_paused: bool }
        /// From the master, for all of the team: a worker is not told until its next region.
        ParallelEnd { team: OmpTeam }
    }

    /// A thread's calls, whatever their source.
    Call: CallRecord {
        /// The thread is ending. Its destructors may still make calls.
        ThreadEnd {}
        /// A call begins. `code` is the return address, or the routine itself for one of the
        /// program's. `frame` is a stack address, lower for inner calls. It pairs `Enter` with
        /// `Exit`, and shows which open calls a `longjmp` has abandoned.
        Enter { function: FunctionId, code: u64, frame: u64 }
        /// The call with this `frame` ends.
        Exit { outcome: Outcome, frame: u64 }
        /// In place of `Enter`, for a call that began untimed and has turned out to be long or to
        /// have results. `since` is a whole tick, and an estimate.
        LateEnter { call: UntimedCall, frame: u64, since: u64 }
        /// The call that has just been entered goes on after a switch, and is not counted again.
        Reentered {}
        /// The thread leaves a coroutine, whose open calls are kept under `token`.
        Suspended { token: u64 }
        /// The thread goes on with that coroutine.
        Resumed { token: u64 }
        /// The lock, condition, barrier or semaphore that the call waits for.
        Object { address: u64 }
        /// The thread that has the mutex as the wait begins.
        Holder { tid: u32 }
        /// The thread that has the mutex now, in a long wait. 0 for none.
        Owner { tid: u32 }
        /// The call was made from the `depth` outermost frames of the synchronous stack. It is the
        /// first to end after `due`, a random tick before `limit`.
        Callers { depth: u32, due: u64, limit: u64 }
        /// The text so far is the path of a library that is about to be loaded, and may vanish.
        Loading {}
        /// The thread could not be measured as configured.
        Degraded { degradation: Degradation }
        /// The thread has just waited this long for the collector.
        Stalled { ticks: u64 }
    }

    /// Text, which comes in pieces before the record that uses it.
    Text: TextRecord {
        /// The next bytes, padded with zeroes. A sample's text is async, and kept apart from any
        /// that it interrupts.
        Text { is_async: bool, a: u64, b: u64, c: u64, d: u64, e: u64, f: u64 }
        /// The text so far is the name that has this key.
        Name { key: NameKey, is_range: bool }
        /// The text so far ends in a Python function's name and its file's, of these lengths.
        Script { key: u64, line: u32, name_bytes: u32, file_bytes: u32, is_async: bool }
    }

    /// Stacks and metrics. A thread has a stack for samples and a synchronous one for the heap and
    /// for calls, each sent as a change to the last.
    Sample: SampleRecord {
        /// Keeps the `keep` outermost frames, and adds those of the four that are not 0, inwards.
        Frames { is_synchronous: bool, keep: u32, a: u64, b: u64, c: u64, d: u64 }
        /// The thread was at the `depth` outermost frames for `periods`, which took `ns`.
        Sample { depth: u32, periods: u64, ns: u64 }
        /// The next sample has fallen in the kernel.
        InKernel {}
        /// The thread was blocked at the `depth` outermost frames, in `function` unless that is 0.
        Blocked { depth: u32, function: u64, blocker: Blocker, ns: u64 }
        /// How long a fixed loop has just taken.
        Calibrated { ticks: u64 }
        /// The next sample has interrupted this call.
        Within { call: UntimedCall }
        /// A metric's running total.
        Reading { metric: u32, value: u64 }
    }

    /// The heap.
    Heap: HeapRecord {
        /// The block stands for `weight` bytes: its own, or its share of all, if it is a sample.
        Allocate { address: u64, size: u64, weight: u64, depth: u32 }
        /// Stamped before the block is given back, and so before any new use of its address.
        Free { address: u64 }
        /// The thread's last `Free` was for a `realloc` that failed.
        Restore {}
        /// By how many usable bytes the thread has grown the heap since its last such record.
        HeapChange { bytes: i64 }
        /// The thread's final counts, before its rings go to another.
        HeapCounts {
            allocations: u64, bytes: u64, squares: u64, squares_high: u64,
            largest: u64, smallest: u64, frees: u64
        }
    }

    /// POSIX and stdio calls.
    Io: IoRecord {
        /// The text so far names this descriptor, which is -1 for a file that could not be opened.
        Named { descriptor: i32 }
        /// The descriptor is a copy of `from`.
        Duplicated { descriptor: i32, from: i32 }
        /// What the call works on.
        File { descriptor: i32 }
        /// The call has returned.
        Moved { movement: Movement, bytes: u64 }
    }

    /// The program's own functions.
    Function: FunctionRecord {
        /// An exception or a `longjmp` has left every call below this stack pointer.
        Landed { stack: u64 }
        /// From `-finstrument-functions`. Inlined functions share a frame, so these pair by `code`.
        HookEnter { code: u64, stack: u64 }
        /// The end of a `HookEnter`.
        HookExit { code: u64 }
    }

    /// What the program says about itself.
    Annotation: AnnotationRecord {
        /// A range opens on the thread. Each domain's ranges nest. One that opens during a pause
        /// is hidden, and only there for its end to match.
        RangePush { name: NameKey, domain: u64, is_hidden: bool }
        /// The domain's innermost range ends.
        RangePop { domain: u64 }
        /// A range that is ended by its name.
        RegionBegin { name: NameKey, is_hidden: bool }
        /// In a forked child, it may be the parent that began the region.
        RegionEnd { name: NameKey, is_forked: bool }
        /// A counter's value. `bits` are those of an `f64`.
        Count { name: NameKey, bits: u64 }
        /// The text so far is a key of this length, and its value.
        Metadata { key_bytes: u32 }
    }

    /// OpenMP.
    OpenMp: OpenMpRecord {
        /// The thread begins its share of a parallel region.
        ParallelBegin { team: OmpTeam, is_master: bool }
        /// The thread begins to wait. `code` is 0 for that of the region.
        WaitBegin { function: FunctionId, code: u64 }
        /// The wait ends.
        WaitEnd {}
        /// The thread begins a task, or goes on with one.
        TaskBegin { code: u64, is_resumed: bool }
        /// The task ends, or is suspended.
        TaskEnd {}
    }

    /// Devices, and the ranges that may overlap.
    Gpu: GpuRecord {
        /// A range that any thread may end.
        RangeStart { id: u64, name: NameKey }
        /// The end of a `RangeStart`.
        RangeEnd { id: u64 }
        /// Whatever the call gives a device to do will come with this number.
        Launch { platform: Platform, launch: u64 }
        /// From now on, an `Enter` with `key` for its code has these return addresses, innermost first.
        /// The last ones may be 0.
        LaunchSite { key: u64, a: u64, b: u64, c: u64, d: u64, e: u64, f: u64 }
        /// What the call's arguments say of a launch's work, since the tracer may not.
        Sized { platform: Platform, launch: u64, work: Work, bytes: u64 }
        /// That launch has put a kernel or a graph into the stream with this handle. Here and below,
        /// `device` is the thread's current one, if the process has communicators on several.
        Queued { platform: Platform, launch: u64, stream: u64, device: Option<u64>, is_graph: bool }
        /// The kernel that the call has launched.
        Kernel { name: NameKey }
        /// What the platform's clock reads as this is stamped.
        DeviceClock { platform: Platform, ns: u64 }
        /// Work that has ended, by that clock. `detail` is the key of its name, or else its bytes.
        /// `start` is 0 if it has no times.
        Worked { stream: StreamId, work: Work, detail: u64, launch: u64, start: u64, end: u64 }
        /// OpenCL work, stamped as its call began.
        Planned { stream: StreamId, work: Work, detail: u64, launch: u64 }
        /// That work's times, by the device's own clock. `end` is 0 if it has none.
        Timed { launch: u64, queued: u64, start: u64, end: u64 }
        /// That work's call has failed.
        Unplanned { launch: u64 }
        /// The tracer has dropped the records of so much work.
        Untimed { count: u64 }
        /// What was queued by the tick `since` has ended: in one stream, or else on the device.
        Synchronized { stream: Option<u64>, device: Option<u64>, since: u64 }
        /// A GPU, by its [`bus`](crate::stored::schema::Card::bus). `number` is the tracer's.
        DeviceFound { platform: Platform, number: Option<u64>, is_visible: bool, bus: u64, uuid_high: u64, uuid_low: u64 }
        /// No bytes for a block that is freed. `ns` is by the platform's clock, or 0 for now.
        DeviceBlock { platform: Platform, address: u64, bytes: u64, ns: u64 }
        /// Why device times will be lacking.
        GpuTrouble { platform: Platform, cause: Cause, code: i32 }
        /// A communicator of NCCL's. All members have the same `seed`.
        NcclCommMade { handle: u64, seed: u64, device: Option<u64> }
        /// One that is made from `parent`, by all of its members or only by those that share `seed`.
        NcclCommDerived { parent: u64, handle: u64, seed: u64, is_by_all: bool }
        /// The members that have joined it by growing have this seed.
        NcclCommAliased { handle: u64, seed: u64 }
        /// NCCL has at last given the handle of a communicator that was told of as `provisional`.
        NcclCommArrived { provisional: u64, handle: u64 }
        /// One that is destroyed or aborted.
        NcclCommEnded { handle: u64 }
        /// The call starts an operation of NCCL's, or adds it to `graph` if that is not 0.
        Exchanged { team: u64, stream: u64, graph: u64, count: u64, form: NcclForm }
        /// NCCL has refused that operation's arguments.
        ExchangeRefused { team: u64, stream: u64, graph: u64, form: NcclForm }
        /// The graph `to` now does what `from` does, in place of its own work or in addition.
        GraphCopied { from: u64, to: u64, is_added: bool }
        /// A graph is destroyed.
        GraphEnded { graph: u64 }
        /// A graph is launched. `is_hidden` during a pause.
        GraphLaunched { graph: u64, stream: u64, is_hidden: bool }
    }

    /// What MPI calls do. Handles are the library's own, and ranks are relative to their
    /// communicator. The collector reads all rings of a process in time order and resolves both.
    Mpi: MpiRecord {
        /// The call starts a send.
        Send { comm: u64, to: Envelope, bytes: u64 }
        /// The call posts a receive.
        Receive { comm: u64, from: Envelope }
        /// The size of that receive's buffer, since its status will say nothing true.
        ReceiveBuffer { bytes: u64 }
        /// The call starts a collective. `root` may be `ANY`, `UNKNOWN` or [`ROOT_HERE`]. For
        /// `size`, see [`crate::stored::schema::Traffic`].
        Collective { comm: u64, root: i32, sent: u64, received: u64, size: Option<u64> }
        /// The call looks for a message without taking it; `bytes` is known once it has found one.
        Probe { comm: u64, from: Envelope, bytes: Option<u64> }
        /// The call's own receive got a message.
        Arrived { from: Envelope, bytes: u64 }
        /// What a neighbourhood collective sends to one peer: now, or at each start of `request`.
        Neighbour { comm: u64, peer: i32, bytes: u64, request: Option<u64> }
        /// A one-sided call. One that only synchronises has neither size.
        Access { window: u64, target: i32, put: Option<u64>, got: Option<u64> }
        /// `whole` if this call did all of the transfer, so that its length gives the bandwidth.
        FileData { direction: Direction, bytes: u64, whole: bool }
        /// The call's operation goes on under this handle.
        Request { request: u64 }
        /// The call's file transfer goes on under this handle.
        FileRequest { request: u64, direction: Direction }
        /// The call starts a persistent request.
        Start { request: u64 }
        /// The call blocks on this request, and perhaps on others.
        Await { request: u64 }
        /// `from` and `bytes` mean something only for a receive, and `cancelled` only after `Cancel`.
        Completed { request: u64, from: Envelope, bytes: u64, cancelled: bool }
        /// The call takes over a matched message's receive.
        Resume { request: u64 }
        /// `MPI_Cancel`.
        Cancel { request: u64 }
        /// `MPI_Request_free`.
        FreeRequest { request: u64 }
        /// The library has none of the known ABIs, so calls come without their arguments.
        UnknownLibrary {}
        /// The library has granted `MPI_THREAD_MULTIPLE`.
        ThreadMultiple {}
        /// A transfer of libfabric's. The provider is a [`crate::stored::schema::ShortText`].
        Fabric { provider_0: u64, provider_1: u64, provider_2: u64, direction: Direction, bytes: u64 }
    }

    /// What each start of a persistent request will do.
    Persistent: PersistentRecord {
        /// As `Send`.
        PersistentSend { request: u64, comm: u64, to: Envelope, bytes: u64 }
        /// As `Receive`.
        PersistentReceive { request: u64, comm: u64, from: Envelope }
        /// As `Collective`.
        PersistentCollective { request: u64, comm: u64, root: i32, sent: u64, received: u64, size: Option<u64> }
        /// A partitioned send or receive.
        Partitioned { request: u64, direction: Direction, comm: u64, with: Envelope, bytes: u64 }
    }

    /// MPI's communicators. Windows and files count as duplicates of theirs.
    Communicator: CommunicatorRecord {
        /// The process's place in a job that has sessions and no world.
        Session { rank: u32, size: u32 }
        /// The process's place in `MPI_COMM_WORLD`, and the two predefined handles.
        World { world: u64, comm_self: u64, rank: u32, size: u32 }
        /// The next `count` members of the coming `Communicator`, as world ranks.
        Members { first: i32, stride: i32, count: u32, remote: bool }
        /// A new one. `parent` is absent when the members did not all start from one communicator.
        Communicator { comm: u64, parent: Option<u64>, tag: i32 }
        /// A new one with its parent's members.
        Duplicate { comm: u64, parent: u64 }
        /// The handle means nothing any more.
        FreeCommunicator { comm: u64 }
        /// The root is about to spawn `count` ranks, which will show `token` to join the run.
        Spawning { comm: u64, token: u64, count: u32 }
        /// The process has met `count` ranks: those that `spawner` has spawned, or else its parents.
        Connected { spawner: Option<u64>, count: u32 }
    }

    /// TAU's class-allocation hooks, which some MPI libraries call.
    Class: ClassRecord {
        /// The next piece of the name that goes with the coming record, as a `ShortText`.
        ClassName { text_0: u64, text_1: u64, text_2: u64 }
        /// `Tau_start_class_allocation`.
        ClassStart { size: u64, in_parent: bool }
        /// `Tau_stop_class_allocation`.
        ClassStop { counts: bool }
        /// `Tau_track_class_allocation`, or its deallocation.
        ClassTrack { size: u64, freed: bool }
    }
}
