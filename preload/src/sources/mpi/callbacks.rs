//! Distinguishing the calls of the program's callbacks from those that MPI, or a tool, makes for
//! itself.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rexec_record::live::linked_mpi::Part;
use rexec_record::sources::FUNCTIONS;
use rexec_record::stored::schema::Category;

use super::{Export, fortran, linked};
use crate::sys::{Caller, Object, arch, elf, hash_index, keeping_errno, probe};

/// Open MPI's components and the C++ bindings, which define no MPI function.
const LIBRARY_NAMES: [&str; 5] = ["mca_", "libmca_", "libompi", "libmpi_cxx", "libmpicxx"];

/// Whose code a return address is in.
#[derive(Clone, Copy, PartialEq)]
enum Owner {
    Program = 1,
    /// MPI has called a function by its address. That was a callback, if it has then jumped to MPI.
    Dispatcher = 2,
    Library = 3,
}

/// A cache. An entry is a return address, shifted up, and its [`Owner`].
static OWNERS: [AtomicU64; 1024] = [const { AtomicU64::new(0) }; _];

fn is_a_tool(object: &Object) -> bool {
    let mut functions = FUNCTIONS.iter().filter(|it| it.category == Category::Mpi);
    // One that is linked into the executable has had the call before rexec.
    object.is_this_library()
        || (!object.c_path.is_empty() && functions.any(|it| object.defines(it.name.as_bytes())))
}

fn owner_in_mpi(code: u64) -> Owner {
    let is_indirect = probe::read(code - 8).is_some_and(arch::ends_in_indirect_call);
    if is_indirect { Owner::Dispatcher } else { Owner::Library }
}

fn find_owner(code: u64) -> Owner {
    if let Some(linked) = linked::get().filter(|it| it.holds(code)) {
        return match linked.part_at(code) {
            Some(Part::Core) => owner_in_mpi(code),
            Some(Part::Io | Part::Binding) => Owner::Library,
            None => Owner::Program,
        };
    }
    let owner = |objects: &[Object]| match objects.iter().find(|it| it.has_code_at(code as usize)) {
        Some(object) if object.defines(b"PMPI_Init") && !object.is_this_library() => {
            owner_in_mpi(code)
        }
        Some(object)
            if LIBRARY_NAMES.iter().any(|name| object.is_named(name)) || is_a_tool(object) =>
        {
            Owner::Library
        }
        _ => Owner::Program,
    };
    keeping_errno(|| elf::with_objects(owner)).unwrap_or(Owner::Library)
}

fn owner(code: u64) -> Owner {
    let entry = &OWNERS[hash_index(code, OWNERS.len().ilog2())];
    let mut all = [Owner::Program, Owner::Dispatcher, Owner::Library].into_iter();
    let known = entry.load(Relaxed);
    all.find(|owner| known == code << 2 | *owner as u64).unwrap_or_else(|| {
        let owner = find_owner(code);
        entry.store(code << 2 | owner as u64, Relaxed);
        owner
    })
}

/// For a call that is made inside another.
pub(super) fn is_programs(caller: Caller, export: &Export) -> bool {
    let Some(code) = fortran::program_behind(caller, export.function) else { return false };
    match owner(code) {
        Owner::Program => true,
        Owner::Dispatcher => {
            code != caller.code() || !export.real.name().to_bytes().starts_with(b"P")
        }
        Owner::Library => false,
    }
}
