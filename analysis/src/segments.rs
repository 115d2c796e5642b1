//! A part's timeline blocks in order, with the gaps between them.

use std::fs::File;
use std::io::{self, BufReader};

use rexec_record::stored::SEGMENT_PREFIX;
use rexec_record::stored::block::{Block, Kind};
use rexec_record::stored::schema::Opening;

use crate::Part;

pub enum Piece<'a> {
    /// Something is missing here: deleted by the size cap, never written, or damaged.
    Gap,
    /// Comes first, and after every gap.
    Resume(Opening),
    Events(&'a Block),
}

/// An error from `visit` counts as damage to that block.
pub fn read(part: &Part, mut visit: impl FnMut(Piece) -> io::Result<()>) -> io::Result<()> {
    let number_of = |entry: std::fs::DirEntry| {
        Some((
            entry.file_name().to_str()?.strip_prefix(SEGMENT_PREFIX)?.parse::<u64>().ok()?,
            entry.path(),
        ))
    };
    let mut segments: Vec<_> = part.folder.read_dir()?.flatten().filter_map(number_of).collect();
    segments.sort();

    let committed = part.checkpoint.timeline_blocks;
    let mut expected = 0;
    for (_, path) in segments {
        let Ok(mut file) = File::open(path).map(BufReader::new) else { continue };
        while let Ok(Some(block)) = Block::read(&mut file) {
            let serial = block.header.serial;
            let result = match block.header.kind {
                _ if serial >= committed || serial < expected => break,
                Kind::Opening if serial == expected && serial > 0 => Ok(()),
                Kind::Opening => block.message(Kind::Opening).and_then(|opening| {
                    if serial > expected {
                        visit(Piece::Gap)?;
                    }
                    visit(Piece::Resume(opening))
                }),
                _ if serial > expected => break,
                _ => visit(Piece::Events(&block)),
            };
            if result.is_err() {
                break;
            }
            expected = serial + 1;
        }
    }
    if expected < committed { visit(Piece::Gap) } else { Ok(()) }
}
