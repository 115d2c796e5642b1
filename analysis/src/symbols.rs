//! Names for threads' start routines.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufReader, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use object::{Object, ObjectSegment, ObjectSymbol, ReadCache, SymbolKind};
use rexec_record::stored::SYMBOLS_FILE;
use rexec_record::stored::block::{Block, Header, Kind, Packer};
use rexec_record::stored::schema::{Category, Checkpoint, Code, Module, Symbol, Symbols};

use crate::Part;

pub(crate) fn load(folder: &Path) -> io::Result<Symbols> {
    let mut file = BufReader::new(File::open(folder.join(SYMBOLS_FILE))?);
    Block::read(&mut file)?.ok_or(ErrorKind::UnexpectedEof)?.message(Kind::Symbols)
}

/// The content of a part's symbols file.
pub fn pack(part: &Part) -> io::Result<Vec<u8>> {
    let symbols = Symbols { symbols: part.symbols.values().cloned().collect() };
    Packer::new()?.pack_message(Header::untimed(Kind::Symbols, 0), &symbols)
}

/// Reads each module that has a routine in it, if it is still the build that ran.
pub(crate) fn resolve(checkpoint: &Checkpoint) -> Symbols {
    let mut wanted = BTreeMap::<u32, Vec<Code>>::new();
    for site in checkpoint.sites.iter().filter(|site| site.category() == Category::Routine) {
        if let Some(module) = site.code.module {
            wanted.entry(module).or_default().push(site.code);
        }
    }
    let in_module = |(module, codes): (u32, Vec<Code>)| {
        resolve_in(checkpoint.modules.get(module as usize)?, &codes)
    };
    Symbols { symbols: wanted.into_iter().filter_map(in_module).flatten().collect() }
}

fn resolve_in(module: &Module, codes: &[Code]) -> Option<Vec<Symbol>> {
    let path = Path::new(OsStr::from_bytes(&module.path));
    let content = ReadCache::new(File::open(path).ok()?);
    let file = object::File::parse(&content).ok()?;
    if file.build_id().ok()?.unwrap_or_default() != module.build_id {
        return None;
    }
    let lines = addr2line::Loader::new(path).ok();
    let name = |code: &Code| {
        let address = file.segments().find_map(|segment| {
            let (start, size) = segment.file_range();
            code.offset
                .checked_sub(start)
                .filter(|offset| *offset < size)
                .map(|offset| segment.address() + offset)
        })?;
        // Only a symbol that starts right there will do: in a stripped file, the nearest is another's.
        let mut symbols = file.symbols().chain(file.dynamic_symbols());
        let symbol = symbols
            .find(|symbol| symbol.kind() == SymbolKind::Text && symbol.address() == address)?;
        let function =
            addr2line::demangle_auto(String::from_utf8_lossy(symbol.name_bytes().ok()?), None)
                .into_owned();
        let place = lines.as_ref().and_then(|lines| lines.find_location(address).ok()?);
        let (file, line) = place.and_then(|place| place.file.zip(place.line)).unwrap_or_default();
        Some(Symbol { code: *code, function, file: file.into(), line })
    };
    Some(codes.iter().filter_map(name).collect())
}
