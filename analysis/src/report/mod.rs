//! Where a job's time went, and why.

mod model;

pub use self::model::*;
