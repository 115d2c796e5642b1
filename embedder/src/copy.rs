//! Adding the boot code to a linked executable. None of its code or data moves.
//!
//! | New segment | Holds |
//! |---|---|
//! | Writable | A longer `.preinit_array`, and the dynamic table if the old one has no spare entries |
//! | Executable | What the longer table of segments displaces, a longer table of relocations, and the boot code |
//!
//! The table of segments stays where it is, as Linux before 5.18 would not find it elsewhere.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use libc::{PF_R, PF_W, PF_X, PT_DYNAMIC, PT_INTERP, PT_LOAD, PT_PHDR};

use crate::boot::{self, Boot};
use crate::elf::*;
use crate::executable::Executable;

const NEW_SEGMENTS: usize = 2;
/// The dynamic table may lack the two entries for the array, and the three for the relocations.
const NEW_ENTRIES: usize = 5;
const SMALLEST_PAGE: u64 = 4096;
/// Sections that only the headers and the dynamic table point to.
const MOVABLE: [u32; 6] = [SHT_NOTE, SHT_HASH, SHT_GNU_HASH, SHT_DYNSYM, SHT_STRTAB, SHT_DYNAMIC];
const POINTING_TO_MOVABLE: [u64; 4] = [DT_HASH, DT_GNU_HASH, DT_SYMTAB, DT_STRTAB];
const NO_ROOM: &str = "its headers have no room to grow; link it with an object from --object";

/// Where something is, in the file and in memory.
#[derive(Clone, Copy)]
struct Place {
    offset: u64,
    address: u64,
}

impl Place {
    fn section(self, flags: u64, bytes: u64) -> Section {
        let (Self { offset, address }, flags) = (self, flags | SHF_ALLOC);
        let (kind, alignment) = (SHT_PROGBITS, boot::ALIGNMENT);
        Section { kind, flags, address, offset, bytes, alignment, ..Section::default() }
    }
}

/// Returns the copy's content.
pub fn copy_with(mut program: Executable, boot: &Boot) -> Result<Vec<u8>> {
    let displaced = displaced(&program)?;
    let mut relocations = relocations(&program)?;
    let earlier_calls: Vec<u64> = read_all(program.table(DT_PREINIT_ARRAY, DT_PREINIT_ARRAYSZ)?);
    let (array_bytes, boot) = (bytes_of::<u64>(1 + earlier_calls.len()), boot.bytes());
    let mut names = program.section_names()?.to_vec();

    program.begin_segment(PF_R | PF_W);
    let array = program.load(boot::ALIGNMENT, &vec![0; array_bytes as usize]);
    let spare = vec![0; bytes_of::<Entry>(program.dynamic.len() + NEW_ENTRIES + 1) as usize];
    let spare = program.load(size_of::<Entry>() as u64, &spare);

    program.begin_segment(PF_R | PF_X);
    let code = program.load(boot::ALIGNMENT, &boot);
    program.displace(displaced)?;

    // The program's own entries come after the boot code, so that they run only once.
    let relative = |addend| Relocation { address: 0, info: R_RELATIVE, addend };
    let old_array = program.value(DT_PREINIT_ARRAY).unwrap_or(0);
    let earlier = earlier_calls.iter().zip((old_array..).step_by(8)).map(|(value, address)| {
        relocations.iter().find(|it| it.address == address).copied().unwrap_or(relative(*value))
    });
    let calls = Vec::from_iter([relative(code.address)].into_iter().chain(earlier));
    let slots = calls.into_iter().zip((array.address..).step_by(8));
    relocations.extend(slots.map(|(call, address)| Relocation { address, ..call }));
    program.replace_relocations(&relocations);
    program.set(DT_PREINIT_ARRAY, array.address);
    program.set(DT_PREINIT_ARRAYSZ, array_bytes);
    program.write_dynamic(spare)?;

    for (name, section) in [
        (".rexec.preinit", array.section(SHF_WRITE, array_bytes)),
        (boot::SECTION, code.section(SHF_EXECINSTR, boot.len() as u64)),
    ] {
        program.sections.push(Section { name: add_name(&mut names, name), ..section });
    }
    Ok(program.with_headers(&names))
}

/// The part of the file that has to give way to the table of segments.
fn displaced(program: &Executable) -> Result<Range<u64>> {
    let Executable { header, segments, sections, .. } = program;
    let start = header.segments_at + bytes_of::<Segment>(segments.len());
    let mut end = start + bytes_of::<Segment>(NEW_SEGMENTS);
    let others = || segments.iter().filter(|it| it.kind != PT_LOAD).map(Segment::in_file);
    // Sections and segments move whole.
    while let Some(cut) = others()
        .chain(sections.iter().map(Section::in_file))
        .find(|it| it.start < end && end < it.end)
    {
        end = cut.end;
    }
    let loader = segments.iter().find(|it| it.kind == PT_INTERP).map(Segment::in_file);
    let can_move = |it: &Section| MOVABLE.contains(&it.kind) || Some(it.in_file()) == loader;
    let is_inside = |it: &&Section| it.in_file().start < end && start < it.in_file().end;
    let is_loaded = program.loads().any(|it| it.offset < start && end <= it.in_file().end);
    ensure!(is_loaded && sections.iter().filter(is_inside).all(can_move), NO_ROOM);
    Ok(start..end)
}

/// Without the PLT's, which some linkers count in as well.
fn relocations(program: &Executable) -> Result<Vec<Relocation>> {
    let mut all = program.table(DT_RELA, DT_RELASZ)?;
    let plt = program.table(DT_JMPREL, DT_PLTRELSZ)?;
    if !plt.is_empty() && all.as_ptr_range().end == plt.as_ptr_range().end {
        all = &all[..all.len().saturating_sub(plt.len())];
    }
    Ok(read_all(all))
}

impl Executable {
    fn last_load(&self) -> usize {
        self.segments.iter().rposition(|it| it.kind == PT_LOAD).unwrap_or(0)
    }

    /// After all others, in the file and in memory.
    fn begin_segment(&mut self, flags: u32) {
        let alignment = self.loads().map(|it| it.alignment).fold(SMALLEST_PAGE, u64::max);
        let top = self.loads().map(|it| it.address + it.memory_bytes).max().unwrap_or(0);
        let offset = append::<u8>(&mut self.file, SMALLEST_PAGE, &[]);
        let address = top.next_multiple_of(alignment) + offset % alignment;
        let empty = Segment { kind: PT_LOAD, flags, offset, alignment, ..Segment::default() };
        let segment = Segment { address, physical_address: address, ..empty };
        self.segments.insert(self.last_load() + 1, segment);
    }

    /// Adds to the last segment.
    fn load(&mut self, alignment: u64, bytes: &[u8]) -> Place {
        let (offset, last) = (append(&mut self.file, alignment, bytes), self.last_load());
        let segment = &mut self.segments[last];
        segment.file_bytes = self.file.len() as u64 - segment.offset;
        segment.memory_bytes = segment.file_bytes;
        Place { offset, address: segment.address + (offset - segment.offset) }
    }

    /// Moves this part of the file to the last segment.
    fn displace(&mut self, old: Range<u64>) -> Result<()> {
        // What is in it keeps its alignment.
        const LINE: u64 = 64;
        let first = old.start / LINE * LINE;
        let holder = self.loads().find(|it| it.in_file().contains(&old.start)).context(NO_ROOM)?;
        let bias = holder.address.wrapping_sub(holder.offset);
        let bytes = part(&self.file, first..old.end)?.to_vec();
        let new = self.load(LINE, &bytes);
        let moved = |offset: u64| {
            let distance = old.contains(&offset).then(|| offset - first)?;
            Some((new.offset + distance, new.address + distance))
        };
        for it in self.segments.iter_mut().filter(|it| it.kind != PT_LOAD) {
            if let Some((offset, address)) = moved(it.offset) {
                (it.offset, it.address, it.physical_address) = (offset, address, address);
            }
        }
        for it in &mut self.sections {
            (it.offset, it.address) = moved(it.offset).unwrap_or((it.offset, it.address));
        }
        for [_, value] in self.dynamic.iter_mut().filter(|it| POINTING_TO_MOVABLE.contains(&it[0]))
        {
            *value = moved(value.wrapping_sub(bias)).map_or(*value, |(_, address)| address);
        }
        Ok(())
    }

    fn set(&mut self, tag: u64, value: u64) {
        match self.dynamic.iter_mut().find(|it| it[0] == tag) {
            Some(entry) => entry[1] = value,
            None => self.dynamic.push([tag, value]),
        }
    }

    fn replace_relocations(&mut self, relocations: &[Relocation]) {
        let (old, bytes) = (self.value(DT_RELA), size_of_val(relocations) as u64);
        let Place { offset, address } = self.load(8, bytemuck::cast_slice(relocations));
        let is_old = |it: &&mut Section| it.kind == SHT_RELA && Some(it.address) == old;
        if let Some(section) = self.sections.iter_mut().find(is_old) {
            *section = Section { offset, address, bytes, ..*section };
        }
        self.set(DT_RELA, address);
        self.set(DT_RELASZ, bytes);
        self.set(DT_RELAENT, bytes_of::<Relocation>(1));
    }

    /// In its old place if it can be, since a program may know that as `_DYNAMIC`.
    fn write_dynamic(&mut self, spare: Place) -> Result<()> {
        let entries = [&self.dynamic[..], &[[0, 0]]].concat();
        let bytes = size_of_val(&entries[..]) as u64;
        let segment = self.segments.iter_mut().find(|it| it.kind == PT_DYNAMIC).context(NO_ROOM)?;
        // If it was displaced, it is now in the segment that cannot be written to.
        let is_displaced = segment.offset > spare.offset;
        if segment.file_bytes < bytes || is_displaced {
            let Place { offset, address } = spare;
            (segment.offset, segment.address, segment.physical_address) =
                (offset, address, address);
            (segment.file_bytes, segment.memory_bytes) = (bytes, bytes);
            for section in self.sections.iter_mut().filter(|it| it.kind == SHT_DYNAMIC) {
                *section = Section { offset, address, bytes, ..*section };
            }
        }
        overwrite(&mut self.file, segment.offset, &entries);
        Ok(())
    }

    fn with_headers(self, names: &[u8]) -> Vec<u8> {
        let Self { mut file, mut header, mut segments, mut sections, .. } = self;
        let table_bytes = bytes_of::<Segment>(segments.len());
        for table in segments.iter_mut().filter(|it| it.kind == PT_PHDR) {
            (table.file_bytes, table.memory_bytes) = (table_bytes, table_bytes);
        }
        let table = &mut sections[usize::from(header.names)];
        (table.offset, table.bytes) = (append(&mut file, 1, names), names.len() as u64);
        header.sections_at = append(&mut file, 8, &sections);
        (header.segment_count, header.section_count) = (segments.len() as _, sections.len() as _);
        overwrite(&mut file, header.segments_at, &segments);
        overwrite(&mut file, 0, &[header]);
        file
    }
}
