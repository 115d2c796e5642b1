//! Shared memory, seen only as atomics, since the other process may write it at any time.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::AtomicU64;

use memmap2::{Advice, MmapOptions, MmapRaw};
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, ftruncate, memfd_create};
use rustix::mm::{self, MapFlags, ProtFlags};

use super::ring::Ring;
use super::{ControlBlock, HeapTally};

/// The collector's mapping of some shared memory.
pub struct Mapping(MmapRaw);

impl Mapping {
    /// Makes zeroed memory, and a descriptor by which another process can map it.
    pub fn create(bytes: usize) -> io::Result<(Self, OwnedFd)> {
        let file = memfd_create(c"rexec", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        ftruncate(&file, bytes as u64)?;
        // Were the program to shrink it, the collector would die of SIGBUS.
        fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::SEAL)?;
        let mapping = MmapOptions::new().len(bytes).map_raw(&file)?;
        let _ = mapping.advise(Advice::DontDump);
        Ok((Self(mapping), file))
    }

    /// Its content.
    pub fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is page-aligned and this long, and lives as long as `self`.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), self.0.len() / 8) }
    }
}

/// Maps the same memory in the program, for the rest of its life.
///
/// memmap2 would go through libc's `mmap`, which sets `errno`, and which MPI libraries, allocators
/// and sanitizers replace by code that is not safe in a signal handler or after a fork.
pub fn map_in_program(file: impl AsFd, bytes: usize) -> rustix::io::Result<&'static [AtomicU64]> {
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: a new mapping overlaps nothing, is page-aligned, and is never unmapped. The advice
    // only keeps it out of the program's core dumps.
    unsafe {
        let start = mm::mmap(std::ptr::null_mut(), bytes, access, MapFlags::SHARED, file, 0)?;
        let _ = mm::madvise(start, bytes, mm::Advice::LinuxDontDump);
        Ok(std::slice::from_raw_parts(start.cast(), bytes / 8))
    }
}

impl ControlBlock {
    /// The one at the start of `words`.
    pub fn at(words: &[AtomicU64]) -> &Self {
        assert!(size_of_val(words) >= size_of::<Self>());
        // SAFETY: the memory is aligned and large enough, and a `ControlBlock` is all atomics.
        unsafe { &*words.as_ptr().cast() }
    }
}

/// The shared memory of one thread.
#[derive(Clone, Copy)]
pub struct ThreadRings<'a> {
    /// For its calls.
    pub main: Ring<'a>,
    /// For a signal handler that may have interrupted a write to `main`. It never waits for room.
    pub signal: Ring<'a>,
    /// Its heap counts.
    pub heap: HeapTally<'a>,
}

/// The shape of a mapping that has a *slot* for each of some threads, with its [`ThreadRings`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Chunk {
    /// How many there are.
    pub slots: u32,
    /// The capacity of each main ring: a power of two.
    pub main_words: u32,
    /// The same, for each signal ring.
    pub signal_words: u32,
}

impl Chunk {
    fn slot_words(self) -> usize {
        let rings =
            [self.main_words, self.signal_words].map(|words| Ring::words_for(words as usize));
        HeapTally::WORDS + rings[0] + rings[1]
    }

    /// The size of the mapping.
    pub fn bytes(self) -> usize {
        self.slots as usize * self.slot_words() * 8
    }

    /// The rings in each slot of `mapping`.
    pub fn rings(self, mapping: &[AtomicU64]) -> impl Iterator<Item = ThreadRings<'_>> {
        mapping.chunks_exact(self.slot_words()).filter_map(move |slot| {
            let (heap, rings) = slot.split_first_chunk()?;
            let (main, signal) = rings.split_at(Ring::words_for(self.main_words as usize));
            let (main, signal) = (Ring::new(main)?, Ring::new(signal)?);
            Some(ThreadRings { main, signal, heap: HeapTally(heap) })
        })
    }
}
