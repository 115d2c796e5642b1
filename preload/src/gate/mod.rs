//! Standing in front of a GPU or OpenMP library's function, however the program comes by it.
//!
//! Linked calls reach a gate by its exported name. A function that the program looks up is
//! replaced by a *door*, which leads through the gate to the very address that was found.
#![allow(unsafe_code)]

#[macro_use]
pub mod library;
mod doors;
pub mod lookup;
mod rebinding;

use std::ffi::CStr;
use std::sync::atomic::AtomicUsize;

use rexec_record::sources::{FUNCTIONS, FunctionId, Source};
use rexec_record::stored::schema::{Category, Outcome};

use crate::arch::{ARGUMENT_REGISTERS, local};
use crate::hook::{Caller, keeping_errno};
use crate::span::Span;
use crate::{gpu, openmp, process, thread};

/// Enough for an `ncclUniqueId`, which x86-64 passes on the stack.
const MAX_WORDS: usize = 22;

pub struct Gate {
    pub name: &'static CStr,
    /// Absent if its calls are not recorded as such.
    pub function: Option<FunctionId>,
    /// It is in use while either is on.
    pub sources: [Source; 2],
    /// The registers and words of stack that its arguments take. None is a floating-point number.
    pub words: usize,
    pub run: fn(&mut Call) -> usize,
    /// The real function, once it is found in the global scope.
    pub global: AtomicUsize,
}

/// Declares `GATES`, and exports each. A row is the function that it is recorded as or `_`, its
/// words, its code, and its exported names if they differ.
macro_rules! gates {
    ($sources:expr; $($function:tt $words:tt $run:path $(: $($symbol:ident)+)?;)*) => {
        pub const GATES: &[&$crate::gate::Gate] = &{
            const ROWS: &[&[&$crate::gate::Gate]] =
                &[$(gates!(@row $sources, $function, $words, $run, $($($symbol)+)?)),*];
            $crate::gate::flattened::<{ $crate::gate::count(ROWS) }>(ROWS)
        };
    };
    (@row $sources:expr, $function:ident, $words:tt, $run:path, ) => {
        gates!(@row $sources, $function, $words, $run, $function)
    };
    (@row $sources:expr, $function:tt, $words:tt, $run:path, $($symbol:ident)+) => {
        &[$({
            static GATE: $crate::gate::Gate = $crate::gate::Gate {
                name: $crate::hook::c_name(concat!(stringify!($symbol), "\0")),
                function: gates!(@function $function),
                sources: $sources,
                words: $words,
                run: $run,
                global: std::sync::atomic::AtomicUsize::new(0),
            };
            entry_stub!(stringify!($symbol), GATE, $crate::gate::by_name);
            &GATE
        }),+]
    };
    (@function _) => { None };
    (@function $function:ident) => { Some(rexec_record::sources::FunctionId::$function) };
}

pub const fn count(rows: &[&[&Gate]]) -> usize {
    match rows {
        [] => 0,
        [first, rest @ ..] => first.len() + count(rest),
    }
}

pub const fn flattened<const N: usize>(rows: &[&[&'static Gate]]) -> [&'static Gate; N] {
    let (mut all, mut filled, mut row) = ([rows[0][0]; N], 0, 0);
    while row < rows.len() {
        all.split_at_mut(filled).1.split_at_mut(rows[row].len()).0.copy_from_slice(rows[row]);
        (filled, row) = (filled + rows[row].len(), row + 1);
    }
    all
}

fn all() -> impl Iterator<Item = &'static Gate> {
    gpu::gates().chain(openmp::GATES.iter().copied())
}

/// For rexec's own calls to a vendor's library, which gates let pass.
pub fn as_tool<R>(work: impl FnOnce() -> R) -> R {
    let before = local().in_gpu_tool.replace(true);
    let result = keeping_errno(work);
    local().in_gpu_tool.set(before);
    result
}

impl Gate {
    pub fn named(name: &[u8]) -> Option<&'static Self> {
        let is_vendors = ["cu", "cl", "hip", "nccl", "roct", "_Z24hip", "GOMP_"]
            .iter()
            .any(|start| name.starts_with(start.as_bytes()));
        is_vendors.then(|| all().find(|gate| gate.name.to_bytes() == name))?
    }

    fn is_openmp(&self) -> bool {
        self.sources[0] == Source::OpenMp
    }

    pub fn is_on(&self) -> bool {
        process::plan().is_some() && self.sources.into_iter().any(process::is_on)
    }
}

#[rustfmt::skip]
pub unsafe extern "C-unwind" fn by_name(
    caller: Caller, gate: f64, a: usize, b: usize, c: usize, d: usize, e: usize, f: usize,
    #[cfg(target_arch = "aarch64")] g: usize, #[cfg(target_arch = "aarch64")] h: usize,
) -> usize {
    let registers =
        [a, b, c, d, e, f, #[cfg(target_arch = "aarch64")] g, #[cfg(target_arch = "aarch64")] h];
    // SAFETY: the stub passed the address of a static `Gate`.
    let gate = unsafe { &*(gate.to_bits() as *const Gate) };
    let asker = match gate.is_openmp() {
        true => openmp::asker(gate, caller, a),
        false => caller.code() as usize,
    };
    match lookup::real(gate, asker) {
        // Only a weak reference leads here. To all of these libraries, it is an error code.
        0 => usize::MAX,
        real => Call::make(gate, real, caller, registers),
    }
}

pub struct Call {
    pub gate: &'static Gate,
    pub real: usize,
    pub caller: Caller,
    /// The arguments. They may be changed before the call is passed on.
    pub words: [usize; MAX_WORDS],
}

macro_rules! call_with {
    ($call:expr, $($index:literal)*) => {
        std::mem::transmute::<usize, unsafe extern "C-unwind" fn($(call_with!(@ $index)),*) -> usize>(
            $call.real,
        )($($call.words[$index]),*)
    };
    (@ $index:literal) => { usize };
}

impl Call {
    fn make(
        gate: &'static Gate,
        real: usize,
        caller: Caller,
        registers: [usize; ARGUMENT_REGISTERS],
    ) -> usize {
        let mut call = Self { gate, real, caller, words: [0; _] };
        call.words[..ARGUMENT_REGISTERS].copy_from_slice(&registers);
        for index in ARGUMENT_REGISTERS..gate.words {
            // SAFETY: the caller has put these arguments right above the call's frame.
            call.words[index] =
                unsafe { *(caller.frame() as *const usize).add(1 + index - ARGUMENT_REGISTERS) };
        }
        if gate.is_on() && !local().in_gpu_tool.get() { (gate.run)(&mut call) } else { call.pass() }
    }

    /// Calls the real function.
    pub fn pass(&self) -> usize {
        // SAFETY: each argument is back in its register or word of stack. A function takes no
        // notice of further ones.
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

    /// Records the call, if it is the program's own. `work` then passes it on, and tells whether
    /// it succeeded.
    pub fn record_as(&mut self, work: impl FnOnce(&mut Self, &Span) -> (usize, bool)) -> usize {
        let (Some(function), Some(lane)) = (self.gate.function, thread::lane()) else {
            return self.pass();
        };
        let (outer, frame) = (lane.gpu.frame(library_of(function)), self.caller.frame());
        let is_own = frame >= outer.get() && !process::is_paused();
        let Some(span) = is_own.then(|| Span::enter_always(function, self.caller)).flatten() else {
            return self.pass();
        };
        outer.set(frame);
        let (result, has_succeeded) = work(self, &span);
        outer.set(0);
        span.end(if has_succeeded { Outcome::Returned } else { Outcome::Failed });
        span.exit();
        result
    }

    /// For a function that returns 0 for success. `afterwards` is only called then.
    pub fn record_then(&mut self, afterwards: impl FnOnce(&Self, &Span)) -> usize {
        self.record_as(|call, span| {
            let result = call.pass();
            (result, (result as i32 == 0).then(|| afterwards(call, span)).is_some())
        })
    }
}

fn library_of(function: FunctionId) -> Category {
    FUNCTIONS[usize::from(function.0)].category
}

/// For a function that returns 0 for success, and tells nothing more.
pub fn plain(call: &mut Call) -> usize {
    call.record_then(|_, _| {})
}
