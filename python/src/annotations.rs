//! The way from Python to `librexec.so`, if that is in the process.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::sync::LazyLock;

use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};

type Annotator = unsafe extern "C" fn(c_int, *const u8, usize, *const u8, usize, f64);

/// The numbers of `rexec_annotate_v1`.
enum Action {
    Begin = 1,
    End,
    Count,
    Describe,
    Pause,
    Resume,
}

fn annotate(action: Action, name: &str, text: &str, number: f64) {
    // SAFETY: the address is null or that of a function with this signature.
    static ANNOTATOR: LazyLock<Option<Annotator>> = LazyLock::new(|| unsafe {
        std::mem::transmute(libc::dlsym(libc::RTLD_DEFAULT, c"rexec_annotate_v1".as_ptr()))
    });
    if let Some(annotate) = *ANNOTATOR {
        // SAFETY: each text comes with its length.
        unsafe {
            annotate(action as c_int, name.as_ptr(), name.len(), text.as_ptr(), text.len(), number)
        }
    }
}

#[pyclass(frozen, subclass, module = "rexec._native")]
pub struct Region {
    #[pyo3(get)]
    name: String,
}

#[pymethods]
impl Region {
    #[new]
    fn new(name: &Bound<PyString>) -> Self {
        Self { name: name.to_string_lossy().into() }
    }

    fn __enter__(this: Bound<Self>) -> Bound<Self> {
        annotate(Action::Begin, &this.get().name, "", 0.0);
        this
    }

    #[pyo3(signature = (*_error))]
    fn __exit__(&self, _error: &Bound<PyTuple>) {
        annotate(Action::End, &self.name, "", 0.0);
    }

    fn __getnewargs__(&self) -> (&str,) {
        (&self.name,)
    }
}

/// Adds a value to the counter's statistics and to its track.
#[pyfunction]
pub fn counter(name: &Bound<PyString>, value: f64) {
    annotate(Action::Count, &name.to_string_lossy(), "", value);
}

/// A key keeps the last value that the process gives it, as text.
#[pyfunction]
pub fn metadata(key: &Bound<PyString>, value: &Bound<PyAny>) -> PyResult<()> {
    annotate(Action::Describe, &key.to_string_lossy(), &value.str()?.to_string_lossy(), 0.0);
    Ok(())
}

/// Stops recording, for the whole process.
#[pyfunction]
pub fn pause() {
    annotate(Action::Pause, "", "", 0.0);
}

#[pyfunction]
pub fn resume() {
    annotate(Action::Resume, "", "", 0.0);
}
