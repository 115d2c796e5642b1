//! Why a function cannot be patched safely.

use std::path::Path;

use rexec_record::sources::{Category, Function};

use crate::image::Image;

/// How the names of the libraries begin that rexec's own hooks and every unwinding depend on.
const RUNTIMES: [&str; 14] = [
    "librexec.",
    "ld-",
    "libc.so",
    "libc-2",
    "libpthread",
    "libdl.so",
    "libdl-2",
    "librt.so",
    "librt-2",
    "libgcc_s",
    "libunwind",
    "libasan",
    "libtsan",
    "libclang_rt",
];
/// And the names of such functions, where they are linked in.
const RUNTIME_FUNCTIONS: [&str; 10] = [
    "_Unwind_",
    "uw_",
    "unw_",
    "__unw_",
    "__morestack",
    "__x86_",
    "__llvm_retpoline",
    "__cyg_profile_",
    "__asan_",
    "__tsan_",
];

/// A function of each runtime that walks stacks itself: OCaml's, Java's and V8.
const STACK_WALKERS: [&str; 3] =
    ["caml_start_program", "JNI_CreateJavaVM", "_ZN2v87Isolate3NewERKNS0_12CreateParamsE"];

pub enum Verdict {
    Patched,
    /// Into the no-ops that `-fpatchable-function-entry` leaves.
    Padded,
    /// It calls the hooks of `-finstrument-functions`.
    Hooked,
    Skipped(Reason),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    Runtime,
    OwnStacks,
    AlreadyTimed,
    Piece,
    NoUnwindTable,
    NotCalled,
    ReadsReturnAddress,
    Undecodable,
    TooShort,
    JumpedInto,
    Unmovable,
}

impl std::fmt::Display for Reason {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::Runtime => "it is part of the C library, the loader or the unwinder",
            Self::OwnStacks => "its language's runtime walks the stack itself",
            Self::AlreadyTimed => "rexec has a hook for it",
            Self::Piece => "it is a piece that the compiler split off",
            Self::NoUnwindTable => "it has no unwind table",
            Self::NotCalled => "it is not entered or left as a function is",
            Self::ReadsReturnAddress => "it reads its return address",
            Self::Undecodable => "its code cannot be decoded",
            Self::TooShort => "it is too short for a jump",
            Self::JumpedInto => "a jump lands in its first bytes",
            Self::Unmovable => "one of its first instructions cannot be moved",
        })
    }
}

pub fn is_runtime(module: &Path) -> bool {
    let name = module.file_name().unwrap_or_default().as_encoded_bytes();
    RUNTIMES.iter().any(|start| name.starts_with(start.as_bytes()))
}

pub fn for_module(path: &Path, image: &Image) -> Option<Reason> {
    let mut names = image.functions.iter().flat_map(|function| &function.names);
    let walks_stacks =
        image.has_section(".go.buildinfo") || names.any(|it| STACK_WALKERS.contains(&it.as_str()));
    is_runtime(path).then_some(Reason::Runtime).or(walks_stacks.then_some(Reason::OwnStacks))
}

pub fn for_name(name: &str) -> Option<Reason> {
    let mpi_name = name.strip_prefix('P').unwrap_or(name);
    if RUNTIME_FUNCTIONS.iter().any(|start| name.starts_with(start)) {
        Some(Reason::Runtime)
    } else if is_hooked_mpi(mpi_name) || is_binding(name) {
        Some(Reason::AlreadyTimed)
    } else {
        (name.contains(".part.") || name.starts_with("OUTLINED_FUNCTION_")).then_some(Reason::Piece)
    }
}

pub fn is_hooked_mpi(name: &str) -> bool {
    Function::named(name).is_some_and(|it| it.category == Category::Mpi)
}

/// Whether it is a routine of MPI's for Fortran. Those of `mpif.h` also have a name with a `p`.
pub fn is_binding(name: &str) -> bool {
    let is_modern = name.starts_with("mpi_") && name.contains("_f08");
    is_modern || name.starts_with("pmpi_") || name.starts_with("pmpir_")
}
