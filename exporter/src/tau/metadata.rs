//! The XML on a profile's second line.

use std::fmt::Write;

use jiff::Timestamp;
use jiff::tz::Offset;
use rexec_analysis::recording::KeyValue;
use rexec_analysis::recording::devices::stream_name;

use super::Profile;
use crate::format::View;

/// Marks a profile as rexec's. It comes early, so that a reader need not look far.
pub const RUN_KEY: &str = "rexec Run";
/// pprof crashes on a line of 64 KiB, and an escape makes up to six bytes of a character.
const MAX_VALUE: usize = 4096;

pub fn xml(profile: &Profile, view: View) -> String {
    let &Profile { job, recording, process, .. } = profile;
    let (launch, thread) = (&recording.launch, profile.thread());
    let [start_us, end_us] =
        [thread.started, thread.until].map(|tick| recording.own_timebase().wall_ns(tick) / 1000);
    let start = Timestamp::from_second((start_us / 1_000_000) as i64).unwrap_or_default();
    let local = start.display_with_offset(
        Offset::from_seconds(launch.utc_offset_seconds).unwrap_or(Offset::UTC),
    );
    let switch = |on| if on { "on" } else { "off" };

    let mut all = [launch.metadata.as_slice(), &process.metadata].concat();
    all.extend([
        KeyValue::new("Local Time", local),
        KeyValue::new("UTC Time", start),
        KeyValue::new("Starting Timestamp", start_us),
        KeyValue::new("Timestamp", start_us),
        KeyValue::new("Ending Timestamp", end_us),
        KeyValue::new("TAU_CALLPATH", switch(view.call_paths)),
        KeyValue::new("TAU_COMM_MATRIX", switch(view.message_matrix)),
        KeyValue::new("TAU_TRACK_MESSAGE", switch(view.track_messages || view.message_matrix)),
        KeyValue::new("TAU_CALLSITE", switch(view.call_sites)),
        KeyValue::new("TAU_SAMPLING", switch(view.samples)),
        KeyValue::new("TAU_TRACK_HEAP", switch(view.heap)),
        KeyValue::new("TAU_TRACK_MEMORY_LEAKS", switch(view.heap)),
        KeyValue::new("TAU_TRACK_MEMORY_FOOTPRINT", switch(view.footprint)),
        KeyValue::new("TAU_THROTTLE", switch(false)),
        KeyValue::new("TAU_PROFILE", switch(true)),
        KeyValue::new("TAU_TRACE", switch(launch.traced)),
        KeyValue::new("pid", process.pid),
        KeyValue::new("rexec Ending", process.ending()),
    ]);
    all.extend(view.path_depth.map(|depth| KeyValue::new("TAU_CALLPATH_DEPTH", depth)));
    all.extend(process.world.map(|_| KeyValue::new("MPI Processor Name", &launch.host)));
    match profile.stream() {
        Some(stream) => all.push(KeyValue::new("rexec Stream", stream_name(stream))),
        None => add_thread_metadata(&mut all, profile),
    }
    for own in &process.annotations.metadata {
        let is_taken =
            ["Metric Name", RUN_KEY].contains(&&*own.key) || all.iter().any(|it| it.key == own.key);
        let key = if is_taken { format!("{} (program's)", own.key) } else { own.key.clone() };
        all.push(KeyValue::new(&key, &own.value));
    }
    all.sort_by(|a, b| a.key.cmp(&b.key));

    // Hatchet takes the first value for the metric's name.
    let first = attribute("Metric Name", &profile.metric_name()) + &attribute(RUN_KEY, &job.name);
    let rest = String::from_iter(all.iter().map(|it| attribute(&it.key, &it.value)));
    format!("<metadata>{first}{rest}</metadata>")
}

pub fn attribute(key: &str, value: &str) -> String {
    let [key, value] = [key, value].map(|text| escape(text.chars().take(MAX_VALUE)));
    format!("<attribute><name>{key}</name><value>{value}</value></attribute>")
}

fn add_thread_metadata(all: &mut Vec<KeyValue>, profile: &Profile) {
    let (recording, process, thread) = (profile.recording, profile.process, profile.thread());
    all.push(KeyValue::new("tid", thread.tid));
    if process.crash.is_some_and(|crash| crash.context.thread == thread.id) {
        let stack: Vec<_> =
            recording.crash_stack(process).iter().map(ToString::to_string).collect();
        all.push(KeyValue::new("rexec Crash Stack", stack.join(" < ")));
    }
    let open = thread.open.iter().filter_map(|call| recording.sites.get(call.site as usize));
    let open = Vec::from_iter(open.filter(|site| site.is_call()).map(|site| &*site.function));
    if !open.is_empty() {
        all.push(KeyValue::new("rexec Unfinished Calls", open.join(", ")));
    }
    if thread.lost_records > 0 {
        all.push(KeyValue::new("rexec Lost Records", thread.lost_records));
    }
    if thread.allocated.count > 0 || thread.frees > 0 {
        all.extend([
            KeyValue::new("rexec Heap Allocations", thread.allocated.count),
            KeyValue::new("rexec Heap Bytes Allocated", thread.allocated.sum),
            KeyValue::new("rexec Heap Frees", thread.frees),
            KeyValue::new("rexec Heap Peak Bytes", process.heap.peak_bytes),
        ]);
    }
}

pub fn escape(text: impl Iterator<Item = char>) -> String {
    let mut escaped = String::new();
    for character in text {
        match character {
            '&' => escaped.push_str("&amp;"),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '"' => escaped.push_str("&quot;"),
            // The XML must stay on its line, which Hatchet splits at " #".
            '#' | '\n' | '\r' | '\t' | '\u{85}' | '\u{2028}' | '\u{2029}' => {
                _ = write!(escaped, "&#{};", character as u32)
            }
            // XML has no way to hold these.
            ..' ' | '\u{fffe}' | '\u{ffff}' => escaped.push(char::REPLACEMENT_CHARACTER),
            _ => escaped.push(character),
        }
    }
    escaped
}
