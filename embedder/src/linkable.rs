//! The boot code as an object file, which needs no compiler and so suits any language's linker.

use crate::boot::{self, Boot};
use crate::elf::*;

/// The sections' numbers.
const CODE: u16 = 1;
const ARRAY: u32 = 2;
const SYMBOLS: u32 = 4;
const NAMES: u16 = 6;

/// A symbol's `info`, for a local one that stands for its section.
const OF_SECTION: u8 = 3;

/// Returns the file's content.
pub fn object_with(boot: &Boot) -> Vec<u8> {
    let symbols =
        [Symbol::default(), Symbol { info: OF_SECTION, section: CODE, ..Symbol::default() }];
    let to_code = Relocation { address: 0, info: 1 << 32 | R_ABSOLUTE, addend: 0 };
    let plain = |kind, flags, alignment| Section { kind, flags, alignment, ..Section::default() };
    let table = |kind, link, info, entry_bytes: usize| Section {
        link,
        info,
        entry_bytes: entry_bytes as u64,
        ..plain(kind, 0, 8)
    };
    let parts: [(_, _, &[u8]); _] = [
        (
            boot::SECTION,
            plain(SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR, boot::ALIGNMENT),
            &boot.bytes(),
        ),
        (".preinit_array", plain(SHT_PREINIT_ARRAY, SHF_ALLOC | SHF_WRITE, 8), &[0; 8]),
        (
            ".rela.preinit_array",
            table(SHT_RELA, SYMBOLS, ARRAY, size_of::<Relocation>()),
            bytemuck::bytes_of(&to_code),
        ),
        (
            ".symtab",
            table(SHT_SYMTAB, NAMES.into(), symbols.len() as u32, size_of::<Symbol>()),
            bytemuck::cast_slice(&symbols),
        ),
        // Without it, the program would get an executable stack.
        (".note.GNU-stack", plain(SHT_PROGBITS, 0, 1), &[]),
    ];
    let (mut file, mut names) = (vec![0; size_of::<Header>()], vec![0]);
    let mut sections = vec![Section::default()];
    let mut add = |name, section: Section, content: &[u8]| {
        let offset = append(&mut file, section.alignment, content);
        sections.push(Section { name, offset, bytes: content.len() as u64, ..section });
    };
    for (name, section, content) in parts {
        add(add_name(&mut names, name), section, content);
    }
    add(add_name(&mut names, ".strtab"), plain(SHT_STRTAB, 0, 1), &names);

    let mut header = Header {
        kind: libc::ET_REL,
        machine: MACHINE,
        version: 1,
        sections_at: append(&mut file, 8, &sections),
        own_bytes: size_of::<Header>() as u16,
        section_bytes: size_of::<Section>() as u16,
        section_count: sections.len() as u16,
        names: NAMES,
        ..Header::default()
    };
    overwrite(&mut header.identity, 0, &[MAGIC, &[1]].concat());
    overwrite(&mut file, 0, &[header]);
    file
}
