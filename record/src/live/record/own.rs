//! The records about the program's own code: functions, regions, OpenMP and Python.

use super::Word;

/// A parallel region in progress. The low 48 bits are its code, as a return address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OmpTeam(pub u64);

impl OmpTeam {
    /// `master` tells it from other teams that are running the same code.
    pub fn new(code: u64, master: u64) -> Self {
        Self(Self(code).code() | (master & 0x7fff) << 48)
    }

    pub fn code(self) -> u64 {
        self.0 & u64::MAX >> 16
    }
}

/// A key of a line of Python has this bit. It then serves wherever an address of code does.
pub const SCRIPT_BIT: u64 = 1 << 63;

words! {
    OmpTeam: |value| value.0, |word| OmpTeam(word);
}

macro_rules! and_own_records { ($consumer:ident { $($others:tt)* }) => { gpu::and_gpu_records!($consumer {
    $($others)*
    /// An exception or a `longjmp` has left every call below this stack pointer.
    Landed { stack: u64 }
    /// From `-finstrument-functions`. Inlined functions share a frame, so these pair up by `code`.
    HookEnter { code: u64, stack: u64 }
    HookExit { code: u64 }

    /// A range opens on the thread. Each domain's ranges nest. One that opens during a pause is
    /// hidden, and only there for its end to match.
    RangePush { name: NameKey, domain: u64, is_hidden: bool }
    RangePop { domain: u64 }
    /// A range that is ended by its name.
    RegionBegin { name: NameKey, is_hidden: bool }
    /// In a forked child, it may be the parent that began it.
    RegionEnd { name: NameKey, is_forked: bool }
    /// `bits` are those of an `f64`.
    Count { name: NameKey, bits: u64 }
    /// The text so far is a key of this length, and its value.
    Metadata { key_bytes: u32 }

    /// The text so far ends in a function's name and its file's, of these lengths.
    Script { key: u64, line: u32, name_bytes: u32, file_bytes: u32, is_async: bool }

    ParallelBegin { team: OmpTeam, is_master: bool }
    /// From the master, for all of the team: a worker is not told until its next region.
    ParallelEnd { team: OmpTeam }

    /// The program has paused the recording of its process, or resumed it.
    Paused { is_paused: bool }
    /// The call that has just been entered goes on after a switch, and is not counted again.
    Reentered {}
    /// The thread leaves a coroutine, whose open calls are kept under `token`.
    Suspended { token: u64 }
    Resumed { token: u64 }
    /// `code` is 0 for that of the region.
    WaitBegin { function: FunctionId, code: u64 }
    WaitEnd {}
    TaskBegin { code: u64, is_resumed: bool }
    TaskEnd {}
}); } }
pub(super) use and_own_records;
