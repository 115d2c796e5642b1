//! Looking symbols up through the loader, without leaving an error message for `dlerror`.
//!
//! A look-up gives an address, and 0 for none.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::sys::{DLSYM_VERSION, Object, elf, function_at};

/// The next definition of `name` after this library's.
pub fn next(name: &CStr) -> usize {
    Library(libc::RTLD_NEXT).look_up(name)
}

/// The next definition of `name` that has this symbol version.
pub fn next_of_version(name: &CStr, version: &CStr) -> usize {
    // SAFETY: both are C strings.
    forget_failure(unsafe { libc::dlvsym(libc::RTLD_NEXT, name.as_ptr(), version.as_ptr()) }) as _
}

/// A definition of `name` in a library that a plug-in may have loaded, where [`next`] does not
/// look.
pub fn in_any_scope(name: &CStr) -> usize {
    Library::defining(name).map_or(0, |library| library.look_up(name))
}

/// [`next`], or else [`in_any_scope`].
pub fn next_or_local(name: &CStr) -> usize {
    Some(next(name)).filter(|found| *found != 0).unwrap_or_else(|| in_any_scope(name))
}

type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

/// The `dlsym` behind this library's own: glibc's, or another preloaded library's.
pub fn real_dlsym() -> Dlsym {
    static ADDRESS: AtomicUsize = AtomicUsize::new(0);
    // SAFETY: every glibc has that version, and both addresses are of a `dlsym`.
    unsafe {
        if ADDRESS.load(Relaxed) == 0 {
            let glibcs: Dlsym = std::mem::transmute(next_of_version(c"dlsym", DLSYM_VERSION));
            ADDRESS.store(glibcs(libc::RTLD_NEXT, c"dlsym".as_ptr()) as usize, Relaxed);
        }
        std::mem::transmute::<usize, Dlsym>(ADDRESS.load(Relaxed))
    }
}

/// Clears the loader's message about a failed look-up, lest the program take it for its own.
pub fn forget_failure(found: *mut c_void) -> *mut c_void {
    if found.is_null() {
        // SAFETY: it only resets the calling thread's message. The second call frees that.
        unsafe { [libc::dlerror(), libc::dlerror()] };
    }
    found
}

/// The path of the first loaded object that is `wanted`.
pub fn find_loaded(wanted: impl Fn(&Object) -> bool) -> Option<PathBuf> {
    elf::find_map(|object| wanted(object).then(|| object.path().into()))
}

/// A scope for look-ups: an open handle, or one of the loader's own. Dropping it closes nothing.
pub struct Library(*mut c_void);

// SAFETY: the loader lets any thread use a handle.
unsafe impl Sync for Library {}

impl Library {
    /// All that the program's own look-ups would search.
    pub const GLOBAL: Self = Self(libc::RTLD_DEFAULT);

    fn open_with(path: &Path, flags: c_int) -> Option<Self> {
        let (path, flags) =
            (CString::new(path.as_os_str().as_bytes()).ok()?, libc::RTLD_LAZY | flags);
        // SAFETY: `path` is a C string. A vendor's library may be loaded at any time.
        let handle = forget_failure(unsafe { libc::dlopen(path.as_ptr(), flags) });
        (!handle.is_null()).then_some(Self(handle))
    }

    pub fn load(path: &Path) -> Option<Self> {
        Self::open_with(path, 0)
    }

    /// As [`Self::load`], and adds it to the global scope.
    pub fn load_globally(path: &Path) -> Option<Self> {
        Self::open_with(path, libc::RTLD_GLOBAL)
    }

    /// `None` unless it is loaded already.
    pub fn loaded(path: &Path) -> Option<Self> {
        Self::open_with(path, libc::RTLD_NOLOAD)
    }

    pub fn holding(code: usize) -> Option<Self> {
        Self::loaded(&find_loaded(|object| object.has_code_at(code))?)
    }

    /// The first library after this one that defines `name`.
    pub fn defining(name: &CStr) -> Option<Self> {
        // The path is copied, because opening an object while the loader lists them can deadlock.
        let path = elf::with_objects(|objects| {
            // An earlier definition is another tool's, which has already had the call.
            let mut later = objects.iter().skip_while(|object| !object.is_this_library()).skip(1);
            later.find(|object| object.defines(name.to_bytes())).map(|it| it.path().to_owned())
        })??;
        Self::loaded(&path)
    }

    pub fn look_up(&self, name: &CStr) -> usize {
        // SAFETY: the handle is open, and `name` is a C string.
        forget_failure(unsafe { real_dlsym()(self.0, name.as_ptr()) }) as usize
    }

    /// # Safety
    /// `F` is a function pointer, of the signature that the function has.
    pub unsafe fn function<F: Copy>(&self, name: &CStr) -> Option<F> {
        // SAFETY: as the caller promises.
        unsafe { function_at(self.look_up(name)) }
    }

    /// Looks `name` up, and closes the handle.
    pub(super) fn look_up_once(self, name: &CStr) -> usize {
        let found = self.look_up(name);
        type Close = unsafe extern "C" fn(*mut c_void) -> c_int;
        // SAFETY: that is the signature, and the handle is open. rexec's own hook on `dlclose`
        // would take the call for an unloading.
        unsafe { function_at::<Close>(next(c"dlclose")).map(|close| close(self.0)) };
        found
    }
}

/// Declares a struct of a library's functions. `of` gives one if the library has them all.
macro_rules! imports {
    ($visibility:vis struct $name:ident { $(fn $function:ident($($type:ty),*) -> $result:ty;)* }) => {
        $visibility struct $name {
            $(pub $function: unsafe extern "C" fn($($type),*) -> $result,)*
        }

        impl $name {
            fn of(library: &$crate::interpose::Library) -> Option<Self> {
                Some(Self {$($function: {
                    let name = $crate::interpose::c_name(concat!(stringify!($function), "\0"));
                    // SAFETY: the signature is that of the vendor's header.
                    unsafe { library.function(name) }?
                },)*})
            }
        }
    };
}
