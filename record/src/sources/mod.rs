//! What rexec records: the sources, their categories of call, and their functions.
//!
//! `table.rs` has one row for each source, and every enum and list here is made from it. Code
//! elsewhere asks a row, or matches without a wildcard, so a new row cannot be forgotten.

mod meaning;
mod mpi_table;
mod table;

use std::collections::HashMap;
use std::sync::LazyLock;

pub use self::meaning::{Action, Collective, Mode, WhoWaits};
pub use self::table::{Category, FUNCTIONS, Platform, Source, UNTIMED_FUNCTIONS};

/// A [`Source`]'s row.
pub struct SourceInfo {
    /// As `-T`, `--only` and `--disable` take it.
    pub name: &'static str,
    /// It is on unless the user turns it off.
    pub is_default: bool,
    /// TAU's other `-T` tags that ask for it.
    pub tau_tags: &'static [&'static str],
}

/// A [`Category`]'s row.
pub struct CategoryInfo {
    /// In traces and tables.
    pub name: &'static str,
    /// The group of its timers in TAU's profiles.
    pub tau_group: &'static str,
    /// What one of its slices stands for.
    pub kind: SliceKind,
}

/// What the time between an entry and its exit stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SliceKind {
    /// A call into a library.
    Call,
    /// A call into a GPU's library.
    GpuCall,
    /// A stretch of the program's own code, such as a region.
    Stretch,
    /// One of the program's own functions, which is named by its address.
    Function,
}

/// A [`Platform`]'s row.
pub struct PlatformInfo {
    /// As its vendor writes it.
    pub name: &'static str,
    /// Its word for a stream of work.
    pub stream: &'static str,
    /// The calls that give it work.
    pub calls: Category,
    /// What times its work.
    pub tracer: &'static str,
}

impl Source {
    /// See [`SourceInfo::name`].
    pub fn name(self) -> &'static str {
        self.info().name
    }
}

impl Platform {
    /// See [`PlatformInfo::name`].
    pub fn name(self) -> &'static str {
        self.info().name
    }
}

impl Category {
    /// See [`CategoryInfo::name`].
    pub fn name(self) -> &'static str {
        self.info().name
    }

    /// The others are the program's own code.
    pub fn is_call(self) -> bool {
        matches!(self.info().kind, SliceKind::Call | SliceKind::GpuCall)
    }

    /// Its site's code is the function itself, and not a return address.
    pub fn is_named_by_code(self) -> bool {
        self.info().kind == SliceKind::Function
    }

    /// It is a call into a GPU's library.
    pub fn is_gpu(self) -> bool {
        self.info().kind == SliceKind::GpuCall
    }

    /// It is work or a wait of OpenMP's.
    pub fn is_openmp(self) -> bool {
        self.source() == Some(Source::OpenMp)
    }
}

/// A set of sources.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sources(pub(crate) u32);

// The preload keeps its "paused" flag in the top bit.
const _: () = assert!(Source::ALL.len() < u32::BITS as usize);

impl Sources {
    /// Whether `source` is in the set.
    #[inline(always)]
    pub fn contains(self, source: Source) -> bool {
        self.0 & 1 << source as u32 != 0
    }
}

impl FromIterator<Source> for Sources {
    fn from_iter<I: IntoIterator<Item = Source>>(sources: I) -> Self {
        Self(sources.into_iter().fold(0, |bits, source| bits | 1 << source as u32))
    }
}

/// A function that rexec records, with its meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Function {
    /// Its C name, which recordings hold.
    pub name: &'static str,
    /// Which library it belongs to.
    pub category: Category,
    /// What it does.
    pub action: Action,
    /// Whether it waits until that is done.
    pub mode: Mode,
}

impl Function {
    /// The row for a name in a recording. `None` for a function that this build does not know.
    pub fn named(name: &str) -> Option<&'static Self> {
        static BY_NAME: LazyLock<HashMap<&str, &Function>> =
            LazyLock::new(|| FUNCTIONS.iter().map(|it| (it.name, it)).collect());
        BY_NAME.get(name).copied()
    }
}

/// An index into [`FUNCTIONS`]. It is private to a build.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FunctionId(pub u16);

impl FunctionId {
    /// In place of any function, for a call that is made during a pause. It is not counted or
    /// timed, but what it does to communicators, requests and messages must be known afterwards.
    pub const PAUSED: Self = Self(u16::MAX);

    /// Its row. `None` for [`Self::PAUSED`], and for a corrupt id.
    #[inline]
    pub fn info(self) -> Option<&'static Function> {
        FUNCTIONS.get(usize::from(self.0))
    }

    /// See [`Function::category`].
    #[inline]
    pub fn category(self) -> Option<Category> {
        Some(self.info()?.category)
    }

    /// See [`Mode::Polls`].
    #[inline]
    pub fn polls(self) -> bool {
        self.info().is_some_and(|it| it.mode == Mode::Polls)
    }

    /// Its place among the [`UNTIMED_FUNCTIONS`].
    pub const fn untimed_index(self) -> Option<u8> {
        const { assert!(UNTIMED_FUNCTIONS.len() <= u8::MAX as usize) };
        let index = self.0.wrapping_sub(UNTIMED_FUNCTIONS[0].0);
        if (index as usize) < UNTIMED_FUNCTIONS.len() { Some(index as u8) } else { None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn meaning(name: &str) -> (Action, Mode) {
        Function::named(name).map(|it| (it.action, it.mode)).unwrap()
    }

    #[test]
    fn a_name_that_starts_with_i_says_nothing() {
        assert_eq!(meaning("MPI_Isend_c"), (Action::Send, Mode::Starts));
        assert_eq!(meaning("MPI_Iprobe"), (Action::Probe, Mode::Polls));
        assert_eq!(meaning("MPI_Info_set"), (Action::Other, Mode::Local));
        assert_eq!(meaning("MPI_Intercomm_create").1, Mode::Blocks);
        assert_eq!(meaning("MPI_Init_thread"), (Action::Init, Mode::Blocks));
    }

    #[test]
    fn every_form_of_a_collective_is_the_same_operation() {
        let action = Action::Collective(Collective::Allreduce);
        assert_eq!(meaning("MPI_Allreduce_c"), (action, Mode::Blocks));
        assert_eq!(meaning("MPI_Iallreduce"), (action, Mode::Starts));
        assert_eq!(meaning("MPI_Allreduce_init"), (action, Mode::Prepares));
    }

    #[test]
    fn the_untimed_functions_never_block_and_have_consecutive_ids() {
        for (index, function) in UNTIMED_FUNCTIONS.iter().enumerate() {
            assert_eq!(function.untimed_index(), Some(index as u8));
            assert!(matches!(function.info().unwrap().mode, Mode::Local | Mode::Polls));
        }
    }
}
