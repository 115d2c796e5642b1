//! Noticing an MPI that ran unrecorded, such as one that is linked into the executable.

use std::fs::File;

use object::{Object, ObjectSection, ObjectSymbol, ReadCache};
use rexec_record::stored::schema::Category;
use rustc_hash::FxHashMap;

use crate::{Job, RankRecording};

/// Serial stand-ins for MPI and profiling tools define only the name without the P.
const MARK: &str = "PMPI_Init";

fn contains_mpi(executable: &str) -> Option<bool> {
    let content = ReadCache::new(File::open(executable).ok()?);
    let file = object::File::parse(&content).ok()?;
    // Reading the names one by one takes a system call each.
    let mut tables = [".strtab", ".dynstr"]
        .into_iter()
        .filter_map(|name| file.section_by_name(name)?.data().ok());
    tables.find(|names| names.windows(MARK.len()).any(|text| text == MARK.as_bytes()))?;
    let mut functions =
        file.symbols().chain(file.dynamic_symbols()).filter(|it| it.is_definition());
    Some(functions.any(|symbol| symbol.name() == Ok(MARK)))
}

fn has_calls(part: &RankRecording) -> bool {
    part.checkpoint.sites.iter().any(|site| site.category() == Category::Mpi)
}

/// Starting MPI allocates much, so some stack nearly always shows it. The code has its names.
fn has_mpi_in_a_stack(part: &RankRecording) -> bool {
    let starts = ["PMPI_Init", "MPI_Init", "ompi_mpi_init", "MPIR_Init"];
    let mut places = part.checkpoint.stacks.frames.iter().flat_map(|frame| part.places(frame.code));
    places.any(|it| {
        it.module.contains("mpi") && starts.iter().any(|start| it.function.starts_with(start))
    })
}

impl Job {
    /// In order.
    pub fn ranks_with_unseen_mpi(&self) -> Vec<u32> {
        let linked = self.ranks_with_static_mpi();
        let is_unseen = |part: &&RankRecording| {
            linked.contains(&part.rank())
                || (!has_calls(part) && !self.is_from_profiles && has_mpi_in_a_stack(part))
        };
        self.parts
            .iter()
            .filter(|part| part.processes.iter().all(|it| it.stored.world.is_none()))
            .filter(is_unseen)
            .map(RankRecording::rank)
            .collect()
    }

    /// In order. It reads the executables of those ranks that made no MPI call.
    pub fn ranks_with_static_mpi(&self) -> Vec<u32> {
        let mut known = FxHashMap::default();
        let mut ranks = Vec::new();
        for part in &self.parts {
            if has_calls(part) {
                continue;
            }
            let mut executables = part.processes.iter().filter_map(|it| it.fact("Executable"));
            if executables
                .any(|path| *known.entry(path).or_insert_with(|| contains_mpi(path) == Some(true)))
            {
                ranks.push(part.rank());
            }
        }
        ranks
    }
}
