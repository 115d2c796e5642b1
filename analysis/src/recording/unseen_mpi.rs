//! Noticing an MPI that ran unrecorded, such as one in the executable that was not patched.

use std::fs::File;

use object::{Object, ObjectSection, ObjectSymbol, ReadCache};
use rexec_record::live::linked_mpi::MARK;
use rustc_hash::FxHashMap;

use super::{Category, Job, RankRecording};

/// An MPI's error messages name these.
const MESSAGE_WORDS: [&str; 2] = ["MPI_Init_thread", "MPI_COMM_WORLD"];

/// Text is weaker evidence than a symbol, so it counts only for one of several ranks.
fn contains_mpi(executable: &str, has_peers: bool) -> Option<bool> {
    let content = ReadCache::new(File::open(executable).ok()?);
    let file = object::File::parse(&content).ok()?;
    // Reading the names one by one takes a system call each.
    let has = |section: &str, wanted: &str| {
        let bytes = file.section_by_name(section).and_then(|it| it.data().ok());
        bytes.is_some_and(|it| it.windows(wanted.len()).any(|text| text == wanted.as_bytes()))
    };
    if !has(".strtab", MARK) && !has(".dynstr", MARK) {
        let may_hide_it = has_peers && file.symbol_table().is_none() && !has(".dynstr", "MPI_");
        return Some(may_hide_it && MESSAGE_WORDS.iter().all(|word| has(".rodata", word)));
    }
    let mut functions =
        file.symbols().chain(file.dynamic_symbols()).filter(|it| it.is_definition());
    Some(functions.any(|symbol| symbol.name().is_ok_and(|name| name.starts_with(MARK))))
}

fn has_calls(recording: &RankRecording) -> bool {
    recording.sites.iter().any(|site| site.category == Category::Mpi)
}

/// Starting MPI allocates much, so some stack nearly always shows it, once the code has its names.
fn has_mpi_in_a_stack(recording: &RankRecording) -> bool {
    let starts = ["PMPI_Init", "MPI_Init", "ompi_mpi_init", "MPIR_Init"];
    let mut places = recording.frames.iter().flat_map(|frame| recording.places(frame.code));
    places.any(|it| {
        it.module.contains("mpi") && starts.iter().any(|start| it.function.starts_with(start))
    })
}

impl Job {
    /// The ranks that ran an MPI whose calls were not recorded, in order.
    pub(crate) fn ranks_with_unseen_mpi(&self) -> Vec<u32> {
        let linked = self.ranks_with_static_mpi();
        let is_unseen = |it: &&RankRecording| {
            it.processes.iter().all(|process| process.world.is_none())
                && (linked.contains(&it.rank())
                    || (!has_calls(it) && !self.is_from_profiles && has_mpi_in_a_stack(it)))
        };
        self.recordings.iter().filter(is_unseen).map(RankRecording::rank).collect()
    }

    /// The ranks that made no MPI call, though their executables contain an MPI, in order.
    pub(super) fn ranks_with_static_mpi(&self) -> Vec<u32> {
        let (mut known, mut ranks) = (FxHashMap::default(), Vec::new());
        let mut has_mpi = |path| {
            *known.entry(path).or_insert_with(|| contains_mpi(path, self.size() > 1) == Some(true))
        };
        for recording in self.recordings.iter().filter(|it| !has_calls(it)) {
            if recording
                .processes
                .iter()
                .filter_map(|it| it.metadata("Executable"))
                .any(&mut has_mpi)
            {
                ranks.push(recording.rank());
            }
        }
        ranks
    }
}
