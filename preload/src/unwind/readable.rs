//! Reading memory that may not be there.
#![allow(unsafe_code)]

use std::ops::Range;

use crate::arch::{Registers, system_call};

/// No page is smaller.
pub const PAGE: u64 = 4096;

/// Whether the page of `address` can be read.
pub fn is_readable(address: u64) -> bool {
    // The kernel copies the new mask in before it finds that the command is none.
    let mask = (address & !7).max(8);
    // SAFETY: with an invalid command the call changes nothing.
    let result = unsafe { system_call(libc::SYS_rt_sigprocmask, [usize::MAX, mask as _, 0, 8]) };
    result == -i64::from(libc::EINVAL)
}

/// A copy of the `T` at `address`, if it can be read. Any bytes must make a valid `T`.
pub fn read<T: Copy>(address: u64) -> Option<T> {
    let last = address.checked_add(size_of::<T>() as u64 - 1)?;
    let is_there = is_readable(address) && (last / PAGE == address / PAGE || is_readable(last));
    // SAFETY: its pages have just been probed.
    is_there.then(|| unsafe { (address as *const T).read_unaligned() })
}

/// The words of a stack.
pub struct Memory {
    /// Known to be readable without asking.
    safe: Range<u64>,
    probed_page: u64,
}

impl Memory {
    #[inline(always)]
    pub fn new(stack_pointer: u64, own_stack: Range<u64>) -> Self {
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
