//! The malloc family of the C libraries that `dlmopen` loads, each of which has a heap of its own.
//!
//! # Safety
//! `hook_in_namespace` must be given the real function of that name, and the others the program's
//! arguments for it.
#![allow(unsafe_code, unsafe_op_in_unsafe_fn)]

use std::ffi::c_int;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::{Block, allocate, allocator, reallocate, release};
use crate::recorder::thread;
use crate::sys::link_map::MAX_NAMESPACES;

const NAMES: [&str; 7] =
    ["malloc", "calloc", "realloc", "free", "memalign", "aligned_alloc", "posix_memalign"];

/// By namespace, in the order of [`NAMES`].
static REAL: [[AtomicUsize; NAMES.len()]; MAX_NAMESPACES] =
    [const { [const { AtomicUsize::new(0) }; _] }; _];

type Function = unsafe extern "C" fn(usize, usize, usize) -> Block;

#[inline(never)]
unsafe fn call(namespace: usize, function: usize, [a, b, c]: [usize; 3]) -> Block {
    // SAFETY: the address was stored before its hook was given out. These are the program's
    // arguments, and a function ignores further ones.
    let real = || unsafe {
        std::mem::transmute::<usize, Function>(REAL[namespace][function].load(Relaxed))(a, b, c)
    };
    // A thread that another C library has started must not get this one's keys.
    if thread::existing().is_none() {
        return real();
    }
    match NAMES[function] {
        "malloc" => allocate(a, real),
        "calloc" => allocate(a.wrapping_mul(b), real),
        "realloc" => reallocate(a as Block, b, real),
        "free" => (release(a as Block, || _ = real()), Block::default()).1,
        "posix_memalign" => {
            let mut error = Block::default();
            allocate(c, || {
                error = real();
                // SAFETY: the call has just written it.
                if error as c_int == 0 { unsafe { *(a as *const Block) } } else { Block::default() }
            });
            error
        }
        _ => allocate(b, real),
    }
}

unsafe extern "C" fn hook<const NAMESPACE: usize, const FUNCTION: usize>(
    a: usize,
    b: usize,
    c: usize,
) -> Block {
    call(NAMESPACE, FUNCTION, [a, b, c])
}

macro_rules! hooks {
    ($($n:literal)*) => {
        [$([hook::<$n, 0>, hook::<$n, 1>, hook::<$n, 2>, hook::<$n, 3>, hook::<$n, 4>, hook::<$n, 5>, hook::<$n, 6>]),*]
    };
}

static HOOKS: [[Function; NAMES.len()]; MAX_NAMESPACES] =
    hooks!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);

/// The address of a hook in front of glibc's `real` function of this `name`, if there is one.
pub unsafe fn hook_in_namespace(namespace: usize, name: &[u8], real: usize) -> Option<usize> {
    let function = NAMES.iter().position(|it| it.as_bytes() == name);
    let function = function.filter(|_| allocator::has_glibcs_blocks())?;
    REAL[namespace][function].store(real, Relaxed);
    Some(HOOKS[namespace][function] as usize)
}
