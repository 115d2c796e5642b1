//! Standing in front of other libraries' functions, and finding the real ones.
//!
//! There are two ways. A `hook!` exports one name, and calls the next definition of it. An
//! [`Interposer`] also catches the calls that a program makes through `dlsym`'s results.

pub mod allocations;
pub mod exports;
#[macro_use]
mod hook;
#[macro_use]
mod interposer;
#[macro_use]
mod library;
pub mod lookup;
pub mod rebinding;
mod trampolines;

pub use self::{hook::*, interposer::*, library::*};
