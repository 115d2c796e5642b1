//! Sending the collector the file that each descriptor stands for.

use std::ffi::c_int;
use std::io::Write;
use std::ops::RangeInclusive;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rexec_record::live::Record;

use crate::recorder::{Span, process, thread};

/// A higher descriptor is looked up at each use.
const MAX_DESCRIPTORS: usize = 1 << 14;

/// A bit for each descriptor of this process whose name the collector knows.
static NAMED: [AtomicU64; MAX_DESCRIPTORS / 64] = [const { AtomicU64::new(0) }; _];

pub fn forget_all() {
    NAMED.iter().filter(|word| word.load(Relaxed) != 0).for_each(|word| word.store(0, Relaxed));
}

fn bit_of(descriptor: c_int) -> Option<(&'static AtomicU64, u64)> {
    let index = usize::try_from(descriptor).ok()?;
    Some((NAMED.get(index / 64)?, 1 << (index % 64)))
}

fn is_named(descriptor: c_int) -> bool {
    bit_of(descriptor).is_some_and(|(word, bit)| word.load(Relaxed) & bit != 0)
}

/// A `vfork` child shares this memory, but has descriptors of its own.
fn is_own_process() -> bool {
    process::attached().is_some()
}

fn set_named(descriptor: c_int) {
    bit_of(descriptor).map(|(word, bit)| word.fetch_or(bit, Relaxed));
}

pub fn name(span: &Span, descriptor: c_int, path: &[u8]) {
    if !is_own_process() {
        return;
    }
    Record::spell(path, false).for_each(|record| span.note_record(record));
    span.note(record!(Named { descriptor }));
    set_named(descriptor);
}

/// Names a descriptor that no hook saw opened: an inherited one, a pipe, a socket.
pub fn name_from_proc(span: &Span, descriptor: c_int) {
    if is_named(descriptor) {
        return;
    }
    let (mut link, mut target) = ([0; 40], [0; 512]);
    let _ = write!(&mut link[..], "/proc/thread-self/fd/{descriptor}");
    let link = std::ffi::CStr::from_bytes_until_nul(&link).unwrap_or_default();
    let length = rustix::fs::readlinkat_raw(rustix::fs::CWD, link, &mut target).unwrap_or(0);
    // Each pipe and socket has a number of its own, which would tell nothing.
    let kind = target[..length].strip_suffix(b"]").filter(|_| target[0] != b'/');
    let kind = kind.and_then(|kind| kind.split(|byte| *byte == b':').next());
    name(span, descriptor, kind.unwrap_or(&target[..length]));
    if length == 0 {
        forget(descriptor..=descriptor);
    }
}

pub fn forget(descriptors: RangeInclusive<c_int>) {
    if is_own_process() {
        for (word, bit) in descriptors.map_while(bit_of) {
            word.fetch_and(!bit, Relaxed);
        }
    }
}

pub fn duplicate(descriptor: c_int, from: c_int) {
    match thread::existing() {
        Some(thread) if descriptor >= 0 && is_named(from) && is_own_process() => {
            thread.write_now(Record::Duplicated { descriptor, from });
            set_named(descriptor);
        }
        _ => forget(descriptor..=descriptor),
    }
}
