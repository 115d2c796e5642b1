//! A rank's timeline as one stream of [`Event`]s.
//!
//! [`Trace`] is an iterator, and [`Window`] an adapter that limits it to an [`Excerpt`]. Both
//! promise this:
//!
//! - Times are nanoseconds since the epoch, on the job's aligned clock.
//! - Each thread's events are in time order. Different threads are interleaved in no fixed way.
//!   Only [`EventKind::Gauge`] and [`EventKind::Work`] may come at any time, as they are not the
//!   thread's own.
//! - Each `Enter` has its `Leave`, and they nest, also at a crash, a gap or a window's edge.
//! - A `Send` and its `Recv` have the same [`MessageId`], though ranks are read one by one.
//! - Memory does not grow with the timeline's length. Damaged blocks become a gap.

mod decoder;
mod device_totals;
mod event;
mod excerpt;
mod matching;
mod posted;
mod reader;
mod totals;
mod window;

pub use self::event::{
    CollectiveCall, Event, EventKind, GapOperation, Message, MessageId, outcome_name,
};
pub use self::excerpt::Excerpt;
pub use self::reader::Trace;
pub use self::window::Window;
