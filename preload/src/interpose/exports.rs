//! Hiding this library's exports for which there is no real function.
//!
//! An old glibc would otherwise look like a new one. And in a C program, a C++ plug-in would get
//! this library's `new` in place of its own.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::sync::Mutex;

use crate::sys::{Object, elf};

static MISSING: Mutex<Vec<&[u8]>> = Mutex::new(Vec::new());

pub fn note_missing(name: &'static CStr) {
    if let Ok(mut missing) = MISSING.lock()
        && missing.try_reserve(128).is_ok()
    {
        missing.push(name.to_bytes());
    }
}

/// Hides what the early look-ups did not find. An interposer's library may yet be loaded, so its
/// name stays exported; only weak references to it are unbound, and the `dlsym` hook omits it.
pub fn hide_missing(is_interposer: impl Fn(&[u8]) -> bool) {
    let missing = MISSING.lock().map(|mut it| std::mem::take(&mut *it)).unwrap_or_default();
    elf::with_objects(|objects| {
        let Some((ours, others)) = elf::ours_and_others(objects) else { return };
        let is_absent = |name: &[u8]| !others.clone().any(|object| object.defines(name));
        unbind_weak_references(objects, |it| {
            missing.contains(&it) || (is_interposer(it) && is_absent(it))
        });
        hide_symbols(ours, missing.iter());
    });
}

/// Sets weak references to these names to null, as they would have been without this library.
pub fn unbind_weak_references(objects: &[Object], is_missing: impl Fn(&[u8]) -> bool) {
    let Some((ours, others)) = elf::ours_and_others(objects) else { return };
    for object in others {
        let bound = object.weak_references().filter(|it| ours.has_code_at(it.value));
        let slots = bound.filter(|it| is_missing(it.name)).map(|it| (it.slot, 0));
        // SAFETY: code that takes a weak symbol's address expects null.
        unsafe { object.overwrite(slots.collect()) };
    }
}

/// Zeroes these entries of the object's `.dynsym`, so that later look-ups do not find them.
pub fn hide_symbols(object: &Object, names: impl Iterator<Item = impl AsRef<[u8]>>) {
    let mut values = Vec::with_capacity(1024);
    values.extend(names.filter_map(|name| Some((object.definition(name.as_ref())?, 0))));
    // SAFETY: the loader passes over a symbol whose value is 0.
    unsafe { object.overwrite(values) };
}
