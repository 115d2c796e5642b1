//! Which runtime a call is meant for.
//!
//! Python's wheels each bring a copy. A region that ran on one while its code asked another for the
//! thread's number would compute nonsense.

use std::ffi::CStr;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use rexec_record::sources::FunctionId;

use crate::arch::local;
use crate::elf::{self, Object};
use crate::functions::see_through;
use crate::gate::Gate;
use crate::gate::lookup::is_own;
use crate::hook::Caller;

/// Where LLVM's or Intel's is. It refuses to run beside a second of its kind.
static WITH_OMPT: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; _];

/// An address in the object that wants the call. A tail call leaves another's return address.
pub fn asker(gate: &Gate, caller: Caller, first_argument: usize) -> usize {
    let back = see_through(caller.code()) as usize;
    match gate.function {
        Some(FunctionId::omp_parallel | FunctionId::omp_task) => first_argument,
        _ if is_own(back) => local().openmp_runtime.get(),
        _ => back,
    }
}

/// The code around `asker`, and the function in the runtime that the loader has given it for other
/// names. It does without `dlsym`, whose lock a region's master may be holding.
pub fn bound_to(name: &CStr, asker: usize) -> Option<(Range<usize>, usize)> {
    elf::with_objects(|objects| {
        let holding = |address| objects.iter().find(|object| object.has_code_at(address));
        let function_in =
            |it: &Object| it.extent_of(name.to_bytes()).filter(|_| !it.is_this_library());
        let object = holding(asker)?;
        let is_openmps =
            |(name, _): &(&[u8], _)| name.starts_with(b"omp_") || name.starts_with(b"GOMP_");
        let bound = object.imports().filter(is_openmps).map(|(_, address)| address);
        let mut candidates = [asker].into_iter().chain(bound).chain([local().openmp_runtime.get()]);
        let function = candidates.find_map(|address| function_in(holding(address)?))?;
        Some((object.code().find(|code| code.contains(&asker))?, function.start))
    })?
}

pub fn note_runtime(function: usize) {
    elf::with_objects(|objects| {
        let is_it = |it: &&Object| it.has_code_at(function) && it.defines(b"__kmpc_fork_call");
        let Range { start, end } = objects.iter().find(is_it)?.span();
        WITH_OMPT[0].store(start, Relaxed);
        WITH_OMPT[1].store(end, Release);
        Some(())
    });
}

pub fn has_ompt(function: usize) -> bool {
    function < WITH_OMPT[1].load(Acquire) && function >= WITH_OMPT[0].load(Relaxed)
}
