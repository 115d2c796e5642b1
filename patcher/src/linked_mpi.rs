//! Finding an MPI that is linked into an executable, by the names of its symbols.

use std::fs::File;

use anyhow::Result;
use object::{Object, ObjectSection, ObjectSymbol, ReadCache, SymbolKind};
use rexec_record::live::linked_mpi::{LinkedMpi, MARK, Part, Stretch, Symbol};

use crate::image::{Elf, Image};
use crate::planner::Planner;
use crate::reasons::{is_binding, is_hooked_mpi};

/// How the names of each part's functions begin. The first that fits counts. Programs and tools
/// have their own functions with `MPI_` or `mpi_`, so those tell nothing.
const PARTS: [(Part, &str); 3] = [
    (Part::Binding, "cdesc_ __mpi_f08 __pmpi_f08 __mpi_c_interface"),
    (Part::Io, "ADIO MPIO MPIU_ MPIR_ROMIO MPIR_Ext_ PMPI_File_"),
    (Part::Core, "PMPI MPIR_ MPIC_ MPID MPII_ MPL_ ompi_ opal_ mca_"),
];
/// And those of the symbols that tell the ABI, or answer rexec's questions.
const NEEDED: [&str; 6] = ["PMPI_", "MPIR_", "MPID_Comm_", "MPID_Group_", "ompi_mpi_", "abi_"];

struct Definition<'a> {
    name: &'a str,
    start: u64,
    end: u64,
    is_code: bool,
    is_global: bool,
}

/// Empty if there is none, or the file cannot be read.
pub fn linked_mpi(executable: File) -> LinkedMpi {
    examine(&ReadCache::new(executable)).unwrap_or_default()
}

fn examine(content: &ReadCache<File>) -> Result<LinkedMpi> {
    let image = Image::unnamed(content)?;
    let all = definitions(&image.file)?;
    if !all.iter().any(|it| it.name.starts_with(MARK)) {
        return Ok(LinkedMpi::default());
    }
    let stretches = stretches(&all);
    let part_at = |address| Stretch::holding(&stretches, address).map(Stretch::part);
    let is_fortran = |it: &Definition| {
        it.name.starts_with("mpi_")
            && it.name.ends_with('_')
            && part_at(it.start) == Some(Part::Binding)
    };
    let is_needed =
        |it: &&Definition| is_fortran(it) || NEEDED.iter().any(|start| it.name.starts_with(start));
    let symbols = all
        .iter()
        .filter(is_needed)
        .filter_map(|it| Symbol::new(it.name.as_bytes(), it.start, it.end));

    let planner = Planner::new(image.code()?, &|address| part_at(address).is_some());
    let may_have_hook =
        |it: &&Definition| is_fortran(it) || it.name.strip_prefix('P').is_some_and(is_hooked_mpi);
    let hooked = all.iter().filter(|it| it.is_code).filter(may_have_hook);
    let mut patches = Vec::from_iter(hooked.filter_map(|it| planner.divert(it.start, it.end)));
    patches.dedup_by_key(|it| it.function);
    Ok(LinkedMpi { symbols: symbols.collect(), stretches, patches })
}

/// In the order of their addresses.
fn definitions<'a>(file: &Elf<'a>) -> Result<Vec<Definition<'a>>> {
    let (symbols, names) = match file.symbol_table() {
        Some(_) => (file.symbols(), ".strtab"),
        None => (file.dynamic_symbols(), ".dynstr"),
    };
    // Reading the names one by one would take a system call each.
    let names = file.section_by_name(names).map_or(Ok(&[][..]), |it| it.data())?;
    let object::File::Elf64(elf) = file else { return Ok(Vec::new()) };
    let table = if file.symbol_table().is_some() {
        elf.elf_symbol_table()
    } else {
        elf.elf_dynamic_symbol_table()
    };
    let define = |symbol: object::Symbol<'a, '_, _>| {
        let place = table.symbol(symbol.index()).ok()?.st_name.get(elf.endian());
        let name = std::ffi::CStr::from_bytes_until_nul(names.get(place as usize..)?).ok()?;
        Some(Definition {
            name: name.to_str().ok()?,
            start: symbol.address(),
            end: symbol.address().checked_add(symbol.size())?,
            is_code: symbol.kind() == SymbolKind::Text,
            is_global: symbol.is_global(),
        })
    };
    let mut all = Vec::from_iter(symbols.filter(|it| it.is_definition()).filter_map(define));
    all.sort_by_key(|it| it.start);
    Ok(all)
}

fn part_named(name: &str) -> Option<Part> {
    if is_binding(name) || (name.starts_with("MPIR_") && name.contains("_cdesc")) {
        return Some(Part::Binding);
    }
    let fits = |(_, starts): &(Part, &str)| starts.split(' ').any(|it| name.starts_with(it));
    PARTS.into_iter().find(fits).map(|(part, _)| part)
}

/// A static function may have any name. It is MPI's if the nearest telling ones on both sides are,
/// since a linker keeps each library's code together.
fn stretches(all: &[Definition]) -> Vec<Stretch> {
    let (mut stretches, mut follows_mpi) = (Vec::<Stretch>::new(), false);
    for aliases in all.chunk_by(|a, b| a.start == b.start).filter(|it| it[0].is_code) {
        let parts = || aliases.iter().filter_map(|it| part_named(it.name));
        let Some(part) = parts().find(|it| *it == Part::Binding).or(parts().next()) else {
            follows_mpi &= !aliases.iter().any(|it| it.is_global);
            continue;
        };
        let (start, end) = (aliases[0].start, aliases[0].end);
        match stretches.last_mut().filter(|_| follows_mpi) {
            Some(last) if last.part() == part => last.end = last.end.max(end),
            // A compiler puts static functions before those that call them.
            Some(&mut Stretch { end: start, .. }) => stretches.push(Stretch::new(start, end, part)),
            None => stretches.push(Stretch::new(start, end, part)),
        }
        follows_mpi = true;
    }
    stretches
}
