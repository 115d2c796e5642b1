//! Standing in front of other libraries' functions, and finding the real ones.
//!
//! A `hook!` exports one name, and calls the next definition of it. An
//! [`Interposer`] also catches the calls that a program makes through `dlsym`'s results.
//! Calls that do not go through the loader at all take [`patches`].

pub mod allocations;
pub mod exports;
#[macro_use]
mod hook;
mod interposer;
#[macro_use]
mod library;
pub mod lookup;
pub mod patches;
pub mod rebinding;
#[macro_use]
mod table;
mod trampolines;

pub use self::{hook::*, interposer::*, library::*, table::Table};
