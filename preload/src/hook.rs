//! Exporting a hook, and finding the function that it stands in front of.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_void};
use std::num::NonZeroUsize;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use libc::{RTLD_LAZY, RTLD_NOLOAD};

use crate::arch::DLSYM_VERSION;
use crate::elf;

/// Who called a hook. The fields hold addresses: see `entry_stub!` for why they are floats.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Caller {
    code: f64,
    frame: f64,
}

impl Caller {
    /// For a routine that the preload calls itself. `local` is any variable of the calling frame.
    pub fn of_routine<T>(routine: usize, local: &T) -> Self {
        let frame = std::ptr::from_ref(local) as u64;
        Self { code: f64::from_bits(routine as u64), frame: f64::from_bits(frame) }
    }

    pub fn with_code(self, code: u64) -> Self {
        Self { code: f64::from_bits(code), ..self }
    }

    #[inline(always)]
    pub fn code(self) -> u64 {
        self.code.to_bits()
    }

    #[inline(always)]
    pub fn frame(self) -> u64 {
        self.frame.to_bits()
    }
}

/// Which exported name was called. Only `entry_stub!` makes one.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Target(f64);

impl Target {
    /// The real function's address, or 0 if `find` knows none.
    #[inline(always)]
    pub fn resolve(self, find: fn(&CStr) -> *mut c_void) -> usize {
        // SAFETY: the stub passed the address of a static `Real`.
        unsafe { &*(self.address() as *const Real) }.resolve(find)
    }

    /// Of the static that the stub was given, which starts with a [`Real`].
    #[inline(always)]
    pub fn address(self) -> u64 {
        self.0.to_bits()
    }
}

/// A function that is looked up at its first call, since its library may be loaded late.
#[repr(C)]
pub struct Real {
    /// First, for `variadic_stub!`.
    address: AtomicUsize,
    name: &'static CStr,
}

pub const fn c_name(name_with_nul: &'static str) -> &'static CStr {
    let Ok(name) = CStr::from_bytes_with_nul(name_with_nul.as_bytes()) else { panic!() };
    name
}

impl Real {
    pub const fn new(name_with_nul: &'static str) -> Self {
        Self { name: c_name(name_with_nul), address: AtomicUsize::new(0) }
    }

    #[inline(always)]
    pub fn resolve(&self, find: fn(&CStr) -> *mut c_void) -> usize {
        match self.address.load(Relaxed) {
            0 => self.look_up(find),
            address => address,
        }
    }

    #[inline(always)]
    pub fn known_address(&self) -> usize {
        self.address.load(Relaxed)
    }

    pub fn name(&self) -> &'static CStr {
        self.name
    }

    pub fn look_up_early(&'static self, find: fn(&CStr) -> *mut c_void) {
        if self.resolve(find) == 0 {
            crate::exports::note_missing(self.name);
        }
    }

    #[cold]
    fn look_up(&self, find: fn(&CStr) -> *mut c_void) -> usize {
        let address = keeping_errno(|| crate::heap::uncounted(|| find(self.name))) as usize;
        self.address.store(address, Relaxed);
        address
    }
}

pub fn keeping_errno<R>(work: impl FnOnce() -> R) -> R {
    // SAFETY: the location is the calling thread's own, and valid as long as the thread.
    let errno = unsafe { std::cell::Cell::from_mut(&mut *libc::__errno_location()) };
    let saved = errno.get();
    let result = work();
    errno.set(saved);
    result
}

/// The next definition of `name` after this library's.
pub fn next(name: &CStr) -> *mut c_void {
    look_up(libc::RTLD_NEXT, name)
}

/// `scope` is an open handle, or one of the loader's own.
pub fn look_up(scope: *mut c_void, name: &CStr) -> *mut c_void {
    // SAFETY: `name` is a C string.
    forget_failure(unsafe { real_dlsym()(scope, name.as_ptr()) })
}

type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

/// The one behind this library's own: glibc's, or another preloaded library's.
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

/// The handle stays open, so the addresses found through it stay valid.
pub fn open_definer_of(name: &CStr) -> Option<NonZeroUsize> {
    // Copied, because opening an object while the loader lists them can deadlock.
    let path = elf::with_objects(|objects| {
        // A definition before this library's is another tool's, which has already had the call.
        let mut later = objects.iter().skip_while(|object| !object.is_this_library()).skip(1);
        later.find(|object| object.defines(name.to_bytes())).map(|object| object.path.to_owned())
    })??;
    // SAFETY: with `RTLD_NOLOAD` nothing new is loaded.
    let handle = forget_failure(unsafe { libc::dlopen(path.as_ptr(), RTLD_LAZY | RTLD_NOLOAD) });
    NonZeroUsize::new(handle as usize)
}

/// The next definition of `name` that has this symbol version.
pub fn next_of_version(name: &CStr, version: &CStr) -> *mut c_void {
    // SAFETY: both are C strings.
    forget_failure(unsafe { libc::dlvsym(libc::RTLD_NEXT, name.as_ptr(), version.as_ptr()) })
}

/// Clears the loader's message about a failed look-up, lest the program take it for its own.
pub fn forget_failure(found: *mut c_void) -> *mut c_void {
    if found.is_null() {
        // SAFETY: it only resets the calling thread's message. The second call frees that.
        unsafe {
            libc::dlerror();
            libc::dlerror();
        }
    }
    found
}

/// Looks a function up as the library is loaded. Later, `dlsym` could deadlock in a signal handler,
/// and would wipe the message that the program is about to get from `dlerror`.
macro_rules! look_up_early {
    ($look_up:expr, late) => {};
    // A look-up that fails allocates and frees, so those functions must be known before.
    ($look_up:expr, always) => {
        look_up_early!($look_up, in ".init_array.00150");
    };
    ($look_up:expr $(, own)?) => {
        look_up_early!($look_up, in ".init_array.00200");
    };
    ($look_up:expr, in $section:literal) => {
        #[used]
        // The number puts it before the library's other constructors.
        #[unsafe(link_section = $section)]
        static LOOK_UP: extern "C" fn() = {
            extern "C" fn look_up() {
                $look_up;
            }
            look_up
        };
    };
}

/// Exports a function under `$name`, in front of the one that `$find` finds.
///
/// `$body` gets the [`Caller`], the real function and the arguments, which must all be integers or
/// pointers. Where the real function does not exist, the hook returns `$missing`. With
/// `=> late`, the function may be in a library that is yet to be loaded.
macro_rules! hook {
    (
        $(#[$doc:meta])*
        fn $name:ident($($parameter:ident: $type:ty),*) -> $result:ty,
        found by $find:path $(=> $late:ident)?, else $missing:expr,
        |$caller:pat_param, $real:ident| $body:expr
    ) => {
        $(#[$doc])*
        const _: () = {
            static REAL: $crate::hook::Real = $crate::hook::Real::new(concat!(stringify!($name), "\0"));
            entry_stub!(stringify!($name), REAL, body);
            look_up_early!(REAL.look_up_early($find) $(, $late)?);

            unsafe extern "C-unwind" fn body(
                $caller: $crate::hook::Caller,
                target: $crate::hook::Target,
                $($parameter: $type),*
            ) -> $result {
                type Function = unsafe extern "C-unwind" fn($($type),*) -> $result;
                // SAFETY: the address is null or that of the function of this name and signature.
                let real = unsafe { std::mem::transmute::<usize, Option<Function>>(target.resolve($find)) };
                let Some(real) = real else { return $missing };
                // SAFETY: bodies pass on the program's arguments, or ones that are as valid.
                let $real = |$($parameter: $type),*| unsafe { real($($parameter),*) };
                $body
            }
        };
    };
}
