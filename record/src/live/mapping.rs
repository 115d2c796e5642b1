//! Shared memory, seen only as atomics.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::AtomicU64;

use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, ftruncate, memfd_create};
use rustix::io;
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap, munmap};

use super::ring::Ring;
use super::{ControlBlock, HeapTally};

pub struct Mapping {
    start: *mut c_void,
    bytes: usize,
}

// SAFETY: the memory is reached only through atomics.
unsafe impl Send for Mapping {}
// SAFETY: as for `Send`.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// Makes zeroed memory, and a descriptor by which another process can map it.
    pub fn create(bytes: usize) -> io::Result<(Self, OwnedFd)> {
        let file = memfd_create(c"rexec", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        ftruncate(&file, bytes as u64)?;
        // Were the program to shrink it, the collector would die of SIGBUS.
        fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::SEAL)?;
        Ok((Self::open(&file, bytes)?, file))
    }

    pub fn open(file: impl AsFd, bytes: usize) -> io::Result<Self> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new mapping, at an address of the kernel's choosing, overlaps nothing.
        let start =
            unsafe { mmap(std::ptr::null_mut(), bytes, access, MapFlags::SHARED, file, 0) }?;
        // SAFETY: this only keeps the new mapping out of the program's core dumps.
        let _ = unsafe { madvise(start, bytes, Advice::LinuxDontDump) };
        Ok(Self { start, bytes })
    }

    pub fn control(&self) -> &ControlBlock {
        assert!(self.bytes >= size_of::<ControlBlock>());
        // SAFETY: the mapping is page-aligned and large enough, and a `ControlBlock` is all atomics.
        unsafe { &*self.start.cast() }
    }

    fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is page-aligned and this long, and lives as long as `self`.
        unsafe { std::slice::from_raw_parts(self.start.cast(), self.bytes / 8) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: every view of the memory borrows `self`, so none is left.
        let _ = unsafe { munmap(self.start, self.bytes) };
    }
}

/// The rings of one thread.
#[derive(Clone, Copy)]
pub struct ThreadRings<'a> {
    pub main: Ring<'a>,
    /// For a signal handler that may have interrupted a write to `main`. It never waits for room.
    pub signal: Ring<'a>,
    pub heap: HeapTally<'a>,
}

/// The shape of a mapping that holds lanes, one after another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Chunk {
    pub lanes: u32,
    /// Both are powers of two.
    pub main_words: u32,
    pub signal_words: u32,
}

impl Chunk {
    fn lane_words(self) -> usize {
        let rings =
            [self.main_words, self.signal_words].map(|words| Ring::words_for(words as usize));
        HeapTally::WORDS + rings[0] + rings[1]
    }

    pub fn bytes(self) -> usize {
        self.lanes as usize * self.lane_words() * 8
    }

    pub fn lanes(self, mapping: &Mapping) -> impl Iterator<Item = ThreadRings<'_>> {
        mapping.words().chunks_exact(self.lane_words()).filter_map(move |lane| {
            let (heap, rings) = lane.split_first_chunk()?;
            let (main, signal) = rings.split_at(Ring::words_for(self.main_words as usize));
            Some(ThreadRings {
                main: Ring::new(main)?,
                signal: Ring::new(signal)?,
                heap: HeapTally(heap),
            })
        })
    }
}
