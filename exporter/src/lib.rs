//! Writes a job as files, with a module for each format.
//!
//! The formats of `rexec export` implement [`Format`], and [`FORMATS`] lists them. [`html`] and
//! [`text`] show a report. Where the files go, and how they replace earlier ones, is the caller's
//! business.
#![deny(missing_docs)]

pub mod coz;
mod folded;
pub mod format;
pub mod html;
pub mod otf2;
mod parquet;
pub mod perfetto;
mod pprof;
pub mod tau;
pub mod text;

pub use format::Format;

/// Every format of `rexec export`, in the order of its help.
pub const FORMATS: &[&dyn Format] = &[
    &tau::Tau,
    &perfetto::Perfetto,
    &otf2::Otf2,
    &parquet::Parquet,
    &pprof::Pprof,
    &folded::Folded,
];
