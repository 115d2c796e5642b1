//! The addresses of the live blocks that were sampled, so that a free can tell if it ends one.
//!
//! Any thread may free any block, so all share the table. A free nearly always only reads a byte.
//! What does not fit in its bucket goes to the next of a series of ever larger tables.
#![allow(unsafe_code)]

use std::ptr::null_mut;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicU64};

use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};

use crate::sys::hash_index;

type Bucket = [AtomicU64; 16];

const FIRST_BITS: u32 = 15;
/// Set for good in a size, once that bucket has been too small.
const OVERFLOWED: u8 = 0x80;

/// Of the first table's buckets.
static SIZES: [AtomicU8; 1 << FIRST_BITS] = [const { AtomicU8::new(0) }; _];
/// Pages that are never used cost nothing.
static FIRST: [Bucket; 1 << FIRST_BITS] = [const { [const { AtomicU64::new(0) }; _] }; _];
/// Each is four times as large as the one before, and is mapped when it is first needed.
static LATER: [AtomicPtr<Bucket>; 7] = [const { AtomicPtr::new(null_mut()) }; _];

pub fn may_hold(address: u64) -> bool {
    SIZES[hash_index(address, FIRST_BITS)].load(Relaxed) != 0
}

fn replace(bucket: &Bucket, old: u64, new: u64) -> bool {
    bucket.iter().any(|slot| {
        slot.load(Relaxed) == old && slot.compare_exchange(old, new, Relaxed, Relaxed).is_ok()
    })
}

/// The address's bucket in each of the later tables, which it `may_add`.
fn later_buckets(address: u64, may_add: bool) -> impl Iterator<Item = &'static Bucket> {
    (FIRST_BITS + 2..).step_by(2).zip(&LATER).map_while(move |(bits, table)| {
        let (bytes, access) = (size_of::<Bucket>() << bits, ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: a new mapping overlaps nothing, and zeroes are empty buckets. One that has been
        // published is never undone.
        unsafe {
            if may_add && table.load(Acquire).is_null() {
                let flags = MapFlags::PRIVATE | MapFlags::NORESERVE;
                let new = mmap_anonymous(null_mut(), bytes, access, flags).ok()?;
                if table.compare_exchange(null_mut(), new.cast(), AcqRel, Acquire).is_err() {
                    let _ = munmap(new, bytes);
                }
            }
            let buckets = Some(table.load(Acquire)).filter(|it| !it.is_null())?;
            Some(&*buckets.add(hash_index(address, bits)))
        }
    })
}

/// False if memory is short.
pub fn insert(address: u64) -> bool {
    let bucket = hash_index(address, FIRST_BITS);
    if replace(&FIRST[bucket], 0, address) {
        SIZES[bucket].fetch_add(1, Relaxed);
        return true;
    }
    SIZES[bucket].fetch_or(OVERFLOWED, Relaxed);
    later_buckets(address, true).any(|it| replace(it, 0, address))
}

pub fn remove(address: u64) -> bool {
    let bucket = hash_index(address, FIRST_BITS);
    if replace(&FIRST[bucket], address, 0) {
        SIZES[bucket].fetch_sub(1, Relaxed);
        return true;
    }
    SIZES[bucket].load(Relaxed) & OVERFLOWED != 0
        && later_buckets(address, false).any(|it| replace(it, address, 0))
}
