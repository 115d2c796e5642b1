//! Keeping CPython from freeing the list entry of rexec's audit hook.
//!
//! The entry is allocated before Python has chosen its allocator. Under `-X dev`, or in a program
//! that sets its own, freeing it with the chosen one would be fatal.
#![allow(unsafe_code)]

use std::sync::OnceLock;

use crate::interpose::Library;
use crate::sys::probe;

/// `PYMEM_DOMAIN_RAW`.
const RAW: i32 = 0;

/// `PyMemAllocatorEx`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Allocator {
    others: [usize; 4],
    free: Option<unsafe extern "C" fn(usize, *const usize)>,
}

imports! {
    struct Api {
        fn PyMem_GetAllocator(i32, &mut Allocator) -> ();
        fn PyMem_SetAllocator(i32, &Allocator) -> ();
    }
}

/// With the allocator that was in use, and the hook's address.
static SAVED: OnceLock<(Api, Allocator, usize)> = OnceLock::new();

/// For when Python has said that it is about to free its hooks.
pub fn guard(hook: usize) {
    let (Some(api), mut allocator) = (Api::of(&Library::GLOBAL), Allocator::default()) else {
        return;
    };
    // SAFETY: the new allocator differs only in a `free` that wraps the old.
    unsafe {
        (api.PyMem_GetAllocator)(RAW, &mut allocator);
        let (api, ..) = SAVED.get_or_init(|| (api, allocator, hook));
        (api.PyMem_SetAllocator)(RAW, &Allocator { free: Some(free), ..allocator });
    }
}

unsafe extern "C" fn free(context: usize, block: *const usize) {
    let Some((api, allocator, hook)) = SAVED.get() else { return };
    // An entry's second word is its hook.
    let is_entry = probe::read(block.wrapping_add(1) as u64) == Some(*hook);
    // SAFETY: it puts the allocator back, or passes the call on.
    unsafe {
        match allocator.free {
            Some(free) if !is_entry => free(context, block),
            _ => (api.PyMem_SetAllocator)(RAW, allocator),
        }
    }
}
