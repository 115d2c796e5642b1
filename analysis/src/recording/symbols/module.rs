//! Naming places in one file. Only the parts of it that hold them are read.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use addr2line::Loader;
use gimli::{BaseAddresses, EhFrame, EhFrameHdr, NativeEndian, UnwindSection};
use object::{
    Architecture, Object, ObjectSection, ObjectSegment, ObjectSymbol, ReadCache, SymbolKind,
};
use rexec_record::stored::schema::{Line, Symbol};

use super::{Search, debug_file};
use crate::Progress;
use crate::recording::names::unmangled;

type Elf<'a> = object::File<'a, &'a ReadCache<File>>;

fn with_elf<R>(path: &Path, read: impl FnOnce(&Elf) -> R) -> Option<R> {
    let content = ReadCache::new(File::open(path).ok()?);
    Some(read(&object::File::parse(&content).ok()?))
}

/// Where the file's own tables put `offset`.
fn address_of(file: &Elf, offset: u64) -> Option<u64> {
    file.segments().find_map(|segment| {
        let (start, size) = segment.file_range();
        offset
            .checked_sub(start)
            .filter(|within| *within < size)
            .map(|within| segment.address() + within)
    })
}

/// `offsets` are sorted. `debug` is a second file with symbols for the same addresses.
pub fn from_symbol_tables(path: &Path, debug: Option<&Path>, offsets: &[u64]) -> Vec<Symbol> {
    let read = |file: &Elf| {
        let mut places: Vec<_> = offsets
            .iter()
            .filter_map(|offset| Some((address_of(file, *offset)?, *offset)))
            .collect();
        places.sort();
        let addresses: Vec<_> = places.iter().map(|(address, _)| *address).collect();
        let mut functions = vec![None; places.len()];
        find_functions(file, &addresses, &mut functions);
        if functions.contains(&None)
            && let Some(bytes) = debug_file::embedded(file)
            && let Ok(embedded) = object::File::parse(&*bytes)
        {
            find_functions(&embedded, &addresses, &mut functions);
        }
        debug.and_then(|debug| {
            with_elf(debug, |debug| find_functions(debug, &addresses, &mut functions))
        });
        let symbol = |((address, offset), function): ((u64, u64), Option<(u64, String)>)| {
            let (start, name) = function.unzip();
            let start = start.or_else(|| unwind_entry(file, address)).unwrap_or(address);
            let line = |name: String| Line { function: demangle(&name), ..Line::default() };
            let function_offset = offset.saturating_sub(address - start);
            Symbol {
                offset,
                function_offset,
                lines: Vec::from_iter(name.map(line)),
                ..Symbol::default()
            }
        };
        places.into_iter().zip(functions).map(symbol).collect()
    };
    with_elf(path, read).unwrap_or_default()
}

/// Only a symbol that covers an address will do: in a stripped file, the nearest is another's.
fn find_functions<'a>(
    file: &impl Object<'a>,
    addresses: &[u64],
    functions: &mut [Option<(u64, String)>],
) {
    // Of a function's aliases, the plainest is the one that people call.
    let oddness = |name: &str| (name.len() - name.trim_start_matches('_').len(), name.len());
    let symbols = file.symbols().chain(file.dynamic_symbols());
    for symbol in
        symbols.filter(|symbol| symbol.kind() == SymbolKind::Text && !symbol.is_undefined())
    {
        let (start, end) =
            (symbol.address(), symbol.address().saturating_add(symbol.size().max(1)));
        let [first, last] = [start, end].map(|limit| addresses.partition_point(|it| *it < limit));
        for function in &mut functions[first..last] {
            let name = String::from_utf8_lossy(symbol.name_bytes().unwrap_or_default());
            let name = name.split('@').next().unwrap_or_default();
            if function.as_ref().is_none_or(|(_, known)| oddness(name) < oddness(known)) {
                *function = Some((start, name.into()));
            }
        }
    }
}

/// Where the unwind tables say that the function around `address` starts.
fn unwind_entry(file: &Elf, address: u64) -> Option<u64> {
    let (index, table) =
        (file.section_by_name(".eh_frame_hdr")?, file.section_by_name(".eh_frame")?);
    let bases =
        BaseAddresses::default().set_eh_frame_hdr(index.address()).set_eh_frame(table.address());
    let index = EhFrameHdr::new(index.data().ok()?, NativeEndian).parse(&bases, 8).ok()?;
    let table = EhFrame::new(table.data().ok()?, NativeEndian);
    let entry = index.table()?.fde_for_address(&table, &bases, address, EhFrame::cie_from_offset);
    Some(entry.ok()?.initial_address())
}

/// The name for people. The compiler's copies and pieces of a function, such as
/// `solve.constprop.0`, count as it.
pub fn demangle(name: &str) -> String {
    let marks = [".constprop.", ".isra.", ".part.", ".cold", ".lto_priv.", ".llvm."];
    let end = marks.into_iter().filter_map(|mark| name.find(mark)).min().unwrap_or(name.len());
    unmangled(&name[..end]).into_owned()
}

/// The target of a direct call whose last byte is at `offset`, if the bytes there look like one.
fn callee_at(file: &Elf, raw: &File, offset: u64) -> Option<u64> {
    let end = offset.checked_add(1)?;
    let mut segments = file.segments().map(|it| it.file_range());
    let (start, size) = segments.find(|(start, size)| offset.wrapping_sub(*start) < *size)?;
    let mut bytes = [0; 5];
    raw.read_exact_at(&mut bytes, end.checked_sub(5)?).ok()?;
    let [opcode, operand @ ..] = bytes;
    let distance = match (file.architecture(), i32::from_le_bytes(operand)) {
        (Architecture::X86_64, distance) if opcode == 0xe8 => i64::from(distance),
        // `bl`, which counts words from its own start.
        (Architecture::Aarch64, word) if word as u32 >> 26 == 0x25 => i64::from(word << 6 >> 4) - 4,
        _ => return None,
    };
    end.checked_add_signed(distance).filter(|it| it.wrapping_sub(start) < size)
}

/// Also names the functions that are called there, for [`super::tail_calls`].
fn with_callees(path: &Path, debug: Option<&Path>, offsets: &[u64]) -> Vec<Symbol> {
    let Ok(raw) = File::open(path) else { return Vec::new() };
    let read = |file: &Elf| offsets.iter().map(|it| (*it, callee_at(file, &raw, *it))).collect();
    let callees: BTreeMap<_, _> = with_elf(path, read).unwrap_or_default();
    let all = BTreeSet::from_iter(offsets.iter().chain(callees.values().flatten()).copied());
    let mut symbols = from_symbol_tables(path, debug, &Vec::from_iter(all));
    let is_function = |it: &&Symbol| it.offset == it.function_offset && !it.lines.is_empty();
    let functions = BTreeSet::from_iter(symbols.iter().filter(is_function).map(|it| it.offset));
    symbols.retain(|it| callees.contains_key(&it.offset) || functions.contains(&it.offset));
    for symbol in &mut symbols {
        let callee = callees.get(&symbol.offset).copied().flatten();
        symbol.callee_offset = callee.filter(|it| functions.contains(it));
    }
    symbols
}

/// `path` is a way to read the file that was at `ran_at`.
pub fn resolve(
    path: &Path,
    ran_at: &Path,
    offsets: &[u64],
    search: Search,
    progress: Progress,
) -> Vec<Symbol> {
    let debug = debug_file::find(path, ran_at, search.debug_folders);
    let separate = debug.as_ref().map(|debug| debug.path.as_path()).filter(|debug| *debug != path);
    let mut symbols = with_callees(path, separate, offsets);
    progress.beat();
    if let Some(loader) =
        debug.and_then(|debug| Loader::new_with_sup(debug.path, debug.supplement).ok())
    {
        with_elf(path, |file| {
            for symbol in &mut symbols {
                if let Some(address) = address_of(file, symbol.offset) {
                    add_lines(symbol, address, &loader);
                }
                progress.beat();
            }
        });
    }
    symbols
}

fn add_lines(symbol: &mut Symbol, address: u64, loader: &Loader) {
    let Ok(mut frames) = loader.find_frames(address) else { return };
    let mut lines = Vec::new();
    while let Ok(Some(frame)) = frames.next() {
        let function = frame.function.as_ref().and_then(|function| function.raw_name().ok());
        let place = frame.location.and_then(|place| Some((place.file?, place.line.unwrap_or(0))));
        let (file, number) = place.unwrap_or_default();
        lines.push(Line {
            function: demangle(&function.unwrap_or_default()),
            file: file.into(),
            number,
        });
    }
    lines.reverse();
    // The symbol table has the fuller name: `malloc` and `ns::solve(int)`, not `__GI___libc_malloc`
    // and `solve`.
    if let Some((outermost, named)) = lines.first_mut().zip(symbol.lines.first()) {
        let declared = std::mem::replace(&mut outermost.function, named.function.clone());
        if ["MAIN__", "_QQmain"].contains(&&*named.function) {
            symbol.declared = declared;
        }
    }
    if lines.first().is_some_and(|outermost| !outermost.function.is_empty()) {
        symbol.lines = lines;
    }
}
