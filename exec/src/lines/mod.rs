//! What is said on stderr about a job.

pub mod ending_lines;
pub mod gpu_lines;
pub mod own_lines;
pub mod resource_lines;
pub mod summary;
