//! The MPI wrappers, generated from the table in `rexec_record`.
//!
//! Each function is exported as `MPI_X` and as `PMPI_X`, because Fortran bindings call either.
//! Each forwards to the next definition of its own name, so another PMPI tool keeps working, and
//! only the outermost call on a thread is recorded.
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
mod quick;
#[deny(unsafe_code)]
mod roles;
#[deny(unsafe_code)]
mod types;

mod classes;

mod exports;
mod fortran;
pub mod library;
mod queries;
pub mod word;

use std::ffi::c_int;

use rexec_record::functions::FunctionId;
use rexec_record::live::Direction::{In, Out};

use self::call::{Afterwards, Call};
use self::roles::*;
use self::word::Count::{Int, Large};
use self::word::{ALWAYS, Word};
use crate::hook::{Caller, Real, Target};

/// What a wrapper returns where the real function does not exist: an error in every ABI.
const MISSING: c_int = 16;

macro_rules! word_for {
    ($parameter:ident) => {
        Word
    };
}

macro_rules! wrappers {
    ($($name:ident($($parameter:ident),*) [$($role:ident($($argument:expr),*)),*];)*) => {$(
        const _: () = {
            const _: () = {
                static REAL: Real = Real::new(concat!(stringify!($name), "\0"));
                entry_stub!(stringify!($name), REAL, $name);
            };
            const _: () = {
                static REAL: Real = Real::new(concat!("P", stringify!($name), "\0"));
                entry_stub!(concat!("P", stringify!($name)), REAL, $name);
            };

            unsafe extern "C-unwind" fn $name(caller: Caller, target: Target, $($parameter: Word),*) -> c_int {
                type Function = unsafe extern "C-unwind" fn($(word_for!($parameter)),*) -> c_int;
                // SAFETY: the address is null or that of this function, all of whose parameters
                // are integers or pointers.
                let real = unsafe { std::mem::transmute::<usize, Option<Function>>(target.resolve(library::find)) };
                let Some(real) = real else { return MISSING };
                if const { FunctionId::$name.0 == FunctionId::MPI_Pcontrol.0 } {
                    intercept::control(&[$($parameter),*]);
                }
                intercept::run::<{ intercept::is_frequent(FunctionId::$name) }>(
                    caller,
                    FunctionId::$name,
                    #[inline(always)]
                    move |call: Option<&Call>| {
                        // SAFETY: these are the program's arguments, but for a status in place of none.
                        let real = |$($parameter),*| unsafe { real($($parameter),*) };
                        let Some(call) = call else { return real($($parameter),*) };
                        $(#[allow(unused_mut)] let mut $parameter = $parameter;)*
                        $(let $role = $role(call, $($argument),*);)*
                        call.publish();
                        let code = real($($parameter),*);
                        call.returned(code);
                        $($role.run(call);)*
                        code
                    },
                )
            }
        };
    )*};
}

rexec_record::mpi_table!(wrappers);
