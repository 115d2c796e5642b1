//! Asking for each object's patches and applying them, before any of its code has run.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Mutex, OnceLock};

use rexec_record::live::handshake::ask_for_patches;
use rexec_record::live::patch::{JUMP_BYTES, PATCH_VARIABLE, Patch, Purpose};
use rexec_record::live::{NameKey, Record};
use rexec_record::stored::schema::Degradation;
use rustix::io::Errno;
use rustix::mm::{MapFlags, MprotectFlags, ProtFlags, mmap_anonymous, mprotect, munmap};

use super::x86_64 as stubs;
use crate::recorder::{own_work, process, thread};
use crate::sys::{Object, elf, read_variable};

const INIT_HOOK: &[u8] = b"__gmon_start__";
/// How far a jump goes.
const REACH: usize = i32::MAX as usize;

/// An object's patches. It is vacant while `count` is 0.
struct Area {
    start: AtomicUsize,
    count: AtomicUsize,
    /// Its first function and its last.
    functions: [AtomicU64; 2],
}

static AREAS: [Area; 1024] = [const {
    let functions = [AtomicU64::new(0), AtomicU64::new(0)];
    Area { start: AtomicUsize::new(0), count: AtomicUsize::new(0), functions }
}; _];
static AREAS_USED: AtomicUsize = AtomicUsize::new(0);

/// The objects that have been dealt with. It is only locked under the loader's lock.
static SEEN: Mutex<Vec<(Identity, Option<&Area>)>> = Mutex::new(Vec::new());
static IS_WANTED: OnceLock<bool> = OnceLock::new();

type Identity = (usize, NameKey);

fn identity(object: &Object) -> Identity {
    (object.base, NameKey::of(object.c_path.to_bytes()))
}

impl Area {
    fn used() -> impl Iterator<Item = &'static Self> {
        AREAS[..AREAS_USED.load(Acquire)].iter()
    }

    /// They may be read only while code of the object is running, which keeps it loaded.
    fn patches(&self) -> *const [Patch] {
        let count = self.count.load(Acquire);
        std::ptr::slice_from_raw_parts(self.start.load(Relaxed) as _, count)
    }

    fn take(patches: &[Patch]) -> Option<&'static Self> {
        let place = AREAS.iter().position(|area| area.count.load(Relaxed) == 0)?;
        let area = &AREAS[place];
        area.start.store(patches.as_ptr() as usize, Relaxed);
        area.functions[0].store(patches.first()?.function, Relaxed);
        area.functions[1].store(patches.last()?.function, Relaxed);
        area.count.store(patches.len(), Release);
        AREAS_USED.fetch_max(place + 1, Release);
        Some(area)
    }

    fn vacate(&self) {
        let bytes = self.count.swap(0, Release) * size_of::<Patch>();
        // SAFETY: the object that jumped there is gone.
        let _ = unsafe { munmap(self.start.load(Relaxed) as _, bytes) };
    }
}

/// For an instruction of a thunk: the one that it stands for, and what to add to the stack pointer.
pub fn origin_of(address: u64) -> Option<(u64, i64)> {
    let (patch, at) = Area::used().map(Area::patches).find_map(|patches| {
        let offset = (address as usize).checked_sub(patches.addr())?;
        let (index, at) = (offset / size_of::<Patch>(), offset % size_of::<Patch>());
        // SAFETY: the thread is running that very patch.
        (index < patches.len()).then(|| (unsafe { &*patches.cast::<Patch>().add(index) }, at))
    })?;
    let place = patch.places.iter().find(|place| usize::from(place.at) == at)?;
    Some((patch.function + u64::from(place.original), place.stack.into()))
}

/// For a function that is calling the compiler's hooks.
#[inline]
pub fn is_chosen(function: u64) -> bool {
    let has_it = |area: &Area| {
        let (patches, [first, last]) =
            (area.patches(), area.functions.each_ref().map(|it| it.load(Relaxed)));
        (first..=last).contains(&function) && {
            // SAFETY: the function is the object's, and is running.
            let patches = unsafe { &*patches };
            let place = patches.binary_search_by_key(&function, |patch| patch.function);
            place.is_ok_and(|place| patches[place].is_for(Purpose::Hooked))
        }
    };
    IS_WANTED.get() != Some(&true) || Area::used().any(has_it)
}

/// Nearly every object calls this before its constructors, if it exists. It is meant for gprof.
#[unsafe(no_mangle)]
extern "C" fn __gmon_start__() {
    patch_new_objects();
}

pub fn patch_new_objects() {
    let is_wanted = || read_variable(PATCH_VARIABLE).is_some() && !elf::is_loaded_late();
    if !process::has_environment() || !*IS_WANTED.get_or_init(is_wanted) {
        return;
    }
    let Some(thread) = thread::current() else { return };
    let (since, mut is_whole) = (thread.clock.now(), true);
    let patch_all = |objects: &[Object]| {
        let Ok(mut seen) = SEEN.try_lock() else { return };
        let is_start = seen.is_empty();
        for object in objects {
            let identity = identity(object);
            if seen.iter().any(|(known, _)| *known == identity) || seen.try_reserve(128).is_err() {
                continue;
            }
            // An object that does not call [`INIT_HOOK`] may be running by now.
            let is_idle = is_start || object.weak_references().any(|it| it.name == INIT_HOOK);
            let area = (is_idle && thread.connection.is_responsive())
                .then(|| patch(object, thread.connection.address));
            is_whole &= area.is_none_or(|it| it.is_ok());
            seen.push((identity, area.and_then(Result::ok).flatten()));
        }
    };
    own_work(|| elf::with_objects(patch_all));
    thread.write_now(Record::Stalled { ticks: thread.clock.now().saturating_sub(since) });
    if !is_whole {
        thread.degrade(Degradation::NotPatched);
    }
}

pub fn forget_unloaded() {
    let forget = |objects: &[Object]| {
        let Ok(mut seen) = SEEN.try_lock() else { return };
        let is_loaded =
            |known: Identity| objects.iter().any(|it| it.base == known.0 && identity(it) == known);
        let unloaded = seen.extract_if(.., |(known, _)| !is_loaded(*known));
        unloaded.flat_map(|it| it.1).for_each(Area::vacate);
    };
    if IS_WANTED.get() == Some(&true) {
        elf::with_objects(forget);
    }
}

fn patch(object: &Object, collector: &[u8]) -> Result<Option<&'static Area>, Errno> {
    let Some(code) = object.code().next() else { return Ok(None) };
    let patches =
        ask_for_patches(collector, code.start as u64, |count| map_near(object.span(), count))?;
    if patches.is_empty() {
        return Ok(None);
    }
    let stub = stubs::entry().ok_or(Errno::NOSYS)?;
    patches.iter_mut().try_for_each(|patch| relocate(patch, object.base as u64, stub))?;
    let runnable = MprotectFlags::READ | MprotectFlags::EXEC;
    // SAFETY: `map_near` has mapped them, and they are not written again.
    unsafe { mprotect(patches.as_mut_ptr().cast(), size_of_val(patches), runnable) }?;
    let area = Area::take(patches).ok_or(Errno::NOSPC)?;
    crate::sources::functions::note_timing();
    // SAFETY: it is the object's code, none of which has run yet.
    object.code().try_for_each(|code| unsafe { write_jumps(code, patches) })?;
    Ok(Some(area))
}

/// Maps room for `count` patches within a jump of the object. Above an executable is its heap, so
/// that side comes last.
fn map_near(object: Range<usize>, count: usize) -> Result<&'static mut [Patch], Errno> {
    let bytes = count.checked_mul(size_of::<Patch>()).ok_or(Errno::NOMEM)?;
    let below = (16..31).filter_map(|bits| object.start.checked_sub(bytes + (1 << bits)));
    let above = (1..16).map(|step| object.start + REACH - step * (REACH / 16));
    for wish in below.chain(above) {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the address is only a wish, so the mapping overlaps nothing. Zeroes are patches.
        unsafe {
            let start = mmap_anonymous(wish as _, bytes, access, MapFlags::PRIVATE)?;
            if object.end.max(start.addr() + bytes) - object.start.min(start.addr()) < REACH {
                return Ok(std::slice::from_raw_parts_mut(start.cast(), count));
            }
            munmap(start, bytes)?;
        }
    }
    Err(Errno::RANGE)
}

fn relocate(patch: &mut Patch, bias: u64, stub: u64) -> Result<(), Errno> {
    let shift = bias.wrapping_sub(patch.code.as_ptr() as u64) as i64;
    for at in (0..patch.code.len()).filter(|at| patch.distances >> at & 1 != 0) {
        let distance = patch.code[at..].first_chunk_mut().ok_or(Errno::RANGE)?;
        let moved = i32::try_from(i64::from(i32::from_le_bytes(*distance)) + shift);
        *distance = moved.map_err(|_| Errno::RANGE)?.to_le_bytes();
    }
    (patch.function, patch.resume) =
        (patch.function.wrapping_add(bias), patch.resume.wrapping_add(bias));
    patch.stub = stub;
    Ok(())
}

/// # Safety
/// `code` is a segment of the object that the patches are for, and no thread is running it.
unsafe fn write_jumps(code: Range<usize>, patches: &[Patch]) -> Result<(), Errno> {
    let first_page = code.start & !(rustix::param::page_size() - 1);
    let runnable = MprotectFlags::READ | MprotectFlags::EXEC;
    // SAFETY: the code stays runnable throughout.
    let allow = |more| unsafe { mprotect(first_page as _, code.end - first_page, runnable | more) };
    allow(MprotectFlags::WRITE)?;
    let mut outcome = Ok(());
    for patch in patches.iter().filter(|patch| !patch.is_for(Purpose::Hooked)) {
        let start = patch.function as usize + usize::from(patch.start);
        if code.contains(&start) && start + JUMP_BYTES <= code.end {
            // SAFETY: these bytes are writable, and no thread is running them.
            let bytes = unsafe { &mut *(start as *mut [u8; JUMP_BYTES]) };
            // A debugger or another tool may have been there first.
            match stubs::jump(start as u64, patch.code.as_ptr() as u64)
                .filter(|_| *bytes == patch.original)
            {
                Some(jump) => *bytes = jump,
                None => outcome = Err(Errno::BUSY),
            }
        }
    }
    allow(MprotectFlags::empty()).and(outcome)
}
