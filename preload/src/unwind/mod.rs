//! Following a stack by the unwind tables, without frame pointers.
//!
//! It works in a signal handler: it takes no lock, allocates nothing, and reads no memory that it
//! does not know to be readable. Each instruction's rule is worked out once and then cached.

mod objects;
mod readable;
mod rule;
mod tables;

use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

pub use self::objects::{Object, own_code};
use self::readable::Memory;
use self::rule::Rule;
pub use self::tables::Scratch;
use self::tables::Step;
use crate::arch::Registers;

/// It bounds a sample's time well below the shortest tick of any kernel.
const MOST_FRAMES: usize = 100_000;

static GENERATION: AtomicU32 = AtomicU32::new(0);

/// While this stays the same, so does the meaning of a code address.
pub fn generation() -> u32 {
    GENERATION.load(Relaxed)
}

/// For when a library may have been unloaded.
pub fn forget() {
    GENERATION.fetch_add(1, Relaxed);
    rule::forget();
}

/// Calls `visit` with an address inside each frame's current instruction, innermost first, and
/// tells whether it got to the outermost. `own_stack` is the thread's, as far as it is known.
#[inline(always)]
pub fn walk(
    registers: &mut Registers,
    own_stack: Range<u64>,
    scratch: &mut Scratch,
    mut visit: impl FnMut(u64),
) -> bool {
    let mut memory = Memory::new(registers.0[Registers::STACK], own_stack);
    let mut address = registers.0[Registers::INSTRUCTION];
    for _ in 0..MOST_FRAMES {
        visit(address);
        let step = match Rule::cached(address) {
            Some(rule) => Some(Step::Follow(rule)),
            None => tables::step(address, registers, &mut memory, scratch),
        };
        let was_interrupted = match step {
            Some(Step::Follow(Rule::OUTERMOST)) => return true,
            Some(Step::Follow(rule)) if rule.apply(registers, &mut memory).is_some() => false,
            Some(Step::Taken { out_of_signal }) => out_of_signal,
            _ => return false,
        };
        address = match registers.0[Registers::INSTRUCTION] {
            0 => return true,
            // Neither is code, and small numbers have other meanings in a stack.
            ..4096 | 0x0100_0000_0000_0000.. => return false,
            next => next - u64::from(!was_interrupted),
        };
    }
    false
}
