//! What an I/O call waits for when it blocks.
#![allow(unsafe_code)]

use std::ffi::c_int;

use rexec_record::sources::{Category, FunctionId as Id};
use rexec_record::stored::schema::Blocker;

use crate::interpose::Real;
use crate::sources::sampling::blocked;
use crate::sys::system_call;

/// Most calls of these stay in stdio's buffer.
#[inline(always)]
fn is_buffered(function: Id) -> bool {
    matches!(function, Id::fread | Id::fgets | Id::fgetc | Id::getchar | Id::getline | Id::getdelim)
        || matches!(function, Id::fwrite | Id::fputs | Id::puts | Id::fputc | Id::putchar)
        || matches!(function, Id::fscanf | Id::scanf | Id::fprintf | Id::printf | Id::fseek)
}

/// Unlike `fstat`, this asks no file server.
fn is_stream(descriptor: c_int) -> bool {
    let arguments = [descriptor as usize, 0, libc::SEEK_CUR as usize, 0];
    // SAFETY: it only asks for the position.
    unsafe { system_call(libc::SYS_lseek, arguments) as c_int == -libc::ESPIPE }
}

fn blocker(function: Id, real: &Real, descriptor: impl Fn() -> c_int) -> Blocker {
    let on_a_file = match (function, function.category()) {
        (Id::fsync | Id::fdatasync, _) => return Blocker::Sync,
        (Id::fclose, _) if real.name() == c"pclose" => return Blocker::Child,
        (Id::fflush, _) | (_, Some(Category::Write)) => Blocker::Write,
        (_, Some(Category::Read)) => Blocker::Read,
        _ => return Blocker::Metadata,
    };
    if is_stream(descriptor()) { Blocker::Stream } else { on_a_file }
}

/// Makes the `call`. `descriptor` is asked only after one that leaves its file open.
#[inline(always)]
pub fn watch<R>(
    function: Id,
    real: &'static Real,
    descriptor: impl Fn() -> c_int,
    call: impl FnOnce() -> R,
) -> R {
    let describe = || (real.known_address(), blocker(function, real, &descriptor));
    match is_buffered(function) {
        true => blocked::watch_buffered(call, describe),
        false => blocked::watch(call, describe),
    }
}
