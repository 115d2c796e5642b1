//! Reports, comparisons of runs and annotated source, for a terminal.
//!
//! A section of the report is a function that adds to a `Screen`; `report.rs` lists them.

mod code;
mod diff;
mod gpu;
mod patterns;
mod report;
mod scaling;
mod screen;
mod source;
mod user_code;
mod whatif;

pub use self::diff::diff;
pub use self::report::report;
pub use self::scaling::scaling;
pub use self::screen::Layout;
use self::screen::{MAX_ROWS, Screen, shortened};
pub use self::source::source;
pub use self::whatif::{prediction, ranking};
