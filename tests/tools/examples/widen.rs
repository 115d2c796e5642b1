//! Writes a recording of many ranks, in which copies of a small job run side by side.
//!
//!     widen rexec.data/latest WIDE COPIES
//!
//! Rank `r` of copy `c` becomes rank `r * COPIES + c`. Each copy has communicators of its own, so
//! its messages match and its waits are those of the original.

use std::fs::{self, File};
use std::io::BufReader;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use rexec_analysis::{Job, Progress, RankRecording};
use rexec_record::stored::block::{Block, Header, Kind, Packer};
use rexec_record::stored::schema::{Channel, Checkpoint};
use rexec_record::stored::timeline::{self, Encoder, Event};
use rexec_record::stored::{
    CHECKPOINT_FILES, RANK_PREFIX, RETIRED_FILE, SEGMENT_PREFIX, SYMBOLS_FILE,
};

const RANKS_PER_HOST: u32 = 128;

#[derive(Clone, Copy)]
struct Renumbering {
    copy: u32,
    copies: u32,
}

impl Renumbering {
    fn rank(self, rank: u32) -> u32 {
        rank * self.copies + self.copy
    }

    fn peer(self, peer: &mut i32) {
        if let Ok(rank) = u32::try_from(*peer) {
            *peer = self.rank(rank) as i32;
        }
    }

    fn channel(self, channel: &mut Channel) {
        self.peer(&mut channel.peer);
        if ![Channel::UNKNOWN, Channel::SELF].contains(&channel.communicator) {
            channel.communicator ^= u64::from(self.copy + 1) << 32;
        }
    }

    fn checkpoint(self, mut checkpoint: Checkpoint) -> Checkpoint {
        let launch = &mut checkpoint.launch;
        launch.rank = self.rank(launch.rank);
        launch.size = launch.size.map(|size| size * self.copies);
        launch.host = format!("node{:03}", launch.rank / RANKS_PER_HOST);
        for process in &mut checkpoint.processes {
            process.rank = self.rank(process.rank);
            if let Some(world) = &mut process.world {
                (world.rank, world.size) = (self.rank(world.rank), world.size * self.copies);
            }
        }
        for group in &mut checkpoint.groups {
            for range in group.local.iter_mut().chain(&mut group.remote) {
                self.peer(&mut range.first);
                range.stride *= self.copies as i32;
            }
        }
        for thread in &mut checkpoint.threads {
            let operations = thread.open.iter_mut().flat_map(|call| &mut call.operations);
            operations.for_each(|operation| self.channel(&mut operation.channel));
            let traffic = thread.paths.iter_mut().flat_map(|path| &mut path.traffic);
            traffic.for_each(|traffic| self.peer(&mut traffic.peer));
        }
        checkpoint
    }

    fn event(self, mut event: Event) -> Event {
        match &mut event {
            Event::Send { channel, .. }
            | Event::Post { pattern: channel }
            | Event::Receive { channel, .. }
            | Event::Probe { channel, .. }
            | Event::Collective { channel, .. }
            | Event::Unsend { channel, .. }
            | Event::Access { channel, .. } => self.channel(channel),
            Event::Neighbour { peer, .. } => self.peer(peer),
            _ => {}
        }
        event
    }

    fn block(self, block: &Block, packer: &mut Packer) -> Result<Vec<u8>> {
        let header @ Header { kind, serial, .. } = block.header;
        Ok(match kind {
            Kind::Checkpoint => {
                packer.pack_message(header, &self.checkpoint(block.message(kind)?))?
            }
            // The first segment opens before any call, so this names no rank.
            Kind::SegmentHeader => packer.pack(header, &[&block.content(kind)?], &[])?,
            _ => {
                let mut encoder = Encoder::default();
                timeline::decode(block, |thread, time, event| {
                    encoder.push(thread, time, self.event(event));
                })?;
                encoder.take_block(serial, packer)?
            }
        })
    }
}

/// Up to the end of the file, or to a checkpoint's padding.
fn blocks(path: &Path) -> Vec<Block> {
    let Ok(mut file) = File::open(path).map(BufReader::new) else { return Vec::new() };
    std::iter::from_fn(|| Block::read(&mut file).ok()?).collect()
}

fn copy_recording(recording: &RankRecording, wide: &Path, copies: u32) -> Result<()> {
    let segment = |number| format!("{SEGMENT_PREFIX}{number}");
    let is_small = [RETIRED_FILE, &segment(1)]
        .iter()
        .all(|name| recording.folder.join(name).metadata().ok().is_none_or(|it| it.len() == 0));
    ensure!(is_small, "rank {} has recorded too much to be copied", recording.rank());
    let names = CHECKPOINT_FILES.map(String::from).into_iter().chain([segment(0)]);
    let files: Vec<_> = names.map(|name| (blocks(&recording.folder.join(&name)), name)).collect();
    let mut packer = Packer::new()?;
    for renumbering in (0..copies).map(|copy| Renumbering { copy, copies }) {
        let folder = wide.join(format!("{RANK_PREFIX}{}", renumbering.rank(recording.rank())));
        fs::create_dir(&folder)?;
        for (blocks, name) in files.iter().filter(|(blocks, _)| !blocks.is_empty()) {
            let packed = blocks.iter().map(|block| renumbering.block(block, &mut packer));
            fs::write(folder.join(name), packed.collect::<Result<Vec<_>>>()?.concat())?;
        }
    }
    Ok(())
}

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [run, wide, copies] = arguments.as_slice() else { bail!("usage: widen RUN WIDE COPIES") };
    let (run, wide, copies) = (Path::new(run), Path::new(wide), copies.parse()?);
    let job = Job::open(run, Progress::NONE)?;
    fs::create_dir(wide)?;
    fs::copy(run.join(SYMBOLS_FILE), wide.join(SYMBOLS_FILE))?;
    job.recordings.iter().try_for_each(|recording| copy_recording(recording, wide, copies))
}
