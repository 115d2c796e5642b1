//! A library that is opened at run time.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libc::{RTLD_LAZY, RTLD_NOLOAD};

use crate::elf::{self, Object};
use crate::hook::{Real, forget_failure, look_up, next};

/// It stays loaded unless it is closed.
#[derive(Clone, Copy)]
pub struct Library(*mut c_void);

pub fn path_of<'a>(object: &Object<'a>) -> &'a Path {
    Path::new(OsStr::from_bytes(object.path.to_bytes()))
}

pub fn is_named(object: &Object, start: &str) -> bool {
    path_of(object).file_name().is_some_and(|name| name.as_bytes().starts_with(start.as_bytes()))
}

/// The path of the first loaded object that is `wanted`.
pub fn find_loaded(wanted: impl Fn(&Object) -> bool) -> Option<PathBuf> {
    elf::with_objects(|objects| objects.iter().find(|it| wanted(it)).map(|it| path_of(it).into()))?
}

impl Library {
    /// All that the program's own look-ups would search.
    pub const GLOBAL: Self = Self(libc::RTLD_DEFAULT);

    fn open_with(path: &Path, flags: c_int) -> Option<Self> {
        let path = CString::new(path.as_os_str().as_bytes()).ok()?;
        // SAFETY: `path` is a C string. A vendor's library may be loaded at any time.
        let handle = forget_failure(unsafe { libc::dlopen(path.as_ptr(), RTLD_LAZY | flags) });
        (!handle.is_null()).then_some(Self(handle))
    }

    pub fn load(path: &Path) -> Option<Self> {
        Self::open_with(path, 0)
    }

    pub fn loaded(path: &Path) -> Option<Self> {
        Self::open_with(path, RTLD_NOLOAD)
    }

    pub fn holding(code: usize) -> Option<Self> {
        Self::loaded(&find_loaded(|object| object.has_code_at(code))?)
    }

    pub fn address_of(self, name: &CStr) -> Option<usize> {
        Some(look_up(self.0, name) as usize).filter(|address| *address != 0)
    }

    pub fn close(self) {
        // rexec's own hook would take it for an unloading.
        static CLOSE: Real = Real::new("dlclose\0");
        type Close = unsafe extern "C" fn(*mut c_void) -> c_int;
        // SAFETY: the address is that of `dlclose` or null, and the handle is open.
        unsafe {
            std::mem::transmute::<usize, Option<Close>>(CLOSE.resolve(next)).map(|it| it(self.0));
        }
    }
}

/// Declares a struct of a library's functions. `of` gives one if the library has them all.
macro_rules! imports {
    ($visibility:vis struct $name:ident { $(fn $function:ident($($type:ty),*) -> $result:ty;)* }) => {
        $visibility struct $name {
            $(pub $function: unsafe extern "C" fn($($type),*) -> $result,)*
        }

        impl $name {
            fn of(library: $crate::gate::library::Library) -> Option<Self> {
                Some(Self {$($function: {
                    let name = $crate::hook::c_name(concat!(stringify!($function), "\0"));
                    let address = library.address_of(name)?;
                    // SAFETY: the signature is that of the vendor's header.
                    unsafe { std::mem::transmute::<usize, unsafe extern "C" fn($($type),*) -> $result>(address) }
                },)*})
            }
        }
    };
}
