//! MPI's calls and messages.
//!
//! [`wrappers`] makes a wrapper for each row of the table in `rexec_record`. [`intercept`] decides
//! whether a call is recorded, [`call`] writes its records, and the [`roles`] read its arguments.

mod abi;
#[macro_use]
mod call;
mod callbacks;
mod classes;
mod exports;
mod fortran;
mod fortran_hooks;
mod intercept;
pub mod library;
mod linked;
mod paused;
mod queries;
mod roles;
mod stand_ins;
mod types;
mod untimed;
pub mod word;
mod wrappers;

use std::cell::Cell;

use rexec_record::sources::FunctionId;

use crate::interpose::Real;
use crate::recorder::Lifecycle;
use crate::sys::elf;

// The frame of the outermost MPI call that the thread is in, or 0.
thread_local_block!(fn open_frame() -> Cell<u64>, "rexec_mpi_frame");

pub struct Mpi;

impl Lifecycle for Mpi {
    fn load(&self) {
        library::survey();
    }

    fn init(&self) {
        if linked::divert() {
            elf::with_objects(fortran::find_bindings);
        }
    }

    fn is_in_call(&self, frame: u64) -> bool {
        frame < open_frame().get()
    }

    fn longjmp(&self, stack: u64) -> bool {
        let has_left = (1..stack).contains(&open_frame().get());
        if has_left {
            open_frame().set(0);
        }
        has_left
    }
}

pub fn is_in_any_call() -> bool {
    open_frame().get() != 0
}

/// One of a function's two names.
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
