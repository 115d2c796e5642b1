//! The recording's files, and the thread that writes them.

mod long_calls;
mod segments;
mod timeline;
mod writer;

pub use self::segments::move_segments;
pub use self::timeline::{Batch, Numbering, Timeline};
pub use self::writer::Writer;
