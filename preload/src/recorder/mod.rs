//! What every source records through: a thread's state and rings, and the connection to the
//! collector.
//!
//! It knows no source. It reaches them only through their [`Lifecycle`], and keeps their state only
//! as bytes: see `source_state!`.

mod callers;
mod connection;
#[macro_use]
mod encoded;
#[macro_use]
pub mod events;
pub mod exit;
mod metrics;
mod names;
mod nesting;
mod own_work;
pub mod pacing;
pub mod process;
pub mod reserved_signal;
mod returns;
#[macro_use]
pub mod slots;
mod span;
mod state;
mod stop_the_world;
pub mod thread;

pub use self::names::{MAX_NAME, name, write_text};
pub use self::own_work::{is_in_own_work, own_work};
pub use self::state::{Reservation, ThreadState};
pub use self::{encoded::Encoded, events::Lifecycle, nesting::Nesting, span::Span};
