//! A part's timeline blocks in order, with the gaps between them.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Seek, SeekFrom};
use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};

use rexec_record::stored::SEGMENT_PREFIX;
use rexec_record::stored::block::{Block, Header, Kind};
use rexec_record::stored::schema::SegmentHeader;

use crate::RankRecording;

pub enum Piece<'a> {
    /// Something is missing here: deleted by the size cap, never written, or damaged.
    Gap,
    /// From this time on, blocks were not asked for.
    Skip(u64),
    /// Comes first, and after every gap and skip.
    Resume(SegmentHeader),
    Events(&'a Block),
    /// It tells of no window, but a later block of its segment does.
    Unwanted(Stretch<'a>),
}

/// One or more blocks in a row.
#[derive(Clone, Copy)]
pub struct Stretch<'a> {
    file: &'a File,
    blocks: &'a [(Header, u64)],
}

impl Stretch<'_> {
    pub fn first(self) -> Header {
        self.blocks[0].0
    }

    pub fn block_count(self) -> usize {
        self.blocks.len()
    }

    pub fn blocks(self) -> impl Iterator<Item = io::Result<Block>> {
        self.blocks.iter().map(move |(_, offset)| block_at(self.file, *offset))
    }
}

fn block_at(mut file: &File, offset: u64) -> io::Result<Block> {
    file.seek(SeekFrom::Start(offset))?;
    Block::read(&mut BufReader::new(file))?.ok_or(ErrorKind::UnexpectedEof.into())
}

/// The part of a file from one opening up to the next.
pub struct Segment {
    path: PathBuf,
    /// An opening and then events, with no number missing, each with its place in the file.
    blocks: Vec<(Header, u64)>,
}

impl Segment {
    fn scan(path: &Path, committed: u64) -> Vec<Self> {
        let Ok(mut file) = File::open(path) else { return Vec::new() };
        let mut blocks = Vec::<(Header, u64)>::new();
        while let (Ok(offset), Ok(Some(header))) = (file.stream_position(), Block::skip(&mut file))
        {
            let follows = blocks.last().map_or(header.kind == Kind::SegmentHeader, |(last, _)| {
                [Kind::Events, Kind::SegmentHeader].contains(&header.kind)
                    && header.serial == last.serial + 1
            });
            if !follows || header.serial >= committed {
                break;
            }
            blocks.push((header, offset));
        }
        let parts = blocks.chunk_by(|_, (later, _)| later.kind == Kind::Events);
        parts.map(|blocks| Self { path: path.into(), blocks: blocks.into() }).collect()
    }

    /// The blocks of events.
    pub fn events(&self) -> &[(Header, u64)] {
        &self.blocks[1..]
    }

    pub fn block_at(&self, offset: u64) -> io::Result<Block> {
        block_at(&File::open(&self.path)?, offset)
    }
}

/// What the headers say. Reading the blocks may still find some damaged.
pub fn index(part: &RankRecording) -> io::Result<Vec<Segment>> {
    let number_of = |entry: std::fs::DirEntry| {
        Some((
            entry.file_name().to_str()?.strip_prefix(SEGMENT_PREFIX)?.parse::<u64>().ok()?,
            entry.path(),
        ))
    };
    let mut files: Vec<_> = part.folder.read_dir()?.flatten().filter_map(number_of).collect();
    files.sort();
    let scan = |(_, path): (_, PathBuf)| Segment::scan(&path, part.checkpoint.timeline_blocks);
    Ok(files.into_iter().flat_map(scan).collect())
}

/// Gives all blocks that tell of `windows`, and those before them in their segments. An error
/// from `visit` counts as damage to that block.
pub fn read(
    part: &RankRecording,
    windows: &[Range<u64>],
    mut visit: impl FnMut(Piece) -> io::Result<()>,
) -> io::Result<()> {
    let segments = index(part)?;
    let (mut expected, mut is_following) = (0, false);
    for (place, segment) in segments.iter().enumerate() {
        let (first, events) = (segment.blocks[0].0.serial, segment.events());
        if first < expected {
            continue;
        }
        if first > expected {
            visit(Piece::Gap)?;
            is_following = false;
        }
        // A block's open calls last until the next block begins.
        let next_segments = segments[place + 1..].iter().flat_map(Segment::events);
        let next_starts = events.iter().chain(next_segments).skip(1).map(|it| it.0.first_tick);
        let spans = events.iter().zip(next_starts.chain([u64::MAX]));
        let spans =
            Vec::from_iter(spans.map(|((it, _), next)| (it.first_tick, it.last_tick.max(next))));
        // For each window, the places of the blocks from its first to its last.
        let run_of = |window: &Range<u64>| {
            let tells = |&(start, end): &(u64, u64)| start <= window.end && end >= window.start;
            Some(1 + spans.iter().position(tells)?..=1 + spans.iter().rposition(tells)?)
        };
        let runs = Vec::from_iter(windows.iter().filter_map(run_of));
        let wanted = runs.iter().map(|run| *run.end()).max().unwrap_or(0);

        let count = if wanted > 0 || events.is_empty() { 1 + wanted } else { 0 };
        let read = read_start(segment, count, &runs, is_following, &mut visit);
        if read < count {
            (expected, is_following) = (first + read as u64, false);
            continue;
        }
        (expected, is_following) = (first + segment.blocks.len() as u64, wanted == events.len());
        if let Some((skipped, _)) = events.get(wanted) {
            visit(Piece::Skip(skipped.first_tick))?;
        }
    }
    if expected < part.checkpoint.timeline_blocks { visit(Piece::Gap) } else { Ok(()) }
}

/// Returns how many of the first `count` blocks were sound.
fn read_start(
    segment: &Segment,
    count: usize,
    wanted: &[RangeInclusive<usize>],
    is_following: bool,
    visit: &mut impl FnMut(Piece) -> io::Result<()>,
) -> usize {
    let Ok(file) = &File::open(&segment.path) else { return 0 };
    let is_wanted = |place: &usize| wanted.iter().any(|run| run.contains(place));
    let mut read_from = |place: usize| {
        if place > 0 && !is_wanted(&place) {
            let end = (place..count).find(is_wanted).unwrap_or(count);
            visit(Piece::Unwanted(Stretch { file, blocks: &segment.blocks[place..end] }))?;
            return Ok(end);
        }
        let block = block_at(file, segment.blocks[place].1)?;
        match place {
            0 if is_following => {}
            0 => visit(Piece::Resume(block.message(Kind::SegmentHeader)?))?,
            _ => visit(Piece::Events(&block))?,
        }
        io::Result::Ok(place + 1)
    };
    let mut sound = 0;
    while sound < count
        && let Ok(next) = read_from(sound)
    {
        sound = next;
    }
    sound
}
