//! gdb's JIT interface: a list in the process's memory, with an ELF file for each piece of code.
//!
//! The process changes the list as it is read, so anything may be found there.

use std::fs::File;
use std::os::unix::fs::FileExt;

use object::{
    Object, ObjectKind, ObjectSection, ObjectSegment, ObjectSymbol, ReadCache, SymbolKind,
};
use rustc_hash::FxHashSet;

use super::{Function, MAX_FUNCTIONS};
use crate::procfs::Region;

const DESCRIPTOR: &[u8] = b"__jit_debug_descriptor";
/// Its version and its last action, the entry that this was for, and the first entry.
const DESCRIPTOR_BYTES: u64 = 24;
const MAX_FILE_BYTES: u64 = 64 << 20;

#[derive(Default)]
pub struct Debugger {
    /// The inodes of the modules that have been searched for a descriptor.
    searched: FxHashSet<u64>,
    lists: Vec<List>,
}

#[derive(Default)]
struct List {
    descriptor: u64,
    /// When it was last read.
    content: [u64; 3],
    entries: FxHashSet<[u64; 3]>,
}

fn words<const N: usize>(memory: &File, address: u64) -> Option<[u64; N]> {
    let mut bytes = [[0; 8]; N];
    memory.read_exact_at(bytes.as_flattened_mut(), address).ok()?;
    Some(bytes.map(u64::from_ne_bytes))
}

fn descriptor_in(region: &Region) -> Option<u64> {
    let content = ReadCache::new(region.open()?);
    let file = object::File::parse(&content).ok()?;
    let mut symbols = file.dynamic_symbols().chain(file.symbols());
    let symbol = symbols.find(|it| {
        it.size() == DESCRIPTOR_BYTES && !it.is_undefined() && it.name_bytes() == Ok(DESCRIPTOR)
    })?;
    let page = rustix::param::page_size() as u64;
    let mapped = file.segments().filter(|it| it.file_range().0 / page * page <= region.file_offset);
    let segment = mapped.filter(|it| it.permissions().executable()).last()?;
    let linked_at = segment.address().wrapping_sub(segment.file_range().0);
    let bias = region.addresses.start.wrapping_sub(region.file_offset).wrapping_sub(linked_at);
    Some(symbol.address().wrapping_add(bias))
}

/// The JIT has set each section's address to where it has put that section.
fn add_functions(memory: &File, [_, start, size]: [u64; 3], all: &mut Vec<Function>) -> Option<()> {
    let mut bytes = vec![0; (size <= MAX_FILE_BYTES).then_some(size as usize)?];
    memory.read_exact_at(&mut bytes, start).ok()?;
    let file = object::File::parse(&*bytes).ok()?;
    let function = |symbol: object::Symbol| {
        let section = file.section_by_index(symbol.section_index()?).ok()?;
        let base = if file.kind() == ObjectKind::Relocatable { section.address() } else { 0 };
        let start = base.wrapping_add(symbol.address());
        Some(Function::new(start, symbol.size(), symbol.name_bytes().ok()?))
    };
    all.extend(file.symbols().filter(|it| it.kind() == SymbolKind::Text).filter_map(function));
    Some(())
}

impl Debugger {
    /// Adds the functions that are new.
    pub fn read(&mut self, pid: u32, regions: &[Region], functions: &mut Vec<Function>) {
        let unsearched =
            regions.iter().filter(|it| it.inode != 0 && self.searched.insert(it.inode));
        let list = |descriptor| List { descriptor, ..List::default() };
        self.lists.extend(unsearched.filter_map(descriptor_in).map(list));
        if !self.lists.is_empty()
            && let Ok(memory) = File::open(format!("/proc/{pid}/mem"))
        {
            self.lists.iter_mut().for_each(|list| _ = list.read(&memory, functions));
        }
    }
}

impl List {
    fn read(&mut self, memory: &File, functions: &mut Vec<Function>) -> Option<()> {
        let content = words(memory, self.descriptor).filter(|it| *it != self.content)?;
        let (mut entries, mut next) = (FxHashSet::default(), content[2]);
        while let Some([following, _, start, size]) = words(memory, next)
            && entries.len() < MAX_FUNCTIONS
            && entries.insert([next, start, size])
        {
            if !self.entries.contains(&[next, start, size]) {
                add_functions(memory, [next, start, size], functions);
            }
            next = following;
        }
        (self.content, self.entries) = (content, entries);
        Some(())
    }
}
