//! What a program says about itself: regions, counters and metadata.
#![allow(unsafe_code)]

mod others;

use std::ffi::c_int;

use rexec_record::live::{NameKey, Record};
use rexec_record::sources::Source;

use crate::recorder::{MAX_NAME, ThreadState, name, process, thread, write_text};

fn annotate(text: &[u8], record: impl FnOnce(&ThreadState, &[u8]) -> Record) {
    if let Some(thread) = thread::current().filter(|_| process::is_on(Source::Regions)) {
        // Fortran pads with spaces.
        let text = Some(text.trim_ascii()).filter(|text| !text.is_empty()).unwrap_or(b"[no name]");
        thread.write_stamped(record(thread, text));
    }
}

/// For a record that only needs its name's key.
fn annotate_named(text: &[u8], record: impl FnOnce(NameKey) -> Record) {
    annotate(text, |thread, text| record(name(thread, text, true)));
}

fn begin(text: &[u8]) {
    annotate_named(text, |name| Record::RegionBegin { name, is_hidden: process::is_paused() });
}

fn end(text: &[u8]) {
    annotate_named(text, |name| Record::RegionEnd { name, is_forked: process::is_forked() });
}

fn count(text: &[u8], value: f64) {
    if value.is_finite() && !process::is_paused() {
        annotate_named(text, |name| Record::Count { name, bits: value.to_bits() });
    }
}

fn describe(key: &[u8], value: &[u8]) {
    annotate(key, |thread, key| {
        let key = &key[..key.len().min(MAX_NAME / 4)];
        write_text(thread, key);
        write_text(thread, until_nul(value.trim_ascii()));
        Record::Metadata { key_bytes: key.len() as u32 }
    });
}

fn set_paused(paused: bool) {
    if thread::current().is_some() && process::is_on(Source::Regions) {
        thread::set_paused(paused);
    }
}

fn until_nul(text: &[u8]) -> &[u8] {
    text.split(|byte| *byte == 0).next().unwrap_or_default()
}

/// # Safety
/// `text` is null or has this many bytes.
unsafe fn counted<'a>(text: *const u8, length: usize) -> &'a [u8] {
    if text.is_null() {
        return &[];
    }
    // SAFETY: as the caller promises.
    until_nul(unsafe { std::slice::from_raw_parts(text, length) })
}

/// What `api/` and `python/` look up. Programs have the numbers built in, so those never change.
#[unsafe(no_mangle)]
unsafe extern "C" fn rexec_annotate_v1(
    action: c_int,
    name: *const u8,
    name_bytes: usize,
    text: *const u8,
    text_bytes: usize,
    number: f64,
) {
    // SAFETY: each text comes with its length.
    let (name, text) = unsafe { (counted(name, name_bytes), counted(text, text_bytes)) };
    match action {
        1 => begin(name),
        2 => end(name),
        3 => count(name, number),
        4 => describe(name, text),
        5 => set_paused(true),
        6 => set_paused(false),
        _ => {}
    }
}
