//! The addresses of the live blocks that were sampled, so that a free can tell if it ends one.
//!
//! Any thread may free any block, so all share the table. A free nearly always only reads a byte.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64};

const BUCKET_BITS: u32 = 15;

static SIZES: [AtomicU8; 1 << BUCKET_BITS] = [const { AtomicU8::new(0) }; _];
/// Pages that are never used cost nothing.
static BUCKETS: [[AtomicU64; 16]; 1 << BUCKET_BITS] =
    [const { [const { AtomicU64::new(0) }; _] }; _];

#[inline(always)]
fn bucket_of(address: u64) -> usize {
    (address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - BUCKET_BITS)) as usize
}

#[inline(always)]
pub fn may_hold(address: u64) -> bool {
    SIZES[bucket_of(address)].load(Relaxed) != 0
}

fn replace(bucket: usize, old: u64, new: u64) -> bool {
    BUCKETS[bucket].iter().any(|slot| {
        slot.load(Relaxed) == old && slot.compare_exchange(old, new, Relaxed, Relaxed).is_ok()
    })
}

/// False if there is no room, which starts at about 200,000 blocks.
pub fn insert(address: u64) -> bool {
    let bucket = bucket_of(address);
    replace(bucket, 0, address).then(|| SIZES[bucket].fetch_add(1, Relaxed)).is_some()
}

pub fn remove(address: u64) -> bool {
    let bucket = bucket_of(address);
    replace(bucket, address, 0).then(|| SIZES[bucket].fetch_sub(1, Relaxed)).is_some()
}
