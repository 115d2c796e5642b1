//! The roles that the table gives to parameters.
//!
//! A role runs before the real function. It may return something to run afterwards.

mod collective;
mod communicator;
mod completion;
mod file;
mod message;
mod neighbours;
mod window;

pub use self::collective::{Blocks::*, Pattern::*, collective, persistent_collective};
pub use self::{communicator::*, completion::*, file::*, message::*, window::*};
