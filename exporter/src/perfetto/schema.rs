//! The few fields of Perfetto's trace format that rexec writes, under their own names and numbers.

use prost::Message;

pub const MONOTONIC_CLOCK: u32 = 3;
/// Heap dumps are timed by this one.
pub const COARSE_CLOCK: u32 = 4;
pub const BOOTTIME_CLOCK: u32 = 6;
/// The first id of those that are private to a sequence.
pub const SEQUENCE_CLOCK: u32 = 64;

pub const STATE_CLEARED: u32 = 1;
pub const NEEDS_STATE: u32 = 2;

pub const SLICE_BEGIN: u32 = 1;
pub const SLICE_END: u32 = 2;
pub const INSTANT: u32 = 3;
pub const COUNTER: u32 = 4;

pub const EXPLICIT_ORDER: u32 = 1;

/// The numbers of the fields that slices are written with, in a module for each message.
pub mod field {
    pub mod packet {
        pub const TIMESTAMP: u32 = 8;
        pub const TRUSTED_PACKET_SEQUENCE_ID: u32 = 10;
        pub const TRACK_EVENT: u32 = 11;
        pub const INTERNED_DATA: u32 = 12;
        pub const SEQUENCE_FLAGS: u32 = 13;
        pub const TIMESTAMP_CLOCK_ID: u32 = 58;
    }

    pub mod event {
        pub const CATEGORY_IIDS: u32 = 3;
        pub const DEBUG_ANNOTATIONS: u32 = 4;
        pub const TYPE: u32 = 9;
        pub const NAME_IID: u32 = 10;
        pub const TRACK_UUID: u32 = 11;
        pub const FLOW_IDS: u32 = 47;
        pub const TERMINATING_FLOW_IDS: u32 = 48;
    }

    pub mod annotation {
        pub const NAME_IID: u32 = 1;
        pub const INT_VALUE: u32 = 4;
        pub const STRING_VALUE: u32 = 6;
        pub const POINTER_VALUE: u32 = 7;
        pub const STRING_VALUE_IID: u32 = 17;
    }
}

#[derive(Message)]
pub struct TracePacket {
    #[prost(message, optional, boxed, tag = 6)]
    pub clock_snapshot: Option<Box<ClockSnapshot>>,
    #[prost(uint64, optional, tag = 8)]
    pub timestamp: Option<u64>,
    #[prost(uint32, tag = 10)]
    pub trusted_packet_sequence_id: u32,
    #[prost(message, optional, tag = 11)]
    pub track_event: Option<TrackEvent>,
    #[prost(message, optional, boxed, tag = 12)]
    pub interned_data: Option<Box<InternedData>>,
    #[prost(uint32, tag = 13)]
    pub sequence_flags: u32,
    #[prost(message, optional, boxed, tag = 37)]
    pub profile_packet: Option<Box<ProfilePacket>>,
    /// A zlib stream of framed packets.
    #[prost(bytes = "vec", tag = 50)]
    pub compressed_packets: Vec<u8>,
    #[prost(message, optional, boxed, tag = 59)]
    pub trace_packet_defaults: Option<Box<TracePacketDefaults>>,
    #[prost(message, optional, boxed, tag = 60)]
    pub track_descriptor: Option<Box<TrackDescriptor>>,
    #[prost(message, optional, boxed, tag = 61)]
    pub module_symbols: Option<Box<ModuleSymbols>>,
    #[prost(message, optional, boxed, tag = 66)]
    pub perf_sample: Option<Box<PerfSample>>,
}

impl TracePacket {
    /// An empty packet on a sequence.
    pub fn on(sequence: u32) -> Self {
        Self { trusted_packet_sequence_id: sequence, ..Self::default() }
    }

    /// The first of a sequence. It sets `clocks` to 0 together.
    pub fn first_on(sequence: u32, clocks: &[u32]) -> Self {
        let clock = |&clock_id| Clock {
            clock_id,
            timestamp: 0,
            is_incremental: clock_id == SEQUENCE_CLOCK,
        };
        let clock_snapshot =
            Some(Box::new(ClockSnapshot { clocks: clocks.iter().map(clock).collect() }));
        Self { sequence_flags: STATE_CLEARED, clock_snapshot, ..Self::on(sequence) }
    }
}

#[derive(Message)]
pub struct ClockSnapshot {
    #[prost(message, repeated, tag = 1)]
    pub clocks: Vec<Clock>,
}

#[derive(Message)]
pub struct Clock {
    #[prost(uint32, tag = 1)]
    pub clock_id: u32,
    #[prost(uint64, required, tag = 2)]
    pub timestamp: u64,
    #[prost(bool, tag = 3)]
    pub is_incremental: bool,
}

#[derive(Message)]
pub struct TracePacketDefaults {
    #[prost(message, required, tag = 11)]
    pub track_event_defaults: TrackEventDefaults,
    #[prost(uint32, tag = 58)]
    pub timestamp_clock_id: u32,
}

#[derive(Message)]
pub struct TrackEventDefaults {
    #[prost(uint64, tag = 11)]
    pub track_uuid: u64,
}

#[derive(Message)]
pub struct TrackDescriptor {
    #[prost(uint64, required, tag = 1)]
    pub uuid: u64,
    #[prost(string, tag = 2)]
    pub name: String,
    #[prost(message, optional, tag = 3)]
    pub process: Option<ProcessDescriptor>,
    #[prost(message, optional, tag = 4)]
    pub thread: Option<ThreadDescriptor>,
    #[prost(uint64, tag = 5)]
    pub parent_uuid: u64,
    #[prost(message, optional, tag = 8)]
    pub counter: Option<CounterDescriptor>,
    #[prost(int32, optional, tag = 12)]
    pub sibling_order_rank: Option<i32>,
    #[prost(uint32, tag = 19)]
    pub process_ordering: u32,
    #[prost(uint32, tag = 20)]
    pub thread_ordering: u32,
}

#[derive(Message)]
pub struct CounterDescriptor {
    #[prost(uint32, tag = 3)]
    pub unit: u32,
}

#[derive(Message)]
pub struct ProcessDescriptor {
    #[prost(uint32, tag = 1)]
    pub pid: u32,
    #[prost(string, tag = 6)]
    pub process_name: String,
    #[prost(string, repeated, tag = 8)]
    pub process_labels: Vec<String>,
}

#[derive(Message)]
pub struct ThreadDescriptor {
    #[prost(uint32, tag = 1)]
    pub pid: u32,
    #[prost(uint32, tag = 2)]
    pub tid: u32,
    #[prost(string, tag = 5)]
    pub thread_name: String,
}

/// A counter's.
#[derive(Message)]
pub struct TrackEvent {
    #[prost(uint32, tag = 9)]
    pub r#type: u32,
    #[prost(uint64, tag = 11)]
    pub track_uuid: u64,
    #[prost(int64, optional, tag = 30)]
    pub counter_value: Option<i64>,
    #[prost(double, optional, tag = 44)]
    pub double_counter_value: Option<f64>,
}

#[derive(Message)]
pub struct InternedData {
    #[prost(message, repeated, tag = 1)]
    pub event_categories: Vec<InternedName>,
    #[prost(message, repeated, tag = 2)]
    pub event_names: Vec<InternedName>,
    #[prost(message, repeated, tag = 3)]
    pub debug_annotation_names: Vec<InternedName>,
    #[prost(message, repeated, tag = 5)]
    pub function_names: Vec<InternedName>,
    #[prost(message, repeated, tag = 6)]
    pub frames: Vec<Frame>,
    #[prost(message, repeated, tag = 7)]
    pub callstacks: Vec<Callstack>,
    #[prost(message, repeated, tag = 16)]
    pub build_ids: Vec<InternedName>,
    #[prost(message, repeated, tag = 17)]
    pub mapping_paths: Vec<InternedName>,
    #[prost(message, repeated, tag = 19)]
    pub mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = 29)]
    pub debug_annotation_string_values: Vec<InternedName>,
}

#[derive(Message)]
pub struct InternedName {
    #[prost(uint64, tag = 1)]
    pub iid: u64,
    #[prost(string, tag = 2)]
    pub name: String,
}

#[derive(Message)]
pub struct Mapping {
    #[prost(uint64, tag = 1)]
    pub iid: u64,
    #[prost(uint64, tag = 2)]
    pub build_id: u64,
    #[prost(uint64, repeated, packed = "false", tag = 7)]
    pub path_string_ids: Vec<u64>,
}

#[derive(Message)]
pub struct Frame {
    #[prost(uint64, tag = 1)]
    pub iid: u64,
    #[prost(uint64, tag = 2)]
    pub function_name_id: u64,
    #[prost(uint64, tag = 3)]
    pub mapping_id: u64,
    #[prost(uint64, tag = 4)]
    pub rel_pc: u64,
}

#[derive(Message)]
pub struct Callstack {
    #[prost(uint64, tag = 1)]
    pub iid: u64,
    #[prost(uint64, repeated, packed = "false", tag = 2)]
    pub frame_ids: Vec<u64>,
}

#[derive(Message)]
pub struct PerfSample {
    #[prost(uint32, required, tag = 1)]
    pub cpu: u32,
    #[prost(uint32, tag = 2)]
    pub pid: u32,
    #[prost(uint32, tag = 3)]
    pub tid: u32,
    #[prost(uint64, tag = 4)]
    pub callstack_iid: u64,
    #[prost(uint32, tag = 5)]
    pub cpu_mode: u32,
}

#[derive(Message)]
pub struct ProfilePacket {
    #[prost(message, required, tag = 5)]
    pub process_dump: HeapDump,
    #[prost(uint64, required, tag = 7)]
    pub index: u64,
}

#[derive(Message)]
pub struct HeapDump {
    #[prost(uint64, tag = 1)]
    pub pid: u64,
    #[prost(message, repeated, tag = 2)]
    pub samples: Vec<HeapSample>,
    #[prost(uint64, required, tag = 9)]
    pub timestamp: u64,
    #[prost(string, tag = 11)]
    pub heap_name: String,
}

/// Running totals.
#[derive(Message)]
pub struct HeapSample {
    #[prost(uint64, tag = 1)]
    pub callstack_id: u64,
    #[prost(uint64, tag = 2)]
    pub self_allocated: u64,
    #[prost(uint64, tag = 3)]
    pub self_freed: u64,
    #[prost(uint64, tag = 5)]
    pub alloc_count: u64,
    #[prost(uint64, tag = 6)]
    pub free_count: u64,
}

#[derive(Message)]
pub struct ModuleSymbols {
    #[prost(string, tag = 1)]
    pub path: String,
    #[prost(string, tag = 2)]
    pub build_id: String,
    #[prost(message, repeated, tag = 3)]
    pub address_symbols: Vec<AddressSymbols>,
}

#[derive(Message)]
pub struct AddressSymbols {
    #[prost(uint64, tag = 1)]
    pub address: u64,
    #[prost(message, required, tag = 2)]
    pub line: Line,
}

#[derive(Message)]
pub struct Line {
    #[prost(string, tag = 1)]
    pub function_name: String,
    #[prost(string, tag = 2)]
    pub source_file_name: String,
    #[prost(uint32, tag = 3)]
    pub line_number: u32,
}
