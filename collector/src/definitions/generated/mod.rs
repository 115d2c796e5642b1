//! Names for the code that a JIT has generated.
//!
//! A JIT publishes them on its own host, often later than the code first runs, and may put other
//! code at the same address. So each address that a stack mentions gets a number, whose name is
//! stored once it is known. When its function is replaced, the address gets a new number.

mod debugger;
mod jitdump;
mod perf_map;
mod tail;

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use rexec_record::stored::schema::{Code, GeneratedName, Line};

use self::debugger::Debugger;
use self::jitdump::JitDump;
use self::tail::Tail;
use crate::procfs::Region;

/// For a collector. Further addresses have no names.
const MAX_NUMBERS: u32 = 1 << 19;
/// For a process. Beyond that, functions name only the addresses that have been seen.
const MAX_FUNCTIONS: usize = 1 << 18;
const MAX_NAME_BYTES: usize = 512;

#[derive(Default)]
pub struct GeneratedNames {
    count: u32,
    /// Yet to be written.
    pub fresh: Vec<GeneratedName>,
}

#[derive(PartialEq)]
struct Function {
    addresses: Range<u64>,
    name: String,
    file: String,
    /// Each line with its first address, in order.
    lines: Vec<(u64, u32)>,
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_NAME_BYTES)])
        .replace(char::is_control, " ")
}

impl Function {
    fn new(start: u64, size: u64, name: &[u8]) -> Self {
        let addresses = start..start.saturating_add(size);
        Self { addresses, name: text(name), file: String::new(), lines: Vec::new() }
    }

    fn name_at(&self, address: u64, number: u32) -> GeneratedName {
        let place = self.lines.partition_point(|(start, _)| *start <= address).saturating_sub(1);
        let line = self.lines.get(place).map_or(0, |(_, line)| *line);
        let line = Line { function: self.name.clone(), file: self.file.clone(), number: line };
        GeneratedName { number, line }
    }
}

/// One process's.
#[derive(Default)]
pub struct Generated {
    /// By address: its number, and whether that has a name.
    numbers: BTreeMap<u64, (u32, bool)>,
    /// By their starts. None overlap.
    functions: BTreeMap<u64, Function>,
    /// Read, but perhaps newer than the records that are being taken.
    pending: Vec<Function>,
    perf_map: Option<Tail>,
    jitdump: Option<JitDump>,
    debugger: Debugger,
}

impl Generated {
    pub fn is_used(&self) -> bool {
        !self.numbers.is_empty()
    }

    pub fn locate(&mut self, address: u64, names: &mut GeneratedNames) -> Code {
        if !self.numbers.contains_key(&address) && names.count < MAX_NUMBERS {
            let function = self.functions.range(..=address).next_back().map(|(_, it)| it);
            let function = function.filter(|it| it.addresses.contains(&address));
            names.fresh.extend(function.map(|it| it.name_at(address, names.count)));
            self.numbers.insert(address, (names.count, function.is_some()));
            names.count += 1;
        }
        let number = self.numbers.get(&address).map(|(number, _)| Code::of_generated(*number));
        number.unwrap_or(Code { module: None, offset: address })
    }

    /// Reads what has been added to the JIT's files, and returns how long ago that was.
    pub fn read_files(&mut self, pid: u32, started: u64, regions: &[Region]) -> Option<Duration> {
        self.perf_map = self.perf_map.take().or_else(|| perf_map::open(pid, started));
        self.jitdump = self.jitdump.take().or_else(|| JitDump::open(pid, regions));
        let pending = &mut self.pending;
        let map = self.perf_map.as_mut().and_then(|tail| perf_map::read(tail, pending));
        let dump = self.jitdump.as_mut().and_then(|dump| dump.read(pending));
        map.into_iter().chain(dump).min()
    }

    /// The same for its list for debuggers, which only a live process has.
    pub fn read_memory(&mut self, pid: u32, regions: &[Region]) {
        if self.perf_map.is_none() && self.jitdump.is_none() {
            self.debugger.read(pid, regions, &mut self.pending);
        }
    }

    /// Takes in what has been read. Returns whether some address now means other code.
    pub fn apply(&mut self, names: &mut GeneratedNames) -> bool {
        let mut is_reused = false;
        for function in std::mem::take(&mut self.pending) {
            let Range { start, end } = function.addresses;
            if start >= end || self.functions.get(&start) == Some(&function) {
                continue;
            }
            while let Some((&old, it)) = self.functions.range(..end).next_back()
                && it.addresses.end > start
            {
                self.functions.remove(&old);
            }
            let mut replaced = Vec::new();
            for (&address, (number, is_named)) in self.numbers.range_mut(start..end) {
                match std::mem::replace(is_named, true) {
                    true => replaced.push(address),
                    false => names.fresh.push(function.name_at(address, *number)),
                }
            }
            is_reused |= !replaced.is_empty();
            replaced.iter().for_each(|address| _ = self.numbers.remove(address));
            if self.functions.len() < MAX_FUNCTIONS {
                self.functions.insert(start, function);
            }
        }
        is_reused
    }
}
