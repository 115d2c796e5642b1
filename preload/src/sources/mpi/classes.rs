//! TAU's class-allocation hooks, which an Open MPI patched for `--enable-mem-profile` calls.
//!
//! Each only writes its arguments to the thread's ring. The collector keeps the stack of classes.
//!
//! # Safety
//! Each `unsafe fn` here must be given null or a C string as the class's name.
#![allow(unsafe_code, unsafe_op_in_unsafe_fn, clippy::unused_unit)]

use std::ffi::{CStr, c_char, c_int};

use rexec_record::live::Record;
use rexec_record::sources::Source;
use rexec_record::stored::schema::ShortText;

use crate::interpose::next;
use crate::recorder::{process, thread};

/// Most programs have no other definition, and a look-up that fails is tried again at each call.
fn next_or_nothing(name: &CStr) -> usize {
    extern "C" fn nothing() {}
    Some(next(name)).filter(|found| *found != 0).unwrap_or(nothing as *const () as usize)
}

unsafe fn note(name: *const c_char, record: Record) {
    // Starts and stops must pair up across a pause.
    if name.is_null() || !(process::records(Source::Mpi) || process::is_paused()) {
        return;
    }
    let Some(thread) = thread::current() else { return process::count_unrecorded() };
    // SAFETY: a class's name is a C string.
    for piece in unsafe { CStr::from_ptr(name) }.to_bytes().chunks(ShortText::LONGEST) {
        let ShortText([text_0, text_1, text_2]) = ShortText::new(piece);
        thread.write_now(Record::ClassName { text_0, text_1, text_2 });
    }
    thread.write_now(record);
}

unsafe fn track(name: *const c_char, size: u64, freed: bool) {
    if !process::is_paused() {
        note(name, Record::ClassTrack { size, freed });
    }
}

macro_rules! class_hooks {
    ($($name:ident($($parameter:ident: $type:ty),*) $body:block)*) => {$(hook! {
        fn $name($($parameter: $type),*) -> (),
        found by next_or_nothing, else (),
        |_, real| {
            $body
            real($($parameter),*)
        }
    })*};
}

class_hooks! {
    Tau_start_class_allocation(name: *const c_char, size: u64, in_parent: c_int) {
        note(name, Record::ClassStart { size, in_parent: in_parent != 0 });
    }
    Tau_stop_class_allocation(name: *const c_char, record: c_int) {
        note(name, Record::ClassStop { counts: record != 0 && !process::is_paused() });
    }
    Tau_track_class_allocation(name: *const c_char, size: u64) { track(name, size, false); }
    Tau_track_class_deallocation(name: *const c_char, size: u64) { track(name, size, true); }
}
