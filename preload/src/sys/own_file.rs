//! The executable's file, which has the symbols that the loader does not map.
#![allow(unsafe_code)]

use std::mem::offset_of;
use std::os::fd::OwnedFd;

use libc::{Elf64_Ehdr, Elf64_Shdr};
use rustix::fs::{Mode, OFlags, open};
use rustix::io::pread;

use super::memory::reserved;

const SHT_SYMTAB: u64 = 2;
const PIECE_BYTES: usize = 64 << 10;
/// Linkers put the symbol table among the last of the sections.
const LAST_SECTIONS: u64 = 16;

/// A little-endian field.
fn number(bytes: &[u8], offset: usize, size: usize) -> Option<u64> {
    Some(bytes.get(offset..offset + size)?.iter().rfold(0, |sum, it| sum << 8 | u64::from(*it)))
}

fn read<const N: usize>(file: &OwnedFd, offset: u64) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    (pread(file, &mut bytes, offset).ok()? == N).then_some(bytes)
}

/// Where the names of the symbol table are.
fn names_in(file: &OwnedFd) -> Option<std::ops::Range<u64>> {
    const SECTION: usize = size_of::<Elf64_Shdr>();
    let header = read::<{ size_of::<Elf64_Ehdr>() }>(file, 0)?;
    let table = number(&header, offset_of!(Elf64_Ehdr, e_shoff), 8)?;
    let count = number(&header, offset_of!(Elf64_Ehdr, e_shnum), 2)?;
    let place = |index: u64| table.checked_add(index * SECTION as u64);

    let mut last = [0; LAST_SECTIONS as usize * SECTION];
    pread(file, &mut last, place(count.saturating_sub(LAST_SECTIONS))?).ok()?;
    let is_symbols =
        |it: &&[u8]| number(it, offset_of!(Elf64_Shdr, sh_type), 4) == Some(SHT_SYMTAB);
    let symbols = last.chunks(SECTION).take(count as usize).find(is_symbols)?;
    let names =
        read::<SECTION>(file, place(number(symbols, offset_of!(Elf64_Shdr, sh_link), 4)?)?)?;
    let start = number(&names, offset_of!(Elf64_Shdr, sh_offset), 8)?;
    Some(start..start.checked_add(number(&names, offset_of!(Elf64_Shdr, sh_size), 8)?)?)
}

/// Whether the name of any symbol holds `text`. False if the file is stripped or cannot be read.
pub fn mentions(text: &[u8]) -> bool {
    let search = || {
        let flags = OFlags::RDONLY | OFlags::CLOEXEC;
        let file = open(c"/proc/self/exe", flags, Mode::empty()).ok()?;
        let (names, mut buffer) = (names_in(&file)?, reserved(PIECE_BYTES)?);
        buffer.resize(PIECE_BYTES.min((names.end - names.start) as usize), 0u8);
        for offset in names.step_by(PIECE_BYTES - text.len()) {
            let count = pread(&file, &mut buffer[..], offset).ok().filter(|count| *count > 0)?;
            // SAFETY: both are slices of at least these lengths.
            let found = unsafe {
                libc::memmem(buffer.as_ptr().cast(), count, text.as_ptr().cast(), text.len())
            };
            if !found.is_null() {
                return Some(());
            }
        }
        None
    };
    search().is_some()
}
