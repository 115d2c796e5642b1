//! The MPI wrappers, generated from the table in `rexec_record`.
//!
//! Each function is exported as `MPI_X` and as `PMPI_X`, because Fortran bindings call either.
//! Each forwards to the next definition of its own name, so another PMPI tool keeps working, and
//! only the outermost call on a thread is recorded.
//!
//! A wrapper records the entry, runs its row's roles, calls the real function, and runs what the
//! roles returned. Only [`word`], [`abi`] and [`library`] touch the program's memory or call MPI.
#![allow(unsafe_code)]

#[deny(unsafe_code)]
mod call;
#[deny(unsafe_code)]
mod collective;
#[deny(unsafe_code)]
mod communicator;
#[deny(unsafe_code)]
mod completion;
#[deny(unsafe_code)]
mod message;

mod abi;
mod library;
mod word;

use std::ffi::c_int;

use rexec_record::functions::{FunctionId, Source};

use self::call::{Afterwards, Call, Outermost};
use self::collective::{Blocks::*, *};
use self::word::{ALWAYS, Word};
use self::{communicator::*, completion::*, message::*};
use crate::hook::{Caller, Real, Target};
use crate::span::Span;

/// What a wrapper returns in a program that has no MPI: an error in every ABI.
const NO_MPI: c_int = 16;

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

            #[allow(unused_mut)]
            unsafe extern "C-unwind" fn $name(caller: Caller, target: Target, $(mut $parameter: Word),*) -> c_int {
                type Function = unsafe extern "C-unwind" fn($(word_for!($parameter)),*) -> c_int;
                // SAFETY: the address is null or that of this function, all of whose parameters
                // are integers or pointers.
                let real = unsafe { std::mem::transmute::<usize, Option<Function>>(target.resolve(library::find)) };
                let Some(real) = real else { return NO_MPI };
                // SAFETY: these are the program's arguments, but for a status in place of none.
                let real = |$($parameter),*| unsafe { real($($parameter),*) };

                let Some(_outermost) = Outermost::enter(caller) else { return real($($parameter),*) };
                let abi = abi::get();
                let Some(span) = Span::enter(Source::Mpi, FunctionId::$name, caller) else {
                    return real($($parameter),*);
                };
                let Some(abi) = abi else { return Span::around(Some(span), || real($($parameter),*)) };
                let call = Call::new(abi, &span);
                $(let $role = $role(&call, $($argument),*);)*
                let code = real($($parameter),*);
                call.returned(code);
                $($role.run(&call);)*
                span.exit();
                code
            }
        };
    )*};
}

rexec_record::mpi_table!(wrappers);
