//! Finding the program's own call site behind a Fortran binding.
//!
//! A binding is a library that converts arguments and calls the C function, so the return address
//! lies in the binding. Unwinding takes a microsecond. It is done once for each return address,
//! to learn how far up the stack the next one is; after that, a call takes a few loads.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int, c_void};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rexec_record::live::linked_mpi::Part;
use rexec_record::sources::{FUNCTIONS, FunctionId};

use super::linked::{self, Linked};
use crate::sys::{
    CALL_PUSHES_RETURN_ADDRESS, Caller, Object, Registers, elf, hash_index, keeping_errno, probe,
    unsigned,
};

/// One range of addresses around the code of all bindings. Other code may lie between them.
static START: AtomicU64 = AtomicU64::new(0);
static LENGTH: AtomicU64 = AtomicU64::new(0);

/// More frames than any binding puts between the program and the C function.
const MAX_DEPTH: usize = 8;
/// If a frame's size varies, a step may overshoot by up to this many words. Every stack has more
/// than that above its outermost frame.
const MAX_STEP: u64 = 160;

fn is_binding(object: &Object) -> bool {
    // Tools that wrap the Fortran names do not define the profiling ones.
    let names = ["pmpi_init_", "pmpi_init", "pmpi_init__", "pmpi_init_f08_", "pmpir_init_f08_"];
    !object.c_path.is_empty() && names.iter().any(|name| object.defines(name.as_bytes()))
}

pub fn find_bindings(objects: &[Object]) {
    let code = objects.iter().filter(|object| is_binding(object)).flat_map(Object::code);
    let code = code.chain(linked::get().into_iter().flat_map(Linked::bindings));
    let around = code.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default();
    START.store(around.start as u64, Relaxed);
    LENGTH.store(around.len() as u64, Relaxed);
}

fn may_be_binding(code: u64) -> bool {
    code.wrapping_sub(START.load(Relaxed)) < LENGTH.load(Relaxed)
}

/// What is known of a return address.
#[derive(Clone, Copy, PartialEq)]
enum Site {
    Program,
    /// The binding makes this call for itself, on the way to another.
    Incidental,
    /// In a binding. The next call's frame is this many `words` up the stack, and its return
    /// address is this many `below` that.
    Binding {
        words: u64,
        below: u64,
    },
    /// In a binding's frame that is too large to step over, or changes its size.
    Irregular,
}

/// Where a return address is right at its call's frame, `below` takes no bits.
const SITE_BITS: u32 = if CALL_PUSHES_RETURN_ADDRESS { 8 } else { 16 };

/// A cache. An entry is a return address, shifted up, and its [`Site`].
static SITES: [AtomicU64; 1 << 13] = [const { AtomicU64::new(0) }; _];

#[inline(always)]
fn entries_for(code: u64) -> &'static [AtomicU64] {
    &SITES[hash_index(code, SITES.len().ilog2()) & !3..][..4]
}

impl Site {
    #[inline(always)]
    fn of(code: u64) -> Option<Self> {
        let mut entries = entries_for(code).iter().map(|entry| entry.load(Relaxed));
        let entry = entries.find(|entry| entry >> SITE_BITS == code && *entry != 0)?;
        Some(match entry & 0xff {
            0 => Self::Program,
            0xfe => Self::Incidental,
            0xff => Self::Irregular,
            words => Self::Binding { words, below: (entry % (1 << SITE_BITS)) >> 8 },
        })
    }

    fn remember(self, code: u64) {
        let bits = match self {
            _ if Self::of(code).is_some_and(|known| known != self) => 0xff,
            Self::Program => 0,
            Self::Incidental => 0xfe,
            Self::Binding { words: words @ 1..=MAX_STEP, below } => below << 8 | words,
            Self::Binding { .. } | Self::Irregular => 0xff,
        };
        let entries = entries_for(code);
        let holds =
            |wanted| entries.iter().find(|entry| entry.load(Relaxed) >> SITE_BITS == wanted);
        let entry = holds(code).or_else(|| holds(0)).unwrap_or(&entries[code as usize % 4]);
        entry.store(code << SITE_BITS | bits, Relaxed);
    }
}

/// The program's return address, unless that takes unwinding or the program did not ask for the
/// call.
#[inline(always)]
pub fn known_program_behind(caller: Caller) -> Option<u64> {
    if !may_be_binding(caller.code()) {
        return Some(caller.code());
    }
    let (mut code, mut slot) = (caller.code(), caller.frame() as *const u64);
    loop {
        match Site::of(code)? {
            Site::Program => return Some(code),
            Site::Binding { words, below } => {
                slot = slot.wrapping_add(words as usize);
                // SAFETY: the slot is on this thread's stack: see `MAX_STEP`. What it holds
                // counts only if the unwinder has seen it as a return address.
                code = unsigned(unsafe { slot.wrapping_sub(below as usize).read_volatile() });
            }
            Site::Incidental | Site::Irregular => return None,
        }
    }
}

/// The program's return address. `None` if the program did not ask for this call.
pub fn program_behind(caller: Caller, function: FunctionId) -> Option<u64> {
    known_program_behind(caller).or_else(|| match Site::of(caller.code()) {
        Some(Site::Incidental) => None,
        _ => keeping_errno(|| learn(caller, function)),
    })
}

/// The program's return address, or the binding's if the stack cannot be unwound.
#[cold]
fn learn(caller: Caller, function: FunctionId) -> Option<u64> {
    let frames = frames_from(caller);
    let in_program = |objects: &[Object]| {
        frames.iter().position(|&Frame { code, .. }| {
            linked::get().and_then(|it| it.part_at(code)) != Some(Part::Binding)
                && !objects.iter().any(|it| it.has_code_at(code as usize) && is_binding(it))
        })
    };
    let depth = elf::with_objects(in_program).flatten().filter(|depth| frames[*depth].code != 0);
    let Some(depth) = depth else {
        Site::Program.remember(caller.code());
        return Some(caller.code());
    };
    if depth > 0 && is_incidental(function, frames[depth - 1].code) {
        Site::Incidental.remember(caller.code());
        return None;
    }
    for (frame, next) in frames.iter().zip(&frames[1..=depth]) {
        let words = next.slot.saturating_sub(frame.slot) / 8;
        let binding = |place: u64| Site::Binding { words, below: (next.slot - place) / 8 };
        frame.place_of_return_to(next).map_or(Site::Irregular, binding).remember(frame.code);
    }
    Site::Program.remember(frames[depth].code);
    Some(frames[depth].code)
}

/// Bindings ask about communicators to size arrays, and make datatypes for array sections. Such a
/// call is the program's only if the routine that the program called, at `entry`, has its name.
fn is_incidental(function: FunctionId, entry: u64) -> bool {
    const HELPERS: &str = "Type_ Comm_size Comm_rank Comm_remote_size Comm_test_inter Topo_test \
        Cartdim_get Graph_neighbors_count Dist_graph_neighbors_count Info_ Get_count";
    let name = FUNCTIONS[usize::from(function.0)].name.trim_start_matches("MPI_");
    let name = name.strip_suffix("_c").or(name.strip_suffix("_x")).unwrap_or(name);
    if !HELPERS.split(' ').any(|helper| name.starts_with(helper)) {
        return false;
    }
    // SAFETY: `Dl_info` is all pointers, for which null is valid. `dladdr` fills in a C string or
    // leaves null.
    let routine = unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(entry as *const c_void, &mut info);
        info.dli_sname.as_ref().map(|routine| CStr::from_ptr(routine).to_bytes())
    };
    linked::get().and_then(|it| it.name_at(entry)).or(routine).is_some_and(|routine| {
        !routine.windows(name.len()).any(|part| part.eq_ignore_ascii_case(name.as_bytes()))
    })
}

unsafe extern "C" {
    fn _Unwind_Backtrace(
        step: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        data: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetIP(context: *mut c_void) -> u64;
    fn _Unwind_GetCFA(context: *mut c_void) -> u64;
    fn _Unwind_GetGR(context: *mut c_void, register: c_int) -> u64;
}

/// A function that is in a call.
#[derive(Clone, Copy, Default)]
struct Frame {
    /// The call's return address.
    code: u64,
    /// The word below the function's stack pointer.
    slot: u64,
    frame_pointer: u64,
}

impl Frame {
    /// Where the function's return address is. Unless the call pushed it, it is saved above where
    /// the frame pointer points, in a function that keeps one.
    fn place_of_return_to(&self, caller: &Self) -> Option<u64> {
        if CALL_PUSHES_RETURN_ADDRESS {
            return Some(caller.slot);
        }
        let place = Some(self.frame_pointer.wrapping_add(8))
            .filter(|it| self.slot < *it && *it <= caller.slot)?;
        (unsigned(probe::read(place)?) == caller.code).then_some(place)
    }
}

/// From `caller`'s outwards. Zeroes fill the rest.
fn frames_from(caller: Caller) -> [Frame; MAX_DEPTH] {
    struct Walk {
        first_slot: u64,
        frames: [Frame; MAX_DEPTH],
        depth: usize,
    }
    unsafe extern "C" fn step(context: *mut c_void, walk: *mut c_void) -> c_int {
        // SAFETY: the unwinder passes its context, and the `Walk` below.
        let (code, stack, walk) =
            unsafe { (_Unwind_GetIP(context), _Unwind_GetCFA(context), &mut *walk.cast::<Walk>()) };
        // Despite its name, that is the frame's stack pointer.
        let slot = stack.wrapping_sub(8);
        if slot == walk.first_slot || walk.depth > 0 {
            // SAFETY: the unwinder knows every register that calls preserve.
            let read = || unsafe { _Unwind_GetGR(context, Registers::FRAME as _) };
            let frame_pointer = if CALL_PUSHES_RETURN_ADDRESS { 0 } else { read() };
            walk.frames[walk.depth] = Frame { code, slot, frame_pointer };
            walk.depth += 1;
        }
        c_int::from(walk.depth == MAX_DEPTH)
    }
    let mut walk = Walk { first_slot: caller.frame(), frames: Default::default(), depth: 0 };
    // SAFETY: `step` matches the data pointer.
    unsafe { _Unwind_Backtrace(step, (&raw mut walk).cast()) };
    walk.frames
}
