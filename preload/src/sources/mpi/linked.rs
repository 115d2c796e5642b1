//! An MPI that is linked into the executable, whose calls never pass the loader.
//!
//! The entry of each `PMPI_X` is patched to jump to this library's `MPI_X`. The collector also
//! sends the symbols that rexec would otherwise ask the loader for.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::OnceLock;

use bytemuck::Pod;
use rexec_record::live::handshake::{Lists, Request};
use rexec_record::live::linked_mpi::{MARK, Part, Stretch, Symbol};
use rexec_record::live::patch::{MOVED, Patch};
use rexec_record::sources::{FUNCTIONS, Source};
use rexec_record::stored::schema::Degradation;
use rustix::io::Errno;

use crate::interpose::patches;
use crate::recorder::{own_work, process, thread};
use crate::sys::{Object, elf, own_file, reserved};

pub struct Linked {
    bias: u64,
    code: Range<u64>,
    symbols: &'static [Symbol],
    stretches: &'static [Stretch],
    /// The address of each diverted function as it was linked, and that of its moved instructions.
    moved: Vec<[u64; 2]>,
}

static LINKED: OnceLock<Linked> = OnceLock::new();

pub fn get() -> Option<&'static Linked> {
    LINKED.get()
}

impl Linked {
    /// The first symbol with such a name. A function's address is one that leads to no hook.
    pub fn find_where(&self, is_wanted: impl Fn(&[u8]) -> bool) -> Option<usize> {
        let address = self.symbols.iter().find(|it| is_wanted(it.name()))?.address;
        let moved = self.moved.iter().find(|[function, _]| *function == address);
        Some(moved.map_or(address.wrapping_add(self.bias), |[_, moved]| *moved) as usize)
    }

    /// `MPI_X` stands for `PMPI_X`, as it may be another tool's, which has already had the call.
    pub fn find(&self, name: &[u8]) -> Option<usize> {
        let prefix: &[u8] = if name.starts_with(b"MPI_") { b"P" } else { b"" };
        self.find_where(|it| it.strip_prefix(prefix) == Some(name))
    }

    /// Whether the address is in the executable.
    pub fn holds(&self, code: u64) -> bool {
        self.code.contains(&code)
    }

    /// For a return address. `None` unless it is in MPI.
    pub fn part_at(&self, code: u64) -> Option<Part> {
        Stretch::holding(self.stretches, code.wrapping_sub(self.bias + 1)).map(Stretch::part)
    }

    /// The name of the routine that a return address is in.
    pub fn name_at(&self, code: u64) -> Option<&'static [u8]> {
        let address = code.wrapping_sub(self.bias + 1);
        self.symbols.iter().find(|it| (it.address..it.end).contains(&address)).map(Symbol::name)
    }

    pub fn bindings(&self) -> impl Iterator<Item = Range<usize>> {
        let all = self.stretches.iter().filter(|it| it.part() == Part::Binding);
        all.map(|it| (it.start + self.bias) as usize..(it.end + self.bias) as usize)
    }
}

/// Nearly every process gets no further than this.
fn may_be_linked() -> bool {
    let has_mpi = |it: &Object| it.defines(b"PMPI_Init") || it.defines(b"PMPI_Init_thread");
    let first =
        |it: &Object| (has_mpi(it) && !it.is_this_library()).then_some(it.c_path.is_empty());
    elf::find_map(first).unwrap_or_else(|| own_file::mentions(MARK.as_bytes()))
}

/// It must run before any of the executable's code. Returns whether there is such an MPI.
pub fn divert() -> bool {
    let is_wanted = || process::wants(Source::Mpi) && own_work(may_be_linked);
    let Some(thread) = thread::existing().filter(|_| is_wanted()) else { return false };
    let patch_all = |objects: &[Object]| {
        let (ours, _) = elf::ours_and_others(objects).ok_or(Errno::NOENT)?;
        patch(&objects[0], ours, thread.connection.address)
    };
    if thread.stall(|| own_work(|| elf::with_objects(patch_all))) != Some(Ok(())) {
        thread.degrade(Degradation::MpiNotPatched);
    }
    get().is_some()
}

fn room<T: Pod>(count: usize) -> Result<&'static mut [T], Errno> {
    let mut items = reserved(count).ok_or(Errno::NOMEM)?;
    items.resize(count, T::zeroed());
    Ok(items.leak())
}

/// The name of the hook that is to get the function's calls, if there is one.
fn hook_name(symbol: &Symbol) -> &[u8] {
    symbol.name().strip_prefix(b"P").unwrap_or(symbol.name())
}

fn patch(executable: &Object, ours: &Object, collector: &[u8]) -> Result<(), Errno> {
    let code = executable.code().next().ok_or(Errno::NOENT)?.start as u64;
    let lists = Lists::ask(collector, Request::LinkedMpi { code })?;
    let (symbols, stretches) = (&*lists.receive::<Symbol>(room)?, &*lists.receive(room)?);
    let all = lists.receive(|count| patches::map_near(executable, count))?;
    if symbols.is_empty() {
        return Ok(());
    }
    let (mut moved, mut is_whole) = (reserved(symbols.len()).ok_or(Errno::NOMEM)?, true);
    for symbol in symbols {
        let name = hook_name(symbol);
        let place = all.binary_search_by_key(&symbol.address, |it: &Patch| it.function);
        match (ours.extent_of(name), place.map(|place| &mut all[place])) {
            (Some(hook), Ok(patch)) => {
                patch.stub = hook.start as u64;
                moved.push([symbol.address, patch.code[MOVED..].as_ptr() as u64]);
            }
            (Some(_), Err(_)) => is_whole = false,
            // Its hook may have been hidden, where the executable exports only a part of MPI.
            (None, _) => is_whole &= !FUNCTIONS.iter().any(|it| it.name.as_bytes() == name),
        }
    }
    let Range { start, end } = executable.span();
    let (bias, code) = (executable.base as u64, start as u64..end as u64);
    if all.is_empty() {
        return Err(Errno::NOENT);
    }
    let area = patches::install(executable, all)?;
    // A jump may be written though another then fails, so the hooks must know the way on by then.
    let _ = LINKED.set(Linked { bias, code, symbols, stretches, moved });
    // SAFETY: they are the executable's, none of whose code has run yet.
    unsafe { area.write_jumps(executable) }?;
    is_whole.then_some(()).ok_or(Errno::BUSY)
}
