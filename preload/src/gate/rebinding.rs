//! Reaching the calls that the loader binds past a preloaded library: those of an object that is
//! opened with `RTLD_DEEPBIND` or `dlmopen`.
//!
//! Those two functions cannot be wrapped, as they look at who calls them. So the new objects are
//! rebound at the next `dlsym`, by which the program finds their code.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::elf::{self, Object};
use crate::hook::{keeping_errno, next};
use crate::{heap, process, unwind};

static HAS_DEEP_OBJECTS: AtomicBool = AtomicBool::new(false);
static HAS_NAMESPACES: AtomicBool = AtomicBool::new(false);

pub fn note_deep_binding() {
    HAS_DEEP_OBJECTS.store(true, Relaxed);
}

pub fn note_namespace() {
    HAS_NAMESPACES.store(true, Relaxed);
}

/// Before a `dlsym` in `scope`.
pub fn catch_up(scope: *mut c_void) {
    static LOADS: AtomicU64 = AtomicU64::new(0);
    let [is_deep, has_namespaces] = [&HAS_DEEP_OBJECTS, &HAS_NAMESPACES].map(|it| it.load(Relaxed));
    if !(is_deep || has_namespaces) || process::plan().is_none() {
        return;
    }
    keeping_errno(|| {
        let loads = elf::loads();
        if is_deep && LOADS.swap(loads, Relaxed) != loads {
            // It waits for a `dlopen` that another thread is in.
            next(c"malloc");
            elf::with_objects(rebind_deep_objects);
        }
        if has_namespaces && !scope.is_null() && scope != libc::RTLD_NEXT {
            rebind_namespace(scope);
        }
    });
}

/// Whether a reference that holds `value` leads to `real`, or will once it is bound lazily.
fn leads_to(object: &Object, value: usize, real: usize) -> bool {
    value == real || object.has_code_at(value)
}

/// A hook goes on to the next definition. Where there is only one, that is what the object has.
fn rebind_deep_objects(objects: &[Object]) {
    let Some(ours) = objects.iter().find(|it| it.is_this_library()) else { return };
    let others = || objects.iter().filter(|it| !std::ptr::eq(*it, ours));
    for object in others() {
        let rebound = object.references().filter_map(|(name, slot, value)| {
            let hook = ours
                .extent_of(name)
                .map(|it| it.start)
                .filter(|it| *it != value && ours.has_code_at(*it))?;
            let mut definers = others().filter(|it| it.defines(name));
            let definer = definers
                .next()
                .filter(|it| !std::ptr::eq(*it, object) && definers.next().is_none())?;
            leads_to(object, value, definer.extent_of(name)?.start).then_some((slot, hook))
        });
        // SAFETY: each word gets a function of the same name, which calls the one that it had.
        unsafe { object.overwrite(rebound.collect()) };
    }
}

/// A namespace has its own C library, so only its allocator is rebound, to hooks of its own.
fn rebind_namespace(handle: *mut c_void) {
    let mut number: libc::Lmid_t = 0;
    // SAFETY: the program is about to use the handle, which is an object's link.
    unsafe { libc::dlinfo(handle, libc::RTLD_DI_LMID, (&raw mut number).cast()) };
    let Some(number) =
        usize::try_from(number).ok().filter(|it| (1..unwind::MAX_NAMESPACES).contains(it))
    else {
        return;
    };
    // The loader's lock keeps the objects loaded.
    elf::with_objects(|_| {
        // SAFETY: the entries are made from the loader's own list.
        let objects = Vec::from_iter(
            unwind::add_namespace(number, handle as u64).map(|it| unsafe { Object::new(&it) }),
        );
        let mut allocators =
            objects.iter().filter(|it| it.defines(b"malloc") || it.defines(b"free"));
        let glibc = allocators
            .next()
            .filter(|it| it.defines(b"gnu_get_libc_version") && allocators.next().is_none())?;
        for object in objects.iter().filter(|it| !it.defines(b"_r_debug")) {
            let rebound = object.references().filter_map(|(name, slot, value)| {
                let real = glibc.extent_of(name)?.start;
                leads_to(object, value, real)
                    .then(|| Some((slot, heap::hook_in_namespace(number, name, real)?)))?
            });
            // SAFETY: each word gets a function of the same type, which calls the one that it had.
            unsafe { object.overwrite(rebound.collect()) };
        }
        Some(())
    });
}
