//! A part's timeline blocks in order, with the gaps between them.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Seek, SeekFrom};
use std::ops::Range;
use std::path::PathBuf;

use rexec_record::stored::SEGMENT_PREFIX;
use rexec_record::stored::block::{Block, Header, Kind};
use rexec_record::stored::schema::Opening;

use crate::Part;

pub enum Piece<'a> {
    /// Something is missing here: deleted by the size cap, never written, or damaged.
    Gap,
    /// From this time on, blocks were not asked for.
    Skip(u64),
    /// Comes first, and after every gap and skip.
    Resume(Opening),
    Events(&'a Block),
}

pub struct Segment {
    path: PathBuf,
    /// An opening and then events, with no number missing, each with its place in the file.
    blocks: Vec<(Header, u64)>,
}

impl Segment {
    fn scan(path: PathBuf, committed: u64) -> Option<Self> {
        let (mut file, mut blocks) = (File::open(&path).ok()?, Vec::<(Header, u64)>::new());
        while let (Ok(offset), Ok(Some(header))) = (file.stream_position(), Block::skip(&mut file))
        {
            let follows = blocks.last().map_or(header.kind == Kind::Opening, |(last, _)| {
                header.kind == Kind::Events && header.serial == last.serial + 1
            });
            if !follows || header.serial >= committed {
                break;
            }
            blocks.push((header, offset));
        }
        (!blocks.is_empty()).then_some(Self { path, blocks })
    }

    /// The blocks of events.
    pub fn events(&self) -> &[(Header, u64)] {
        &self.blocks[1..]
    }

    pub fn block_at(&self, offset: u64) -> io::Result<Block> {
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(offset))?;
        Block::read(&mut file)?.ok_or(ErrorKind::UnexpectedEof.into())
    }
}

/// What the headers say. Reading the blocks may still find some damaged.
pub fn index(part: &Part) -> io::Result<Vec<Segment>> {
    let number_of = |entry: std::fs::DirEntry| {
        Some((
            entry.file_name().to_str()?.strip_prefix(SEGMENT_PREFIX)?.parse::<u64>().ok()?,
            entry.path(),
        ))
    };
    let mut files: Vec<_> = part.folder.read_dir()?.flatten().filter_map(number_of).collect();
    files.sort();
    let scan = |(_, path)| Segment::scan(path, part.checkpoint.timeline_blocks);
    Ok(files.into_iter().filter_map(scan).collect())
}

/// Gives all blocks that tell of `windows`, and those before them in their segments. An error
/// from `visit` counts as damage to that block.
pub fn read(
    part: &Part,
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
        let is_wanted = |((header, _), next): &(&(Header, u64), u64)| {
            let (start, end) = (header.first_tick, header.last_tick.max(*next));
            windows.iter().any(|window| start <= window.end && end >= window.start)
        };
        let blocks = (1..).zip(events.iter().zip(next_starts.chain([u64::MAX])));
        let wanted = blocks.filter(|(_, block)| is_wanted(block)).last().map_or(0, |it| it.0);

        let count = if wanted > 0 || events.is_empty() { 1 + wanted } else { 0 };
        let read = read_start(segment, count, is_following, &mut visit);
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
    is_following: bool,
    visit: &mut impl FnMut(Piece) -> io::Result<()>,
) -> usize {
    let Ok(mut file) = File::open(&segment.path).map(BufReader::new) else { return 0 };
    let mut read_one = |place| {
        let block = Block::read(&mut file)?.ok_or(ErrorKind::UnexpectedEof)?;
        match place {
            0 if is_following => Ok(()),
            0 => visit(Piece::Resume(block.message(Kind::Opening)?)),
            _ => visit(Piece::Events(&block)),
        }
    };
    (0..count).take_while(|place| read_one(*place).is_ok()).count()
}
