//! The usual ways from a frame to its caller's, each packed into 31 bits, and their cache.
//!
//! | Bits | Field |
//! |---|---|
//! | 0..2 | [`Base`], or 0 for the outermost frame |
//! | 2..7, 7..12 | How many words below the frame's top its two frame registers are saved, or 0 |
//! | 12..31 | The base's offset, in words |
//!
//! The top is DWARF's canonical frame address. The return address is right below it.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::readable::Memory;
use crate::arch::Registers;

const RULE_BITS: u32 = 31;
const INDEX_BITS: u32 = 14;

/// Each is a rule under the high bits of its address. Being one word, none can be read torn.
static CACHE: [AtomicU64; 1 << INDEX_BITS] = [const { AtomicU64::new(0) }; _];

#[derive(Clone, Copy)]
pub enum Base {
    AboveStack = 1,
    AboveFrame = 2,
    /// The top is saved below the frame pointer, which points to the caller's: gcc's way to
    /// realign a frame of varying size.
    SavedBelowFrame = 3,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Rule(u32);

impl Rule {
    pub const OUTERMOST: Self = Self(0);
    /// For code that has no unwind table, as a JIT's.
    pub const FRAME_POINTER: Self = Self(Base::AboveFrame as u32 | 2 << 2 | 2 << 12);

    /// The offsets are in bytes. `None` if they do not fit.
    pub fn new(base: Base, offset: i64, saved: [i64; 2]) -> Option<Self> {
        let words = |bytes: i64, bits: u32| {
            u32::try_from(bytes / 8).ok().filter(|words| bytes % 8 == 0 && words >> bits == 0)
        };
        let [frame, second] = saved.map(|offset| words(offset, 5));
        Some(Self(base as u32 | frame? << 2 | second? << 7 | words(offset, 19)? << 12))
    }

    #[inline(always)]
    fn slot(address: u64) -> &'static AtomicU64 {
        &CACHE[(address ^ address >> INDEX_BITS) as usize % CACHE.len()]
    }

    #[inline(always)]
    pub fn cached(address: u64) -> Option<Self> {
        let entry = Self::slot(address).load(Relaxed);
        (entry >> RULE_BITS == address >> INDEX_BITS && entry != 0)
            .then_some(Self(entry as u32 & !(1 << RULE_BITS)))
    }

    pub fn cache(self, address: u64) -> Self {
        if address >> (64 - RULE_BITS + INDEX_BITS) == 0 {
            let entry = address >> INDEX_BITS << RULE_BITS | u64::from(self.0);
            Self::slot(address).store(entry, Relaxed);
        }
        self
    }

    #[inline(always)]
    pub fn needs_frame_pointer(self) -> bool {
        self.0 & 3 != Base::AboveStack as u32
    }

    #[inline(always)]
    pub fn reads_its_top(self) -> bool {
        self.0 & 3 == Base::SavedBelowFrame as u32
    }

    /// Returns the address below the top at which the frame pointer was saved, or 0.
    #[inline(always)]
    pub fn apply(self, Registers(registers): &mut Registers, memory: &mut Memory) -> Option<u64> {
        let field = |shift: u32, bits: u32| u64::from(self.0 >> shift & ((1 << bits) - 1)) * 8;
        let (stack, frame) = (registers[Registers::STACK], registers[Registers::FRAME]);
        let top = match self.0 & 3 {
            1 => stack.wrapping_add(field(12, 19)),
            2 => frame.wrapping_add(field(12, 19)),
            _ => {
                registers[Registers::FRAME] = memory.word(frame)?;
                memory.word(frame.wrapping_sub(field(12, 19)))?
            }
        };
        (top > stack).then_some(())?;
        registers[Registers::INSTRUCTION] = memory.word(top.wrapping_sub(8))?;
        registers[Registers::STACK] = top;
        for (register, below) in
            [(Registers::FRAME, field(2, 5)), (Registers::SECOND_FRAME, field(7, 5))]
        {
            if below != 0 {
                registers[register] = memory.word(top.wrapping_sub(below))?;
            }
        }
        Some(if field(2, 5) == 0 { 0 } else { top - field(2, 5) })
    }
}

pub fn forget() {
    // Writing to all would make every page of the cache resident.
    CACHE.iter().filter(|entry| entry.load(Relaxed) != 0).for_each(|entry| entry.store(0, Relaxed));
}
