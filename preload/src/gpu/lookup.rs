//! Finding the function behind a gate, and putting gates into what the program looks up.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_void};
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use libc::RTLD_NEXT;

use super::library::{Library, find_loaded, path_of};
use super::{Gate, as_tool, cuda};
use crate::hook::{Caller, Real, next, real_dlsym};
use crate::{elf, unwind};

/// A function in a scope that only some objects see. Python loads its modules so, and two of
/// them may each bring a copy of one library.
struct Private {
    gate: &'static Gate,
    callers: Range<usize>,
    real: usize,
}

/// With the generation that they were found in.
static PRIVATE: Mutex<(u32, Vec<Private>)> = Mutex::new((0, Vec::new()));

pub fn is_own(address: usize) -> bool {
    unwind::own_code().contains(&(address as u64))
}

/// The function that a call from `caller` would have reached, or 0.
#[inline]
pub fn real(gate: &'static Gate, caller: usize) -> usize {
    match gate.global.load(Relaxed) {
        0 => remembered(gate, caller).unwrap_or_else(|| as_tool(|| search(gate, caller))),
        real => real,
    }
}

/// For when a library may have been unloaded.
pub fn forget() {
    let known = super::gates().filter(|gate| gate.global.load(Relaxed) != 0);
    known.for_each(|gate| gate.global.store(0, Relaxed));
}

fn remembered(gate: &Gate, caller: usize) -> Option<usize> {
    let private = PRIVATE.lock().ok().filter(|private| private.0 == unwind::generation())?;
    let is_it = |it: &&Private| std::ptr::eq(it.gate, gate) && it.callers.contains(&caller);
    private.1.iter().find(is_it).map(|it| it.real)
}

#[cold]
fn search(gate: &'static Gate, caller: usize) -> usize {
    let (generation, global) = (unwind::generation(), next(gate.name) as usize);
    if global != 0 {
        gate.global.store(global, Relaxed);
        return global;
    }
    // A tail call hides who the caller was.
    let anywhere = || {
        let defines = |it: &elf::Object| !it.is_this_library() && it.defines(gate.name.to_bytes());
        defined_from(Library::loaded(&find_loaded(defines)?)?, gate)
    };
    let (callers, own) = in_scope_of(caller, gate).unwrap_or((caller..caller + 1, None));
    let Some(real) = own.or_else(anywhere) else { return 0 };
    if let Ok(mut private) = PRIVATE.lock() {
        if std::mem::replace(&mut private.0, generation) != generation {
            private.1.clear();
        }
        if private.1.try_reserve(64).is_ok() {
            private.1.push(Private { gate, callers, real });
        }
    }
    real
}

fn defined_from(library: Library, gate: &Gate) -> Option<usize> {
    let found = library.address_of(gate.name).filter(|found| !is_own(*found));
    library.close();
    found
}

/// The code of the object that holds `caller`, and the function among its dependencies.
fn in_scope_of(caller: usize, gate: &Gate) -> Option<(Range<usize>, Option<usize>)> {
    let (code, path) = elf::with_objects(|objects| {
        objects.iter().find_map(|object| {
            Some((object.code().find(|code| code.contains(&caller))?, path_of(object).to_owned()))
        })
    })??;
    Some((code, Library::loaded(&path).and_then(|library| defined_from(library, gate))))
}

// Both functions look at who calls them, so any other use must reach them by a jump.
const _: () = {
    chooser_stub!("dlsym", choose_dlsym);
};
const _: () = {
    chooser_stub!("dlopen", choose_dlopen);
};

unsafe extern "C" fn choose_dlsym(scope: *mut c_void, name: *const c_char) -> usize {
    // SAFETY: the program passed a C string.
    let is_gate = || Gate::named(unsafe { CStr::from_ptr(name) }.to_bytes()).is_some();
    match scope != RTLD_NEXT && !name.is_null() && is_gate() {
        true => gated_dlsym as *const () as usize,
        false => real_dlsym() as usize,
    }
}

unsafe extern "C" fn gated_dlsym(caller: Caller, scope: *mut c_void, name: *const c_char) -> usize {
    // SAFETY: these are the program's arguments. A failure leaves its message for the program.
    let (look_in, gate) = unsafe {
        (|scope| real_dlsym()(scope, name) as usize, Gate::named(CStr::from_ptr(name).to_bytes()))
    };
    let (mut found, Some(gate)) = (look_in(scope), gate) else { return 0 };
    if is_own(found) {
        let private = || in_scope_of(caller.code() as usize, gate)?.1;
        let private = scope.is_null().then(|| as_tool(private)).flatten();
        found = match look_in(RTLD_NEXT) {
            0 => private.inspect(|_| _ = crate::hook::forget_failure(std::ptr::null_mut())),
            global => Some(global),
        }
        .unwrap_or(0);
    }
    if found != 0 && gate.is_on() { gate.door_to(found) } else { found }
}

static DLOPEN: Real = Real::new("dlopen\0");
look_up_early!(DLOPEN.resolve(next));

unsafe extern "C" fn choose_dlopen(path: *const c_char) -> usize {
    // SAFETY: the program passed null or a C string.
    if !path.is_null() && unsafe { CStr::from_ptr(path) } == cuda::DRIVER {
        cuda::note_driver_wanted();
    }
    DLOPEN.resolve(next)
}
