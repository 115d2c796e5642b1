//! The dynamic symbols of loaded objects, read in place.
//!
//! `dlsym` cannot do this: it searches whole scopes, needs a `dlopen` that may run constructors
//! early, and allocates from the program's heap when it fails.

#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use libc::{Elf64_Phdr, Elf64_Sym, PF_W, PF_X, PT_DYNAMIC, PT_GNU_RELRO, PT_LOAD, dl_phdr_info};
use rustix::mm::{MprotectFlags, mprotect};

const DT_PLTRELSZ: u64 = 2;
const DT_HASH: u64 = 4;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_RELA: u64 = 7;
const DT_RELASZ: u64 = 8;
const DT_SONAME: u64 = 14;
const DT_JMPREL: u64 = 23;
const DT_GNU_HASH: u64 = 0x6fff_fef5;
const DT_VERSYM: u64 = 0x6fff_fff0;
const DT_RELACOUNT: u64 = 0x6fff_fff9;
const VERSYM_HIDDEN: u16 = 0x8000;
const SHN_UNDEF: u16 = 0;
const STT_OBJECT: u8 = 1;
const STB_WEAK: u8 = 2;

/// A loaded object. It exists only while the loader is kept from unloading anything. Absent tables
/// are at 0.
pub struct Object<'a> {
    pub c_path: &'a CStr,
    pub base: usize,
    headers: &'a [Elf64_Phdr],
    strings: usize,
    symbols: usize,
    versions: usize,
    gnu_hash: usize,
    hash: usize,
    /// The relocations that name a symbol, apart from the PLT's. Each is an offset, `r_info` and an
    /// addend.
    relocations: &'a [[u64; 3]],
    calls: &'a [[u64; 3]],
}

/// A word that the loader fills with a symbol's address, as an entry of the GOT.
pub struct Reference<'a> {
    pub name: &'a [u8],
    /// The word's address.
    pub slot: usize,
    /// What it holds so far. Before lazy binding, that is an address in the PLT.
    pub value: usize,
    symbol: Elf64_Sym,
    addend: u64,
}

/// Goes on while `visit` returns true.
fn iterate(mut visit: &mut dyn FnMut(&dl_phdr_info) -> bool) {
    unsafe extern "C" fn step(info: *mut dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid entry, and `visit` is the argument below.
        let go_on = unsafe { (*visit.cast::<&mut dyn FnMut(&dl_phdr_info) -> bool>())(&*info) };
        c_int::from(!go_on)
    }
    // SAFETY: `step` matches the data pointer.
    unsafe { libc::dl_iterate_phdr(Some(step), (&raw mut visit).cast()) };
}

/// How many objects have ever been loaded.
pub fn loads() -> u64 {
    let mut loads = 0;
    iterate(&mut |info| {
        loads = info.dlpi_adds;
        false
    });
    loads
}

/// Calls `work` with all loaded objects, the executable first. It holds a lock of the loader's, so
/// it must not call `dlsym` or `dlopen`. `None` if memory is short.
pub fn with_objects<R>(mut work: impl FnMut(&[Object]) -> R) -> Option<R> {
    let mut result = None;
    visit_objects(&mut |objects| result = Some(work(objects)));
    result
}

fn visit_objects(work: &mut dyn FnMut(&[Object])) {
    // The lock is recursive, and the outer iteration only holds it.
    iterate(&mut |_| {
        let (mut objects, mut is_whole) = (Vec::new(), true);
        iterate(&mut |info| {
            is_whole = objects.try_reserve(if objects.is_empty() { 128 } else { 1 }).is_ok();
            // SAFETY: the entry is the loader's, and `objects` ends before the lock does.
            objects.extend(is_whole.then(|| unsafe { Object::new(info) }));
            is_whole
        });
        if is_whole {
            work(&objects);
        }
        false
    });
}

/// The first answer that `ask` gives for a loaded object. It runs under the same lock.
pub fn find_map<R>(mut ask: impl FnMut(&Object) -> Option<R>) -> Option<R> {
    with_objects(|objects| objects.iter().find_map(&mut ask))?
}

/// This library among the `objects`, and all the others.
pub fn ours_and_others<'a, 'b>(
    objects: &'b [Object<'a>],
) -> Option<(&'b Object<'a>, impl Iterator<Item = &'b Object<'a>> + Clone)> {
    let ours = objects.iter().find(|object| object.is_this_library())?;
    Some((ours, objects.iter().filter(move |object| !std::ptr::eq(*object, ours))))
}

impl<'a> Object<'a> {
    /// # Safety
    /// `info` describes an object that stays loaded for `'a`.
    pub unsafe fn new(info: &dl_phdr_info) -> Self {
        let base = info.dlpi_addr as usize;
        // SAFETY: these are the loader's own copies of the object's name and headers.
        let (path, headers) = unsafe {
            let headers = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            (CStr::from_ptr(info.dlpi_name), headers)
        };
        let dynamic = headers.iter().find(|header| header.p_type == PT_DYNAMIC);
        let entries: &[[u64; 2]] = dynamic.map_or(&[], |header| {
            let start = base.wrapping_add(header.p_vaddr as usize) as *const _;
            // SAFETY: the dynamic segment is mapped, and made of tags and values.
            unsafe { std::slice::from_raw_parts(start, header.p_memsz as usize / 16) }
        });
        let value = |wanted| {
            let mut entries = entries.iter().take_while(|[tag, _]| *tag != 0);
            entries.find(|[tag, _]| *tag == wanted).map_or(0, |[_, value]| *value as usize)
        };
        // The loader makes these absolute only where the segment is writable.
        let is_absolute = dynamic.is_some_and(|header| header.p_flags & PF_W != 0);
        let table = |tag| match value(tag) {
            0 => 0,
            address if is_absolute => address,
            offset => base.wrapping_add(offset),
        };
        let relocations = |tag, size| match table(tag) {
            0 => &[][..],
            // SAFETY: the loader has read the same table.
            start => unsafe { std::slice::from_raw_parts(start as _, value(size) / 24) },
        };
        let symbolic = relocations(DT_RELA, DT_RELASZ).get(value(DT_RELACOUNT)..);
        Self {
            c_path: path,
            base,
            headers,
            strings: table(DT_STRTAB),
            symbols: table(DT_SYMTAB),
            versions: table(DT_VERSYM),
            gnu_hash: table(DT_GNU_HASH),
            hash: table(DT_HASH),
            relocations: symbolic.unwrap_or_default(),
            calls: relocations(DT_JMPREL, DT_PLTRELSZ),
        }
    }

    /// Empty for the executable.
    pub fn path(&self) -> &'a Path {
        Path::new(OsStr::from_bytes(self.c_path.to_bytes()))
    }

    /// Whether its file's name begins with `start`.
    pub fn is_named(&self, start: &str) -> bool {
        self.path().file_name().is_some_and(|name| name.as_bytes().starts_with(start.as_bytes()))
    }

    fn span_of(&self, header: &Elf64_Phdr) -> Range<usize> {
        let start = self.base.wrapping_add(header.p_vaddr as usize);
        start..start + header.p_memsz as usize
    }

    fn segments(&self, kind: u32) -> impl Iterator<Item = &Elf64_Phdr> {
        self.headers.iter().filter(move |header| header.p_type == kind)
    }

    pub fn code(&self) -> impl Iterator<Item = Range<usize>> {
        let executable = self.segments(PT_LOAD).filter(|header| header.p_flags & PF_X != 0);
        executable.map(|header| self.span_of(header))
    }

    pub fn span(&self) -> Range<usize> {
        let spans = self.segments(PT_LOAD).map(|header| self.span_of(header));
        spans.reduce(|all, next| all.start.min(next.start)..all.end.max(next.end)).unwrap_or(0..0)
    }

    pub fn thread_local_bytes(&self) -> u64 {
        self.segments(libc::PT_TLS).map(|header| header.p_memsz + header.p_align).sum()
    }

    pub fn has_code_at(&self, address: usize) -> bool {
        self.code().any(|code| code.contains(&address))
    }

    pub fn is_this_library(&self) -> bool {
        self.has_code_at(loads as *const () as usize)
    }

    /// The entry's address, a copy of it, and its name.
    ///
    /// # Safety
    /// `index` is within the symbol table.
    unsafe fn symbol(&self, index: usize) -> (usize, Elf64_Sym, &'a [u8]) {
        let address = self.symbols + index * size_of::<Elf64_Sym>();
        // SAFETY: as the caller promises. The loader has mapped the symbols and their names.
        unsafe {
            let symbol = (address as *const Elf64_Sym).read();
            let name = CStr::from_ptr((self.strings + symbol.st_name as usize) as _);
            (address, symbol, name.to_bytes())
        }
    }

    /// Where the symbol's value is kept, if the object defines it.
    pub fn definition(&self, name: &[u8]) -> Option<usize> {
        // SAFETY: both kinds of table are walked as the loader walks them.
        let word =
            |table: usize, index| unsafe { (table as *const u32).add(index).read() } as usize;
        let check = |index| {
            // SAFETY: the index comes from the object's own hash table.
            let (address, symbol, found) = unsafe { self.symbol(index) };
            // SAFETY: that table has an entry for each symbol.
            let version = || unsafe { (self.versions as *const u16).add(index).read() };
            // An obsolete version may take other arguments, as libgomp's nested locks do.
            let is_current = || self.versions == 0 || version() & VERSYM_HIDDEN == 0;
            (found == name && symbol.st_shndx != SHN_UNDEF && symbol.st_value != 0 && is_current())
                .then_some(address + std::mem::offset_of!(Elf64_Sym, st_value))
        };
        let bytes = name.iter().map(|byte| u32::from(*byte));
        if self.gnu_hash != 0 {
            let hash = bytes.fold(5381u32, |hash, byte| hash.wrapping_mul(33).wrapping_add(byte));
            let at = |index| word(self.gnu_hash, index);
            let (bucket_count, first_hashed, buckets) = (at(0), at(1), 4 + 2 * at(2));
            let first = at(buckets + (hash as usize).checked_rem(bucket_count)?);
            let link = |index: usize| at(buckets + bucket_count + index - first_hashed);
            let next = |index: &usize| (link(*index) & 1 == 0).then_some(index + 1);
            std::iter::successors((first != 0).then_some(first), next)
                .filter(|index| link(*index) | 1 == hash as usize | 1)
                .find_map(check)
        } else if self.hash != 0 {
            let hash = bytes.fold(0u32, |hash, byte| {
                let hash = (hash << 4).wrapping_add(byte);
                (hash ^ (hash >> 24 & 0xf0)) & 0x0fff_ffff
            });
            let at = |index| word(self.hash, index);
            let first = at(2 + (hash as usize).checked_rem(at(0))?);
            std::iter::successors(Some(first), |index| Some(at(2 + at(0) + index)))
                .take_while(|index| *index != 0)
                .find_map(check)
        } else {
            None
        }
    }

    pub fn defines(&self, name: &[u8]) -> bool {
        self.definition(name).is_some()
    }

    /// The addresses of a function or variable that it defines.
    pub fn extent_of(&self, name: &[u8]) -> Option<Range<usize>> {
        // SAFETY: in the object's symbol table, the size follows the value.
        let [value, size] = unsafe { *(self.definition(name)? as *const [usize; 2]) };
        let start = self.base.wrapping_add(value);
        Some(start..start + size)
    }

    /// The aligned words that these `relocations` of the object's fill with a symbol's address.
    fn resolve(&self, relocations: &'a [[u64; 3]]) -> impl Iterator<Item = Reference<'a>> {
        relocations.iter().filter_map(|&[offset, info, addend]| {
            let (index, slot) = ((info >> 32) as usize, self.base.wrapping_add(offset as usize));
            if index == 0 || !slot.is_multiple_of(8) {
                return None;
            }
            // SAFETY: the loader has used the same index, and has written a word to the slot.
            let ((_, symbol, name), value) = unsafe { (self.symbol(index), *(slot as *const _)) };
            Some(Reference { name, slot, value, symbol, addend })
        })
    }

    fn all_references(&self) -> impl Iterator<Item = Reference<'a>> {
        self.resolve(self.calls).chain(self.resolve(self.relocations))
    }

    /// Its references to the symbols of other objects.
    pub fn imports(&self) -> impl Iterator<Item = Reference<'a>> {
        self.all_references().filter(|it| it.symbol.st_shndx == SHN_UNDEF)
    }

    /// Its references to functions, even to its own.
    pub fn references(&self) -> impl Iterator<Item = Reference<'a>> {
        self.all_references().filter(|it| it.addend == 0 && it.symbol.st_info & 0xf != STT_OBJECT)
    }

    /// The undefined weak symbols whose address it takes.
    pub fn weak_references(&self) -> impl Iterator<Item = Reference<'a>> {
        let all = self.resolve(self.relocations);
        all.filter(|it| it.symbol.st_shndx == SHN_UNDEF && it.symbol.st_info >> 4 == STB_WEAK)
    }

    /// Drops the first letter of its soname. The loader then no longer takes it for a library that
    /// is asked for by that name, but searches as if it were not loaded.
    pub fn disown_soname(&self) {
        let Some(dynamic) = self.segments(PT_DYNAMIC).next() else { return };
        let entries = self.span_of(dynamic).step_by(16).map(|entry| {
            // SAFETY: the dynamic segment is mapped, and made of tags and values.
            (entry, unsafe { (entry as *const [u64; 2]).read() })
        });
        let mut entries = entries.take_while(|(_, [tag, _])| *tag != 0);
        if let Some((entry, [_, offset])) = entries.find(|(_, [tag, _])| *tag == DT_SONAME) {
            // SAFETY: the rest of a name that is not empty is a string too.
            unsafe { self.overwrite(vec![(entry + 8, offset as usize + 1)]) };
        }
    }

    /// Gives these words of the object these values, even where they are read-only.
    ///
    /// # Safety
    /// They must be aligned, and the values must be valid for them.
    pub unsafe fn overwrite(&self, mut words: Vec<(usize, usize)>) {
        let page_size = rustix::param::page_size();
        let page_of = |address: usize| address & !(page_size - 1);
        words.sort_unstable();
        for words in words.chunk_by(|a, b| page_of(a.0) == page_of(b.0)) {
            let page = page_of(words[0].0);
            let holds = |header: &&Elf64_Phdr| self.span_of(header).contains(&words[0].0);
            let Some(segment) = self.segments(PT_LOAD).find(holds) else { continue };
            // The loader rounds both ends of this range down.
            let is_sealed = self.segments(PT_GNU_RELRO).any(|header| {
                let Range { start, end } = self.span_of(header);
                (page_of(start)..page_of(end)).contains(&page)
            });
            let mut usual = MprotectFlags::READ;
            usual.set(MprotectFlags::EXEC, segment.p_flags & PF_X != 0);
            usual.set(MprotectFlags::WRITE, segment.p_flags & PF_W != 0 && !is_sealed);
            // SAFETY: the page only gains a permission, and then gets back those that it had.
            unsafe {
                if mprotect(page as _, page_size, usual | MprotectFlags::WRITE).is_ok() {
                    words.iter().for_each(|it| (it.0 as *mut usize).write_volatile(it.1));
                    let _ = mprotect(page as _, page_size, usual);
                }
            }
        }
    }
}

/// Whether this library came after glibc, so that none of its hooks is in place. CUDA loads it so
/// where only `LD_PRELOAD` has been cleared.
pub fn is_loaded_late() -> bool {
    let first = |it: &Object| match it.is_this_library() {
        true => Some(false),
        false => it.defines(b"gnu_get_libc_version").then_some(true),
    };
    find_map(first) == Some(true)
}
