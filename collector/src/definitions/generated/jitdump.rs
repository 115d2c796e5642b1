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
/// A line's address, number and discriminator, which its file follows.
const ENTRY_BYTES: usize = 16;

pub struct JitDump {
    tail: Tail,
    /// The debug record of the code that is loaded next.
    described: Option<Vec<u8>>,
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

/// The file in a name of V8's, such as `JS:*work /src/app.js:12:5`. Both may have spaces, so it is
/// `likely` if that fits.
fn script_in<'a>(name: &'a str, likely: &'a str) -> Option<&'a str> {
    let (rest, column) = name.split_once(' ')?.1.rsplit_once(':')?;
    let (script, line) = rest.rsplit_once(':')?;
    let fits =
        script.strip_suffix(likely).is_some_and(|it| it.ends_with(' ') && !likely.is_empty());
    [line, column].iter().all(|it| it.parse::<u32>().is_ok()).then_some(if fits {
        likely
    } else {
        script
    })
}

/// Gives `function` its lines in the first file that is named. Those of others are inlined code.
///
/// Node 20 often writes freed memory in place of a script's name, NULs included. Its length is
/// right, and the function's name has the script.
fn add_lines(function: &mut Function, body: &[u8]) -> Option<()> {
    (large(body, 0)? == function.addresses.start).then_some(())?;
    let (count, named) =
        (usize::try_from(large(body, 8)?).ok()?, text(string(body, 16 + ENTRY_BYTES)?));
    let script = script_in(&function.name, &named);
    let fills_the_record = |length: &usize| {
        let entries = count.saturating_mul(ENTRY_BYTES + length + 1);
        (body.len() - 16).checked_sub(entries).is_some_and(|padding| padding < 8)
    };
    let length = script.map(str::len).filter(fills_the_record);
    let file_at = |entry: usize| match length {
        Some(length) => body.get(entry + ENTRY_BYTES..)?.get(..length),
        None => string(body, entry + ENTRY_BYTES),
    };
    let (first, mut lines, mut entry) = (file_at(16)?, Vec::new(), 16);
    (length.is_some() || script.is_none_or(|it| it == text(first))).then_some(())?;
    for _ in 0..count {
        let file = file_at(entry)?;
        if file == first || file == b"\xff" {
            lines.push((large(body, entry)?, small(body, entry + 8)?));
        }
        entry += ENTRY_BYTES + file.len() + 1;
    }
    lines.sort();
    (function.file, function.lines) = (script.map_or_else(|| text(first), Into::into), lines);
    Some(())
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
                let mut loaded =
                    Function::new(large(body, 16)?, large(body, 24)?, string(body, 40)?);
                if self.names.len() < MAX_FUNCTIONS {
                    self.names.insert(large(body, 32)?, loaded.name.clone());
                }
                if let Some(described) = self.described.take() {
                    add_lines(&mut loaded, &described);
                }
                Some(loaded)
            }
            CODE_MOVE => {
                let name = self.names.get(&large(body, 40)?)?;
                Some(Function::new(large(body, 24)?, large(body, 32)?, name.as_bytes()))
            }
            DEBUG_INFO => {
                self.described = Some(body.into());
                None
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn described(name: &str, files: &[&[u8]]) -> (String, Vec<u32>) {
        let mut body = [0x1000, files.len() as u64].map(u64::to_ne_bytes).concat();
        for (index, file) in (0..).zip(files) {
            body.extend((0x1000 + u64::from(index)).to_ne_bytes());
            body.extend([7 + index, 0].map(u32::to_ne_bytes).concat());
            body.extend([*file, b"\0"].concat());
        }
        body.resize(body.len().next_multiple_of(8), 0);
        let mut function = Function::new(0x1000, 64, name.as_bytes());
        add_lines(&mut function, &body);
        (function.file, function.lines.into_iter().map(|(_, line)| line).collect())
    }

    #[test]
    fn lines_are_those_of_the_functions_own_file() {
        let (name, freed) = ("JS:*work /app.js:6:5", b"ok\0\0\x92\x1e\0");
        assert_eq!(described("work", &[b"a.c", b"list.h", b"\xff"]), ("a.c".into(), vec![7, 9]));
        assert_eq!(described(name, &[freed, freed]), ("/app.js".into(), vec![7, 8]));
        let getter = "JS:*get size /app.js:6:5";
        assert_eq!(described(getter, &[b"/app.js"]), ("/app.js".into(), vec![7]));
        let inlined = b"node:internal/util";
        assert_eq!(described(name, &[b"/app.js", inlined]), ("/app.js".into(), vec![7]));
        assert_eq!(described(name, &[freed, inlined]), (String::new(), vec![]));
    }
}
