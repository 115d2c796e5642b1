//! What depends on the CPU and its calling convention.
//!
//! Each architecture's files define the same items. This one has what they share: above all a
//! hook's signature, which only `hook_fn!` and `call_hook!` spell out.
//!
//! A call's *frame* is the address of the word below its caller's stack pointer. It is lower for a
//! call that is made inside another.
#![allow(unsafe_code)]

#[cfg(target_arch = "aarch64")]
#[macro_use]
mod aarch64;
#[cfg(target_arch = "x86_64")]
#[macro_use]
mod x86_64;

#[cfg_attr(target_arch = "aarch64", path = "aarch64_jumps.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64_jumps.rs")]
pub mod jumps;

#[cfg(target_arch = "aarch64")]
pub use self::aarch64::*;
#[cfg(target_arch = "x86_64")]
pub use self::x86_64::*;

impl Registers {
    pub fn stack(&self) -> u64 {
        self.0[Self::STACK]
    }

    pub fn instruction(&self) -> u64 {
        self.0[Self::INSTRUCTION]
    }
}

/// Who called a hook. Only a stub makes one, so its addresses are those of a call on this thread's
/// stack. They are floats so that they travel in registers that no argument uses.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Caller {
    code: f64,
    frame: f64,
}

impl Caller {
    /// The return address.
    pub fn code(self) -> u64 {
        self.code.to_bits()
    }

    pub fn frame(self) -> u64 {
        self.frame.to_bits()
    }

    /// An integer argument that did not fit in the [`ARGUMENT_REGISTERS`].
    ///
    /// # Safety
    /// The call is in progress, and has an argument of this `index`.
    pub unsafe fn stack_argument(self, index: usize) -> usize {
        // SAFETY: the caller has put these arguments right above the call's frame.
        unsafe { *(self.frame() as *const usize).add(1 + index - ARGUMENT_REGISTERS) }
    }
}

/// Which stub led to a hook: the address of a static, or a trampoline's number.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Target(f64);

impl Target {
    pub fn number(self) -> usize {
        self.0.to_bits() as usize
    }

    /// # Safety
    /// The stub was given a static `T`.
    #[inline(always)]
    pub unsafe fn get<T>(self) -> &'static T {
        // SAFETY: as the caller promises.
        unsafe { &*(self.number() as *const T) }
    }
}

/// Defines a function that a stub jumps to. Its first two parameters name the [`Caller`] and the
/// [`Target`]. The others are the program's arguments, and are all integers or pointers.
///
/// The floats really come last: in some conventions a float also uses up an integer register.
macro_rules! hook_fn {
    (
        $(#[$attribute:meta])* $visibility:vis fn $name:ident(
            $caller:pat_param, $target:pat_param $(, $parameter:tt: $type:ty)*
        ) -> $result:ty $body:block
    ) => {
        $(#[$attribute])*
        #[allow(unused_mut)]
        $visibility unsafe extern "C-unwind" fn $name(
            $(mut $parameter: $type,)* $caller: $crate::sys::Caller, $target: $crate::sys::Target
        ) -> $result $body
    };
}

/// Calls a function that `hook_fn!` has defined.
macro_rules! call_hook {
    ($hook:ident($caller:expr, $target:expr $(, $argument:expr)*)) => {
        $hook($($argument,)* $caller, $target)
    };
}

/// Defines a function of these lines of assembly.
macro_rules! naked_fn {
    ($(#[$attribute:meta])* $name:ident, [$($line:tt)*], $($operand:tt)*) => {
        #[unsafe(naked)]
        $(#[$attribute])*
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!(".cfi_startproc", $($line)* ".cfi_endproc", $($operand)*)
        }
    };
}

/// Defines such a function as `stub`, and exports it as `$symbol`.
macro_rules! exported_stub {
    ($symbol:expr, $($rest:tt)*) => { naked_fn!(#[unsafe(export_name = $symbol)] stub, $($rest)*); };
}

/// Exports `$symbol`, which jumps to the `hook_fn!` `$body`, with the static `$real` as its target.
///
/// Integer arguments, however many, stay where the caller put them, so the stub needs no frame.
macro_rules! entry_stub {
    ($symbol:expr, $real:path, $body:path) => {
        exported_stub!($symbol, [
            stub_lines!(start), stub_lines!(pass_caller), stub_lines!(address_of_real),
            stub_lines!(jump_with_target),
        ], real = sym $real, body = sym $body);
    };
}

/// Exports `$symbol`, which passes three arguments and the place of its return address to
/// `$choose`, and jumps to the address that it gets. That function may be a `hook_fn!` that ignores
/// its target.
macro_rules! chooser_stub {
    ($symbol:expr, $choose:path) => {
        exported_stub!($symbol, [stub_lines!(start), choose_and_jump!(return_slot),], choose = sym $choose);
    };
}

/// Defines `$count` functions, [`TRAMPOLINE_BYTES`] apart from `$first` on. Each is like an
/// `entry_stub!` with its number as the target, or like a `chooser_stub!` with that as the fourth
/// argument.
macro_rules! trampolines {
    ($first:ident, $count:expr, hook $body:path) => {
        naked_fn!($first, [numbered_jumps!(), stub_lines!(pass_caller), stub_lines!(jump_with_target),],
            count = const $count, body = sym $body);
    };
    ($first:ident, $count:expr, chooser $choose:path) => {
        naked_fn!($first, [numbered_jumps!(), choose_and_jump!(number),],
            count = const $count, choose = sym $choose);
    };
}

pub const fn size_of_block<T>(_accessor: fn() -> &'static T) -> usize {
    size_of::<T>()
}

/// Defines `$name()`, which gives the calling thread's own `$type`. That starts as zeroes, and must
/// stay tiny: glibc takes it out of every thread's stack.
///
/// Rust's own thread-locals go through the loader, which is slower and may allocate.
macro_rules! thread_local_block {
    ($(#[$doc:meta])* $visibility:vis fn $name:ident() -> $type:ty, $symbol:literal) => {
        #[allow(unsafe_code)]
        mod $name {
            std::arch::global_asm!(
                ".pushsection .tbss,\"awT\",@nobits\n.balign 8",
                concat!(".globl ", $symbol, "\n.hidden ", $symbol, "\n", $symbol, ": .zero {}"),
                ".popsection",
                const $crate::sys::arch::size_of_block(super::$name),
            );
        }

        $(#[$doc])*
        #[allow(unsafe_code)]
        #[inline(always)]
        $visibility fn $name() -> &'static $type {
            // SAFETY: the compiler refuses this constant unless zeroes are a valid value.
            const _: $type = unsafe { std::mem::zeroed() };
            // SAFETY: the block is the one above. Being made of `Cell`s, it cannot leave its
            // thread.
            unsafe { &*(thread_local_address!($symbol) as *const $type) }
        }
    };
}
