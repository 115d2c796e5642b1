//! The MPI wrappers, generated from the table in `rexec_record`.
//!
//! Each function is exported as `MPI_X` and as `PMPI_X`, because Fortran bindings call either.
//! Each forwards to the next definition of its own name, so another PMPI tool keeps working, and
//! a call inside another is recorded only if a callback of the program's has made it.
//!
//! A wrapper records the entry, runs its row's roles, calls the real function, and runs what the
//! roles returned. Only the second group of modules below touches the program's memory or calls MPI.
#![allow(unsafe_code)]

#[deny(unsafe_code)]
mod abi;
#[deny(unsafe_code)]
mod call;
#[deny(unsafe_code)]
mod intercept;
#[deny(unsafe_code)]
mod roles;
#[deny(unsafe_code)]
mod types;
#[deny(unsafe_code)]
mod untimed;

mod callbacks;
mod classes;

mod exports;
mod fortran;
mod fortran_hooks;
pub mod library;
mod queries;
pub mod word;

use std::ffi::c_int;

use rexec_record::live::Direction::{In, Out};
use rexec_record::sources::FunctionId;

use self::call::{Afterwards, Call, Room};
pub use self::intercept::note_jump;
use self::roles::*;
use self::untimed::Untimed;
use self::word::Count::{Int, Large};
use self::word::{ALWAYS, Word};
use crate::hook::{Caller, Real, Target};

/// What a wrapper returns where the real function does not exist: an error in every ABI.
const MISSING: c_int = 16;

/// One of a function's two names.
#[repr(C)]
struct Export {
    real: Real,
    function: FunctionId,
    /// See [`FunctionId::untimed_index`].
    untimed_index: u8,
}

impl Export {
    const fn new(name_with_nul: &'static str, function: FunctionId) -> Self {
        let untimed_index = match function.untimed_index() {
            Some(index) => index,
            None => 0,
        };
        Self { real: Real::new(name_with_nul), function, untimed_index }
    }
}

macro_rules! word_for {
    ($parameter:ident) => {
        Word
    };
}

/// Exports each name, with and without its `P`, for `$wrapper`.
macro_rules! exports {
    ($wrapper:ident: $($name:ident)+) => {$(
        exports!($wrapper, "", $name);
        exports!($wrapper, "P", $name);
    )+};
    ($wrapper:ident, $prefix:literal, $name:ident) => {
        const _: () = {
            static EXPORT: Export =
                Export::new(concat!($prefix, stringify!($name), "\0"), FunctionId::$name);
            entry_stub!(concat!($prefix, stringify!($name)), EXPORT, $wrapper);
        };
    };
}

/// Defines a wrapper. `$body` gets the caller, the export, and the real function or its address.
macro_rules! wrapper {
    ($wrapper:ident($($parameter:ident),*), |$caller:ident, $target:ident, $export:ident, $real:ident| $body:expr) => {
        #[inline(never)]
        #[allow(unused_mut)]
        unsafe extern "C-unwind" fn $wrapper($caller: Caller, $target: Target, $(mut $parameter: Word),*) -> c_int {
            // SAFETY: only the stubs of `exports!` lead here.
            let $export = unsafe { &*($target.address() as *const Export) };
            type Function = unsafe extern "C-unwind" fn($(word_for!($parameter)),*) -> c_int;
            // SAFETY: the address is null or that of this function, all of whose parameters are
            // integers or pointers.
            let real = unsafe { std::mem::transmute::<usize, Option<Function>>($export.real.known_address()) };
            let Some(real) = real else {
                #[cold]
                #[inline(never)]
                unsafe extern "C-unwind" fn find(caller: Caller, target: Target, $($parameter: Word),*) -> c_int {
                    match target.resolve(library::find) {
                        0 => MISSING,
                        // SAFETY: these are the wrapper's own arguments.
                        _ => unsafe { $wrapper(caller, target, $($parameter),*) },
                    }
                }
                // SAFETY: likewise.
                return unsafe { find($caller, $target, $($parameter),*) };
            };
            // SAFETY: these are the program's arguments, but for a status in place of none.
            let $real = move |$($parameter),*| unsafe { real($($parameter),*) };
            $body
        }
    };
}

/// Defines the wrapper that times a call. `$finish` is for the call after its roles have run.
macro_rules! timed_wrapper {
    ($wrapper:ident($($parameter:ident),*) [$($role:ident($($argument:expr),*)),*], $finish:path) => {
        wrapper!($wrapper($($parameter),*), |caller, target, export, real| {
            let Some(entry) = intercept::admit(caller, export.function) else {
                return intercept::pass_on(caller, export, &move |is_callback| match is_callback {
                    // SAFETY: these are the wrapper's own arguments.
                    true => unsafe { $wrapper(caller, target, $($parameter),*) },
                    false => real($($parameter),*),
                });
            };
            let room = Room::new();
            let (call, unwinding) = Call::enter(entry, &room);
            $(let $role = $role(&call, $($argument),*);)*
            call.publish();
            $($role.prepare();)*
            let code = real($($parameter),*);
            call.returned(code);
            $($role.run(&call);)*
            $finish(call, unwinding, export);
            code
        });
    };
}

/// Defines a wrapper that only counts a call if it can, and otherwise leaves it to a timed one.
macro_rules! untimed_wrapper {
    ($wrapper:ident($($parameter:ident),*) [$($role:ident($($argument:expr),*)),*] $($flag:ident)?) => {
        timed_wrapper!(timed($($parameter),*) [$($role($($argument),*)),*], untimed::finish_timed);
        wrapper!($wrapper($($parameter),*), |caller, target, export, real| {
            let Some((untimed, unwinding)) = Untimed::begin(caller, export.untimed_index) else {
                // SAFETY: these are the wrapper's own arguments.
                return unsafe { timed(caller, target, $($parameter),*) };
            };
            let room = Room::new();
            let call = untimed.unwritten(&room);
            $(let $role = $role(&call, $($argument),*);)*
            let code = real($($parameter),*);
            if code == 0 $(&& !$flag.flag_is_set())? && untimed.try_end() {
                unwinding.disarm();
                return 0;
            }
            untimed.end_late();
            call.returned(code);
            $($role.run(&call);)*
            untimed::finish_late(call, unwinding, export);
            code
        });
    };
}

#[inline(always)]
fn finish(call: Call, unwinding: call::Unwinding, _: &Export) {
    call.exit(unwinding);
}

macro_rules! wrappers {
    (
        local { $($local_meaning:tt $($local:ident)+ ($($local_parameter:ident),*) [];)* }
        polls { $($poll_meaning:tt $poll:ident $poll_parameters:tt $poll_roles:tt $flag:ident;)* }
        control { $meaning:tt $control:ident ($level:ident $(, $other:ident)*) []; }
        timed { $($({ $($timed_meaning:tt)* } $($name:ident)+)+ ($($parameter:ident),*) $roles:tt;)* }
    ) => {
        $(const _: () = {
            exports!(local_call: $($local)+);
            untimed_wrapper!(local_call($($local_parameter),*) []);
        };)*
        $(const _: () = {
            exports!(poll_call: $poll);
            untimed_wrapper!(poll_call $poll_parameters $poll_roles $flag);
        };)*
        const _: () = {
            exports!(control: $control);
            timed_wrapper!(timed($level $(, $other)*) [], finish);
            unsafe extern "C-unwind" fn control(caller: Caller, target: Target, $level: Word $(, $other: Word)*) -> c_int {
                intercept::control($level);
                // SAFETY: these are the wrapper's own arguments.
                unsafe { timed(caller, target, $level $(, $other)*) }
            }
        };
        $(const _: () = {
            exports!(timed_call: $($($name)+)+);
            timed_wrapper!(timed_call($($parameter),*) $roles, finish);
        };)*
    };
}

rexec_record::mpi_table!(wrappers);
