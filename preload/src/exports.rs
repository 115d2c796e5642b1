//! Taking back the exports for which there is no real function.
//!
//! An old glibc would otherwise look like a new one. And in a C program, a C++ plug-in would get
//! this library's `new` in place of its own.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::sync::Mutex;

use crate::elf::{self, Object};
use crate::gate::Gate;

static MISSING: Mutex<Vec<&[u8]>> = Mutex::new(Vec::new());

pub fn note_missing(name: &'static CStr) {
    if let Ok(mut missing) = MISSING.lock()
        && missing.try_reserve(128).is_ok()
    {
        missing.push(name.to_bytes());
    }
}

pub fn withdraw_missing() {
    let Ok(missing) = MISSING.lock().map(|mut missing| std::mem::take(&mut *missing)) else {
        return;
    };
    elf::with_objects(|objects| {
        let ours = objects.iter().find(|object| object.is_this_library())?;
        // A GPU or OpenMP library may yet be loaded, so its names stay. `dlsym` knows better than to give them.
        let is_absent_gate = |name: &[u8]| {
            let mut others = objects.iter().filter(|object| !object.is_this_library());
            Gate::named(name).is_some() && !others.any(|object| object.defines(name))
        };
        unbind_weak_references(objects, ours, |it| missing.contains(&it) || is_absent_gate(it));
        withdraw(ours, missing.iter().filter_map(|name| ours.definition(name)).collect());
        Some(())
    });
}

/// They become what they would have been without this library.
pub fn unbind_weak_references(
    objects: &[Object],
    ours: &Object,
    is_missing: impl Fn(&[u8]) -> bool,
) {
    for object in objects.iter().filter(|object| !std::ptr::eq(*object, ours)) {
        let misled = object
            .weak_references()
            .filter(|&(name, _, address)| ours.has_code_at(address) && is_missing(name));
        // SAFETY: code that takes a weak symbol's address expects null.
        unsafe { object.clear(misled.map(|(_, slot, _)| slot).collect()) };
    }
}

/// Later look-ups will not find these, which come from [`Object::definition`].
pub fn withdraw(ours: &Object, definitions: Vec<usize>) {
    // SAFETY: the loader passes over a symbol whose value is 0.
    unsafe { ours.clear(definitions) };
}
