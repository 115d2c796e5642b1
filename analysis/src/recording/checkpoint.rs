//! Reading a collector's latest checkpoint, and the blocks that it has retired.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use prost::Message;
use rexec_record::stored::block::{Block, Header, Kind, Packer};
use rexec_record::stored::schema::{self, Checkpoint, Retired, Traffic, Transfer};
use rexec_record::stored::{CHECKPOINT_FILES, RETIRED_FILE};
use rustc_hash::FxHashMap;

/// Reads a file that consists of one message. `None` if it is missing or damaged.
pub fn load<M: Message + Default>(file: &Path, kind: Kind) -> Option<M> {
    Block::read(&mut BufReader::new(File::open(file).ok()?)).ok()??.message(kind).ok()
}

/// The content of such a file.
pub fn pack(message: &impl Message, kind: Kind) -> io::Result<Vec<u8>> {
    Packer::new()?.pack_message(Header::untimed(kind, 0), message)
}

/// `None` if the collector has written nothing.
pub fn latest(folder: &Path) -> Result<Option<Checkpoint>> {
    let read = |name| match File::open(folder.join(name)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        file => Block::read(&mut BufReader::new(file?)),
    };
    // NFS remembers that a file was missing, until its folder is opened.
    let _ = folder.read_dir().map(|mut entries| entries.next());
    // One of the two may be torn, or be only padding so far.
    let block = match CHECKPOINT_FILES.map(read) {
        [Ok(Some(a)), Ok(Some(b))] => Some(if a.header.serial > b.header.serial { a } else { b }),
        [Ok(Some(block)), _] | [_, Ok(Some(block))] => Some(block),
        [a, b] => a.and(b).context("its checkpoint cannot be read")?,
    };
    let checkpoint = block.map(|block| block.message(Kind::Checkpoint));
    checkpoint.transpose().context("its checkpoint cannot be read")
}

/// Adds the threads, processes and stacks that the collector has moved out of its checkpoint.
pub fn add_retired(folder: &Path, checkpoint: &mut Checkpoint) -> io::Result<()> {
    if checkpoint.retired_bytes == 0 {
        return Ok(());
    }
    // Frames are numbered through all blocks, so the latest mean nothing without the others.
    let latest = std::mem::take(&mut checkpoint.stacks);
    let mut file =
        BufReader::new(File::open(folder.join(RETIRED_FILE))?).take(checkpoint.retired_bytes);
    while file.limit() > 0 {
        let retired: Retired =
            Block::read(&mut file)?.ok_or(ErrorKind::UnexpectedEof)?.message(Kind::Retired)?;
        checkpoint.processes.extend(retired.processes);
        checkpoint.threads.extend(retired.threads);
        checkpoint.withdrawn.extend(retired.withdrawn);
        checkpoint.stacks.append(retired.stacks);
    }
    checkpoint.stacks.append(latest);
    Ok(())
}

/// Checks the indices of call trees and stacks, so that later code can use them unchecked.
pub fn validate(checkpoint: &Checkpoint) -> Result<()> {
    for (index, path) in checkpoint.threads.iter().flat_map(|it| it.paths.iter().enumerate()) {
        let has_parent = path.parent.is_none_or(|parent| (parent as usize) < index);
        let has_site = (path.site as usize) < checkpoint.sites.len();
        ensure!(has_parent && has_site, "its call tree is damaged");
    }
    for (index, frame) in checkpoint.stacks.frames.iter().enumerate() {
        ensure!(frame.caller.is_none_or(|it| (it as usize) < index), "its stacks are damaged");
    }
    Ok(())
}

/// The collector counts a send when it starts. This takes the cancelled ones out of the totals,
/// though their sizes may remain as a minimum or a maximum.
pub fn subtract_cancelled_sends(checkpoint: &mut Checkpoint) {
    checkpoint.withdrawn.sort_by_key(|it| it.operation);
    let mut threads = FxHashMap::from_iter(checkpoint.threads.iter_mut().map(|it| (it.id, it)));
    for send in &checkpoint.withdrawn {
        let thread = threads.get_mut(&send.thread).zip(send.path);
        let path = thread.and_then(|(thread, path)| thread.paths.get_mut(path as usize));
        let Some(schema::Path { traffic, .. }) = path else { continue };
        for Traffic { bytes, .. } in
            traffic.iter_mut().filter(|it| (it.transfer(), it.peer) == (Transfer::Send, send.peer))
        {
            bytes.count = bytes.count.saturating_sub(1);
            bytes.sum = bytes.sum.wrapping_sub(send.bytes);
            bytes.sum_of_squares = (bytes.sum_of_squares - (send.bytes as f64).powi(2)).max(0.0);
        }
        traffic.retain(|it| it.bytes.count > 0);
    }
}
