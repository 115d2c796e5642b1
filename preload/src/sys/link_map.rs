//! Finding the loaded object that holds an address, without the loader's lock.
//!
//! It follows the list that the loader keeps for debuggers. That may be changing, so each pointer
//! is probed, and only the object that seems to hold the address is touched. One whose code is on
//! a stack cannot be unloaded meanwhile.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use libc::{Elf64_Ehdr, Elf64_Phdr, PT_GNU_EH_FRAME, PT_LOAD};

use super::glibc::auxiliary;
use super::probe::{AnyBytes, PAGE, is_readable, read};

/// Ends a walk through a list that has been caught in a loop.
const MAX_OBJECTS: usize = 1 << 14;

/// The public parts of `struct link_map`.
#[derive(Clone, Copy)]
#[repr(C)]
struct LinkMap {
    bias: u64,
    name: u64,
    /// Linkers put a library's dynamic section after its code.
    dynamic_section: u64,
    next: u64,
    previous: u64,
}

// SAFETY: it is made of integers.
unsafe impl AnyBytes for LinkMap {}

/// The entry at `place`, with that address.
fn link_at(place: u64) -> Option<(u64, LinkMap)> {
    if place == 0 { None } else { Some((place, read(place)?)) }
}

unsafe extern "C" {
    /// A version, and then the first `LinkMap`.
    static _r_debug: [u64; 2];
    static __ehdr_start: u8;
    static _DYNAMIC: u8;
}

/// The addresses of this library's code.
pub fn rexec_code() -> Range<u64> {
    &raw const __ehdr_start as u64..&raw const _DYNAMIC as u64
}

pub fn is_in_rexec(address: usize) -> bool {
    rexec_code().contains(&(address as u64))
}

static GENERATION: AtomicU32 = AtomicU32::new(0);

/// While this number stays the same, so does the meaning of a code address.
pub fn generation() -> u32 {
    GENERATION.load(Relaxed)
}

/// For when a library may have been unloaded.
pub fn next_generation() {
    GENERATION.fetch_add(1, Relaxed);
}

/// The link of the object last found near an address. It is only a hint.
static RECENT: [AtomicU64; 256] = [const { AtomicU64::new(0) }; _];

/// glibc's limit.
pub const MAX_NAMESPACES: usize = 16;
/// The first link of each that `dlmopen` has made.
static NAMESPACES: [AtomicU64; MAX_NAMESPACES] = [const { AtomicU64::new(0) }; _];

/// Adds the namespace of the object with this `link`, and lists its objects as the loader would.
pub fn add_namespace(number: usize, link: u64) -> impl Iterator<Item = libc::dl_phdr_info> {
    let earlier = std::iter::successors(link_at(link), |(_, it)| link_at(it.previous));
    let first = earlier.take(MAX_OBJECTS).last();
    NAMESPACES[number].store(first.map_or(0, |(place, _)| place), Relaxed);
    let links = std::iter::successors(first, |(_, it)| link_at(it.next)).take(MAX_OBJECTS);
    links.filter_map(|(_, link)| {
        let headers = headers_at(link.bias)?;
        // SAFETY: zeroes are a valid entry.
        let mut info: libc::dl_phdr_info = unsafe { std::mem::zeroed() };
        (info.dlpi_addr, info.dlpi_name) = (link.bias, link.name as _);
        (info.dlpi_phdr, info.dlpi_phnum) = (headers.as_ptr(), headers.len() as u16);
        Some(info)
    })
}

/// An executable or a library, as its program headers describe it.
#[derive(Clone, Copy)]
pub struct MappedObject {
    bias: u64,
    headers: &'static [Elf64_Phdr],
}

impl PartialEq for MappedObject {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.headers, other.headers)
    }
}

impl MappedObject {
    pub fn holding(address: u64) -> Option<Self> {
        let holds = |object: &Self| object.segment_holding(address).is_some();
        let executable = || {
            Some(Self { bias: read::<LinkMap>(first_link())?.bias, headers: executable_headers()? })
        };
        let linked = executable().filter(holds).or_else(|| Self::library_holding(address));
        linked.or_else(|| Self::vdso().filter(holds))
    }

    pub fn is_loader(self) -> bool {
        self.bias != 0 && self.bias == auxiliary(libc::AT_BASE)
    }

    /// The vDSO is laid out like no library, and some kernels link it at a fixed address.
    fn vdso() -> Option<Self> {
        let start = auxiliary(libc::AT_SYSINFO_EHDR);
        let headers = headers_at(start)?;
        let first = headers.iter().find(|header| header.p_type == PT_LOAD)?;
        Some(Self { bias: start.wrapping_sub(first.p_vaddr), headers })
    }

    fn library_holding(address: u64) -> Option<Self> {
        let recent = &RECENT[usize::from((address >> 18) as u8)];

        let firsts = [first_link()].into_iter().chain(NAMESPACES.iter().map(|it| it.load(Relaxed)));
        let links = firsts.flat_map(|first| {
            std::iter::successors(link_at(first), |(_, link)| link_at(link.next))
        });
        let all = link_at(recent.load(Relaxed)).into_iter().chain(links.take(MAX_OBJECTS));
        let mut likely = all.filter(|(_, it)| (it.bias..it.dynamic_section).contains(&address));
        likely.find_map(|(place, link)| {
            let object = Self { bias: link.bias, headers: headers_at(link.bias)? };
            object.segment_holding(address)?;
            recent.store(place, Relaxed);
            Some(object)
        })
    }

    pub fn segment_holding(self, address: u64) -> Option<Range<u64>> {
        let loaded = self.headers.iter().filter(|header| header.p_type == PT_LOAD);
        let span = |header: &Elf64_Phdr| {
            let start = self.bias.wrapping_add(header.p_vaddr);
            start..start.wrapping_add(header.p_filesz)
        };
        loaded.map(span).find(|span| span.contains(&address))
    }

    /// The address of `.eh_frame_hdr`.
    pub fn table_index(self) -> Option<u64> {
        let header = self.headers.iter().find(|header| header.p_type == PT_GNU_EH_FRAME)?;
        Some(self.bias.wrapping_add(header.p_vaddr))
    }

    /// The bytes from `address` to the end of its segment.
    ///
    /// # Safety
    /// The object stays loaded while they are in use, as it does while its code is on the stack.
    pub unsafe fn bytes_from(self, address: u64) -> Option<&'static [u8]> {
        let end = self.segment_holding(address)?.end;
        // SAFETY: the loader maps a segment whole, and both ends of this one are there.
        (is_readable(address) && is_readable(end - 1)).then(|| unsafe {
            std::slice::from_raw_parts(address as *const u8, (end - address) as usize)
        })
    }
}

/// The executable's entry in the loader's list.
fn first_link() -> u64 {
    // SAFETY: the loader sets it before any code runs, and never changes it.
    unsafe { _r_debug[1] }
}

fn executable_headers() -> Option<&'static [Elf64_Phdr]> {
    let (start, count) = (auxiliary(libc::AT_PHDR), auxiliary(libc::AT_PHNUM));
    // SAFETY: that is where the executable's headers are, and they stay.
    (start != 0).then(|| unsafe { std::slice::from_raw_parts(start as *const _, count as usize) })
}

/// A library is linked to start at 0, so its file's first page is at its bias.
fn headers_at(bias: u64) -> Option<&'static [Elf64_Phdr]> {
    let file = read::<Elf64_Ehdr>(bias).filter(|file| file.e_ident.starts_with(b"\x7fELF"))?;
    let (start, count) = (bias.checked_add(file.e_phoff)?, usize::from(file.e_phnum));
    let bytes = (count * size_of::<Elf64_Phdr>()) as u64;
    let is_sound = start.is_multiple_of(8) && (1..=PAGE).contains(&bytes);
    // SAFETY: they are aligned, and on at most two pages, which have just been probed.
    (is_sound && is_readable(start) && is_readable(start + bytes - 1))
        .then(|| unsafe { std::slice::from_raw_parts(start as *const _, count) })
}
