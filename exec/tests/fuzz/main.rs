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
use rexec_analysis::report::Report;
use rexec_analysis::report::diff::Diff;
use rexec_analysis::stacks::Weight;
use rexec_analysis::symbols::{self, Search};
use rexec_analysis::{Excerpt, Job, status};
use rexec_exporter::tau::{self, View};
use rexec_exporter::{folded, html, perfetto, text};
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

/// Writes every view of every format, and tells whether there was anything to write.
fn export_all(run: &Path) -> bool {
    let Ok(mut job) = Job::open(run, &|| {}) else { return false };
    let search = Search { debug_folders: &[], open_files: &[], progress: &|| {} };
    symbols::name_all(&mut job, run, &search);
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
    tau::profiles(&job).for_each(|profile| profile.write(view, &mut sink()).unwrap());
    assert!(tau::gaps::stand_ins(&job, job.processes().map(|(_, it)| it.rank)).len() < 1 << 20);
    for most in [None, Some(20)] {
        let excerpt = Excerpt::of(&job, Excerpt::ALL_TIME, most, &|| {});
        perfetto::write(&job, &excerpt, perfetto::Piece::whole(run), &mut sink(), &|| {}).unwrap();
    }
    for weight in [Weight::Samples, Weight::Allocated, Weight::Peak, Weight::Leaked] {
        folded::write(&job, weight, true, &mut sink()).unwrap();
    }
    let report = Report::of(&job);
    html::write(&job, &report, &mut sink()).unwrap();
    assert!(text::report(&report).contains("Efficiency"));
    Report::examining(&job, 2);
    assert!(text::diff(&Diff::of(&job, &job)).contains("as long as the first"));
    status::status(&job, &|_| status::Age::default());
    let folders = job.parts.iter().map(|part| (part.rank(), part.folder.clone()));
    status::status(&status::read(run, &Vec::from_iter(folders)), &|_| status::Age {
        seconds: 9.0,
        is_stale: true,
    });
    job.processes().next().is_some()
}
