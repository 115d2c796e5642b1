//! The times of heap records, which put one thread's free before another's use of the address.
//!
//! A clock read that is fit for that costs more than the rest of a record. So a thread that is the
//! only one to use the heap repeats its last time. Any other reads the clock and then ends that
//! claim, before it frees its block or hands it on. A time that is repeated is therefore later than
//! every record of another thread's that could be a cause.

use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use rexec_record::clock::{Clock, monotonic_ns};

/// Where threads do share the heap, each claim moves a cache line back and forth.
const RECORDS_PER_CLAIM: u32 = 4096;
const RECORDS_PER_TIME: u32 = 32;
/// A CPU may read its clock after a load that follows. So a thread that has just missed a new
/// claim may still take a time for this long.
const SETTLING_NS: u64 = 1000;

#[repr(align(128))]
struct Claimant(AtomicUsize);

/// The address of its [`Order`], or 0.
static ALONE: Claimant = Claimant(AtomicUsize::new(0));

pub struct Order {
    records: Cell<u32>,
    time: Cell<u64>,
}

impl Order {
    #[inline(always)]
    pub fn stamp(&self, clock: Clock, may_repeat: bool) -> u64 {
        let (me, records) = (std::ptr::from_ref(self) as usize, self.records.get().wrapping_add(1));
        self.records.set(records);
        if may_repeat && !records.is_multiple_of(RECORDS_PER_TIME) && ALONE.0.load(Relaxed) == me {
            return self.time.get();
        }
        if records.is_multiple_of(RECORDS_PER_CLAIM) && ALONE.0.swap(me, SeqCst) != me {
            let settled = monotonic_ns() + SETTLING_NS;
            while monotonic_ns() < settled {}
        }
        self.time.set(clock.now_in_order());
        if ![0, me].contains(&ALONE.0.load(Relaxed)) {
            ALONE.0.store(0, Relaxed);
        }
        self.time.get()
    }
}
