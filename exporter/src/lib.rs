//! A job as files, with a module for each format. Where the files go is the caller's business.

pub mod folded;
pub mod html;
pub mod parquet;
pub mod perfetto;
pub mod tau;
pub mod text;
