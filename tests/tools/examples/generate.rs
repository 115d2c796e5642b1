//! Writes a recording that no program has made, for measuring how reading scales.
//!
//!     generate FOLDER RANKS EVENTS
//!
//! In each step a rank computes, sends to its right, receives from its left and joins a reduction.
//! One rank in 100 computes for longer. Each 128 have a host of their own, whose clock is off.

use std::fs;
use std::path::Path;

use anyhow::{Result, bail};
use rexec_analysis::{Progress, parallel};
use rexec_record::stored::block::{Header, Kind, Packer};
use rexec_record::stored::schema::{
    self, Anchor, Category, Channel, Checkpoint, ClockInfo, Code, ExitKind, Group, KeyValue,
    Launch, Outcome, Process, RankRange, SegmentHeader, Site, Sizes, Thread, Traffic, Transfer,
    World,
};
use rexec_record::stored::timeline::{ANY, Encoder, Event};
use rexec_record::stored::{CHECKPOINT_FILES, RANK_PREFIX, SEGMENT_PREFIX};

const CALLS: [(&str, Transfer); 3] = [
    ("MPI_Send", Transfer::Send),
    ("MPI_Recv", Transfer::Receive),
    ("MPI_Allreduce", Transfer::Collective),
];
const EVENTS_PER_STEP: u64 = 10;
const STEP_NS: u64 = 200_000;
const RANKS_PER_HOST: u32 = 128;
const BLOCK_BYTES: usize = 128 << 10;
const BYTES: u64 = 4096;

/// When the rank has done computing.
fn ready(rank: u32, step: u64) -> u64 {
    let noise = fastrand::Rng::with_seed(step << 20 ^ u64::from(rank)).u64(..20_000);
    step * STEP_NS + noise + if rank % 100 == 1 { 160_000 } else { 100_000 }
}

/// Returns its blocks, and the time in each call.
fn timeline(
    rank: u32,
    size: u32,
    steps: u64,
    packer: &mut Packer,
) -> Result<(Vec<Vec<u8>>, [u64; 3])> {
    let mut blocks = vec![
        packer.pack_message(Header::untimed(Kind::SegmentHeader, 0), &SegmentHeader::default())?,
    ];
    let (mut encoder, mut totals, left) = (Encoder::default(), [0; 3], (rank + size - 1) % size);
    let channel = |peer| Channel { communicator: Channel::WORLD, peer, tag: 0 };
    for step in 0..steps {
        let start = ready(rank, step);
        let received = start.max(ready(left, step)) + 3000;
        let edges = [start, start + 1000, received, (step + 1) * STEP_NS - 10_000];
        let firsts = [
            Event::Send { channel: channel(((rank + 1) % size) as i32), bytes: BYTES },
            Event::Post { pattern: channel(left as i32) },
            Event::Collective { channel: channel(ANY), group: 0, sent: BYTES, received: BYTES },
        ];
        for (site, first) in firsts.into_iter().enumerate() {
            let (start, end) = (edges[site], edges[site + 1]);
            encoder.push(0, start, Event::Enter { site: site as u32 });
            encoder.push(0, start, first);
            if let Event::Post { pattern } = first {
                encoder.push(0, end, Event::Receive { age: 0, channel: pattern, bytes: BYTES });
            }
            encoder.push(0, end, Event::Exit { outcome: Outcome::Returned });
            totals[site] += end - start;
        }
        if encoder.bytes() >= BLOCK_BYTES || step + 1 == steps {
            blocks.push(encoder.take_block(blocks.len() as u64, packer)?);
        }
    }
    Ok((blocks, totals))
}

fn write_rank(run: &Path, rank: u32, size: u32, steps: u64) -> Result<()> {
    let (folder, mut packer) = (run.join(format!("{RANK_PREFIX}{rank}")), Packer::new()?);
    let (blocks, totals) = timeline(rank, size, steps, &mut packer)?;
    let (host, until) = (rank / RANKS_PER_HOST, steps * STEP_NS);
    let error_ns = fastrand::Rng::with_seed(host.into()).u64(..1_000_000);
    let anchor = |tick| Anchor { tick, monotonic_ns: tick, wall_ns: (1 << 60) + error_ns + tick };
    let path = |site: usize| {
        let mut bytes = Sizes::default();
        bytes.add(BYTES, steps);
        let traffic = vec![Traffic { transfer: CALLS[site].1.into(), peer: ANY, bytes }];
        schema::Path {
            site: site as u32,
            calls: steps,
            ticks: totals[site],
            traffic,
            ..Default::default()
        }
    };
    let site = |(name, _): (&str, _)| Site {
        callers: Vec::new(),
        function: name.into(),
        category: Category::Mpi.into(),
        code: Code::default(),
    };
    let (host, world) =
        (format!("generated{host}"), Some(World { rank, size, ..World::default() }));
    let metadata = vec![KeyValue::new("Command Line", "[a generated recording]")];
    let checkpoint = Checkpoint {
        clock: ClockInfo { domain: host.clone(), first: anchor(0), last: anchor(until) },
        launch: Launch { rank, size: Some(size), host, traced: true, ..Launch::default() },
        last: true,
        sites: CALLS.map(site).into(),
        groups: vec![Group {
            local: vec![RankRange { first: 0, stride: 1, count: size }],
            remote: Vec::new(),
        }],
        processes: vec![Process {
            rank,
            world,
            metadata,
            ending: ExitKind::Exited.into(),
            ..Process::default()
        }],
        threads: vec![Thread {
            until,
            paths: (0..CALLS.len()).map(path).collect(),
            ..Thread::default()
        }],
        timeline_blocks: blocks.len() as u64,
        ..Checkpoint::default()
    };
    fs::create_dir(&folder)?;
    fs::write(folder.join(format!("{SEGMENT_PREFIX}0")), blocks.concat())?;
    Ok(fs::write(
        folder.join(CHECKPOINT_FILES[0]),
        packer.pack_message(Header::untimed(Kind::Checkpoint, 1), &checkpoint)?,
    )?)
}

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [run, ranks, events] = arguments.as_slice() else {
        bail!("usage: generate FOLDER RANKS EVENTS")
    };
    let (run, ranks, events): (_, u32, u64) = (Path::new(run), ranks.parse()?, events.parse()?);
    let steps = events.div_ceil(u64::from(ranks.max(1)) * EVENTS_PER_STEP);
    fs::create_dir(run)?;
    let write = |rank, _: Progress| write_rank(run, rank as u32, ranks, steps);
    parallel::try_each("generating", ranks as usize, Progress::NONE, write, |result| result)
}
