//! Reading an executable, and refusing one that cannot take the boot code.

use anyhow::{Context, Result, bail, ensure};
use libc::{ET_DYN, ET_EXEC, PT_DYNAMIC, PT_INTERP, PT_LOAD};

use crate::boot;
use crate::elf::*;

/// From here on, a section's number has other meanings. A few are kept for the copy's own.
const MAX_SECTIONS: u16 = 0xff00 - 8;
/// No user's address is higher. Sums of smaller numbers do not overflow.
const MAX_ADDRESS: u64 = 1 << 56;

pub struct Executable {
    pub(crate) file: Vec<u8>,
    pub(crate) header: Header,
    pub(crate) segments: Vec<Segment>,
    pub(crate) sections: Vec<Section>,
    /// Without the null entry at its end.
    pub(crate) dynamic: Vec<Entry>,
}

fn has(text: &[u8], word: &str) -> bool {
    text.windows(word.len()).any(|it| it == word.as_bytes())
}

fn text_at(table: &[u8], place: u64) -> &[u8] {
    table.get(place as usize..).and_then(|it| it.split(|byte| *byte == 0).next()).unwrap_or(&[])
}

impl Executable {
    /// An error is the reason why there can be no copy.
    pub fn parse(file: Vec<u8>) -> Result<Self> {
        ensure!(!file.starts_with(b"#!"), "it is a script; put rexec in it, or embed what it runs");
        ensure!(file.starts_with(&MAGIC[..4]), "it is no executable");
        let header: Header = read_table(&file, 0, 1)?[0];
        let is_native = file.starts_with(MAGIC) && header.machine == MACHINE;
        ensure!(is_native, "it is for another kind of CPU");
        ensure!([ET_EXEC, ET_DYN].contains(&header.kind), "it is no executable");
        let segments = read_table(&file, header.segments_at, header.segment_count.into())?;
        let sections = read_table(&file, header.sections_at, header.section_count.into())?;
        let mut this = Self { file, header, segments, sections, dynamic: Vec::new() };
        for it in &this.segments {
            part(&this.file, it.in_file())?;
            let is_sane = it.address | it.memory_bytes | it.alignment < MAX_ADDRESS;
            ensure!(is_sane && it.file_bytes <= it.memory_bytes, "it is damaged");
        }
        this.dynamic = read_all(this.content_of(PT_DYNAMIC).unwrap_or_default());
        this.dynamic.truncate(this.dynamic.iter().take_while(|[tag, _]| *tag != 0).count());
        this.check_loader()?;

        let count = header.section_count;
        ensure!(header.names < count && count < MAX_SECTIONS, "it has no usable section headers");
        let names = this.section_names()?;
        let is_boot = |it: &Section| text_at(names, it.name.into()) == boot::SECTION.as_bytes();
        ensure!(!this.sections.iter().any(is_boot), "it records itself already; name the original");
        Ok(this)
    }

    fn check_loader(&self) -> Result<()> {
        // Linkers give this entry only to executables.
        let is_library = !self.dynamic.is_empty() && self.value(DT_DEBUG).is_none();
        match self.content_of(PT_INTERP) {
            None if is_library => bail!("it is a library; name the program that loads it"),
            Some(loader) if has(loader, "ld-musl") => bail!("it uses musl, and rexec needs glibc"),
            Some(_) if !self.dynamic.is_empty() => Ok(()),
            _ => bail!("it is fully static, so it has no loader to put rexec's library into it"),
        }
    }

    fn content_of(&self, kind: u32) -> Option<&[u8]> {
        part(&self.file, self.segments.iter().find(|it| it.kind == kind)?.in_file()).ok()
    }

    pub(crate) fn section_names(&self) -> Result<&[u8]> {
        part(&self.file, self.sections[usize::from(self.header.names)].in_file())
    }

    /// Of an entry of the dynamic table.
    pub(crate) fn value(&self, wanted: u64) -> Option<u64> {
        self.dynamic.iter().find(|[tag, _]| *tag == wanted).map(|[_, value]| *value)
    }

    pub(crate) fn loads(&self) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(|it| it.kind == PT_LOAD)
    }

    /// What is loaded from `address` to the end of its segment.
    fn bytes_from(&self, address: u64) -> Option<&[u8]> {
        let holder = self.loads().find(|it| address.wrapping_sub(it.address) < it.file_bytes)?;
        part(&self.file, holder.in_file()).ok()?.get((address - holder.address) as usize..)
    }

    /// The table that two entries of the dynamic table give the address and the size of.
    pub(crate) fn table(&self, address: u64, size: u64) -> Result<&[u8]> {
        match self.value(address).zip(self.value(size)) {
            None | Some((_, 0)) => Ok(&[]),
            Some((address, size)) => {
                part(self.bytes_from(address).context("it is damaged")?, 0..size)
            }
        }
    }

    /// Whether it looks for libraries in a place that is relative to its own folder.
    pub fn depends_on_its_folder(&self) -> bool {
        let strings = self.value(DT_STRTAB).and_then(|it| self.bytes_from(it)).unwrap_or_default();
        let paths = [DT_RPATH, DT_RUNPATH].into_iter().filter_map(|tag| self.value(tag));
        paths.map(|it| text_at(strings, it)).any(|it| has(it, "$ORIGIN") || has(it, "${ORIGIN}"))
    }
}
