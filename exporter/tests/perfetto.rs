//! Perfetto's own schema reads the traces of the sample recordings.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::Path;

use flate2::read::ZlibDecoder;
use perfetto_protos::trace::Trace;
use perfetto_protos::trace_packet::TracePacket;
use perfetto_protos::track_event::track_event::Type;
use protobuf::reflect::{ReflectFieldRef, ReflectValueRef};
use protobuf::{Message, MessageDyn};
use rexec_analysis::recording::symbols::{self, Search};
use rexec_analysis::trace::Excerpt;
use rexec_analysis::{Job, Progress};
use rexec_exporter::format::Shard;
use rexec_exporter::perfetto;

/// Every field that rexec means to write. A wrong number shows as another name, or as none.
/// `TrackDescriptor`'s 19 and 20 order the tracks, and are newer than this schema.
const FIELDS: &str = "
    AddressSymbols: address lines
    Callstack: frame_ids iid
    Clock: clock_id is_incremental timestamp
    ClockSnapshot: clocks
    CounterDescriptor: unit
    DebugAnnotation: int_value name_iid pointer_value string_value string_value_iid
    DebugAnnotationName: iid name
    EventCategory: iid name
    EventName: iid name
    Frame: function_name_id iid mapping_id rel_pc
    HeapSample: alloc_count callstack_id free_count self_allocated self_freed
    InternedData: build_ids callstacks debug_annotation_names debug_annotation_string_values
    InternedData: event_categories event_names frames function_names mapping_paths mappings
    InternedString: iid str
    Line: function_name line_number source_file_name
    Mapping: build_id iid path_string_ids
    ModuleSymbols: address_symbols build_id path
    PerfSample: callstack_iid cpu cpu_mode pid tid timebase_count
    ProcessDescriptor: pid process_labels process_name
    ProcessHeapSamples: heap_name pid samples timestamp
    ProfilePacket: index process_dumps
    ThreadDescriptor: pid thread_name tid
    TracePacket: clock_snapshot interned_data module_symbols perf_sample profile_packet
    TracePacket: sequence_flags timestamp timestamp_clock_id trace_packet_defaults
    TracePacket: track_descriptor track_event trusted_packet_sequence_id
    TracePacketDefaults: timestamp_clock_id track_event_defaults
    TrackDescriptor: 19 20 child_ordering counter name parent_uuid process sibling_order_rank
    TrackDescriptor: thread uuid
    TrackEvent: category_iids counter_value debug_annotations double_counter_value flow_ids
    TrackEvent: name_iid terminating_flow_ids track_uuid type
    TrackEventDefaults: track_uuid";

fn packets(sample: &str) -> Vec<TracePacket> {
    let run = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/recordings/v3").join(sample);
    let (mut job, mut file) = (Job::open(&run, Progress::NONE).unwrap(), Vec::new());
    symbols::name_all(&mut job, &run, Search::default(), Progress::NONE);
    let (excerpt, folder) = (Excerpt::default(), std::env::temp_dir());
    perfetto::write(
        &job,
        &excerpt,
        Shard::WHOLE,
        Default::default(),
        &folder,
        &mut file,
        Progress::NONE,
    )
    .unwrap();
    let unpack = |batch: TracePacket| {
        let mut bytes = Vec::new();
        ZlibDecoder::new(batch.compressed_packets()).read_to_end(&mut bytes).unwrap();
        Trace::parse_from_bytes(&bytes).unwrap().packet
    };
    Trace::parse_from_bytes(&file).unwrap().packet.into_iter().flat_map(unpack).collect()
}

fn note_fields(message: &dyn MessageDyn, seen: &mut BTreeSet<String>) {
    let descriptor = message.descriptor_dyn();
    let name = descriptor.name();
    seen.extend(message.unknown_fields_dyn().iter().map(|(number, _)| format!("{name}.{number}")));
    for field in descriptor.fields() {
        let values = match field.get_reflect(message) {
            ReflectFieldRef::Optional(value) => Vec::from_iter(value.value()),
            ReflectFieldRef::Repeated(values) => values.into_iter().collect(),
            ReflectFieldRef::Map(_) => Vec::new(),
        };
        for value in values {
            seen.insert(format!("{name}.{}", field.name()));
            if let ReflectValueRef::Message(inner) = value {
                note_fields(&*inner, seen);
            }
        }
    }
}

#[test]
fn every_field_has_the_number_that_perfetto_gives_it() {
    let mut seen = BTreeSet::new();
    for packet in ["ring", "resources", "crash", "gpu", "own"].into_iter().flat_map(packets) {
        note_fields(&packet, &mut seen);
    }
    let expected = FIELDS.lines().filter_map(|line| line.trim().split_once(": "));
    let expected = BTreeSet::from_iter(
        expected.flat_map(|(name, fields)| fields.split(' ').map(move |it| format!("{name}.{it}"))),
    );
    assert_eq!(Vec::from_iter(seen.symmetric_difference(&expected)), [""; 0]);
}

#[test]
fn a_rings_sends_are_slices_with_arrows_that_end_at_instants() {
    let packets = packets("ring");
    let events = |kind| {
        let all = packets.iter().filter(|packet| packet.has_track_event());
        all.filter(move |packet| packet.track_event().type_() == kind)
    };
    let name = |packet: &TracePacket| {
        let on_sequence = packets
            .iter()
            .filter(|it| it.trusted_packet_sequence_id() == packet.trusted_packet_sequence_id());
        let mut names = on_sequence.flat_map(|it| &it.interned_data.event_names);
        names.find(|it| it.iid() == packet.track_event().name_iid()).unwrap().name()
    };
    let sends = events(Type::TYPE_SLICE_BEGIN).filter(|packet| name(packet) == "MPI_Send");
    let starts = BTreeSet::from_iter(sends.flat_map(|it| &it.track_event().flow_ids));
    let ends = events(Type::TYPE_INSTANT).flat_map(|it| &it.track_event().terminating_flow_ids);
    assert_eq!((starts.len(), &starts), (20, &BTreeSet::from_iter(ends)));
    assert_eq!(events(Type::TYPE_SLICE_BEGIN).count(), events(Type::TYPE_SLICE_END).count());
}
