//! Stand-ins for the queries that a statically linked MPICH lacks.
//!
//! A linker takes only the functions that the program needs. But it has taken what the missing ones
//! are made of, which differs from them only in having pointers for handles. Each such object
//! starts with its own handle, so a version that keeps them otherwise is noticed.
//!
//! # Safety
//! Each stand-in must be given the arguments that the standard gives its function.
#![allow(unsafe_code, unsafe_op_in_unsafe_fn)]

use std::ffi::{CStr, c_int};
use std::sync::OnceLock;

use super::linked::{self, Linked};
use super::word::Word;
use crate::sys::{function_at, probe};

const SUCCESS: c_int = 0;
const FAILURE: c_int = 15;

/// All objects of one kind.
struct Pool {
    builtin: u64,
    direct: u64,
    /// Where the address of the list of further blocks is.
    blocks: u64,
    object_bytes: u64,
}

impl Pool {
    /// `names` are those of the builtin objects, the direct ones, and the allocator's state.
    fn find(linked: &Linked, names: [&str; 3]) -> Option<Self> {
        // Before MPICH 3.3, they begin with `MPID_`.
        let find = |name: &str| {
            let is_it = |it: &[u8]| it.get(5..) == Some(name.as_bytes());
            linked.find_where(is_it).map(|it| it as u64)
        };
        let (builtin, direct, state) = (find(names[0])?, find(names[1])?, find(names[2])?);
        // The state grows from version to version, but the objects' size comes right before this.
        let mut words = (state + 24..state + 96).step_by(8);
        let size = words.find(|it| probe::read(*it) == Some(direct))? - 8;
        let object_bytes = probe::read::<u32>(size)?.into();
        Some(Self { builtin, direct, blocks: state + 16, object_bytes })
    }

    fn object(&self, handle: Word) -> Option<Word> {
        let handle = handle.0 as u32;
        let (first, index) = match (handle >> 30, u64::from(handle & 0x03ff_ffff)) {
            (1, index) => (self.builtin, index),
            (2, index) => (self.direct, index),
            (3, index) => {
                let blocks: u64 = probe::read(self.blocks)?;
                (probe::read(blocks.checked_add(8 * (index >> 12))?)?, index & 0xfff)
            }
            _ => return None,
        };
        let object = first.checked_add(index * self.object_bytes)?;
        (probe::read(object) == Some(handle)).then_some(Word(object))
    }
}

struct Pools {
    communicators: Pool,
    groups: Pool,
}

fn pools() -> Option<&'static Pools> {
    static POOLS: OnceLock<Option<Pools>> = OnceLock::new();
    let find = || {
        let linked = linked::get()?;
        let communicators = Pool::find(linked, ["Comm_builtin", "Comm_direct", "Comm_mem"])?;
        let groups = Pool::find(linked, ["Group_builtin", "Group_direct", "Group_mem"])?;
        Some(Pools { communicators, groups })
    };
    POOLS.get_or_init(find).as_ref()
}

/// Whether the MPI in the executable is an MPICH with its own ABI.
pub fn is_mpich(linked: &Linked) -> bool {
    pools().is_some() && linked.find(b"abi_datatype_builtins").is_none()
}

fn communicator(handle: Word) -> Option<Word> {
    pools()?.communicators.object(handle)
}

fn group(handle: Word) -> Option<Word> {
    pools()?.groups.object(handle)
}

type Function = unsafe extern "C-unwind" fn(Word, Word, Word, Word, Word, Word, Word) -> c_int;

/// Defines a function that calls the one of this name, with the arguments that `$convert` gives.
macro_rules! by_way_of {
    ($name:ident, $inner:literal, |$arguments:pat_param| $convert:expr) => {
        mod $name {
            use super::*;

            pub static INNER: OnceLock<Function> = OnceLock::new();

            pub fn find(linked: &Linked) -> Option<usize> {
                // SAFETY: it takes at most seven integers and pointers.
                let inner = unsafe { function_at(linked.find($inner.as_bytes())?) }?;
                INNER.get_or_init(|| inner);
                Some(call as *const () as usize)
            }

            pub unsafe extern "C-unwind" fn call(
                a: Word,
                b: Word,
                c: Word,
                d: Word,
                e: Word,
                f: Word,
                g: Word,
            ) -> c_int {
                let convert = |$arguments: [Word; 7]| $convert;
                match INNER.get().zip(convert([a, b, c, d, e, f, g])) {
                    Some((inner, [a, b, c, d, e, f, g])) => inner(a, b, c, d, e, f, g),
                    None => FAILURE,
                }
            }
        }
    };
}

/// For those whose only handle is a communicator that comes first.
macro_rules! of_communicator {
    ($($name:ident $inner:literal)*) => {$(
        by_way_of!($name, $inner, |[a, b, c, d, e, f, g]| Some([communicator(a)?, b, c, d, e, f, g]));
    )*};
}

of_communicator! {
    remote_group "MPIR_Comm_remote_group_impl"
    topology "MPIR_Topo_test_impl"
    dimensions "MPIR_Cartdim_get_impl"
    shift "MPIR_Cart_shift_impl"
    degree "MPIR_Graph_neighbors_count_impl"
    neighbours "MPIR_Graph_neighbors_impl"
    degrees "MPIR_Dist_graph_neighbors_count_impl"
    edges "MPIR_Dist_graph_neighbors_impl"
}

by_way_of!(translate, "MPIR_Group_translate_ranks_impl", |[a, b, c, d, e, f, g]| Some([
    group(a)?,
    b,
    c,
    group(d)?,
    e,
    f,
    g
]));

/// The `int`s that a group starts with, after its handle and its count of references.
const SIZE: usize = 2;
const RANK: usize = 3;

unsafe extern "C" fn field_of_group<const INDEX: usize>(handle: Word, answer: *mut i32) -> c_int {
    group(handle).map(|group| answer.write(group.read(INDEX))).map_or(FAILURE, |()| SUCCESS)
}

unsafe extern "C-unwind" fn comm_remote_group(comm: Word, answer: *mut i32) -> c_int {
    let (mut group, none) = (Word(0), Word(0));
    let code = remote_group::call(comm, Word::to(&raw mut group), none, none, none, none, none);
    answer.write(group.read(0));
    code
}

unsafe extern "C-unwind" fn comm_remote_size(comm: Word, answer: *mut i32) -> c_int {
    type Free = unsafe extern "C-unwind" fn(*mut i32) -> c_int;
    let (mut handle, free) = (0, linked::get().and_then(|it| it.find(b"PMPI_Group_free")));
    match free.and_then(|free| function_at::<Free>(free)) {
        Some(free) if comm_remote_group(comm, &raw mut handle) == SUCCESS => {
            field_of_group::<SIZE>(Word(handle as u64), answer) | free(&raw mut handle)
        }
        _ => FAILURE,
    }
}

unsafe extern "C" fn error_class(code: c_int, answer: *mut c_int) -> c_int {
    answer.write(code & 0x7f);
    SUCCESS
}

/// For a query that the program can give no occasion for, or whose answer only sessions need.
extern "C" fn unanswered() -> c_int {
    FAILURE
}

/// For a `PMPI_` function that the executable lacks.
pub fn find(linked: &Linked, name: &CStr) -> Option<usize> {
    let name = name.to_str().ok()?.strip_prefix("PMPI_")?;
    let in_mpich = || match name {
        "Group_size" => Some(field_of_group::<SIZE> as *const () as usize),
        "Group_rank" => Some(field_of_group::<RANK> as *const () as usize),
        "Group_translate_ranks" => translate::find(linked),
        "Comm_remote_group" => {
            remote_group::find(linked).map(|_| comm_remote_group as *const () as usize)
        }
        "Comm_remote_size" => {
            remote_group::find(linked).map(|_| comm_remote_size as *const () as usize)
        }
        "Error_class" => Some(error_class as *const () as usize),
        "Topo_test" => topology::find(linked),
        "Cartdim_get" => dimensions::find(linked),
        "Cart_shift" => shift::find(linked),
        "Graph_neighbors_count" => degree::find(linked),
        "Graph_neighbors" => neighbours::find(linked),
        "Dist_graph_neighbors_count" => degrees::find(linked),
        "Dist_graph_neighbors" => edges::find(linked),
        _ => None,
    };
    let has = |starts: &[&str]| {
        linked
            .find_where(|it| starts.iter().any(|start| it.starts_with(start.as_bytes())))
            .is_some()
    };
    let is_needless = || match name {
        "Initialized" | "Finalized" => true,
        // Only the standard ABI needs them.
        "Get_elements_x" | "Test_cancelled" => !has(&["PMPI_Abi_"]),
        _ if ["Topo_", "Cart", "Graph_", "Dist_graph_"].iter().any(|it| name.starts_with(it)) => {
            !has(&["PMPI_Neighbor_", "PMPI_Ineighbor_"])
        }
        _ => false,
    };
    let found = is_mpich(linked).then(in_mpich).flatten();
    found.or_else(|| is_needless().then_some(unanswered as *const () as usize))
}
