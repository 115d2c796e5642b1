//! Reading the words of a stack, probing only the pages that are not known to be mapped.
#![allow(unsafe_code)]

use std::ops::Range;

use crate::sys::Registers;
use crate::sys::probe::{PAGE, is_readable};

pub struct StackReader {
    /// Known to be readable without asking.
    safe: Range<u64>,
    probed_page: u64,
}

impl StackReader {
    /// # Safety
    /// If `own_stack` holds `stack_pointer`, it is mapped from there to its end.
    #[inline(always)]
    pub unsafe fn new(stack_pointer: u64, own_stack: Range<u64>) -> Self {
        // On a coroutine's or a signal's stack, nothing is known. The red zone may not be mapped
        // yet, apart from what shares a page with the pointer.
        let lowest = stack_pointer.saturating_sub(Registers::RED_ZONE);
        let lowest = lowest.max(stack_pointer & !(PAGE - 1));
        let safe = if own_stack.contains(&stack_pointer) { lowest..own_stack.end } else { 0..0 };
        Self { safe, probed_page: u64::MAX }
    }

    #[inline(always)]
    pub fn word(&mut self, address: u64) -> Option<u64> {
        let is_there =
            address.is_multiple_of(8) && (self.safe.contains(&address) || self.probe(address));
        // SAFETY: the word lies within one page, which is readable.
        is_there.then(|| unsafe { (address as *const u64).read_volatile() })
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
