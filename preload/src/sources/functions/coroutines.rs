//! The switches between coroutines, each of which has its own open calls.
//!
//! Boost, which has one of these functions, may have been loaded by a plug-in.
#![allow(unsafe_code)]

use super::{is_timing, write};
use crate::interpose::{Real, next_or_local};
use crate::recorder::thread;

/// What either function returns, in two registers.
#[repr(C)]
struct Words(usize, usize);

/// `real` returns once the calling coroutine is resumed, perhaps on another thread.
unsafe fn switch(real: &Real, arguments: [usize; 3]) -> Words {
    let (token, [a, b, c]) = (&raw const arguments as u64, arguments);
    thread::existing().inspect(|thread| write(thread, token, record!(Suspended { token })));
    type Switch = unsafe extern "C-unwind" fn(usize, usize, usize) -> Words;
    // SAFETY: the caller passes the program's arguments. A function ignores a third.
    let result = unsafe { real.function::<Switch>(next_or_local).map(|switch| switch(a, b, c)) };
    thread::current().inspect(|thread| write(thread, token, record!(Resumed { token })));
    result.unwrap_or(Words(usize::MAX, 0))
}

macro_rules! switches {
    ($($name:literal)*) => {$(
        const _: () = {
            static REAL: Real = Real::new(concat!($name, "\0"));
            chooser_stub!($name, choose);

            /// Without timed functions, no frame of rexec's becomes part of a context.
            extern "C" fn choose() -> usize {
                if is_timing() { timed as *const () as usize } else { REAL.resolve(next_or_local) }
            }

            unsafe extern "C-unwind" fn timed(a: usize, b: usize, c: usize) -> Words {
                // SAFETY: these are the program's arguments.
                unsafe { switch(&REAL, [a, b, c]) }
            }
        };
    )*};
}

switches!("swapcontext" "jump_fcontext");
