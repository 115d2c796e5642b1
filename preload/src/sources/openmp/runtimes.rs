//! Which runtime a call is meant for.
//!
//! Python's wheels each bring a copy. A region that ran on one while its code asked another for the
//! thread's number would compute nonsense.

use std::ffi::CStr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use rexec_record::sources::FunctionId;

use crate::interpose::{Binding, Interposer};
use crate::sources::functions::original_return_address;
use crate::sys::{Caller, Object, elf, is_in_rexec};

/// The addresses of LLVM's or Intel's runtime. It refuses to run beside a second of its kind.
static WITH_OMPT: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; _];

/// An address in the object that wants the call. A tail call leaves another's return address.
pub fn client(interposer: &Interposer, caller: Caller, first_argument: usize) -> usize {
    let back = original_return_address(caller.code()) as usize;
    match interposer.function {
        Some(FunctionId::omp_parallel | FunctionId::omp_task) => first_argument,
        _ if is_in_rexec(back) => super::current_runtime().get(),
        _ => back,
    }
}

/// The code around `client`, and the function in the runtime that the loader has given it for other
/// names. It does without `dlsym`, whose lock a region's master may be holding.
pub fn bound_to(name: &CStr, client: usize) -> Option<Binding> {
    elf::with_objects(|objects| {
        let holding = |address| objects.iter().find(|object| object.has_code_at(address));
        let function_in =
            |it: &Object| it.extent_of(name.to_bytes()).filter(|_| !it.is_this_library());
        let object = holding(client)?;
        let is_openmps = |name: &[u8]| name.starts_with(b"omp_") || name.starts_with(b"GOMP_");
        let bound = object.imports().filter(|it| is_openmps(it.name)).map(|it| it.value);
        let mut candidates =
            [client].into_iter().chain(bound).chain([super::current_runtime().get()]);
        let function = candidates.find_map(|address| function_in(holding(address)?))?;
        Some((object.code().find(|code| code.contains(&client))?, function.start))
    })?
}

pub fn note_runtime(function: usize) {
    let is_it = |it: &Object| it.has_code_at(function) && it.defines(b"__kmpc_fork_call");
    if let Some(span) = elf::find_map(|it| is_it(it).then(|| it.span())) {
        WITH_OMPT[0].store(span.start, Relaxed);
        WITH_OMPT[1].store(span.end, Release);
    }
}

pub fn has_ompt(function: usize) -> bool {
    function < WITH_OMPT[1].load(Acquire) && function >= WITH_OMPT[0].load(Relaxed)
}
