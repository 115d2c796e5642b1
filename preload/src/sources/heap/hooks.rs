//! The malloc family, and C++'s `new` and `delete`.
//!
//! # Safety
//! Every function here is given the arguments that the program has passed to the allocator.
#![allow(unsafe_code, unsafe_op_in_unsafe_fn, clippy::unused_unit)]

use std::ffi::c_int;
use std::ptr::null_mut;

use super::allocator::{AllocatorFunction, has_glibcs_blocks};
use super::{Block, allocate, allocate_quickly, reallocate, release, release_quickly};
use crate::sys::function_at;

/// `$counted` runs in place of the real function where that is the allocator's, or `always`.
macro_rules! hooks {
    ($([$($name:ident)+] $parameters:tt -> $result:ty, else $missing:expr, $when:ident |$real:ident| $counted:expr;)*) => {
        $($(hooks!(@one $name $parameters -> $result, $missing, $when, $real, $counted);)+)*
    };
    (@one $name:ident($($parameter:ident: $type:ty),*) -> $result:ty, $missing:expr, $when:ident, $real:ident, $counted:expr) => {
        const _: () = {
            static FUNCTION: AllocatorFunction = AllocatorFunction::new(concat!(stringify!($name), "\0"));

            look_up_early!(FUNCTION.look_up_early(), $when);

            #[unsafe(no_mangle)]
            unsafe extern "C-unwind" fn $name($($parameter: $type),*) -> $result {
                hook($($parameter),*)
            }

            #[cold]
            #[inline(never)]
            unsafe fn first_call($($parameter: $type),*) -> $result {
                if FUNCTION.look_up() { hook($($parameter),*) } else { $missing }
            }

            #[inline(always)]
            unsafe fn hook($($parameter: $type),*) -> $result {
                type Function = unsafe extern "C-unwind" fn($($type),*) -> $result;
                // SAFETY: the address is null or that of the function of this name and signature.
                let real = unsafe { function_at::<Function>(FUNCTION.known_address()) };
                let Some(real) = real else { return first_call($($parameter),*) };
                // SAFETY: these are the program's arguments.
                let $real = move || unsafe { real($($parameter),*) };
                if stringify!($when) == "always" || FUNCTION.is_counted() { $counted } else { $real() }
            }
        };
    };
}

hooks! {
    [malloc] (size: usize) -> Block, else null_mut(), always |real| allocate_quickly(size, real);
    [calloc] (count: usize, size: usize) -> Block, else null_mut(),
        always |real| allocate_quickly(count.wrapping_mul(size), real);
    [realloc] (block: Block, size: usize) -> Block, else null_mut(),
        always |real| reallocate(block, size, real);
    [free] (block: Block) -> (), else (), always |real| release_quickly(block, real);

    [reallocarray] (block: Block, count: usize, size: usize) -> Block, else null_mut(),
        // glibc's calls `realloc`, which may be the executable's own.
        own |real| if has_glibcs_blocks() { real() } else { reallocate(block, count.saturating_mul(size), real) };
    [valloc pvalloc] (size: usize) -> Block, else null_mut(), own |real| allocate(size, real);
    [memalign aligned_alloc] (alignment: usize, size: usize) -> Block, else null_mut(),
        own |real| allocate(size, real);
    [posix_memalign] (block: *mut Block, alignment: usize, size: usize) -> c_int, else libc::ENOMEM,
        own |real| {
            let mut error = 0;
            allocate(size, || {
                error = real();
                // SAFETY: the call has just written it.
                if error == 0 { unsafe { *block } } else { null_mut() }
            });
            error
        };

    // Whatever else an operator takes (a size, an alignment, `std::nothrow`) is two words at most.
    [_Znwm _ZnwmRKSt9nothrow_t _ZnwmSt11align_val_t _ZnwmSt11align_val_tRKSt9nothrow_t
     _Znam _ZnamRKSt9nothrow_t _ZnamSt11align_val_t _ZnamSt11align_val_tRKSt9nothrow_t]
        (size: usize, second: usize, third: usize) -> Block, else null_mut(),
        own |real| allocate(size, real);
    [_ZdlPv _ZdlPvm _ZdlPvRKSt9nothrow_t
     _ZdlPvSt11align_val_t _ZdlPvmSt11align_val_t _ZdlPvSt11align_val_tRKSt9nothrow_t
     _ZdaPv _ZdaPvm _ZdaPvRKSt9nothrow_t
     _ZdaPvSt11align_val_t _ZdaPvmSt11align_val_t _ZdaPvSt11align_val_tRKSt9nothrow_t]
        (block: Block, second: usize, third: usize) -> (), else (),
        own |real| release(block, real);
}
