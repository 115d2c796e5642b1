//! Noticing an MPI that is linked into the executable, where no preloaded library can reach it.

use std::fs::File;

use object::{Object, ObjectSection, ObjectSymbol, ReadCache};
use rexec_record::stored::schema::Category;
use rustc_hash::FxHashMap;

use crate::Job;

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

impl Job {
    /// In order. It reads the executables of those ranks that made no MPI call.
    pub fn ranks_with_static_mpi(&self) -> Vec<u32> {
        let mut known = FxHashMap::default();
        let mut ranks = Vec::new();
        for part in &self.parts {
            if part.checkpoint.sites.iter().any(|site| site.category() == Category::Mpi) {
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
