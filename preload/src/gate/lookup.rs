//! Finding the function behind a gate, and putting gates into what the program looks up.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use libc::RTLD_NEXT;

use super::doors::DOOR_COUNT;
use super::library::{Library, find_loaded, path_of};
use super::{Gate, as_tool, rebinding};
use crate::hook::{Caller, Real, next, real_dlsym};
use crate::{elf, functions, gpu, mpi, openmp, python, unwind};

/// A function in a scope that only some objects see. Python loads its modules so, and two of
/// them may each bring a copy of one library.
struct Private {
    gate: &'static Gate,
    callers: Range<usize>,
    real: usize,
}

/// With the generation that they were found in.
static PRIVATE: Mutex<(u32, Vec<Private>)> = Mutex::new((0, Vec::new()));

/// Callers of those, each with the number of a door to its function. They spare threads the lock.
static RECENT: [AtomicUsize; 4096] = [const { AtomicUsize::new(0) }; _];

pub fn is_own(address: usize) -> bool {
    unwind::own_code().contains(&(address as u64))
}

/// The function that a call from `caller` would have reached, or 0.
#[inline]
pub fn real(gate: &'static Gate, caller: usize) -> usize {
    match gate.global.load(Relaxed) {
        0 => private(gate, caller),
        real => real,
    }
}

fn private(gate: &'static Gate, caller: usize) -> usize {
    let recent = &RECENT[gate.hash_with(caller) % RECENT.len()];
    let known = Some(recent.load(Acquire)).filter(|known| known / DOOR_COUNT == caller);
    known.and_then(|known| gate.behind_door(known % DOOR_COUNT)).unwrap_or_else(|| {
        let real = remembered(gate, caller).unwrap_or_else(|| as_tool(|| search(gate, caller)));
        if let Some(door) = (real != 0).then(|| gate.door_number(real)).flatten() {
            recent.store(caller.wrapping_mul(DOOR_COUNT) + door, Release);
        }
        real
    })
}

/// For when a library may have been unloaded.
pub fn forget() {
    let all = super::all().map(|gate| &gate.global).chain(&RECENT);
    all.filter(|known| known.load(Relaxed) != 0).for_each(|known| known.store(0, Relaxed));
}

fn remembered(gate: &Gate, caller: usize) -> Option<usize> {
    // A forked child may have it locked for good.
    let private = PRIVATE.try_lock().ok().filter(|private| private.0 == unwind::generation())?;
    let is_it = |it: &&Private| std::ptr::eq(it.gate, gate) && it.callers.contains(&caller);
    private.1.iter().find(is_it).map(|it| it.real)
}

#[cold]
fn search(gate: &'static Gate, caller: usize) -> usize {
    let generation = unwind::generation();
    let bound = gate.is_openmp().then(|| openmp::bound_to(gate.name, caller)).flatten();
    let Some((callers, real)) = bound.or_else(|| in_any_scope(gate, caller)) else { return 0 };
    if gate.is_openmp() {
        openmp::note_runtime(real);
    }
    if let Ok(mut private) = PRIVATE.try_lock() {
        if std::mem::replace(&mut private.0, generation) != generation {
            private.1.clear();
        }
        if private.1.try_reserve(64).is_ok() {
            private.1.push(Private { gate, callers, real });
        }
    }
    real
}

/// The function, after the code that is known to share it with `caller`.
fn in_any_scope(gate: &Gate, caller: usize) -> Option<(Range<usize>, usize)> {
    let (callers, own) = in_scope_of(caller, gate).unwrap_or((caller..caller + 1, None));
    let global = Some(next(gate.name) as usize).filter(|global| *global != 0);
    if !gate.is_openmp() {
        gate.global.store(global.unwrap_or(0), Relaxed);
    }
    // A tail call hides who the caller was.
    let anywhere = || {
        let defines = |it: &elf::Object| !it.is_this_library() && it.defines(gate.name.to_bytes());
        defined_from(Library::loaded(&find_loaded(defines)?)?, gate)
    };
    Some((callers, global.or(own).or_else(anywhere)?))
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

// These functions look at who calls them, so any other use must reach them by a jump.
const _: () = {
    chooser_stub!("dlsym", choose_dlsym);
};
const _: () = {
    chooser_stub!("dlopen", choose_dlopen);
};
const _: () = {
    static REAL: Real = Real::new("dlmopen\0");
    look_up_early!(REAL.resolve(next));
    chooser_stub!("dlmopen", choose);

    extern "C" fn choose(_: usize, _: usize, _: usize, back: &mut u64) -> usize {
        functions::restore_return_address(back);
        rebinding::note_namespace();
        REAL.resolve(next)
    }
};

unsafe extern "C" fn choose_dlsym(
    scope: *mut c_void,
    name: *const c_char,
    _: usize,
    back: &mut u64,
) -> usize {
    functions::restore_return_address(back);
    rebinding::catch_up(scope);
    // SAFETY: the program passed a C string.
    let read = || unsafe { CStr::from_ptr(name) }.to_bytes();
    match (scope != RTLD_NEXT && !name.is_null()).then(read) {
        Some(name) if Gate::named(name).is_some() => gated_dlsym as *const () as usize,
        Some(name) if !scope.is_null() && mpi::library::is_function(name) => {
            mpi_dlsym as *const () as usize
        }
        _ => real_dlsym() as usize,
    }
}

unsafe extern "C" fn mpi_dlsym(scope: *mut c_void, name: *const c_char) -> usize {
    // SAFETY: these are the program's arguments. A failure leaves its message for the program.
    let (found, name) = unsafe { (real_dlsym()(scope, name) as usize, CStr::from_ptr(name)) };
    (found != 0).then(|| mpi::library::wrapper_of(name, found)).flatten().unwrap_or(found)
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

unsafe extern "C" fn choose_dlopen(
    path: *const c_char,
    flags: c_int,
    _: usize,
    back: &mut u64,
) -> usize {
    functions::restore_return_address(back);
    if flags & libc::RTLD_DEEPBIND != 0 {
        rebinding::note_deep_binding();
    }
    // SAFETY: the program passed null or a C string.
    let path = unsafe { path.as_ref().map(|path| CStr::from_ptr(path)) }.unwrap_or_default();
    if path == gpu::DRIVER {
        gpu::note_driver_wanted();
    }
    python::note_library(path.to_bytes());
    DLOPEN.resolve(next)
}
