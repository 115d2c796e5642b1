//! What is said on stderr about a job.

pub mod endings;
pub mod gpu;
pub mod resources;
pub mod summary;
pub mod user_code;
