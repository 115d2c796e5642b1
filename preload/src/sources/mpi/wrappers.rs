//! The MPI wrappers, generated from the table in `rexec_record`.
//!
//! Each function is exported as `MPI_X` and as `PMPI_X`, because Fortran bindings call either.
//! Each forwards to the next definition of its own name, so another PMPI tool keeps working, and
//! a call inside another is recorded only if a callback of the program's has made it.
//!
//! A wrapper records the entry, runs its row's roles, calls the real function, and runs what the
//! roles returned.
//!
//! # Safety
//! A wrapper is reached only by the stubs of its row, with the program's arguments for that
//! function. The row says which role each argument has, and that is what the roles require.
#![allow(unsafe_code, unsafe_op_in_unsafe_fn)]

use std::ffi::c_int;

use rexec_record::live::Direction::{In, Out};
use rexec_record::sources::FunctionId;

use super::call::{Call, Epilogue, ExitGuard, StackBuffer};
use super::roles::*;
use super::untimed::{self, Untimed};
use super::word::Count::{Int, Large};
use super::word::{ALWAYS, Word};
use super::{Export, intercept, library, paused};
use crate::recorder::pacing::Start;
use crate::recorder::{process, thread};
use crate::sys::function_at;

/// What a wrapper returns where the real function does not exist: an error in every ABI.
const MISSING: c_int = 16;

macro_rules! word_for {
    ($parameter:ident) => {
        Word
    };
}

macro_rules! is_pending {
    (pending) => {
        true
    };
    ($other_role:ident) => {
        false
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

/// Defines a wrapper. `$body` gets the caller, the export, and the real function.
macro_rules! wrapper {
    ($wrapper:ident($($parameter:ident),*), |$caller:ident, $target:ident, $export:ident, $real:ident| $body:expr) => {
        hook_fn!(#[inline(never)] fn $wrapper($caller, $target $(, $parameter: Word)*) -> c_int {
            type Function = unsafe extern "C-unwind" fn($(word_for!($parameter)),*) -> c_int;
            let $export = $target.get::<Export>();
            let Some(real) = function_at::<Function>($export.real.known_address()) else {
                hook_fn!(#[cold] #[inline(never)] fn find(caller, target $(, $parameter: Word)*) -> c_int {
                    match target.get::<Export>().real.resolve(library::find) {
                        0 => MISSING,
                        _ => call_hook!($wrapper(caller, target $(, $parameter)*)),
                    }
                });
                return call_hook!(find($caller, $target $(, $parameter)*));
            };
            let $real = move |$($parameter),*| real($($parameter),*);
            $body
        });
    };
}

/// Defines the wrapper that times a call. `$is_paced` if other calls of its function are only
/// counted.
macro_rules! timed_wrapper {
    ($wrapper:ident($($parameter:ident),*) [$($role:ident($($argument:expr),*)),*], $is_paced:literal) => {
        wrapper!($wrapper($($parameter),*), |caller, target, export, real| {
            let Some(admitted) = intercept::admit(caller, export.function) else {
                return intercept::pass_on(caller, export, &move |is_callback| match is_callback {
                    true => call_hook!($wrapper(caller, target $(, $parameter)*)),
                    false => real($($parameter),*),
                });
            };
            let buffer = StackBuffer::new();
            let (call, guard) = Call::enter(admitted, &buffer);
            call.leaves_request.set(false $(|| is_pending!($role))*);
            $(let $role = $role(&call, $($argument),*);)*
            call.publish();
            $($role.prepare();)*
            let code = real($($parameter),*);
            call.returned(code);
            $($role.run(&call);)*
            let start = Start::Read(call.start);
            if $is_paced { untimed::finish(call, guard, export, start) } else { call.exit(guard) }
            code
        });
    };
}

/// Defines a wrapper that only counts a call if it can, and otherwise leaves it to a timed one.
/// During a pause, only a poll that finds something leaves a record.
macro_rules! untimed_wrapper {
    ($wrapper:ident($($parameter:ident),*) [$($role:ident($($argument:expr),*)),*] $($flag:ident)?) => {
        timed_wrapper!(timed($($parameter),*) [$($role($($argument),*)),*], true);
        wrapper!(uncounted($($parameter),*), |caller, target, export, real| {
            let Some(admitted) = intercept::admit_paused(caller) else {
                return call_hook!(timed(caller, target $(, $parameter)*));
            };
            let (buffer, guard) = (StackBuffer::new(), ExitGuard::arm(admitted.frame));
            let start = 0 $(+ paused::stamp({ let _ = $flag; admitted.thread }))?;
            let call = Call::new(admitted, start, &buffer);
            $(let $role = $role(&call, $($argument),*);)*
            let code = real($($parameter),*);
            let has_found = false $(|| code != 0 || $flag.flag_is_set())?;
            let Some(thread) = thread::existing().filter(|_| has_found) else {
                guard.disarm();
                return code;
            };
            call.write_entry(thread, 0);
            call.publish();
            call.returned(code);
            $($role.run(&call);)*
            call.exit(guard);
            code
        });
        wrapper!($wrapper($($parameter),*), |caller, target, export, real| {
            let Some((untimed, guard)) = Untimed::begin(caller, export.untimed_index) else {
                return match process::is_paused() {
                    true => call_hook!(uncounted(caller, target $(, $parameter)*)),
                    false => call_hook!(timed(caller, target $(, $parameter)*)),
                };
            };
            let buffer = StackBuffer::new();
            let call = untimed.unwritten(&buffer);
            $(let $role = $role(&call, $($argument),*);)*
            let code = real($($parameter),*);
            if code == 0 $(&& !$flag.flag_is_set())? && untimed.try_end() {
                guard.disarm();
                return 0;
            }
            untimed.end_late();
            call.returned(code);
            $($role.run(&call);)*
            untimed::finish(call, guard, export, Start::Estimated);
            code
        });
    };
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
            timed_wrapper!(timed($level $(, $other)*) [], false);
            hook_fn!(fn control(caller, target, $level: Word $(, $other: Word)*) -> c_int {
                intercept::control($level);
                call_hook!(timed(caller, target, $level $(, $other)*))
            });
        };
        $(const _: () = {
            exports!(timed_call: $($($name)+)+);
            timed_wrapper!(timed_call($($parameter),*) $roles, false);
        };)*
    };
}

rexec_record::mpi_table!(wrappers);
