//! The three MPI ABIs, told apart at run time, and the questions that rexec asks the library.

use std::ffi::{CStr, c_int};

use once_cell::race::OnceBox;
use rexec_record::live::Envelope;
use rexec_record::stored::timeline::ANY;

use super::library;
use super::word::Word;
use crate::hook::keeping_errno;

/// Enough for a status in any ABI.
pub const STATUS_WORDS: usize = 4;
/// `MPI_UNDEFINED`, the same in all three.
pub const UNDEFINED: i32 = -32766;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Family {
    OpenMpi,
    Mpich,
    /// The ABI that MPI 5 defines.
    Standard,
}

pub struct Abi {
    family: Family,
    pub world: u64,
    pub comm_self: u64,
    pub comm_null: u64,
    datatype_null: u64,
    byte: u64,
    any_source: i32,
    any_tag: i32,
    pub root: i32,
    pub in_place: Word,
    pub status_ignore: Word,
    pub status_bytes: usize,
    err_truncate: i32,
    queries: Queries,
}

/// `None` for an unknown library, whose calls are timed but not decoded.
#[inline(always)]
pub fn get() -> Option<&'static Abi> {
    static ABI: OnceBox<Option<Abi>> = OnceBox::new();
    ABI.get_or_init(|| Box::new(keeping_errno(detect))).as_ref()
}

#[cold]
fn detect() -> Option<Abi> {
    let data = |name| Some(library::find_data(name) as u64).filter(|address| *address != 0);
    let queries = Queries::find()?;
    // MPICH's own ABI has this function too, and reports a negative version.
    let is_standard = Query::find(c"MPI_Abi_get_version").is_some_and(|version| {
        let (mut major, mut minor) = (0, 0);
        version.call([Word::to(&raw mut major), Word::to(&raw mut minor)]) && major >= 1
    });
    if is_standard {
        Some(Abi {
            family: Family::Standard,
            world: 0x101,
            comm_self: 0x102,
            comm_null: 0x100,
            datatype_null: 0x200,
            byte: 0x247,
            any_source: -1,
            any_tag: -2,
            root: -4,
            in_place: Word(1),
            status_ignore: Word(0),
            status_bytes: 32,
            err_truncate: 15,
            queries,
        })
    } else if let Some(world) = data(c"ompi_mpi_comm_world") {
        Some(Abi {
            family: Family::OpenMpi,
            world,
            comm_self: data(c"ompi_mpi_comm_self")?,
            comm_null: data(c"ompi_mpi_comm_null")?,
            datatype_null: data(c"ompi_mpi_datatype_null")?,
            byte: data(c"ompi_mpi_byte")?,
            any_source: -1,
            any_tag: -1,
            root: -4,
            in_place: Word(1),
            status_ignore: Word(0),
            status_bytes: 24,
            err_truncate: 15,
            queries,
        })
    } else {
        data(c"MPIR_Dup_fn").map(|_| Abi {
            family: Family::Mpich,
            world: 0x4400_0000,
            comm_self: 0x4400_0001,
            comm_null: 0x0400_0000,
            datatype_null: 0x0c00_0000,
            byte: 0x4c00_010d,
            any_source: -2,
            any_tag: -1,
            root: -3,
            in_place: Word(u64::MAX),
            status_ignore: Word(1),
            status_bytes: 20,
            err_truncate: 14,
            queries,
        })
    }
}

/// What a status says about a receive.
pub struct Status {
    /// `None` after a receive from `MPI_PROC_NULL`.
    pub from: Option<Envelope>,
    pub bytes: u64,
    pub cancelled: bool,
}

impl Abi {
    #[inline(always)]
    pub fn handle(&self, word: Word) -> u64 {
        if self.family == Family::Mpich { u64::from(word.0 as u32) } else { word.0 }
    }

    #[inline(always)]
    pub fn handle_at(&self, array: Word, index: usize) -> u64 {
        if self.family == Family::Mpich {
            array.read::<u32>(index).into()
        } else {
            array.read(index)
        }
    }

    /// `None` for `MPI_PROC_NULL`, and for a rank or tag that the library will refuse.
    #[inline(always)]
    pub fn envelope(&self, peer: Word, tag: Word) -> Option<Envelope> {
        let wild = |value: i32, any: i32| (value >= 0 || value == any).then_some(value.max(ANY));
        Some(Envelope {
            peer: wild(peer.int(), self.any_source)?,
            tag: wild(tag.int(), self.any_tag)?,
        })
    }

    #[inline(always)]
    pub fn status(&self, status: Word) -> Status {
        let int = |index| status.read::<i32>(index);
        let (peer, tag, bytes, cancelled) = match self.family {
            Family::OpenMpi => (int(0), int(1), status.read(2), int(3) != 0),
            Family::Mpich => {
                let (low, high) = (int(0) as u32, int(1) as u32);
                (int(2), int(3), u64::from(high >> 1) << 32 | u64::from(low), high & 1 != 0)
            }
            // The rest of the layout is each vendor's own.
            Family::Standard => {
                let bytes = self.queries.get_elements_x.ask::<i64>([status, Word(self.byte)]);
                let cancelled = self.queries.test_cancelled.ask::<c_int>([status]);
                (int(0), int(1), bytes.max(0) as u64, cancelled != 0)
            }
        };
        Status { from: (peer >= 0).then_some(Envelope { peer, tag }), bytes, cancelled }
    }

    /// With a count of 0 the type need not be valid, and asking about it could abort the job.
    #[inline(always)]
    pub fn bytes(&self, count: usize, datatype: u64) -> u64 {
        if count == 0 || datatype == self.datatype_null || datatype == 0 {
            return 0;
        }
        let size = self.queries.type_size_x.ask::<i64>([Word(datatype)]);
        (size.max(0) as u64).saturating_mul(count as u64)
    }

    /// The call failed, but did move its message.
    #[cold]
    pub fn is_truncation(&self, code: c_int) -> bool {
        self.queries.error_class.ask::<c_int>([Word(code as u64)]) == self.err_truncate
    }

    pub fn rank(&self, comm: u64) -> i32 {
        self.queries.comm_rank.ask([Word(comm)])
    }

    pub fn size(&self, comm: u64) -> usize {
        self.queries.comm_size.ask::<c_int>([Word(comm)]).max(0) as usize
    }

    /// `None` for an intra-communicator.
    pub fn remote_size(&self, comm: u64) -> Option<usize> {
        let is_inter =
            comm != self.world && self.queries.comm_test_inter.ask::<c_int>([Word(comm)]) != 0;
        is_inter.then(|| self.queries.comm_remote_size.ask::<c_int>([Word(comm)]).max(0) as usize)
    }

    /// Calls `visit` with the world rank, or `UNDEFINED`, of each of a communicator's first
    /// `size` members.
    pub fn for_each_member(
        &self,
        comm: u64,
        remote: bool,
        size: usize,
        mut visit: impl FnMut(i32),
    ) {
        const BATCH: usize = 64;
        let Queries { comm_group, comm_remote_group, group_translate_ranks, group_free, .. } =
            &self.queries;
        let mut group: u64 = if remote { comm_remote_group } else { comm_group }.ask([Word(comm)]);
        let mut world: u64 = comm_group.ask([Word(self.world)]);
        for first in (0..size).step_by(BATCH) {
            let count = BATCH.min(size - first);
            let mut ranks: [i32; BATCH] = std::array::from_fn(|index| (first + index) as i32);
            let mut in_world = [UNDEFINED; BATCH];
            let (from, to) = (Word::to(&raw mut ranks), Word::to(&raw mut in_world));
            group_translate_ranks.call([Word(group), Word(count as u64), from, Word(world), to]);
            in_world[..count].iter().copied().for_each(&mut visit);
        }
        group_free.call([Word::to(&raw mut group)]);
        group_free.call([Word::to(&raw mut world)]);
    }
}

/// A local function of the library: none of these communicates.
#[derive(Clone, Copy)]
struct Query(unsafe extern "C-unwind" fn(Word, Word, Word, Word, Word) -> c_int);

impl Query {
    fn find(name: &CStr) -> Option<Self> {
        // SAFETY: the address is null or that of a function of at most five integers or pointers.
        // They travel in registers, so it ignores any that it is passed beyond its own.
        unsafe { std::mem::transmute::<*mut std::ffi::c_void, Option<_>>(library::find(name)) }
            .map(Self)
    }

    #[inline(always)]
    fn call<const N: usize>(self, arguments: [Word; N]) -> bool {
        let argument = |index| arguments.get(index).copied().unwrap_or(Word(0));
        // SAFETY: this file passes each function the arguments that the standard gives it.
        unsafe { (self.0)(argument(0), argument(1), argument(2), argument(3), argument(4)) == 0 }
    }

    /// Calls it with a place for its answer after `arguments`.
    #[inline(always)]
    fn ask<T: Default>(self, arguments: impl AsRef<[Word]>) -> T {
        let mut answer = T::default();
        let place = Word::to(&raw mut answer);
        self.call::<3>(std::array::from_fn(|index| {
            arguments.as_ref().get(index).copied().unwrap_or(place)
        }));
        answer
    }
}

macro_rules! queries {
    ($($field:ident: $name:literal,)*) => {
        struct Queries {
            $($field: Query,)*
        }

        impl Queries {
            fn find() -> Option<Self> {
                Some(Self { $($field: Query::find($name)?,)* })
            }
        }
    };
}

queries! {
    comm_group: c"PMPI_Comm_group",
    comm_rank: c"PMPI_Comm_rank",
    comm_remote_group: c"PMPI_Comm_remote_group",
    comm_remote_size: c"PMPI_Comm_remote_size",
    comm_size: c"PMPI_Comm_size",
    comm_test_inter: c"PMPI_Comm_test_inter",
    error_class: c"PMPI_Error_class",
    get_elements_x: c"PMPI_Get_elements_x",
    group_free: c"PMPI_Group_free",
    group_translate_ranks: c"PMPI_Group_translate_ranks",
    test_cancelled: c"PMPI_Test_cancelled",
    type_size_x: c"PMPI_Type_size_x",
}
