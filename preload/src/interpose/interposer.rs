//! Standing in front of a GPU or OpenMP library's function, however the program reaches it.
//!
//! Linked calls reach an interposer by its exported name. A function that the program looks up is
//! replaced by a trampoline, which leads through the interposer to the very address that was found.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::CStr;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;

use rexec_record::sources::FunctionId;

use crate::sys::{ARGUMENT_REGISTERS, Caller, keeping_errno};

/// Enough for an `ncclUniqueId`, which x86-64 passes on the stack.
const MAX_WORDS: usize = 22;

/// A row of an `interposers!` table.
pub struct Interposer {
    pub name: &'static CStr,
    /// Absent if its calls are not recorded as such.
    pub function: Option<FunctionId>,
    pub family: &'static Family,
    /// The registers and words of stack that its arguments take. None is a floating-point number.
    pub words: usize,
    /// The handler. It may only be given a call of this row's function.
    run: unsafe fn(&mut Invocation) -> usize,
    /// The real function, once it is found in the global scope.
    pub(super) global: AtomicUsize,
}

impl Interposer {
    pub const fn new(
        name: &'static CStr,
        function: Option<FunctionId>,
        family: &'static Family,
        words: usize,
        run: unsafe fn(&mut Invocation) -> usize,
    ) -> Self {
        Self { name, function, family, words, run, global: AtomicUsize::new(0) }
    }
}

/// What the interposers of one library share.
pub struct Family {
    /// While it is false, calls only pass through.
    pub is_on: fn() -> bool,
    pub binder: Option<Binder>,
}

/// For a library of which each object must keep using the copy that it is bound to.
pub struct Binder {
    /// An address in the object that makes a call, given the call's first argument.
    pub client: fn(&Interposer, Caller, usize) -> usize,
    /// The function that this client is bound to, if that can be seen without `dlsym`.
    pub bound_to: fn(&CStr, usize) -> Option<Binding>,
    /// Learns of each real function that is found.
    pub note_found: fn(usize),
}

/// A range of callers' code, and the real function that calls from there reach.
pub type Binding = (Range<usize>, usize);

thread_local_block!(fn bypass() -> Cell<bool>, "rexec_bypass");

/// For rexec's own calls to a vendor's library, which interposers let pass.
pub fn bypassing<R>(work: impl FnOnce() -> R) -> R {
    let before = bypass().replace(true);
    let result = keeping_errno(work);
    bypass().set(before);
    result
}

pub fn is_bypassing() -> bool {
    bypass().get()
}

/// A call that has reached an interposer. Only [`Self::make`] builds one, so `real` is a function
/// that takes these arguments.
pub struct Invocation {
    pub interposer: &'static Interposer,
    pub caller: Caller,
    real: usize,
    words: [usize; MAX_WORDS],
}

macro_rules! call_with {
    ($call:expr, $($index:literal)*) => {
        std::mem::transmute::<usize, unsafe extern "C-unwind" fn($(call_with!(@ $index)),*) -> usize>(
            $call.real,
        )($($call.words[$index]),*)
    };
    (@ $index:literal) => { usize };
}

impl Invocation {
    /// # Safety
    /// `real` is the interposer's function, and the rest describes the program's call of it.
    pub(super) unsafe fn make(
        interposer: &'static Interposer,
        real: usize,
        caller: Caller,
        registers: [usize; ARGUMENT_REGISTERS],
    ) -> usize {
        let mut call = Self { interposer, real, caller, words: [0; _] };
        call.words[..ARGUMENT_REGISTERS].copy_from_slice(&registers);
        // SAFETY: as the caller promises.
        unsafe {
            for index in ARGUMENT_REGISTERS..interposer.words {
                call.words[index] = caller.stack_argument(index);
            }
            if (interposer.family.is_on)() && !is_bypassing() {
                (interposer.run)(&mut call)
            } else {
                call.pass()
            }
        }
    }

    /// The real function's address.
    pub fn real(&self) -> usize {
        self.real
    }

    /// The arguments, followed by junk.
    pub fn words(&self) -> &[usize; MAX_WORDS] {
        &self.words
    }

    /// Replaces the arguments from number `first` on.
    ///
    /// # Safety
    /// The new ones are valid for the function, whenever the call is passed on.
    pub unsafe fn replace(&mut self, first: usize, words: &[usize]) {
        self.words[first..][..words.len()].copy_from_slice(words);
    }

    /// Calls the real function.
    pub fn pass(&self) -> usize {
        // SAFETY: each argument is back in its register or word of stack. A function ignores
        // further ones.
        unsafe { call_with!(self, 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21) }
    }

    /// What an argument points to.
    ///
    /// # Safety
    /// That argument is null or points to a `T`.
    pub unsafe fn target<T: Copy>(&self, index: usize) -> Option<T> {
        // SAFETY: as the caller promises.
        unsafe { (self.words[index] as *const T).as_ref().copied() }
    }
}
