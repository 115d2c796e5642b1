//! Why a function cannot be patched safely.

use std::path::Path;

use gimli::{CfaRule, RegisterRule, UnwindContext, X86_64};
use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};
use rexec_record::sources::{Category, Function};

use crate::image::{Code, Entry, Image};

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
    } else if Function::named(mpi_name).is_some_and(|it| it.category == Category::Mpi) {
        Some(Reason::AlreadyTimed)
    } else {
        name.contains(".part.").then_some(Reason::Piece)
    }
}

/// Its return address is going to be rexec's, which is harmless only if it just returns there.
pub fn check_body(start: u64, entry: &Entry, code: &Code) -> Result<(), Reason> {
    let mut context = UnwindContext::new();
    let mut rows =
        entry.rows(&code.table, &code.bases, &mut context).or(Err(Reason::NoUnwindTable))?;
    let mut decoder = code.decode(entry.initial_address()..entry.end_address());
    while let Some(row) = rows.next_row().or(Err(Reason::NoUnwindTable))? {
        let slot = match *row.cfa() {
            CfaRule::RegisterAndOffset { register: X86_64::RSP, offset } => {
                (Register::RSP, offset - 8)
            }
            CfaRule::RegisterAndOffset { register: X86_64::RBP, offset } => {
                (Register::RBP, offset - 8)
            }
            _ => (Register::CS, 0),
        };
        let is_usual = slot == (Register::RSP, 0)
            && row.register(X86_64::RA) == Some(RegisterRule::Offset(-8));
        // `_start` says so only after its `endbr64`.
        let is_outermost = matches!(row.register(X86_64::RA), None | Some(RegisterRule::Undefined));
        if is_outermost
            || entry.is_signal_trampoline()
            || (row.contains(entry.initial_address()) && !is_usual)
        {
            return Err(Reason::NotCalled);
        }
        while decoder.can_decode() && decoder.ip() < row.end_address() {
            check_instruction(&decoder.decode(), start, slot)?;
        }
    }
    Ok(())
}

/// The return address is at a distance from a register.
fn check_instruction(
    it: &Instruction,
    start: u64,
    (base, distance): (Register, i64),
) -> Result<(), Reason> {
    let is_at_slot = it.memory_base() == base
        && it.memory_index() == Register::None
        && it.memory_displacement64() as i64 == distance;
    // `lock or [rsp], 0` is only a fence.
    let reads_slot =
        is_at_slot && matches!(it.mnemonic(), Mnemonic::Mov | Mnemonic::Movq | Mnemonic::Push);
    match it.flow_control() {
        _ if it.is_invalid() => Err(Reason::Undecodable),
        _ if reads_slot => Err(Reason::ReadsReturnAddress),
        FlowControl::Return if it.code() != iced_x86::Code::Retnq => Err(Reason::NotCalled),
        // Each turn of that loop would count as a call.
        FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch
            if it.op0_kind() == OpKind::NearBranch64 && it.near_branch_target() == start =>
        {
            Err(Reason::JumpedInto)
        }
        _ => Ok(()),
    }
}
