//! The unwinder against the `backtrace` crate, which asks libgcc's.

use std::cell::Cell;
use std::ffi::{CStr, c_int, c_void};
use std::hint::black_box;
use std::ops::Range;

use crate::Library;
use crate::sys::{Registers, function_at};
use crate::unwind::{CallerFinder, Cursor, Overlay, Walker};

/// Here rexec's code is the test program, whose frames are wanted.
struct Bare;

impl Overlay for Bare {
    fn hidden_code() -> Range<u64> {
        0..0
    }
}

/// The address that follows each frame's current instruction, innermost first.
#[inline(always)]
fn oracle() -> Vec<u64> {
    let mut frames = Vec::new();
    unsafe {
        backtrace::trace_unsynchronized(|frame| {
            frames.push(frame.ip() as u64);
            true
        })
    };
    frames.retain(|address| *address != 0);
    frames
}

/// One thread's walks, put together as the collector does.
struct Walks {
    walker: Walker,
    /// Innermost first.
    last: Vec<u64>,
    /// How many frames the last walk took from the one before.
    reused: usize,
}

impl Walks {
    fn new() -> Self {
        Self { walker: Walker::new().unwrap(), last: Vec::new(), reused: 0 }
    }

    /// Walks from here, and checks that this function's callers are the oracle's.
    #[inline(never)]
    fn check(&mut self) {
        let (mut registers, mut frames) = (Registers::here(), Vec::new());
        let from = unsafe { Cursor::new(&mut registers, 0..0) };
        let kept = self.walker.walk::<Bare>(from, true, 10_000, |it| frames.push(it));
        self.reused = kept.expect("the walk reaches the outermost frame") as usize;
        frames.extend(&self.last[self.last.len() - self.reused..]);
        // The oracle has a few frames of its own. A frame that a signal has interrupted is the
        // only one whose address is not a return address less 1.
        let expected = oracle();
        let extra = expected.len().checked_sub(frames.len()).filter(|extra| *extra <= 3);
        let pairs = frames.iter().zip(&expected[extra.expect("the depths agree")..]).skip(1);
        let unlike = Vec::from_iter(pairs.filter(|(ours, theirs)| **ours + 1 != **theirs));
        let is_same = unlike.len() <= 1 && unlike.iter().all(|(ours, theirs)| ours == theirs);
        assert!(is_same, "{frames:x?} is not {expected:x?}");
        self.last = frames;
    }
}

#[inline(never)]
fn recurse(depth: usize, work: &mut dyn FnMut()) {
    if depth == 0 {
        work()
    } else {
        recurse(depth - 1, work)
    }
    black_box(depth);
}

/// Runs `work` inside a function of `library.c`.
fn inside(library: &Library, name: &CStr, bytes: c_int, mut work: &mut dyn FnMut()) {
    extern "C" fn run(work: &mut &mut dyn FnMut()) {
        work();
    }
    type Callback = extern "C" fn(&mut &mut dyn FnMut());
    type Function = extern "C" fn(Callback, &mut &mut dyn FnMut(), c_int);
    unsafe { function_at::<Function>(library.address_of(name)) }.unwrap()(run, &mut work, bytes);
}

#[test]
fn a_stack_deeper_than_the_cache_is_whole() {
    let mut walks = Walks::new();
    for depth in [0, 1000, 1000, 3] {
        recurse(depth, &mut || walks.check());
        assert!(walks.last.len() > depth);
    }
}

#[test]
fn frames_of_every_shape_with_and_without_frame_pointers() {
    for flag in ["-fomit-frame-pointer", "-fno-omit-frame-pointer"] {
        let (library, mut walks) = (Library::load(&flag[1..], &[flag]), Walks::new());
        let shapes = [c"small_frame", c"huge_frame", c"varying_frame", c"realigned_frame"];
        for (outer, inner) in shapes.into_iter().flat_map(|it| shapes.map(|inner| (it, inner))) {
            for bytes in [16, 5000, 5000] {
                let mut work = || inside(&library, inner, bytes, &mut || walks.check());
                inside(&library, outer, bytes, &mut work);
            }
        }
    }
}

#[test]
fn a_walk_reuses_only_the_frames_that_are_unchanged() {
    #[inline(never)]
    fn through<const PATH: usize>(walks: &mut Walks) {
        recurse(20, &mut || walks.check());
        black_box(PATH);
    }
    let (mut walks, mut reused) = (Walks::new(), Vec::new());
    // The two paths put the same inner frames at the same addresses.
    for path in [through::<0>, through::<0>, through::<1>] {
        black_box::<fn(&mut Walks)>(path)(&mut walks);
        reused.push(walks.reused);
    }
    assert!(reused[0] == 0 && reused[1] > reused[2] + 20, "{reused:?}");
}

#[test]
fn a_walk_leaves_a_signal_handler() {
    thread_local!(static DEPTH: Cell<usize> = const { Cell::new(0) });
    extern "C" fn handle(_: c_int) {
        let mut walks = Walks::new();
        walks.check();
        walks.check();
        DEPTH.set(walks.last.len());
    }
    unsafe { libc::signal(libc::SIGUSR1, handle as *const c_void as usize) };
    recurse(50, &mut || _ = unsafe { libc::raise(libc::SIGUSR1) });
    assert!(DEPTH.get() > 50);
}

#[test]
fn the_finder_gives_the_first_wanted_caller() {
    let library = Library::load("finder", &[]);
    let start = library.address_of(c"huge_frame") as u64;
    let is_wanted = |address: u64| (start..start + 256).contains(&address);
    // It starts as zeroes, like all of a source's state.
    let finder: CallerFinder = unsafe { std::mem::zeroed() };
    let mut check = || {
        let mut registers = Registers::here();
        let found = finder.find::<Bare>(unsafe { Cursor::new(&mut registers, 0..0) }, is_wanted);
        assert_eq!(found.unwrap().0, oracle().into_iter().find(|it| is_wanted(*it)).unwrap());
    };
    inside(&library, c"huge_frame", 0, &mut || recurse(5, &mut check));
}

/// A coroutine's stack has no known end, and its neighbour comes and goes.
#[test]
#[cfg(target_arch = "x86_64")]
fn a_search_survives_the_unmapping_of_what_it_reads() {
    const BYTES: usize = 64 << 10;
    let (access, kind) = (libc::PROT_READ, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    let stack =
        unsafe { libc::mmap(std::ptr::null_mut(), 2 * BYTES, access, kind, -1, 0) } as usize;
    let mut walker = Walker::new().unwrap();
    std::thread::scope(|scope| {
        let neighbour = scope.spawn(|| {
            for access in [libc::PROT_NONE, access].repeat(20_000) {
                assert_eq!(unsafe { libc::mprotect((stack + BYTES) as _, BYTES, access) }, 0);
            }
        });
        while !neighbour.is_finished() {
            let mut registers = Registers::here();
            registers.0.fill(0);
            // No object has code there, so there is no table.
            registers.0[Registers::INSTRUCTION] = stack as u64;
            registers.0[Registers::STACK] = (stack + BYTES - 64) as u64;
            let from = unsafe { Cursor::new(&mut registers, 0..0) };
            assert_eq!(walker.walk::<Bare>(from, true, 100, |_| ()), None);
        }
    });
}

#[test]
fn a_stack_of_junk_ends_the_walk_without_a_fault() {
    let (mut walker, mut random) = (Walker::new().unwrap(), 1u64);
    let code = [recurse as *const () as u64, libc::qsort as *const () as u64];
    for round in 0..2000 {
        let mut junk = [0u64; 64];
        let base = junk.as_ptr() as u64;
        let mut next = || {
            random = random.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
            let small = random >> 32 & 0x1f8;
            [random, u64::MAX - small, base + small, code[round % 2] + small]
                [(random >> 62) as usize]
        };
        junk.fill_with(&mut next);
        let mut registers = Registers::here();
        registers.0.fill_with(next);
        let mut count = 0;
        // No part of the stack is said to be mapped, so every page is probed.
        let from = unsafe { Cursor::new(&mut registers, 0..0) };
        walker.walk::<Bare>(from, true, 100, |_| count += 1);
        assert!((1..=100).contains(&count));
        black_box(&junk);
    }
}
