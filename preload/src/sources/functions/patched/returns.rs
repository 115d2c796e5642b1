//! The trampolines through which patched functions return.
//!
//! Each return address in the program gets a trampoline of its own for good. The trampoline calls
//! the function, records its exit and goes on to that address. Nothing is kept for each call, so
//! exceptions, `longjmp`, coroutines and debuggers have no shadow stack to get out of step with.

use std::mem::offset_of;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

/// The size of each trampoline, and where in it the function returns to.
const TRAMPOLINE_BYTES: u64 = 16;
const RETURN_OFFSET: u64 = 4;

#[inline(always)]
fn first_trampoline() -> u64 {
    #[allow(unsafe_code)]
    unsafe extern "C" {
        /// The architecture's file defines [`COUNT`] trampolines from here on.
        fn rexec_return_trampolines();
    }
    rexec_return_trampolines as *const () as u64
}

pub const COUNT: usize = 1 << 16;
pub const INDEX_BITS: u32 = 17;
pub const HASH_FACTOR: u32 = 0x61c8_8647;
/// Functions that tail-call each other share a place on the stack. To tell their frames apart, a
/// *lift* is added to that place, which is less for each further function.
const FIRST_LIFT: u64 = 7;

#[repr(C)]
pub struct Return {
    pub original: AtomicU64,
    pub myself: AtomicU64,
    pub lift: AtomicU64,
    /// The next with the same hash, like an entry of [`INDEX`].
    pub next: AtomicU32,
}

// The stubs in assembly rely on these.
const _: () = {
    assert!(size_of::<Return>() == 32 && offset_of!(Return, original) == 0);
    assert!(offset_of!(Return, myself) == 8 && offset_of!(Return, lift) == 16);
    // SAFETY: a slice is two words. The stubs take the second for its length.
    #[allow(unsafe_code)]
    let [_, length] = unsafe { std::mem::transmute::<&[u8], [*const u8; 2]>(&[]) };
    assert!(length.is_null());
};

/// The first is never used.
pub static ALL: [Return; COUNT] = [const {
    let (original, myself, lift) = (AtomicU64::new(0), AtomicU64::new(0), AtomicU64::new(0));
    Return { original, myself, lift, next: AtomicU32::new(0) }
}; _];
/// By the hash of an address, how many bytes into [`ALL`] to look.
pub static INDEX: [AtomicU32; 1 << INDEX_BITS] = [const { AtomicU32::new(0) }; _];
static TAKEN: AtomicU32 = AtomicU32::new(1);

impl Return {
    /// `None` if it would be one too many.
    pub fn to(original: u64) -> Option<&'static Self> {
        let head =
            &INDEX[((original as u32).wrapping_mul(HASH_FACTOR) >> (32 - INDEX_BITS)) as usize];
        let follow = |link: &AtomicU32| match link.load(Acquire) as usize {
            0 => None,
            bytes => Some(&ALL[bytes / size_of::<Self>()]),
        };
        let mut known = std::iter::successors(follow(head), |it| follow(&it.next));
        known.find(|it| it.original() == original).or_else(|| Self::add(original, head))
    }

    fn add(original: u64, head: &AtomicU32) -> Option<&'static Self> {
        let take = |taken| (taken < COUNT as u32).then_some(taken + 1);
        let number = TAKEN.fetch_update(Relaxed, Relaxed, take).ok()?;
        let new = &ALL[number as usize];
        new.original.store(original, Relaxed);
        new.myself.store(std::ptr::from_ref(new) as u64, Relaxed);
        new.lift
            .store(Self::at(original).map_or(FIRST_LIFT, |it| it.lift.load(Relaxed) - 1), Relaxed);
        let link = |first| {
            new.next.store(first, Relaxed);
            Some(number * size_of::<Self>() as u32)
        };
        head.fetch_update(Release, Acquire, link).ok().map(|_| new)
    }

    /// The entry whose trampoline holds `address`, and the offset into that trampoline.
    #[inline(always)]
    fn around(address: u64) -> Option<(&'static Self, u64)> {
        let offset = address.wrapping_sub(first_trampoline());
        Some((ALL.get((offset / TRAMPOLINE_BYTES) as usize)?, offset % TRAMPOLINE_BYTES))
    }

    /// The one whose trampoline has put this return address on a stack.
    #[inline(always)]
    pub fn at(address: u64) -> Option<&'static Self> {
        Self::around(address).filter(|(_, offset)| *offset == RETURN_OFFSET).map(|(it, _)| it)
    }

    pub fn address(&self) -> u64 {
        let number = (self.myself.load(Relaxed) - ALL.as_ptr() as u64) / size_of::<Self>() as u64;
        first_trampoline() + number * TRAMPOLINE_BYTES
    }

    pub fn original(&self) -> u64 {
        self.original.load(Relaxed)
    }

    /// Of a call whose return address is at `slot`.
    pub fn frame(&self, slot: u64) -> u64 {
        slot + self.lift.load(Relaxed)
    }

    /// A lift of 0 is left for the hooks.
    pub fn ends_a_chain(&self) -> bool {
        self.lift.load(Relaxed) == 1
    }
}

/// The return address that would be there without rexec.
#[inline(always)]
pub fn original_return_address(mut address: u64) -> u64 {
    while let Some(trampoline) = Return::at(address) {
        address = trampoline.original();
    }
    address
}

/// For an instruction of a trampoline: the call that it is part of, and what to add to the stack
/// pointer. After the return, the trampoline has `pushed` so many bytes.
pub fn origin_of(address: u64, pushed: i64) -> Option<(u64, i64)> {
    let (trampoline, offset) = Return::around(address)?;
    let call = original_return_address(trampoline.original()).checked_sub(1)?;
    Some((call, if offset > RETURN_OFFSET { pushed } else { 0 }))
}
