//! The roles that the table gives to parameters.
//!
//! A role runs before the real function. It may return something to run afterwards.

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
