//! The roles that the table gives to parameters.
//!
//! A role runs before the real function. It may return something to run afterwards.
//!
//! # Safety
//! A role must be given the arguments of the call in progress that its row names, and what it
//! returns must run before that call's wrapper does. It follows a pointer or a handle only where
//! the standard says that the library will too, and for as many elements.
#![allow(unsafe_code, unsafe_op_in_unsafe_fn)]

mod abort;
mod collective;
mod communicator;
mod completion;
mod file;
mod message;
mod neighbours;
mod spawn;
mod window;

pub use self::collective::{Blocks::*, Pattern::*, collective, persistent_collective};
pub use self::{
    abort::*, communicator::*, completion::*, file::*, message::*, spawn::*, window::*,
};
