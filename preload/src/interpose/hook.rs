//! Exporting a hook, and finding the function that it stands in front of.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::allocations::uncounted;
use crate::sys::{function_at, keeping_errno};

/// Gives the address of the real function of a name, or 0.
pub type Find = fn(&CStr) -> usize;

/// A function that is looked up at its first call, since its library may be loaded late.
#[repr(C)]
pub struct Real {
    /// It is the first field because the stubs in assembly read it.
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
    pub fn resolve(&self, find: Find) -> usize {
        match self.address.load(Relaxed) {
            0 => self.look_up(find),
            address => address,
        }
    }

    /// # Safety
    /// `F` is a function pointer, of the signature that the function has.
    #[inline(always)]
    pub unsafe fn function<F: Copy>(&self, find: Find) -> Option<F> {
        // SAFETY: as the caller promises.
        unsafe { function_at(self.resolve(find)) }
    }

    /// 0 before the first look-up.
    pub fn known_address(&self) -> usize {
        self.address.load(Relaxed)
    }

    pub fn name(&self) -> &'static CStr {
        self.name
    }

    pub fn look_up_early(&'static self, find: Find) {
        if self.resolve(find) == 0 {
            super::exports::note_missing(self.name);
        }
    }

    #[cold]
    fn look_up(&self, find: Find) -> usize {
        let address = keeping_errno(|| uncounted(|| find(self.name)));
        self.address.store(address, Relaxed);
        address
    }
}

/// Has `$look_up` run as the library is loaded. Later, `dlsym` could deadlock in a signal handler,
/// and would wipe the message that the program is about to get from `dlerror`.
macro_rules! look_up_early {
    ($look_up:expr, late) => {};
    ($look_up:expr, always) => { look_up_early!($look_up, in "rexec_allocator_look_ups"); };
    ($look_up:expr $(, own)?) => { look_up_early!($look_up, in "rexec_look_ups"); };
    ($look_up:expr, in $section:literal) => {
        const _: () = {
            #[used]
            #[unsafe(link_section = $section)]
            static LOOK_UP: fn() = || _ = $look_up;
        };
    };
}

// The linker would otherwise export them.
std::arch::global_asm!(
    ".hidden __start_rexec_allocator_look_ups, __stop_rexec_allocator_look_ups",
    ".hidden __start_rexec_look_ups, __stop_rexec_look_ups",
);

/// Runs every `look_up_early!`. One that fails allocates and frees, so `malloc`'s come first.
pub fn run_early_look_ups() {
    unsafe extern "Rust" {
        static __start_rexec_allocator_look_ups: fn();
        static __stop_rexec_allocator_look_ups: fn();
        static __start_rexec_look_ups: fn();
        static __stop_rexec_look_ups: fn();
    }
    for (start, end) in [
        (&raw const __start_rexec_allocator_look_ups, &raw const __stop_rexec_allocator_look_ups),
        (&raw const __start_rexec_look_ups, &raw const __stop_rexec_look_ups),
    ] {
        for place in (start as usize..end as usize).step_by(size_of::<fn()>()) {
            // SAFETY: the linker puts these symbols around the section, which holds only functions.
            unsafe { (*(place as *const fn()))() };
        }
    }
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
            use $crate::interpose::Real;
            static REAL: Real = Real::new(concat!(stringify!($name), "\0"));
            entry_stub!(stringify!($name), REAL, body);
            look_up_early!(REAL.look_up_early($find) $(, $late)?);

            hook_fn!(fn body($caller, target $(, $parameter: $type)*) -> $result {
                type Function = unsafe extern "C-unwind" fn($($type),*) -> $result;
                // SAFETY: the stub passed `REAL`, which finds the function of this name and
                // signature.
                let real = unsafe { target.get::<Real>().function::<Function>($find) };
                let Some(real) = real else { return $missing };
                // SAFETY: bodies pass on the program's arguments, or ones that are as valid.
                let $real = |$($parameter: $type),*| unsafe { real($($parameter),*) };
                $body
            });
        };
    };
}
