//! Unit tests of the layers that export no hook, and so can be part of a test program.
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

#[allow(unused)]
#[path = "../../src/sys/mod.rs"]
mod sys;
#[allow(unused)]
#[path = "../../src/unwind/mod.rs"]
mod unwind;

mod elf_reader;
mod unwinder;

use std::ffi::{CStr, CString, c_void};
use std::process::Command;

/// `library.c`, built with some flags and loaded for good.
struct Library {
    path: String,
    handle: *mut c_void,
}

impl Library {
    /// Each `name` is a library of its own.
    fn load(name: &str, flags: &[&str]) -> Self {
        let path = format!("{}/lib{name}.so", env!("CARGO_TARGET_TMPDIR"));
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lower_layers/library.c");
        let mut compile = Command::new("cc");
        compile.args(["-O2", "-shared", "-fPIC", source, "-o", &path]).args(flags);
        assert!(compile.status().unwrap().success());
        let c_path = CString::new(path.clone()).unwrap();
        let handle = unsafe { libc::dlopen(c_path.as_ptr(), libc::RTLD_NOW) };
        assert!(!handle.is_null());
        Self { path, handle }
    }

    fn address_of(&self, name: &CStr) -> usize {
        unsafe { libc::dlsym(self.handle, name.as_ptr()) as usize }
    }
}
