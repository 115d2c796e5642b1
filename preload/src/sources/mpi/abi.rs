//! The three MPI ABIs, which are distinguished at run time, and rexec's queries of the library.
//!
//! # Safety
//! Each `unsafe fn` here needs an MPI that is initialised, and handles, arrays and statuses that
//! are valid for it. In Open MPI a handle is an address, too.
#![allow(unsafe_code, unsafe_op_in_unsafe_fn)]

use std::ffi::c_int;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use once_cell::race::OnceRef;
use rexec_record::live::Envelope;
use rexec_record::stored::timeline::ANY;

use super::library;
use super::queries::{Queries, Query};
use super::types::{OPEN_MPI_TYPES, TypeSizes};
use super::word::Word;
use crate::sys::{keeping_errno, leak_one};

/// Enough for a status in any ABI.
pub const STATUS_WORDS: usize = 4;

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
    pub no_op: u64,
    /// `MPI_CART`, `MPI_GRAPH` and `MPI_DIST_GRAPH`.
    pub topologies: [i32; 3],
    err_truncate: i32,
    /// Keeps the bits of a register that a handle has.
    handle_mask: u64,
    open_mpi_types: [u64; OPEN_MPI_TYPES.len()],
    pub type_sizes: TypeSizes,
    pub queries: Queries,
}

static KNOWN: OnceRef<Abi> = OnceRef::new();

/// `None` for an unknown library, whose calls are timed but not decoded.
pub fn get() -> Option<&'static Abi> {
    static IS_UNKNOWN: AtomicBool = AtomicBool::new(false);
    if IS_UNKNOWN.load(Relaxed) {
        return None;
    }
    let find = || keeping_errno(|| Some(&*leak_one(detect()?)?)).ok_or(());
    KNOWN.get_or_try_init(find).inspect_err(|()| IS_UNKNOWN.store(true, Relaxed)).ok()
}

/// What [`get`] has already found.
pub fn known() -> Option<&'static Abi> {
    KNOWN.get()
}

#[cold]
fn detect() -> Option<Abi> {
    let data = |name| Some(library::find_data(name) as u64).filter(|address| *address != 0);
    let queries = Queries::find()?;
    // MPICH's own ABI has this function too, and reports a negative version.
    let is_standard = Query::find(c"MPI_Abi_get_version").is_some_and(|version| {
        let (mut major, mut minor) = (0, 0);
        // SAFETY: it takes the places of two `int`s.
        (unsafe { version.call([Word::to(&raw mut major), Word::to(&raw mut minor)]) })
            && major >= 1
    });
    let family = match data(c"ompi_mpi_comm_world") {
        _ if is_standard => Family::Standard,
        Some(_) => Family::OpenMpi,
        None => library::is_mpich().then_some(Family::Mpich)?,
    };
    // Each row below is for Open MPI, whose handles are symbols, for MPICH and for the standard.
    let column = family as usize;
    let handle = |name, mpich, standard| match family {
        Family::OpenMpi => data(name),
        Family::Mpich => Some(mpich),
        Family::Standard => Some(standard),
    };
    Some(Abi {
        family,
        world: handle(c"ompi_mpi_comm_world", 0x4400_0000, 0x101)?,
        comm_self: handle(c"ompi_mpi_comm_self", 0x4400_0001, 0x102)?,
        comm_null: handle(c"ompi_mpi_comm_null", 0x0400_0000, 0x100)?,
        datatype_null: handle(c"ompi_mpi_datatype_null", 0x0c00_0000, 0x200)?,
        byte: handle(c"ompi_mpi_byte", 0x4c00_010d, 0x247)?,
        no_op: handle(c"ompi_mpi_op_no_op", 0x5800_000e, 0x3d)?,
        open_mpi_types: OPEN_MPI_TYPES.map(|name| handle(name, 0, 0).unwrap_or(0)),
        handle_mask: [u64::MAX, u32::MAX.into(), u64::MAX][column],
        any_source: [-1, -2, -1][column],
        any_tag: [-1, -1, -2][column],
        root: [-4, -3, -4][column],
        in_place: Word([1, u64::MAX, 1][column]),
        status_ignore: Word([0, 1, 0][column]),
        status_bytes: [24, 20, 32][column],
        topologies: [[1, 2, 3], [2, 1, 3], [211, 212, 213]][column],
        err_truncate: [15, 14, 15][column],
        type_sizes: TypeSizes::new(),
        queries,
    })
}

/// What a status says about a receive.
pub struct Status {
    /// `None` after a receive from `MPI_PROC_NULL`.
    pub from: Option<Envelope>,
    pub bytes: u64,
    pub cancelled: bool,
}

impl Abi {
    pub fn is_open_mpi(&self) -> bool {
        self.family == Family::OpenMpi
    }

    pub fn handle(&self, word: Word) -> u64 {
        word.0 & self.handle_mask
    }

    #[inline(always)]
    pub unsafe fn handle_at(&self, array: Word, index: usize) -> u64 {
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
        let peer = wild(peer.int(), self.any_source)?;
        Some(Envelope { peer, tag: wild(tag.int(), self.any_tag)? })
    }

    #[inline(always)]
    pub unsafe fn status(&self, status: Word) -> Status {
        let int = |index| status.read::<i32>(index);
        let (peer, tag, bytes, cancelled) = match self.family {
            Family::OpenMpi => (int(0), int(1), status.read(2), int(3) != 0),
            Family::Mpich => {
                let (low, high) = (int(0) as u32, int(1) as u32);
                (int(2), int(3), u64::from(high >> 1) << 32 | u64::from(low), high & 1 != 0)
            }
            // The rest of the layout is each vendor's own.
            Family::Standard => {
                let (bytes, cancelled) = self.ask_about_status(status);
                (int(0), int(1), bytes, cancelled)
            }
        };
        Status { from: (peer >= 0).then_some(Envelope { peer, tag }), bytes, cancelled }
    }

    #[inline(never)]
    unsafe fn ask_about_status(&self, status: Word) -> (u64, bool) {
        let bytes = self.queries.Get_elements_x.ask::<i64>([status, Word(self.byte)]);
        (bytes.max(0) as u64, self.queries.Test_cancelled.ask::<c_int>([status]) != 0)
    }

    /// With a count of 0 the type need not be valid, and asking about it could abort the job.
    #[inline(never)]
    pub unsafe fn bytes(&self, count: u64, datatype: u64) -> u64 {
        if count == 0 || datatype == self.datatype_null || datatype == 0 {
            return 0;
        }
        let size = self.type_sizes.get(datatype).unwrap_or_else(|| {
            let size = self.queries.Type_size_x.ask::<i64>([Word(datatype)]).max(0) as u64;
            if self.is_predefined(datatype) {
                self.type_sizes.remember(datatype, size);
            }
            size
        });
        size.saturating_mul(count)
    }

    fn is_predefined(&self, datatype: u64) -> bool {
        match self.family {
            Family::OpenMpi => self.open_mpi_types.contains(&datatype),
            Family::Mpich => datatype >> 24 == 0x4c,
            Family::Standard => datatype < 0x400,
        }
    }

    /// The call failed, but did move its message.
    #[cold]
    pub fn is_truncation(&self, code: c_int) -> bool {
        // SAFETY: it takes a number, and the place of an `int`.
        self.err_truncate == unsafe { self.queries.Error_class.ask::<c_int>([Word(code as u64)]) }
    }

    pub unsafe fn rank(&self, comm: u64) -> i32 {
        self.queries.Comm_rank.ask([Word(comm)])
    }

    pub unsafe fn size(&self, comm: u64) -> usize {
        self.queries.Comm_size.ask::<c_int>([Word(comm)]).max(0) as usize
    }

    /// `None` for an intra-communicator.
    pub unsafe fn remote_size(&self, comm: u64) -> Option<usize> {
        let is_inter =
            comm != self.world && self.queries.Comm_test_inter.ask::<c_int>([Word(comm)]) != 0;
        is_inter.then(|| self.queries.Comm_remote_size.ask::<c_int>([Word(comm)]).max(0) as usize)
    }

    /// `MPI_COMM_WORLD` may be used, which in a program of sessions it may not.
    pub unsafe fn has_world(&self) -> bool {
        self.queries.Initialized.ask::<c_int>([]) != 0
            && self.queries.Finalized.ask::<c_int>([]) == 0
    }
}

/// A group that rexec has asked the library for, and frees again.
pub struct Group<'a> {
    queries: &'a Queries,
    handle: u64,
}

impl<'a> Group<'a> {
    unsafe fn ask(abi: &'a Abi, query: Query, arguments: &[Word]) -> Option<Self> {
        let handle: u64 = query.ask(arguments);
        (handle != 0).then(|| Self { queries: &abi.queries, handle })
    }

    pub unsafe fn local(abi: &'a Abi, comm: u64) -> Option<Self> {
        Self::ask(abi, abi.queries.Comm_group, &[Word(comm)])
    }

    pub unsafe fn remote(abi: &'a Abi, comm: u64) -> Option<Self> {
        Self::ask(abi, abi.queries.Comm_remote_group, &[Word(comm)])
    }

    pub unsafe fn world_of(abi: &'a Abi, session: u64) -> Option<Self> {
        let name = Word::to(c"mpi://WORLD".as_ptr().cast_mut());
        Self::ask(abi, abi.queries.Group_from_session_pset?, &[Word(session), name])
    }

    pub unsafe fn rank(&self) -> u32 {
        self.queries.Group_rank.ask([Word(self.handle)])
    }

    pub unsafe fn size(&self) -> u32 {
        self.queries.Group_size.ask([Word(self.handle)])
    }

    pub unsafe fn rank_in(&self, mut member: i32, other: &Self) -> Option<i32> {
        let mut rank = -1;
        let (from, to) = (Word::to(&raw mut member), Word::to(&raw mut rank));
        let arguments = [Word(self.handle), Word(1), from, Word(other.handle), to];
        self.queries.Group_translate_ranks.call(arguments);
        (rank >= 0).then_some(rank)
    }

    /// Calls `visit` with each member's rank in `other`, which is negative if it has none.
    pub unsafe fn for_each_rank_in(&self, other: &Self, mut visit: impl FnMut(i32)) {
        const BATCH: usize = 64;
        let size = self.size() as usize;
        for first in (0..size).step_by(BATCH) {
            let count = BATCH.min(size - first);
            let mut ranks: [i32; BATCH] = std::array::from_fn(|index| (first + index) as i32);
            let mut in_other = [-1; BATCH];
            let (from, to) = (Word::to(&raw mut ranks), Word::to(&raw mut in_other));
            let arguments = [Word(self.handle), Word(count as u64), from, Word(other.handle), to];
            self.queries.Group_translate_ranks.call(arguments);
            in_other[..count].iter().copied().for_each(&mut visit);
        }
    }
}

impl Drop for Group<'_> {
    fn drop(&mut self) {
        // SAFETY: the library has given rexec this group.
        unsafe { self.queries.Group_free.call([Word::to(&raw mut self.handle)]) };
    }
}
