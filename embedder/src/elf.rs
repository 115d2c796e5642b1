//! The structures of a 64-bit ELF file for this machine, as plain numbers that can be edited.

use std::ops::Range;

use anyhow::{Context, Result};
use bytemuck::{Pod, Zeroable};

/// This machine, and its relocations for a whole address and for one relative to the module.
#[cfg(target_arch = "x86_64")]
const NATIVE: (u16, u64, u64) = (libc::EM_X86_64, 1, 8);
#[cfg(target_arch = "aarch64")]
const NATIVE: (u16, u64, u64) = (libc::EM_AARCH64, 257, 1027);

pub const MACHINE: u16 = NATIVE.0;
pub const R_ABSOLUTE: u64 = NATIVE.1;
pub const R_RELATIVE: u64 = NATIVE.2;

/// With the class and the byte order.
pub const MAGIC: &[u8] = b"\x7fELF\x02\x01";

pub const SHT_PROGBITS: u32 = 1;
pub const SHT_SYMTAB: u32 = 2;
pub const SHT_STRTAB: u32 = 3;
pub const SHT_RELA: u32 = 4;
pub const SHT_HASH: u32 = 5;
pub const SHT_DYNAMIC: u32 = 6;
pub const SHT_NOTE: u32 = 7;
pub const SHT_NOBITS: u32 = 8;
pub const SHT_DYNSYM: u32 = 11;
pub const SHT_PREINIT_ARRAY: u32 = 16;
pub const SHT_GNU_HASH: u32 = 0x6fff_fff6;

pub const SHF_WRITE: u64 = 1;
pub const SHF_ALLOC: u64 = 2;
pub const SHF_EXECINSTR: u64 = 4;

pub const DT_PLTRELSZ: u64 = 2;
pub const DT_HASH: u64 = 4;
pub const DT_STRTAB: u64 = 5;
pub const DT_SYMTAB: u64 = 6;
pub const DT_RELA: u64 = 7;
pub const DT_RELASZ: u64 = 8;
pub const DT_RELAENT: u64 = 9;
pub const DT_RPATH: u64 = 15;
pub const DT_DEBUG: u64 = 21;
pub const DT_JMPREL: u64 = 23;
pub const DT_RUNPATH: u64 = 29;
pub const DT_PREINIT_ARRAY: u64 = 32;
pub const DT_PREINIT_ARRAYSZ: u64 = 33;
pub const DT_GNU_HASH: u64 = 0x6fff_fef5;

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    pub identity: [u8; 16],
    pub kind: u16,
    pub machine: u16,
    pub version: u32,
    pub entry: u64,
    pub segments_at: u64,
    pub sections_at: u64,
    pub flags: u32,
    pub own_bytes: u16,
    pub segment_bytes: u16,
    pub segment_count: u16,
    pub section_bytes: u16,
    pub section_count: u16,
    /// The section that has the sections' names.
    pub names: u16,
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Segment {
    pub kind: u32,
    pub flags: u32,
    pub offset: u64,
    pub address: u64,
    pub physical_address: u64,
    pub file_bytes: u64,
    pub memory_bytes: u64,
    pub alignment: u64,
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Section {
    pub name: u32,
    pub kind: u32,
    pub flags: u64,
    pub address: u64,
    pub offset: u64,
    pub bytes: u64,
    pub link: u32,
    pub info: u32,
    pub alignment: u64,
    pub entry_bytes: u64,
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Symbol {
    pub name: u32,
    pub info: u8,
    pub other: u8,
    pub section: u16,
    pub value: u64,
    pub bytes: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Relocation {
    pub address: u64,
    /// A symbol's number in the upper half, and a kind in the lower.
    pub info: u64,
    pub addend: u64,
}

/// An entry of the dynamic table: a tag and its value.
pub type Entry = [u64; 2];

impl Segment {
    pub fn in_file(&self) -> Range<u64> {
        self.offset..self.offset.saturating_add(self.file_bytes)
    }
}

impl Section {
    pub fn in_file(&self) -> Range<u64> {
        let bytes = if self.kind == SHT_NOBITS { 0 } else { self.bytes };
        self.offset..self.offset.saturating_add(bytes)
    }
}

pub fn bytes_of<T>(count: usize) -> u64 {
    (count * size_of::<T>()) as u64
}

pub fn part(file: &[u8], Range { start, end }: Range<u64>) -> Result<&[u8]> {
    file.get(start as usize..end as usize).context("it is damaged or cut short")
}

/// As many as fit in `bytes`.
pub fn read_all<T: Pod>(bytes: &[u8]) -> Vec<T> {
    bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect()
}

pub fn read_table<T: Pod>(file: &[u8], offset: u64, count: usize) -> Result<Vec<T>> {
    part(file, offset..offset.saturating_add(bytes_of::<T>(count))).map(read_all)
}

/// Returns where the items begin.
pub fn append<T: Pod>(file: &mut Vec<u8>, alignment: u64, items: &[T]) -> u64 {
    let offset = file.len().next_multiple_of(alignment as usize);
    file.resize(offset, 0);
    file.extend(bytemuck::cast_slice::<T, u8>(items));
    offset as u64
}

/// Returns the name's place in that table of strings.
pub fn add_name(names: &mut Vec<u8>, name: &str) -> u32 {
    append(names, 1, &[name.as_bytes(), b"\0"].concat()) as u32
}

/// The file must reach that far.
pub fn overwrite<T: Pod>(file: &mut [u8], offset: u64, items: &[T]) {
    file[offset as usize..][..size_of_val(items)].copy_from_slice(bytemuck::cast_slice(items));
}
