//! `jit-PID.dump`, as perf's `jitdump-specification.txt` has it. The JIT maps the file as
//! executable, so that profilers learn where it is.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Function, MAX_FUNCTIONS, Tail, text};
use crate::procfs::Region;

const MAGIC: u32 = 0x4a69_5444;
const CODE_LOAD: u32 = 0;
const CODE_MOVE: u32 = 1;
const DEBUG_INFO: u32 = 2;
/// A record's kind, size and time.
const PREFIX_BYTES: usize = 16;

pub struct JitDump {
    tail: Tail,
    /// The lines of the code that is loaded next.
    described: Option<Function>,
    /// By the JIT's number for the code, for when that is moved.
    names: BTreeMap<u64, String>,
}

fn small(bytes: &[u8], place: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(place..)?.first_chunk()?))
}

fn large(bytes: &[u8], place: usize) -> Option<u64> {
    Some(u64::from_ne_bytes(*bytes.get(place..)?.first_chunk()?))
}

fn string(bytes: &[u8], place: usize) -> Option<&[u8]> {
    Some(std::ffi::CStr::from_bytes_until_nul(bytes.get(place..)?).ok()?.to_bytes())
}

/// The lines in the first file that is named. Those of others are inlined code.
fn lines_in(body: &[u8]) -> Option<Function> {
    let (mut function, mut place) = (Function::new(large(body, 0)?, 0, b""), 16);
    let first = string(body, place + 16)?;
    for _ in 0..large(body, 8)? {
        let file = string(body, place + 16)?;
        if file == first || file == b"\xff" {
            function.lines.push((large(body, place)?, small(body, place + 8)?));
        }
        place += 16 + file.len() + 1;
    }
    function.lines.sort();
    Some(Function { file: text(first), ..function })
}

impl JitDump {
    pub fn open(pid: u32, regions: &[Region]) -> Option<Self> {
        let is_dump = |path: &&[u8]| {
            let name = path.rsplit(|byte| *byte == b'/').next().unwrap_or_default();
            name.starts_with(b"jit-") && name.ends_with(b".dump")
        };
        let path = regions.iter().map(Region::first_path).find(is_dump)?;
        let inside = [format!("/proc/{pid}/root").as_bytes(), path].concat();
        let tail = Tail::open(&inside).or_else(|| Tail::open(path))?;
        Some(Self { tail, described: None, names: BTreeMap::new() })
    }

    /// Adds the new functions, and returns their age.
    pub fn read(&mut self, functions: &mut Vec<Function>) -> Option<Duration> {
        let (bytes, mut used) = (self.tail.read()?, 0);
        if self.tail.offset == 0 {
            let header = small(&bytes, 8).filter(|_| small(&bytes, 0) == Some(MAGIC))? as usize;
            used = Some(header).filter(|it| *it <= bytes.len())?;
        }
        while let Some((kind, size)) = small(&bytes, used).zip(small(&bytes, used + 4))
            && let Some(body) = bytes.get(used + PREFIX_BYTES..used + size as usize)
        {
            functions.extend(self.take(kind, body));
            used += size as usize;
        }
        self.tail.offset += used as u64;
        self.tail.age()
    }

    fn take(&mut self, kind: u32, body: &[u8]) -> Option<Function> {
        match kind {
            CODE_LOAD => {
                let loaded = Function::new(large(body, 16)?, large(body, 24)?, string(body, 40)?);
                if self.names.len() < MAX_FUNCTIONS {
                    self.names.insert(large(body, 32)?, loaded.name.clone());
                }
                match self
                    .described
                    .take()
                    .filter(|it| it.addresses.start == loaded.addresses.start)
                {
                    Some(Function { file, lines, .. }) => Some(Function { file, lines, ..loaded }),
                    None => Some(loaded),
                }
            }
            CODE_MOVE => {
                let name = self.names.get(&large(body, 40)?)?;
                Some(Function::new(large(body, 24)?, large(body, 32)?, name.as_bytes()))
            }
            DEBUG_INFO => {
                self.described = lines_in(body);
                None
            }
            _ => None,
        }
    }
}
