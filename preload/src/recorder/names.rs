//! Sending the collector the names of kernels, ranges and counters.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use rexec_record::live::{NameKey, Record};

use super::state::ThreadState;

/// The collector keeps no more of a name.
pub const MAX_NAME: usize = 4096;

pub fn write_text(thread: &ThreadState, text: &[u8]) {
    Record::spell(&text[..text.len().min(MAX_NAME)], false).for_each(|it| thread.write_now(it));
}

/// Returns the name's key, and sends the name unless that has been done lately.
pub fn name(thread: &ThreadState, text: &[u8], is_range: bool) -> NameKey {
    static SENT: [AtomicU64; 4096] = [const { AtomicU64::new(0) }; _];
    let key = NameKey::of(text);
    let sent = &SENT[key.0 as usize % SENT.len()];
    if sent.load(Acquire) != key.0 {
        write_text(thread, text);
        thread.write_now(Record::Name { key, is_range });
        sent.store(key.0, Release);
    }
    key
}
