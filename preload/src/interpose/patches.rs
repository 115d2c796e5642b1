//! Applying the collector's patches to an object, and finding them again.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use rexec_record::live::patch::{Patch, Purpose};
use rustix::io::Errno;
use rustix::mm::{MapFlags, MprotectFlags, ProtFlags, mmap_anonymous, mprotect, munmap};

use crate::sys::Object;
use crate::sys::arch::jumps::{self, REACH};

/// Some patches of one object. It is vacant while `count` is 0.
pub struct Area {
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

    /// Leads each function whose patch has a stub to its thunk.
    ///
    /// # Safety
    /// The patches are the object's, and none of their functions has run yet.
    pub unsafe fn write_jumps(&self, object: &Object) -> Result<(), Errno> {
        // SAFETY: as the caller promises. The object is loaded, and so are its patches.
        object.code().try_for_each(|code| unsafe { write_jumps(code, &*self.patches()) })
    }

    /// For when its object has been unloaded.
    pub fn vacate(&self) {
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

/// Whether `function`, which must be running, has a patch with this purpose.
#[inline]
pub fn has_patch(function: u64, purpose: Purpose) -> bool {
    let has_it = |area: &Area| {
        let (patches, [first, last]) =
            (area.patches(), area.functions.each_ref().map(|it| it.load(Relaxed)));
        (first..=last).contains(&function) && {
            // SAFETY: the function is the object's, and is running.
            let patches = unsafe { &*patches };
            let place = patches.binary_search_by_key(&function, |patch| patch.function);
            place.is_ok_and(|place| patches[place].is_for(purpose))
        }
    };
    Area::used().any(has_it)
}

/// The code that patches must be near. Data may be far larger, and more code may lie beyond it.
fn main_code(object: &Object) -> Option<Range<usize>> {
    let first = object.code().next()?;
    let near = object.code().filter(|it| it.end.wrapping_sub(first.start) < REACH / 2);
    Some(first.start..near.map(|it| it.end).fold(first.end, usize::max))
}

/// Maps room for `count` patches within a jump of the object's code. Above an executable is its
/// heap, so that side comes last.
pub fn map_near(object: &Object, count: usize) -> Result<&'static mut [Patch], Errno> {
    let (code, start) = (main_code(object).ok_or(Errno::RANGE)?, object.span().start);
    let bytes = count.checked_mul(size_of::<Patch>()).ok_or(Errno::NOMEM)?;
    let below = (16..REACH.ilog2() + 1).filter_map(|bits| start.checked_sub(bytes + (1 << bits)));
    let above = (1..16).map(|step| start + REACH - step * (REACH / 16));
    for wish in below.chain(above) {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the address is only a wish, so the mapping overlaps nothing. Zeroes are patches.
        unsafe {
            let start = mmap_anonymous(wish as _, bytes, access, MapFlags::PRIVATE)?;
            if code.end.max(start.addr() + bytes) - code.start.min(start.addr()) < REACH {
                return Ok(std::slice::from_raw_parts_mut(start.cast(), count));
            }
            munmap(start, bytes)?;
        }
    }
    Err(Errno::RANGE)
}

/// Makes the thunks runnable. `patches` are from [`map_near`], and have their stubs.
pub fn install(object: &Object, patches: &'static mut [Patch]) -> Result<&'static Area, Errno> {
    for patch in patches.iter_mut() {
        let bias = object.base as u64;
        (patch.function, patch.resume) =
            (patch.function.wrapping_add(bias), patch.resume.wrapping_add(bias));
        let (thunk, &mut Patch { function, distances, .. }) =
            (patch.code.as_ptr() as u64, &mut *patch);
        for at in (0..patch.code.len()).filter(|at| distances >> at & 1 != 0) {
            let field = patch.code[at..].first_chunk_mut().ok_or(Errno::RANGE)?;
            *field =
                jumps::relocate(*field, thunk, at as u64, function, bias).ok_or(Errno::RANGE)?;
        }
    }
    jumps::publish(bytemuck::cast_slice(patches));
    let runnable = MprotectFlags::READ | MprotectFlags::EXEC;
    // SAFETY: `map_near` has mapped them, and they are not written again.
    unsafe { mprotect(patches.as_mut_ptr().cast(), size_of_val(patches), runnable) }?;
    Area::take(patches).ok_or(Errno::NOSPC)
}

/// # Safety
/// `code` is a segment of the object that the patches are for, and no thread is running them.
unsafe fn write_jumps(code: Range<usize>, patches: &[Patch]) -> Result<(), Errno> {
    let first_page = code.start & !(rustix::param::page_size() - 1);
    let runnable = MprotectFlags::READ | MprotectFlags::EXEC;
    // SAFETY: the code stays runnable throughout.
    let allow = |more| unsafe { mprotect(first_page as _, code.end - first_page, runnable | more) };
    allow(MprotectFlags::WRITE)?;
    let mut outcome = Ok(());
    for patch in patches.iter().filter(|patch| patch.stub != 0) {
        let start = patch.function as usize + usize::from(patch.start);
        if code.contains(&start) && start + size_of::<jumps::Jump>() <= code.end {
            // SAFETY: these bytes are writable, and no thread is running them.
            let bytes = unsafe { &mut *(start as *mut jumps::Jump) };
            // A debugger or another tool may have been there first.
            let is_untouched = patch.original.starts_with(bytes);
            match jumps::jump(start as u64, patch.code.as_ptr() as u64).filter(|_| is_untouched) {
                Some(jump) => *bytes = jump,
                None => outcome = Err(Errno::BUSY),
            }
            jumps::publish(bytes);
        }
    }
    allow(MprotectFlags::empty()).and(outcome)
}
