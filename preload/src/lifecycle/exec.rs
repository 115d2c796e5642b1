//! Recording an exec. Otherwise, if the new program is not recorded, the old one would seem to be
//! killed.
#![allow(unsafe_code)]

use std::ffi::c_int;

use rexec_record::live::Record;

use crate::interpose::{Real, next};
use crate::recorder::{process, thread};
use crate::sys::keeping_errno;

fn announced(exec: impl FnOnce() -> c_int) -> c_int {
    let Some(attached) = process::attached() else { return exec() };
    let Some(thread) = thread::existing() else { return exec() };
    thread.write_now(Record::Exec {});
    // The collector must resolve the records' addresses while this program is still mapped.
    keeping_errno(|| attached.connection.drain());
    let result = exec();
    keeping_errno(|| thread.write_now(Record::ExecFailed {}));
    result
}

macro_rules! exec_hooks {
    ($($name:ident($($word:ident)*))*) => {$(hook! {
        fn $name($($word: usize),*) -> c_int,
        found by next, else -1,
        |_, real| announced(|| real($($word),*))
    })*};
}

exec_hooks!(execv(a b) execvp(a b) execve(a b c) execvpe(a b c) fexecve(a b c) execveat(a b c d e));

/// Hooks for the variadic forms. Each calls the real function that takes an array. `execle` has its
/// environment after the list's end.
macro_rules! listing_hooks {
    ($($name:ident => $real:ident),*) => {$(
        const _: () = {
            static REAL: Real = Real::new(concat!(stringify!($real), "\0"));
            listing_stub!(stringify!($name), body);
            look_up_early!(REAL.look_up_early(next));

            unsafe extern "C" fn body(path: usize, list: *const usize) -> c_int {
                type Function = unsafe extern "C" fn(usize, *const usize, usize) -> c_int;
                // SAFETY: glibc has all three, and those with two parameters ignore a third. The
                // list ends with a null, and the word after it is on the caller's stack.
                unsafe {
                    let real = std::mem::transmute::<usize, Function>(REAL.resolve(next));
                    let count = (0..).take_while(|&index| *list.add(index) != 0).count();
                    announced(|| real(path, list, *list.add(count + 1)))
                }
            }
        };
    )*};
}

listing_hooks!(execl => execv, execlp => execvp, execle => execve);
