//! The files of a timeline: which blocks there are, and which of them a reader needs.
//!
//! A timeline is a row of *segments*. Each starts with a header that lists the open calls and the
//! message counts, so reading can begin at any segment, but at no block inside one.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use rexec_record::stored::block::{Block, Header, Kind};
pub use rexec_record::stored::schema::{ProcessHeader, SegmentHeader};
pub use rexec_record::stored::timeline::{Event as RawEvent, decode};
use rexec_record::stored::{LONG_CALLS_FILE, SEGMENT_PREFIX};

use super::{Outcome, RankRecording};

/// Where a block is, and what its header says. Reading it may still find it damaged.
#[derive(Clone)]
pub struct BlockRef {
    pub header: Header,
    file: Arc<Path>,
    offset: u64,
}

/// Reads blocks, and keeps the latest file open.
#[derive(Clone, Default)]
pub struct BlockReader(Option<(Arc<Path>, Arc<File>)>);

impl BlockReader {
    pub fn read(&mut self, block: &BlockRef) -> io::Result<Block> {
        let mut file = match &self.0 {
            Some((path, file)) if Arc::ptr_eq(path, &block.file) => &**file,
            _ => &self.0.insert((block.file.clone(), File::open(&block.file)?.into())).1,
        };
        file.seek(SeekFrom::Start(block.offset))?;
        Block::read(&mut BufReader::new(file))?.ok_or(ErrorKind::UnexpectedEof.into())
    }

    pub fn read_header(&mut self, block: &BlockRef) -> io::Result<SegmentHeader> {
        self.read(block)?.message(Kind::SegmentHeader)
    }
}

/// What a reader of the timeline does next.
pub enum Step {
    /// Blocks are missing here: deleted by the size cap, never written, or damaged.
    Gap,
    /// From this tick to the next segment, nothing is wanted.
    Skip(u64),
    /// A segment starts.
    Header(BlockRef),
    Events(BlockRef),
    /// These blocks are not wanted, but a later one of their segment is.
    FastForward(Vec<BlockRef>),
}

/// The segments of one file, up to the first block that is missing or not yet committed.
fn scan(path: Arc<Path>, committed: u64) -> Vec<Vec<BlockRef>> {
    let Ok(mut file) = File::open(&path) else { return Vec::new() };
    let mut blocks = Vec::<BlockRef>::new();
    while let (Ok(offset), Ok(Some(header))) = (file.stream_position(), Block::skip(&mut file)) {
        let follows = blocks.last().map_or(header.kind == Kind::SegmentHeader, |last| {
            [Kind::Events, Kind::SegmentHeader].contains(&header.kind)
                && header.serial == last.header.serial + 1
        });
        if !follows || header.serial >= committed {
            break;
        }
        blocks.push(BlockRef { header, file: path.clone(), offset });
    }
    blocks.chunk_by(|_, later| later.header.kind == Kind::Events).map(Vec::from).collect()
}

/// One of the calls that a collector keeps to stand for a gap in its timeline.
pub struct LongCall {
    pub thread: u32,
    pub site: u32,
    pub ticks: Range<u64>,
    pub outcome: Outcome,
    /// Those between its entry and its exit.
    pub events: Vec<RawEvent>,
}

impl RankRecording {
    /// Whether its timeline is still in the spool folder on its host.
    pub fn is_spooled(&self) -> bool {
        let first_segment = self.folder.join(format!("{SEGMENT_PREFIX}0"));
        !self.launch.spool_folder.is_empty() && !first_segment.exists()
    }

    /// In order. Each is its header, and then its blocks of events.
    pub(crate) fn segments(&self) -> io::Result<Vec<Vec<BlockRef>>> {
        let numbered = |entry: std::fs::DirEntry| {
            let number = entry.file_name().to_str()?.strip_prefix(SEGMENT_PREFIX)?.parse::<u64>();
            Some((number.ok()?, entry.path()))
        };
        let mut files = Vec::from_iter(self.folder.read_dir()?.flatten().filter_map(numbered));
        files.sort();
        let committed = self.checkpoint.timeline_blocks;
        Ok(files.into_iter().flat_map(|(_, path)| scan(path.into(), committed)).collect())
    }

    /// The steps that read every block with an event or an open call in `windows`, which are ticks.
    pub(crate) fn plan(&self, windows: &[Range<u64>]) -> io::Result<Vec<Step>> {
        let (segments, mut steps, mut expected) = (self.segments()?, Vec::new(), 0);
        for (index, segment) in segments.iter().enumerate() {
            let (first, events) = (segment[0].header.serial, &segment[1..]);
            if first < expected {
                continue;
            }
            steps.extend((first > expected).then_some(Step::Gap));
            expected = first + segment.len() as u64;
            // A block's open calls last until the next block begins.
            let later = events.iter().chain(segments[index + 1..].iter().flat_map(|it| &it[1..]));
            let next_starts = later.skip(1).map(|it| it.header.first_tick).chain([u64::MAX]);
            let spans = events.iter().map(|it| it.header).zip(next_starts);
            let spans =
                Vec::from_iter(spans.map(|(it, next)| (it.first_tick, it.last_tick.max(next))));
            let wanted_by = |window: &Range<u64>| {
                let overlaps =
                    |&(start, end): &(u64, u64)| start <= window.end && end >= window.start;
                Some(spans.iter().position(overlaps)?..spans.iter().rposition(overlaps)? + 1)
            };
            let wanted = Vec::from_iter(windows.iter().filter_map(wanted_by));
            let end = wanted.iter().map(|blocks| blocks.end).max().unwrap_or(0);
            if end > 0 || events.is_empty() {
                steps.push(Step::Header(segment[0].clone()));
            }
            for (index, block) in events[..end].iter().cloned().enumerate() {
                match steps.last_mut() {
                    _ if wanted.iter().any(|it| it.contains(&index)) => {
                        steps.push(Step::Events(block))
                    }
                    Some(Step::FastForward(blocks)) => blocks.push(block),
                    _ => steps.push(Step::FastForward(vec![block])),
                }
            }
            steps.extend(events.get(end).map(|block| Step::Skip(block.header.first_tick)));
        }
        steps.extend((expected < self.checkpoint.timeline_blocks).then_some(Step::Gap));
        Ok(steps)
    }

    /// The numbers of the timeline's sends and collectives that failed or were cancelled, in order.
    pub(crate) fn cancelled_requests(&self) -> Arc<[u64]> {
        self.checkpoint.withdrawn.iter().map(|it| it.operation).collect()
    }

    /// A number of ticks, and every call that took so long, in the order of their ends. `None` if
    /// the file is missing or damaged.
    pub(crate) fn long_calls(&self) -> Option<(u64, Vec<LongCall>)> {
        let mut file = BufReader::new(File::open(self.folder.join(LONG_CALLS_FILE)).ok()?);
        let (mut shortest, mut calls) = (u64::MAX, Vec::<LongCall>::new());
        let read = |thread, time, event| match (event, calls.last_mut()) {
            (RawEvent::LongCalls { min_ticks }, _) => shortest = min_ticks,
            (RawEvent::Enter { site }, _) => {
                let (ticks, outcome) = (time..time, Outcome::Returned);
                calls.push(LongCall { thread, site, ticks, outcome, events: Vec::new() })
            }
            (RawEvent::Exit { outcome }, Some(call)) => {
                (call.ticks.end, call.outcome) = (time, outcome)
            }
            (event, Some(call)) => call.events.push(event),
            (_, None) => {}
        };
        decode(&Block::read(&mut file).ok()??, read).ok()?;
        calls.sort_by_key(|call| call.ticks.end);
        Some((shortest, calls))
    }
}
