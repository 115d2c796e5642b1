//! Bytes that are written once and read again: the first in memory, and the rest in a nameless file.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, PoisonError, RwLock};

const MAX_IN_MEMORY: usize = 32 << 20;

/// Where some bytes are in a [`Spill`].
#[derive(Clone, Copy)]
pub struct Extent {
    offset: u64,
    length: u32,
    is_in_file: bool,
}

impl Extent {
    /// Those from `start` up to `end`.
    pub fn part(self, start: usize, end: usize) -> Self {
        Self { offset: self.offset + start as u64, length: (end - start) as u32, ..self }
    }
}

#[derive(Default)]
struct Content {
    memory: Vec<u8>,
    file: Option<Arc<File>>,
    file_bytes: u64,
}

/// Several threads may use it at once.
#[derive(Default)]
pub struct Spill(RwLock<Content>);

impl Spill {
    pub fn append(&self, bytes: &[u8]) -> io::Result<Extent> {
        let mut content = self.0.write().unwrap_or_else(PoisonError::into_inner);
        let (length, offset) = (bytes.len() as u32, content.memory.len() as u64);
        if content.memory.len() + bytes.len() <= MAX_IN_MEMORY {
            content.memory.extend_from_slice(bytes);
            return Ok(Extent { offset, length, is_in_file: false });
        }
        let file = match content.file.clone() {
            Some(file) => file,
            None => content.file.insert(tempfile::tempfile()?.into()).clone(),
        };
        let offset = content.file_bytes;
        content.file_bytes += u64::from(length);
        drop(content);
        file.write_all_at(bytes, offset)?;
        Ok(Extent { offset, length, is_in_file: true })
    }

    /// Replaces what is in `buffer`.
    pub fn read(&self, extent: Extent, buffer: &mut Vec<u8>) -> io::Result<()> {
        let content = self.0.read().unwrap_or_else(PoisonError::into_inner);
        buffer.resize(extent.length as usize, 0);
        if let Some(file) = content.file.as_ref().filter(|_| extent.is_in_file) {
            return file.read_exact_at(buffer, extent.offset);
        }
        buffer.copy_from_slice(&content.memory[extent.offset as usize..][..extent.length as usize]);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_come_back_from_memory_and_from_the_file() {
        let (spill, mut read) = (Spill::default(), Vec::new());
        let pieces = [vec![1; MAX_IN_MEMORY - 2], vec![2, 3, 4], vec![5], vec![6, 7, 8]];
        let extents = pieces.each_ref().map(|piece| spill.append(piece).unwrap());
        assert_eq!(extents.map(|it| it.is_in_file), [false, true, false, true]);
        for (piece, extent) in pieces.iter().zip(extents) {
            spill.read(extent, &mut read).unwrap();
            assert!(read == *piece);
        }
        spill.read(extents[3].part(1, 3), &mut read).unwrap();
        assert_eq!(read, [7, 8]);
    }
}
