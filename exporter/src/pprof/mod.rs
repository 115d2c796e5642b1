//! A profile for Google's pprof: samples, blocked time and the heap, by stack.

mod schema;
mod tables;

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;
use rexec_analysis::locations::{Location, Locations};
use rexec_analysis::recording::stacks::Weight;
use rexec_analysis::recording::{ALL_TIME, Blocker, Context, Tally};

use self::schema::{Label, Profile, Sample};
use self::tables::Tables;
use crate::format::{Format, Info, Options, Output, Request, Timeline, Written};

/// What a stack has a count and an amount of.
#[derive(Clone, Copy, PartialEq)]
enum Measure {
    Weight(Weight),
    Blocked,
}

/// One of a sample's values.
#[derive(Clone, Copy)]
struct Column {
    name: &'static str,
    unit: &'static str,
    measure: Measure,
}

const COUNT: &str = "count";
const CPU: [&str; 2] = ["cpu", "nanoseconds"];

/// Go's names, where it has one.
const COLUMNS: [([&str; 2], Measure); 9] = [
    (["samples", COUNT], Measure::Weight(Weight::Samples)),
    (CPU, Measure::Weight(Weight::Samples)),
    (["blocked", "nanoseconds"], Measure::Blocked),
    (["alloc_objects", COUNT], Measure::Weight(Weight::Allocated)),
    (["alloc_space", "bytes"], Measure::Weight(Weight::Allocated)),
    (["peak_objects", COUNT], Measure::Weight(Weight::Peak)),
    (["peak_space", "bytes"], Measure::Weight(Weight::Peak)),
    (["inuse_objects", COUNT], Measure::Weight(Weight::Leaked)),
    (["inuse_space", "bytes"], Measure::Weight(Weight::Leaked)),
];

/// Viewers open on the last. The heap's totals have no times, so a window lacks them.
fn columns(weight: Weight, has_heap: bool) -> Vec<Column> {
    let all = COLUMNS.into_iter().map(|([name, unit], measure)| Column { name, unit, measure });
    let is_timed =
        |it: &Column| matches!(it.measure, Measure::Blocked | Measure::Weight(Weight::Samples));
    let mut columns = Vec::from_iter(all.filter(|it| has_heap || is_timed(it)));
    columns.sort_by_key(|column| column.measure == Measure::Weight(weight));
    columns
}

fn blocker_name(blocker: Blocker) -> &'static str {
    match blocker {
        Blocker::Unknown => "unknown",
        Blocker::Sleep => "sleep",
        Blocker::Read => "read",
        Blocker::Write => "write",
        Blocker::Sync => "sync",
        Blocker::Metadata => "metadata",
        Blocker::Paging => "paging",
        Blocker::Stream => "stream",
        Blocker::Child => "child",
        Blocker::Futex => "futex",
    }
}

struct Samples {
    columns: Vec<Column>,
    tables: Tables,
    /// Those that have not been written yet.
    sample: Vec<Sample>,
}

impl Samples {
    fn add(&mut self, location: &Location, frame: u32, share: (Measure, Tally), label: Vec<Label>) {
        let value = |column: &Column| match share {
            (measure, _) if measure != column.measure => 0,
            (_, tally) if column.unit == COUNT => tally.count,
            (_, tally) => tally.amount,
        };
        let value = Vec::from_iter(self.columns.iter().map(value));
        if value.iter().any(|value| *value > 0) {
            let location_id = self.tables.stack(location.recording, frame);
            self.sample.push(Sample { location_id, value, label });
        }
    }

    /// A main thread also has the heap of its process.
    fn add_thread(&mut self, location: &Location) {
        let &Location { recording, process, thread, .. } = location;
        let numbers =
            [("rank", process.rank), ("process", process.number), ("thread", thread.number)];
        let labels = numbers.map(|(key, number)| self.tables.number(key, number));
        // A long run has many totals for one context.
        let mut totals = BTreeMap::<_, Tally>::new();
        let sampled = thread.samples.iter().map(|it| (it.context, None, it.share));
        let blocked = thread.blocked.iter().map(|it| (it.context, Some(it.blocker()), it.share));
        for (context @ Context { path, frame, .. }, blocker, share) in sampled.chain(blocked) {
            let call = path.filter(|_| !location.is_own(context));
            let site = call.and_then(|path| thread.paths.get(path as usize)).map(|path| path.site);
            totals.entry((frame, site, blocker)).or_default().add(share);
        }
        for ((frame, site, blocker), share) in totals {
            let mut labels = labels.to_vec();
            labels.extend(site.map(|site| self.tables.label("call", &recording.site_name(site))));
            labels.extend(blocker.map(|it| self.tables.label("blocked_on", blocker_name(it))));
            let measure = blocker.map_or(Measure::Weight(Weight::Samples), |_| Measure::Blocked);
            self.add(location, frame, (measure, share), labels);
        }
        if thread.number > 0 {
            return;
        }
        for weight in [Weight::Allocated, Weight::Peak, Weight::Leaked] {
            for (frame, share) in process.weigh(weight) {
                self.add(location, frame, (Measure::Weight(weight), share), labels[..2].to_vec());
            }
        }
    }
}

pub struct Pprof;

impl Format for Pprof {
    fn info(&self) -> Info {
        let output = Output::File { name: "rexec.pb.gz", is_text: false };
        Info { name: "pprof", output, timeline: Timeline::Optional }
    }

    /// All samples share one table of texts.
    fn is_sharded(&self, _: &Options) -> bool {
        false
    }

    fn write(&self, request: &Request, _: &Path, file: &mut dyn Write) -> io::Result<Written> {
        let bounds = request.excerpt.bounds.clone();
        let window = (bounds != ALL_TIME).then(|| request.job.within(bounds, request.progress));
        let window = window.transpose().map_err(io::Error::other)?;
        let job = window.as_ref().unwrap_or(request.job);
        let main = job.processes().find(|(_, process)| process.number == 0);
        let mut samples = Samples {
            columns: columns(request.options.weight, window.is_none()),
            tables: Tables::new(
                main.and_then(|it| it.1.metadata("Executable")).unwrap_or_default(),
            ),
            sample: Vec::new(),
        };
        let (locations, mut count) = (Locations::of(job), 0);
        let mut file = GzEncoder::new(BufWriter::new(file), Compression::fast());
        for threads in locations.all.chunk_by(|a, b| a.recording_index == b.recording_index) {
            samples.tables.next_recording();
            threads.iter().for_each(|thread| samples.add_thread(thread));
            let sample = std::mem::take(&mut samples.sample);
            count += sample.len();
            file.write_all(&Profile { sample, ..Profile::default() }.encode_to_vec())?;
            request.progress.beat();
        }
        let Samples { columns, mut tables, .. } = samples;
        let sampled = locations.all.iter().map(|it| it.thread.sampled()).find(|it| it.count > 0);
        let rest = Profile {
            sample_type: columns.iter().map(|it| tables.value_type([it.name, it.unit])).collect(),
            period_type: Some(tables.value_type(CPU)),
            period: sampled.map_or(0, |it| it.amount / it.count),
            time_nanos: job.window_ns().start,
            duration_nanos: job.window_ns().end - job.window_ns().start,
            ..tables.into_profile()
        };
        file.write_all(&rest.encode_to_vec())?;
        file.finish()?.flush()?;
        Ok(Written { count, ..Written::default() })
    }

    fn summary(&self, _: &Request, path: &Path, written: &Written) -> String {
        format!("stacks for pprof: {}, in {}", written.count, path.display())
    }
}
