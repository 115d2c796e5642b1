//! The usual ways from a frame to its caller's, each packed into 31 bits, and their cache.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::sys::INSTRUCTION_BITS;

const RULE_BITS: u32 = 31;
const INDEX_BITS: u32 = 14;

/// Each is a rule under the high bits of its address. Being one word, none can be read torn.
static CACHE: [AtomicU64; 1 << INDEX_BITS] = [const { AtomicU64::new(0) }; _];

/// [`super::arch`] gives the bits their meaning.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Rule(pub(super) u32);

impl Rule {
    pub const OUTERMOST: Self = Self(0);

    fn slot(address: u64) -> &'static AtomicU64 {
        &CACHE[(address ^ address >> INDEX_BITS) as usize % CACHE.len()]
    }

    #[inline(always)]
    pub fn cached(address: u64) -> Option<Self> {
        let address = address >> INSTRUCTION_BITS;
        let entry = Self::slot(address).load(Relaxed);
        (entry >> RULE_BITS == address >> INDEX_BITS && entry != 0)
            .then_some(Self(entry as u32 & !(1 << RULE_BITS)))
    }

    pub fn cache(self, address: u64) -> Self {
        let address = address >> INSTRUCTION_BITS;
        if address >> (64 - RULE_BITS + INDEX_BITS) == 0 {
            let entry = address >> INDEX_BITS << RULE_BITS | u64::from(self.0);
            Self::slot(address).store(entry, Relaxed);
        }
        self
    }
}

/// For when a library may have been unloaded.
pub fn forget_rules() {
    // Writing to all would make every page of the cache resident.
    CACHE.iter().filter(|entry| entry.load(Relaxed) != 0).for_each(|entry| entry.store(0, Relaxed));
}
