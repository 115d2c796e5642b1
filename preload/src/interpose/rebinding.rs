//! Reaching the calls that the loader binds past a preloaded library: those of an object that is
//! opened with `RTLD_DEEPBIND` or `dlmopen`.
//!
//! Those two functions cannot be wrapped, as they look at who calls them. So the new objects are
//! rebound at the next `dlsym`, by which the program finds their code.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::library::next;
use crate::sys::{Object, elf, keeping_errno, link_map};

/// Gives a hook for the function of this name and address in a namespace, if it is to have one.
pub type HookInNamespace = unsafe fn(usize, &[u8], usize) -> Option<usize>;

static HAS_DEEP_OBJECTS: AtomicBool = AtomicBool::new(false);
static HAS_NAMESPACES: AtomicBool = AtomicBool::new(false);

pub fn note_deep_binding() {
    HAS_DEEP_OBJECTS.store(true, Relaxed);
}

pub fn note_namespace() {
    HAS_NAMESPACES.store(true, Relaxed);
}

/// Rebinds the objects that are new, before a `dlsym`.
///
/// # Safety
/// `scope` is that call's handle.
pub unsafe fn catch_up(scope: *mut c_void, hook_for: HookInNamespace) {
    static LOADS: AtomicU64 = AtomicU64::new(0);
    let [is_deep, has_namespaces] = [&HAS_DEEP_OBJECTS, &HAS_NAMESPACES].map(|it| it.load(Relaxed));
    if !is_deep && !has_namespaces {
        return;
    }
    keeping_errno(|| {
        let loads = elf::loads();
        if is_deep && LOADS.swap(loads, Relaxed) != loads {
            // This look-up waits for any `dlopen` that another thread is in.
            next(c"malloc");
            elf::with_objects(rebind_deep_objects);
        }
        if has_namespaces && !scope.is_null() && scope != libc::RTLD_NEXT {
            let mut number: libc::Lmid_t = 0;
            // SAFETY: as the caller promises.
            unsafe { libc::dlinfo(scope, libc::RTLD_DI_LMID, (&raw mut number).cast()) };
            if (1..link_map::MAX_NAMESPACES).contains(&(number as usize)) {
                // The loader's lock keeps the objects loaded.
                elf::with_objects(|_| rebind_namespace(number as usize, scope as u64, hook_for));
            }
        }
    });
}

/// Whether a reference that holds `value` leads to `real`, or will once it is bound lazily.
fn leads_to(object: &Object, value: usize, real: usize) -> bool {
    value == real || object.has_code_at(value)
}

/// A hook calls the next definition. Where there is only one, that is what the object was bound to.
fn rebind_deep_objects(objects: &[Object]) {
    let Some((ours, others)) = elf::ours_and_others(objects) else { return };
    for object in others.clone() {
        let rebound = object.references().filter_map(|reference| {
            let elf::Reference { name, slot, value, .. } = reference;
            let hook = ours.extent_of(name)?.start;
            if hook == value || !ours.has_code_at(hook) {
                return None;
            }
            let definer = only(others.clone().filter(|it| it.defines(name)))?;
            let real = definer.extent_of(name).filter(|_| !std::ptr::eq(definer, object))?.start;
            leads_to(object, value, real).then_some((slot, hook))
        });
        // SAFETY: each word gets a function of the same name, which calls the one that it had.
        unsafe { object.overwrite(rebound.collect()) };
    }
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}

/// A namespace has its own C library, so only its allocator is rebound, to hooks of its own.
/// `link` is the `link_map` of one of its objects.
fn rebind_namespace(number: usize, link: u64, hook_for: HookInNamespace) {
    let entries = link_map::add_namespace(number, link);
    // SAFETY: the entries are made from the loader's own list.
    let objects = Vec::from_iter(entries.map(|it| unsafe { Object::new(&it) }));
    let allocator = only(objects.iter().filter(|it| it.defines(b"malloc") || it.defines(b"free")));
    let Some(glibc) = allocator.filter(|it| it.defines(b"gnu_get_libc_version")) else { return };
    for object in objects.iter().filter(|it| !it.defines(b"_r_debug")) {
        let rebound = object.references().filter_map(|it| {
            let real =
                glibc.extent_of(it.name).filter(|real| leads_to(object, it.value, real.start))?;
            // SAFETY: that is the namespace's function of this name.
            Some((it.slot, unsafe { hook_for(number, it.name, real.start) }?))
        });
        // SAFETY: each word gets a function of the same type, which calls the one that it had.
        unsafe { object.overwrite(rebound.collect()) };
    }
}
