//! The switches between coroutines, each of which has its own open calls.
#![allow(unsafe_code)]

use std::ffi::c_void;

use rexec_record::live::Record;

use super::{hooks, write};
use crate::hook::{Real, look_up, next, open_definer_of};
use crate::thread;

/// What either function returns, in two registers.
#[repr(C)]
struct Words(usize, usize);

/// Boost may have been loaded by a plug-in.
fn find(name: &std::ffi::CStr) -> *mut c_void {
    let local = || Some(look_up(open_definer_of(name)?.get() as _, name));
    Some(next(name)).filter(|it| !it.is_null()).or_else(local).unwrap_or_default()
}

/// `real` returns once the calling coroutine is resumed, perhaps on another thread.
unsafe fn switch(real: &Real, arguments: [usize; 3]) -> Words {
    let (token, [a, b, c]) = (&raw const arguments as u64, arguments);
    thread::existing_lane().inspect(|lane| write(lane, token, Record::Suspended { token }));
    type Switch = unsafe extern "C-unwind" fn(usize, usize, usize) -> Words;
    // SAFETY: the caller passes the program's arguments. A function takes no notice of a third.
    let result = unsafe { std::mem::transmute::<usize, Switch>(real.resolve(find))(a, b, c) };
    thread::lane().inspect(|lane| write(lane, token, Record::Resumed { token }));
    result
}

macro_rules! switches {
    ($($name:literal)*) => {$(
        const _: () = {
            static REAL: Real = Real::new(concat!($name, "\0"));
            chooser_stub!($name, choose);

            /// Without timed functions, no frame of rexec's becomes part of a context.
            extern "C" fn choose() -> usize {
                if hooks::is_timing() { timed as *const () as usize } else { REAL.resolve(find) }
            }

            unsafe extern "C-unwind" fn timed(a: usize, b: usize, c: usize) -> Words {
                // SAFETY: these are the program's arguments.
                unsafe { switch(&REAL, [a, b, c]) }
            }
        };
    )*};
}

switches!("swapcontext" "jump_fcontext");
