//! Standing in front of other libraries' functions, and finding the real ones.
//!
//! There are two ways. A `hook!` exports one name, and calls the next definition of it. An
//! [`Interposer`] also catches the calls that a program makes through `dlsym`'s results.

pub mod allocations;
pub mod exports;
#[macro_use]
mod hook;
mod interposer;
#[macro_use]
mod library;
pub mod lookup;
pub mod rebinding;
#[macro_use]
mod table;
mod trampolines;

pub use self::{hook::*, interposer::*, library::*, table::Table};
