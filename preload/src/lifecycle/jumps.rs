//! The hooks on `longjmp`, which ends calls without a return.
#![allow(unsafe_code)]

use rexec_record::live::Record;

use super::SOURCES;
use crate::interpose::{Real, next};
use crate::recorder::thread;
use crate::sys::arch;

fn before_jump(buffer: &arch::JumpBuffer) {
    let stack = arch::stack_in(buffer);
    let leaves_calls = SOURCES.iter().fold(false, |any, source| source.longjmp(stack) | any);
    if leaves_calls && let Some(thread) = thread::existing() {
        thread.write_now(Record::Landed { stack });
    }
}

macro_rules! jumps {
    ($($name:literal)*) => {$(
        const _: () = {
            static REAL: Real = Real::new(concat!($name, "\0"));
            look_up_early!(REAL.resolve(next));
            chooser_stub!($name, choose);

            extern "C" fn choose(buffer: &arch::JumpBuffer) -> usize {
                before_jump(buffer);
                REAL.resolve(next)
            }
        };
    )*};
}

jumps!("longjmp" "_longjmp" "siglongjmp" "__longjmp_chk");
