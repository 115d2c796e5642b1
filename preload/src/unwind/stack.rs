//! A position on a stack, and reading its words. Only pages not known to be mapped are probed.
#![allow(unsafe_code)]

use std::ops::Range;

use crate::sys::Registers;
use crate::sys::probe::{self, PAGE, is_readable};

#[derive(Clone)]
pub struct StackReader {
    /// Known to be readable without asking.
    safe: Range<u64>,
    probed_page: u64,
}

/// A walk's position on the calling thread's stack.
pub struct Cursor<'a> {
    pub(super) registers: &'a mut Registers,
    pub(super) memory: StackReader,
}

impl<'a> Cursor<'a> {
    /// # Safety
    /// `registers` are those of a frame that stays on the calling thread's stack meanwhile, and all
    /// of `own_stack` belongs to that stack.
    #[inline(always)]
    pub unsafe fn new(registers: &'a mut Registers, own_stack: Range<u64>) -> Self {
        let stack_pointer = registers.stack();
        // On a coroutine's or a signal's stack, nothing is known. The red zone may not be mapped
        // yet, apart from what shares a page with the pointer.
        let lowest = stack_pointer.saturating_sub(Registers::RED_ZONE);
        let lowest = lowest.max(stack_pointer & !(PAGE - 1));
        let safe = if own_stack.contains(&stack_pointer) { lowest..own_stack.end } else { 0..0 };
        Self { registers, memory: StackReader { safe, probed_page: u64::MAX } }
    }
}

impl StackReader {
    #[inline(always)]
    pub fn word(&mut self, address: u64) -> Option<u64> {
        let is_there =
            address.is_multiple_of(8) && (self.safe.contains(&address) || self.probe(address));
        // SAFETY: the word lies within one page, which is readable.
        is_there.then(|| unsafe { (address as *const u64).read_volatile() })
    }

    /// Each aligned word of `range` with its address, as far as the stack goes. What lies beyond
    /// may be another thread's to unmap, and only the end of the thread's own stack is known.
    #[allow(dead_code, reason = "not every architecture searches")]
    pub fn words(mut self, range: Range<u64>) -> impl Iterator<Item = (u64, u64)> {
        const CHUNK_BYTES: u64 = size_of::<[u64; 64]>() as u64;
        let (is_own, mut chunk) = (self.safe.contains(&(range.start & !7)), None);
        (range.start & !7..range.end).step_by(8).map_while(move |address| {
            if is_own {
                return Some((address, self.safe.contains(&address).then(|| self.word(address))??));
            }
            let offset = address % CHUNK_BYTES;
            if offset == 0 || chunk.is_none() {
                chunk = probe::copy::<[u64; 64]>(address - offset);
            }
            Some((address, chunk.as_ref()?[offset as usize / 8]))
        })
    }

    #[cold]
    fn probe(&mut self, address: u64) -> bool {
        let is_there = address / PAGE == self.probed_page || is_readable(address);
        if is_there {
            self.probed_page = address / PAGE;
        }
        is_there
    }
}
