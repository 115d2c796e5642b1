//! Seeded nonsense for the recording's reader and for the collector. Whatever they are given, they
//! and the exporters must neither panic nor ask for much memory.
//!
//! `FUZZ_SEEDS=500..900` runs other seeds. Take 400 at most: each collector leaves a thread.

mod program;
mod recordings;
mod rings;
mod sealed;

use std::io::sink;
use std::path::Path;

use fastrand::Rng;
use rexec_analysis::dependencies::Limits;
use rexec_analysis::recording::ALL_TIME;
use rexec_analysis::recording::stacks::Weight;
use rexec_analysis::recording::symbols::{self, Search};
use rexec_analysis::report::diff::Diff;
use rexec_analysis::report::{LIMITS, Report};
use rexec_analysis::trace::Excerpt;
use rexec_analysis::{Job, Progress, RankRecording, status};
use rexec_exporter::format::{Extras, Options, Output, Request, Shard, Timeline, View};
use rexec_exporter::{FORMATS, html, text};
use rustix::process::{Resource, Rlimit, setrlimit};

const MAX_MEMORY: u64 = 1 << 30;

/// Gives `trial` an empty folder for each seed. Returns the share of trials that gave true.
fn each_seed(usual: u64, trial: impl Fn(&mut Rng, &Path) -> bool) -> f64 {
    let limit = Some(MAX_MEMORY);
    setrlimit(Resource::Data, Rlimit { current: limit, maximum: limit }).unwrap();
    let seeds = std::env::var("FUZZ_SEEDS").map_or(0..usual, |range| {
        let (first, end) = range.split_once("..").unwrap();
        first.parse().unwrap()..end.parse().unwrap()
    });
    let passes = seeds.clone().filter(|seed| {
        println!("seed {seed}");
        trial(&mut Rng::with_seed(*seed), tempfile::tempdir().unwrap().path())
    });
    passes.count() as f64 / seeds.count() as f64
}

/// Mostly small, so that numbers meet each other, and often at the edge of a type.
fn awkward_number(dice: &mut Rng) -> u64 {
    match dice.u8(..10) {
        ..6 => dice.u64(..4),
        6 => dice.u64(..) >> dice.u32(..64),
        7 => dice.u64(..3) << 32 | dice.u64(..3),
        _ => (u64::MAX >> dice.choice([0, 1, 32, 33]).unwrap()) - dice.u64(..3),
    }
}

/// Writes every format, Parquet with all tables, and every report, and tells whether there was anything to write.
fn export_all(run: &Path) -> bool {
    let progress = Progress::NONE;
    let Ok(mut job) = Job::open(run, progress) else { return false };
    symbols::name_all(&mut job, run, Search::default(), progress);
    let view = View {
        addresses: true,
        call_sites: true,
        samples: true,
        resolution: Default::default(),
        unwind_depth: 10,
        heap: true,
        footprint: true,
        call_paths: true,
        path_depth: None,
        track_messages: true,
        message_matrix: true,
        memory_classes: "all",
        memory_context: true,
    };
    let variants = [
        (Weight::Samples, false, None),
        (Weight::Allocated, true, Some(20)),
        (Weight::Peak, true, None),
        (Weight::Leaked, true, None),
    ];
    for (number, (weight, is_merged, max_slices)) in variants.into_iter().enumerate() {
        let extras = Extras { samples: is_merged, gpu: true };
        let request = Request {
            job: &job,
            ranks: Vec::from_iter(job.ranks()),
            group_size: 4,
            excerpt: &Excerpt::of(&job, ALL_TIME, max_slices, progress),
            shard: Shard::WHOLE,
            options: Options { view, is_merged, weight, with_lines: true, extras },
            progress,
        };
        // The last variants differ only in what they weigh, which does not concern a timeline.
        for format in
            FORMATS.iter().filter(|it| number < 2 || it.info().timeline == Timeline::Unused)
        {
            let folder = tempfile::tempdir().unwrap();
            let mut written = format.write(&request, folder.path(), &mut sink()).unwrap();
            if !matches!(format.info().output, Output::File { .. }) {
                format.finish(&request, folder.path(), &mut written).unwrap();
            }
        }
    }
    let report = Report::of(&job, LIMITS, progress);
    let stacks = rexec_analysis::report::code::Stacks::of(&job);
    stacks.tree(None);
    stacks.callers("MPI_Recv", None);
    text::source(&stacks.hot_source(), true, text::Layout::default());
    html::write(&job, &report, &mut sink(), progress).unwrap();
    assert!(text::report(&report, text::Layout::default()).contains("Efficiency"));
    Report::of(&job, Limits { max_wait_points: 2, ..Limits::NONE }, progress);
    if let Ok(half) = job.within(job.span_ns.start.midpoint(job.span_ns.end)..u64::MAX, progress) {
        Report::of(&half, LIMITS, progress);
    }
    let diff = text::diff(&Diff::of(&job, &job), text::Layout::default());
    assert!(diff.contains("as long as the first") || diff.contains("did not run to its end"));
    status::status(&job, &|_| status::Age::default());
    let live =
        Job::open_live_state(run, &Vec::from_iter(job.recordings.iter().map(RankRecording::rank)));
    status::status(&live, &|_| status::Age { seconds: 9.0, is_stale: true });
    job.processes().next().is_some()
}
