//! Finding the real function that a caller of an interposer would have reached.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::interposer::{Binding, Interposer, Invocation, bypassing};
use super::library::{Library, find_loaded, next};
use super::trampolines::TRAMPOLINE_COUNT;
use crate::sys::{elf, is_in_rexec, link_map};

/// A function in a scope that only some objects see. Python loads its modules so, and two of
/// them may each bring a copy of one library.
struct Private {
    interposer: &'static Interposer,
    callers: Range<usize>,
    real: usize,
}

/// The private functions found so far, and the [`link_map::generation`] for which they hold.
static PRIVATE: Mutex<(u32, Vec<Private>)> = Mutex::new((0, Vec::new()));

/// A cache in front of [`PRIVATE`], which spares threads its lock. An entry is a caller's address
/// and the number of a trampoline to its function.
static RECENT: [AtomicUsize; 4096] = [const { AtomicUsize::new(0) }; _];

macro_rules! by_name {
    ([$first:ident $($register:ident)*]) => {
        hook_fn!(pub fn by_name(caller, target, $first: usize $(, $register: usize)*) -> usize {
            // SAFETY: the stub was given a static interposer.
            let interposer = unsafe { target.get::<Interposer>() };
            let binder = interposer.family.binder.as_ref();
            let client = binder.map_or(caller.code() as usize, |it| (it.client)(interposer, caller, $first));
            match real(interposer, client) {
                // There is no real function, so only a weak reference leads here. To all of these
                // libraries, -1 is an error code.
                0 => usize::MAX,
                // SAFETY: that is the function which the program has called.
                real => unsafe { Invocation::make(interposer, real, caller, [$first $(, $register)*]) },
            }
        });
    };
}

with_argument_registers!(by_name!());

/// The function that a call from `caller` would have reached, or 0.
#[inline]
fn real(interposer: &'static Interposer, caller: usize) -> usize {
    match interposer.global.load(Relaxed) {
        0 => private(interposer, caller),
        real => real,
    }
}

fn private(interposer: &'static Interposer, caller: usize) -> usize {
    let recent = &RECENT[interposer.hash_with(caller) % RECENT.len()];
    let known = Some(recent.load(Acquire)).filter(|known| known / TRAMPOLINE_COUNT == caller);
    if let Some(real) = known.and_then(|it| interposer.behind_trampoline(it % TRAMPOLINE_COUNT)) {
        return real;
    }
    let search = || bypassing(|| search(interposer, caller));
    let real = remembered(interposer, caller).unwrap_or_else(search);
    if let Some(number) = interposer.trampoline_number(real) {
        recent.store(caller.wrapping_mul(TRAMPOLINE_COUNT) + number, Release);
    }
    real
}

/// For when a library may have been unloaded.
pub fn forget(interposers: impl Iterator<Item = &'static Interposer>) {
    let all = interposers.map(|interposer| &interposer.global).chain(&RECENT);
    all.filter(|known| known.load(Relaxed) != 0).for_each(|known| known.store(0, Relaxed));
}

fn remembered(interposer: &Interposer, caller: usize) -> Option<usize> {
    // A forked child may have it locked for good.
    let private = PRIVATE.try_lock().ok().filter(|private| private.0 == link_map::generation())?;
    let is_it =
        |it: &&Private| std::ptr::eq(it.interposer, interposer) && it.callers.contains(&caller);
    private.1.iter().find(is_it).map(|it| it.real)
}

#[cold]
fn search(interposer: &'static Interposer, caller: usize) -> usize {
    let generation = link_map::generation();
    let binder = interposer.family.binder.as_ref();
    let bound = binder.and_then(|it| (it.bound_to)(interposer.name, caller));
    let Some((callers, real)) = bound.or_else(|| by_dlsym(interposer, caller)) else { return 0 };
    binder.inspect(|it| (it.note_found)(real));
    if let Ok(mut private) = PRIVATE.try_lock() {
        if std::mem::replace(&mut private.0, generation) != generation {
            private.1.clear();
        }
        if private.1.try_reserve(64).is_ok() {
            private.1.push(Private { interposer, callers, real });
        }
    }
    real
}

fn by_dlsym(interposer: &Interposer, caller: usize) -> Option<Binding> {
    let name = interposer.name;
    let (callers, own) = in_scope_of(caller, name).unwrap_or((caller..caller + 1, None));
    let global = Some(next(name)).filter(|global| *global != 0);
    if interposer.family.binder.is_none() {
        interposer.global.store(global.unwrap_or(0), Relaxed);
    }
    // A tail call hides who the caller was, so any definition is the last resort.
    let anywhere = || {
        let defines = |it: &elf::Object| !it.is_this_library() && it.defines(name.to_bytes());
        defined_from(&find_loaded(defines)?, name)
    };
    Some((callers, global.or(own).or_else(anywhere)?))
}

/// The function in the loaded object at `path`, or among its dependencies.
fn defined_from(path: &std::path::Path, name: &CStr) -> Option<usize> {
    Some(Library::loaded(path)?.look_up_once(name)).filter(|it| *it != 0 && !is_in_rexec(*it))
}

/// The code of the object that holds `caller`, and the function among its dependencies.
pub fn in_scope_of(caller: usize, name: &CStr) -> Option<(Range<usize>, Option<usize>)> {
    let (code, path) = elf::find_map(|object| {
        Some((object.code().find(|code| code.contains(&caller))?, object.path().to_owned()))
    })?;
    Some((code, defined_from(&path, name)))
}
