//! Telling the collector the names of kernels, ranges and counters.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use rexec_record::live::{NameKey, Record};

use crate::lane::Lane;

/// The collector keeps no more of a name.
pub const MAX_NAME: usize = 4096;

pub fn spell(lane: &Lane, text: &[u8]) {
    Record::spell(&text[..text.len().min(MAX_NAME)], false).for_each(|it| lane.write_now(it));
}

/// Tells the collector the name, unless that has been done lately.
pub fn name(lane: &Lane, text: &[u8], is_range: bool) -> NameKey {
    static TOLD: [AtomicU64; 4096] = [const { AtomicU64::new(0) }; _];
    let key = NameKey::of(text);
    let told = &TOLD[key.0 as usize % TOLD.len()];
    if told.load(Acquire) != key.0 {
        spell(lane, text);
        lane.write_now(Record::Name { key, is_range });
        told.store(key.0, Release);
    }
    key
}
