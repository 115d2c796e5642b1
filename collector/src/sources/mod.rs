//! A handler for each source's records.

pub mod annotations;
pub mod functions;
pub mod gpu;
pub mod heap;
pub mod io;
pub mod mpi;
pub mod openmp;
pub mod samples;
pub mod text;
