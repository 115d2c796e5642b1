//! Recordings written from a script of calls, with times in milliseconds.

use std::fs;

use rexec_analysis::{Job, Progress};
use rexec_record::stored::block::{Header, Kind, Packer};
use rexec_record::stored::schema::{
    Anchor, Category, Channel, Checkpoint, ClockInfo, Code, ExitKind, Launch, Outcome, Path,
    Process, SegmentHeader, Site, Tally, Thread, World,
};
use rexec_record::stored::timeline::{ANY, Encoder, Event};
use rexec_record::stored::{CHECKPOINT_FILES, RANK_PREFIX, SEGMENT_PREFIX};
use tempfile::TempDir;

/// One rank's calls, in order.
#[derive(Default)]
pub struct Rank {
    pub host: String,
    calibration: Option<Tally>,
    sites: Vec<Site>,
    paths: Vec<Path>,
    events: Encoder,
    blocks: Vec<Vec<u8>>,
}

fn ticks(milliseconds: f64) -> u64 {
    (milliseconds * 1e6).round() as u64
}

fn channel(peer: i32) -> Channel {
    Channel { communicator: Channel::WORLD, peer, tag: 0 }
}

impl Rank {
    fn call(&mut self, function: &str, [start, end]: [f64; 2], first: Event, last: Option<Event>) {
        let known = self.sites.iter().position(|site| site.function == function);
        let site = known.unwrap_or_else(|| {
            let (category, code) = (Category::Mpi.into(), Code::default());
            self.paths.push(Path { site: self.sites.len() as u32, ..Path::default() });
            self.sites.push(Site {
                function: function.into(),
                category,
                code,
                callers: Vec::new(),
            });
            self.sites.len() - 1
        });
        self.paths[site].calls += 1;
        self.paths[site].ticks += ticks(end) - ticks(start);
        for event in [Event::Enter { site: site as u32 }, first] {
            self.events.push(0, ticks(start), event);
        }
        for event in last.into_iter().chain([Event::Exit { outcome: Outcome::Returned }]) {
            self.events.push(0, ticks(end), event);
        }
    }

    pub fn send(&mut self, peer: i32, span: [f64; 2]) -> &mut Self {
        self.call("MPI_Send", span, Event::Send { channel: channel(peer), bytes: 8 }, None);
        self
    }

    pub fn receive(&mut self, peer: i32, span: [f64; 2]) -> &mut Self {
        let arrival = Event::Receive { age: 0, channel: channel(peer), bytes: 8 };
        self.call("MPI_Recv", span, Event::Post { pattern: channel(peer) }, Some(arrival));
        self
    }

    pub fn barrier(&mut self, span: [f64; 2]) -> &mut Self {
        let barrier = Event::Collective { channel: channel(ANY), group: 0, sent: 0, received: 0 };
        self.call("MPI_Barrier", span, barrier, None);
        self
    }

    pub fn stall(&mut self, [start, end]: [f64; 2]) -> &mut Self {
        self.events.push(0, ticks(end), Event::Stall { ticks: ticks(end - start) });
        self
    }

    /// The ticks that the fixed loop takes on its core.
    pub fn calibration(&mut self, ticks: u64) -> &mut Self {
        self.calibration = Some(Tally { count: 100, amount: 100 * ticks });
        self
    }

    pub fn event(&mut self, time: f64, event: Event) -> &mut Self {
        self.events.push(0, ticks(time), event);
        self
    }

    pub fn end_block(&mut self) {
        let serial = 1 + self.blocks.len() as u64;
        self.blocks.push(self.events.take_block(serial, &mut Packer::new().unwrap()).unwrap());
    }

    fn checkpoint(self, world: World, end: f64) -> Checkpoint {
        let anchor = |tick| Anchor { tick, monotonic_ns: tick, wall_ns: (1 << 60) + tick };
        let (rank, world, ending) = (world.rank, Some(world), ExitKind::Exited.into());
        Checkpoint {
            launch: Launch { rank, host: self.host, traced: true, ..Launch::default() },
            clock: ClockInfo { domain: "one".into(), first: anchor(0), last: anchor(ticks(end)) },
            last: true,
            sites: self.sites,
            processes: vec![Process { rank, world, ending, ..Process::default() }],
            threads: vec![Thread {
                until: ticks(end),
                paths: self.paths,
                calibration: self.calibration,
                ..Thread::default()
            }],
            timeline_blocks: 1 + self.blocks.len() as u64,
            ..Checkpoint::default()
        }
    }
}

/// Every rank lives from 0 to `end`. The job reads its timeline from the folder.
pub fn record<const N: usize>(end: f64, script: impl FnOnce(&mut [Rank; N])) -> (Job, TempDir) {
    let mut ranks = std::array::from_fn(|_| Rank::default());
    script(&mut ranks);
    let (run, mut packer) = (tempfile::tempdir().unwrap(), Packer::new().unwrap());
    for (number, mut rank) in (0..).zip(ranks) {
        let folder = run.path().join(format!("{RANK_PREFIX}{number}"));
        fs::create_dir(&folder).unwrap();
        let segment_header =
            packer.pack_message(Header::untimed(Kind::SegmentHeader, 0), &SegmentHeader::default());
        rank.end_block();
        let segment = [segment_header.unwrap(), rank.blocks.concat()];
        fs::write(folder.join(format!("{SEGMENT_PREFIX}0")), segment.concat()).unwrap();
        let checkpoint =
            rank.checkpoint(World { rank: number, size: N as u32, ..World::default() }, end);
        let block = packer.pack_message(Header::untimed(Kind::Checkpoint, 1), &checkpoint);
        fs::write(folder.join(CHECKPOINT_FILES[0]), block.unwrap()).unwrap();
    }
    (Job::open(run.path(), Progress::NONE).unwrap(), run)
}
