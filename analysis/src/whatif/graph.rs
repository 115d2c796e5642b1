//! A job that is ready to be replayed.

use std::io;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::extract::{Extract, Source, WorkQueue, cohort_scales, followed};
use super::link::{Linker, Track};
use super::names::Tree;
use super::pools::{Pool, PoolId};
use super::program::Program;
use super::protocol::Limits;
use super::spill::Spill;
use super::steps::{self, Chunk, TrackId};
use crate::locations::{LocationId, Locations};
use crate::spans::Spans;
use crate::trace::Excerpt;
use crate::{Progress, parallel};

/// A thread that ends no later than this after its process's first was ended by that one's exit.
const MAX_EXIT_SECONDS: f64 = 0.01;

/// All of its times are nanoseconds since the job's start.
pub struct Graph {
    pub pools: Vec<Pool>,
    pub tree: Tree,
    pub program: Program,
    /// What each register holds at first.
    pub starts: Vec<f64>,
    /// The threads that the job's end waits for.
    pub ends: Vec<TrackId>,
    /// From the last of their recorded ends to the job's.
    pub tail_ns: f64,
    /// The least, the likeliest and the largest.
    pub limits: [Limits; 3],
    /// When some rank has no timeline, or was not read.
    pub gaps: Spans,
    pub ranks_with_gaps: Vec<u32>,
    pub work_queues: Vec<WorkQueue>,
}

/// What all ranks come to.
#[derive(Default)]
struct Extracts {
    chunks: Vec<Chunk>,
    pools: Vec<Pool>,
    tree: Tree,
    /// Each with its rank.
    gaps: Vec<(Range<f64>, u32)>,
    first_loads: FxHashMap<LocationId, u64>,
    work_queues: Vec<WorkQueue>,
}

impl Extracts {
    fn add(&mut self, rank: u32, extract: Extract) {
        let (first_pool, nodes) = (self.pools.len() as PoolId, self.tree.absorb(&extract.tree));
        for mut chunk in extract.chunks {
            chunk.first_pool = first_pool;
            self.chunks.push(chunk);
        }
        for mut pool in extract.pools {
            let stacks = pool
                .samples
                .iter_mut()
                .chain(&mut pool.blocked)
                .chain(&mut pool.callers)
                .map(|(node, _)| node);
            stacks.chain([&mut pool.class.context]).for_each(|node| *node = nodes[*node as usize]);
            self.pools.push(pool);
        }
        self.gaps.extend(extract.gaps.iter().map(|gap| (gap.start as f64..gap.end as f64, rank)));
        for (main, load) in extract.first_loads {
            self.first_loads.entry(main).and_modify(|it| *it = load.max(*it)).or_insert(load);
        }
        self.work_queues.extend(extract.work_queues);
    }

    /// A rank records nothing in its pauses, before `--delay` and after `--duration`.
    fn add_unrecorded(&mut self, locations: &Locations) {
        for main in locations.programs().filter(|it| it.thread.number == 0) {
            let recorded = locations.job.recorded_interval(main.recording);
            let outside = recorded.into_iter().flat_map(|it| [0.0..it.start, it.end..f64::MAX]);
            let gaps = main.pauses().chain(outside).map(|it| it.start * 1e9..it.end * 1e9);
            self.gaps.extend(gaps.map(|gap| (gap, main.rank())));
        }
    }
}

/// The threads, and then the streams. Also returns each process's first stream.
fn tracks(locations: &Locations) -> (Vec<Track>, FxHashMap<LocationId, TrackId>) {
    let (mut hosts, mut first_streams) = (FxHashMap::default(), FxHashMap::default());
    let mut tracks = Vec::new();
    for (location, own_scale) in locations.all.iter().zip(cohort_scales(locations)) {
        let (recording, next_host) = (location.recording, hosts.len() as u32);
        let start = recording.timebase.wall_ns(location.thread.started);
        tracks.push(Track {
            time: start.saturating_sub(locations.job.span_ns.start),
            host: *hosts.entry(&recording.launch.host).or_insert(next_host),
            main: location.main,
            own_scale,
            process_scale: 1.0,
            ..Track::default()
        });
    }
    for it in locations.programs().filter(|it| it.thread.number == 0) {
        first_streams.insert(it.main, tracks.len() as TrackId);
        let stream = tracks[it.main as usize].clone();
        tracks.extend(it.process.gpu.streams.iter().map(|_| stream.clone()));
    }
    (tracks, first_streams)
}

impl Graph {
    /// Time outside `bounds`, which are nanoseconds since the epoch, is a gap.
    pub fn of(locations: &Locations, bounds: Range<u64>, progress: Progress) -> io::Result<Self> {
        let (job, count) = (locations.job, locations.by_recording.len());
        let ((mut tracks, first_streams), spill) = (tracks(locations), Spill::default());
        let (excerpt, is_followed) = (&Excerpt::between(bounds), &followed(locations)[..]);
        let source = Source {
            locations,
            excerpt,
            is_followed,
            first_streams: &first_streams,
            spill: &spill,
        };
        let mut all = Extracts::default();
        let extract = |index: usize, progress: Progress| (index, source.extract(index, progress));
        parallel::try_each("reading calls", count, progress, extract, |(index, extract)| {
            extract.map(|extract| all.add(job.recordings[index].rank(), extract))
        })?;
        all.add_unrecorded(locations);

        let length = job.seconds() * 1e9;
        all.gaps.retain(|(gap, _)| gap.start < gap.end.min(length));
        let mut ranks_with_gaps = Vec::from_iter(all.gaps.iter().map(|(_, rank)| *rank));
        ranks_with_gaps.sort_unstable();
        ranks_with_gaps.dedup();
        let [first, last] =
            [excerpt.bounds.start, excerpt.bounds.end].map(|it| job.seconds_at(it) * 1e9);
        let gaps = all.gaps.into_iter().map(|(gap, _)| gap).chain([0.0..first, last..length]);
        let gaps = gaps.map(|gap| gap.start..gap.end.min(length)).filter(|gap| !gap.is_empty());
        let gaps = Spans::union_of(gaps.collect());

        let mean = all.first_loads.values().map(|it| *it as f64).sum::<f64>()
            / all.first_loads.len() as f64;
        for (main, load) in all.first_loads {
            tracks[main as usize].process_scale = mean / load.max(1) as f64;
        }
        let mut starts = Vec::from_iter(tracks.iter().map(|track| track.time as f64));
        let mut linker = Linker::new(&all.pools, &gaps, tracks);
        steps::merge(&spill, &all.chunks, count, progress, |steps| linker.link(steps))?;
        let (program, registers, protocol) = linker.finish()?;
        starts.resize(registers as usize, 0.0);

        let end = |id: LocationId| locations[id].time(locations[id].thread.until);
        let is_awaited = |&id: &LocationId| {
            let main = locations[id].main;
            is_followed[id as usize] && (id == main || end(id) > end(main) + MAX_EXIT_SECONDS)
        };
        let ends = Vec::from_iter((0..locations.all.len() as LocationId).filter(is_awaited));
        let tail_ns = length - 1e9 * ends.iter().map(|id| end(*id)).fold(0.0, f64::max);
        let Extracts { pools, tree, work_queues, .. } = all;
        let limits = protocol.limits();
        Ok(Self {
            pools,
            tree,
            program,
            starts,
            ends,
            tail_ns,
            limits,
            gaps,
            ranks_with_gaps,
            work_queues,
        })
    }
}
