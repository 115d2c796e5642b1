//! `rexec._native`: annotating a program, and reading what was recorded.

mod annotations;
mod loading;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use super::annotations::{Region, counter, metadata, pause, resume};
    #[pymodule_export]
    use super::loading::{Recording, Rows};
}
