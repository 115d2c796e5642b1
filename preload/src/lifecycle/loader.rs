//! The hooks on `dlopen`, `dlmopen`, `dlsym` and `dlclose`.
//!
//! The first three look at who calls them, so a use that rexec leaves alone reaches them by a jump.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};

use libc::RTLD_NEXT;
use rexec_record::live::{Record, may_vanish};

use super::{SOURCES, interposer_named, interposer_tables};
use crate::interpose::{Real, bypassing, forget_failure, lookup, next, real_dlsym, rebinding};
use crate::recorder::{process, thread, write_text};
use crate::sources::{functions, heap, mpi};
use crate::sys::{is_in_rexec, keeping_errno, link_map};
use crate::unwind;

type Scope = *mut c_void;
type Text = *const c_char;

static DLOPEN: Real = Real::new("dlopen\0");
static DLMOPEN: Real = Real::new("dlmopen\0");
look_up_early!([&DLOPEN, &DLMOPEN].map(|real| real.resolve(next)));

const _: () = {
    chooser_stub!("dlopen", choose);

    unsafe extern "C" fn choose(path: Text, flags: c_int, _: usize, back: &mut u64) -> usize {
        functions::restore_return_address(back);
        if flags & libc::RTLD_DEEPBIND != 0 {
            rebinding::note_deep_binding();
        }
        // SAFETY: the program passed null or a C string.
        let path = if path.is_null() { c"" } else { unsafe { CStr::from_ptr(path) } };
        SOURCES.iter().for_each(|source| source.before_dlopen(path));
        announce(path.to_bytes());
        DLOPEN.resolve(next)
    }
};

/// Has the collector open a library that the program may delete as soon as it is loaded.
fn announce(path: &[u8]) {
    if let Some(thread) = thread::existing().filter(|_| path.contains(&b'/') && may_vanish(path)) {
        write_text(thread, path);
        thread.write_now(Record::Loading {});
        keeping_errno(|| thread.drain());
    }
}

const _: () = {
    chooser_stub!("dlmopen", choose);

    extern "C" fn choose(_: usize, _: usize, _: usize, back: &mut u64) -> usize {
        functions::restore_return_address(back);
        rebinding::note_namespace();
        DLMOPEN.resolve(next)
    }
};

chooser_stub!("dlsym", choose_dlsym);

unsafe extern "C" fn choose_dlsym(scope: Scope, name: Text, _: usize, back: &mut u64) -> usize {
    functions::restore_return_address(back);
    if process::config().is_some() {
        // SAFETY: the program is about to use the handle.
        unsafe { rebinding::catch_up(scope, heap::hook_in_namespace) };
    }
    // SAFETY: the program passed a C string.
    let read = || unsafe { CStr::from_ptr(name) }.to_bytes();
    match (scope != RTLD_NEXT && !name.is_null()).then(read) {
        Some(name) if interposer_named(name).is_some() => interposing_dlsym as *const () as usize,
        Some(name) if !scope.is_null() && mpi::library::is_function(name) => {
            mpi_dlsym as *const () as usize
        }
        _ => real_dlsym() as usize,
    }
}

unsafe extern "C" fn mpi_dlsym(scope: Scope, name: Text) -> usize {
    // SAFETY: these are the program's arguments. A failure leaves its message for the program.
    let (found, name) = unsafe { (real_dlsym()(scope, name) as usize, CStr::from_ptr(name)) };
    if found == 0 { 0 } else { mpi::library::wrapper_of(name, found).unwrap_or(found) }
}

hook_fn!(fn interposing_dlsym(caller, _, scope: Scope, name: Text) -> usize {
    // SAFETY: these are the program's arguments. A failure leaves its message for the program.
    let (look_in, text) = unsafe { (|it| real_dlsym()(it, name) as usize, CStr::from_ptr(name)) };
    let (mut found, Some(interposer)) = (look_in(scope), interposer_named(text.to_bytes())) else { return 0 };
    if is_in_rexec(found) {
        let private = || lookup::in_scope_of(caller.code() as usize, text)?.1;
        let private = if scope.is_null() { bypassing(private) } else { None };
        found = look_in(RTLD_NEXT);
        if let (0, Some(private)) = (found, private) {
            forget_failure(std::ptr::null_mut());
            found = private;
        }
    }
    if found != 0 && (interposer.family.is_on)() { interposer.trampoline_to(found) } else { found }
});

hook! {
    fn dlclose(library: *mut c_void) -> c_int,
    found by next, else -1,
    |_, real| {
        // The collector must resolve addresses in the library while it is still mapped.
        if let Some(thread) = thread::existing() {
            thread.drain();
        } else if let Some(attached) = process::attached() {
            attached.connection.drain();
        }
        let result = real(library);
        link_map::next_generation();
        unwind::forget_rules();
        lookup::forget(interposer_tables().flat_map(|table| table.all()));
        SOURCES.iter().for_each(|source| source.unloaded());
        if let Some(thread) = thread::existing() {
            thread.write_now(Record::Unloaded {});
        }
        result
    }
}
