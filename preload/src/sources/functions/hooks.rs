//! The hooks that code built with `-finstrument-functions` calls.
#![allow(unsafe_code)]

use rexec_record::sources::Source;

use super::patched::is_chosen;
use super::{HiddenCalls, WORD, note_timing, unless_recording, write};
use crate::interpose::next;
use crate::recorder::{Nesting, ThreadState, process, thread};

#[inline(always)]
fn if_chosen(function: u64, frame: u64, record: impl FnOnce(&ThreadState, &Nesting)) {
    if process::is_on(Source::Functions) && is_chosen(function) {
        unless_recording(frame, || {
            thread::current().map(|it| record(it, &it.slots.get::<HiddenCalls>().0))
        });
    }
}

hook! {
    fn __cyg_profile_func_enter(code: u64, call_site: u64) -> u64,
    found by next, else 0,
    |caller, real| {
        note_timing();
        if_chosen(code, caller.frame(), |thread, hidden| {
            let is_hidden = process::is_paused();
            hidden.push(is_hidden);
            if !is_hidden {
                write(thread, caller.frame(), record!(HookEnter { code, stack: caller.frame() + WORD }));
            }
        });
        real(code, call_site)
    }
}

hook! {
    fn __cyg_profile_func_exit(code: u64, call_site: u64) -> u64,
    found by next, else 0,
    |caller, real| {
        // A `longjmp` may have left flags behind, and a stray exit does no harm.
        if_chosen(code, caller.frame(), |thread, hidden| if !(hidden.pop() && process::is_paused()) {
            write(thread, caller.frame(), record!(HookExit { code }));
        });
        real(code, call_site)
    }
}
