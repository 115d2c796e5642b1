//! Following a stack by the unwind tables, without frame pointers.
//!
//! It works in a signal handler: it takes no lock, allocates nothing, and reads no memory that it
//! does not know to be readable. Each instruction's rule is worked out once and then cached.

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod arch;
mod caller;
mod objects;
mod readable;
mod rule;
mod tables;
mod trail;

use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

pub use self::caller::CallerFinder;
pub use self::objects::{MAX_NAMESPACES, Object, add_namespace, own_code};
use self::readable::Memory;
pub use self::readable::{is_readable, read};
use self::rule::Rule;
use self::tables::{Scratch, Step};
use self::trail::{Trail, Visit};
use crate::arch::Registers;
use crate::functions::see_through;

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

pub struct Walker {
    scratch: Scratch,
    trail: Trail,
}

impl Walker {
    pub fn new() -> Option<Self> {
        Some(Self { scratch: Scratch::new()?, trail: Trail::new()? })
    }

    /// Makes the next walk report every frame.
    pub fn forget(&mut self) {
        self.trail.forget();
    }

    /// Calls `report` with an address inside each frame's current instruction, innermost first,
    /// leaving out rexec's own frames unless `keeps_first`. `own_stack` is the thread's, as far
    /// as it is known.
    ///
    /// Returns how many outermost frames it did not report, because they are those of the last
    /// walk; or `None` if it could not get to the outermost.
    #[inline(always)]
    pub fn walk(
        &mut self,
        registers: &mut Registers,
        own_stack: Range<u64>,
        keeps_first: bool,
        most_frames: usize,
        mut report: impl FnMut(u64),
    ) -> Option<u32> {
        let (trail, own_code) = (&mut self.trail, own_code());
        if keeps_first {
            crate::functions::settle(registers);
        }
        let mut memory = Memory::new(registers.0[Registers::STACK], own_stack);
        let (mut address, mut reported) = (registers.0[Registers::INSTRUCTION], 0);
        trail.begin();
        for index in 0..most_frames {
            let (stack_pointer, frame_pointer) =
                (registers.0[Registers::STACK], registers.0[Registers::FRAME]);
            let mut visit =
                Visit { address, stack_pointer, frame_pointer, reported, ..Visit::default() };
            // An interrupted frame is reported where a caller at the same address might not be.
            let is_leaf = keeps_first && index == 0;
            if let Some(joined) = (!is_leaf).then(|| trail.join(&visit, &mut memory)).flatten() {
                return Some(trail.end(Some(joined), reported));
            }
            if is_leaf || !own_code.contains(&address) {
                report(address);
                reported += 1;
            }
            let step = match Rule::cached(address) {
                Some(rule) => Some(Step::Follow(rule)),
                None => tables::step(address, registers, &mut memory, &mut self.scratch),
            };
            let was_interrupted = match step {
                Some(Step::Follow(Rule::OUTERMOST)) => {
                    trail.push(visit);
                    return Some(trail.end(None, reported));
                }
                Some(Step::Follow(rule)) => {
                    let Some(slots) = rule.apply(registers, &mut memory) else { break };
                    (visit.slots, visit.needs_frame_pointer) = (slots, rule.needs_frame_pointer());
                    if !rule.is_plain(is_leaf) {
                        trail.spoil()
                    } else if !is_leaf {
                        trail.push(visit)
                    }
                    false
                }
                Some(Step::Taken { out_of_signal }) => {
                    trail.spoil();
                    out_of_signal
                }
                None => break,
            };
            registers.0[Registers::INSTRUCTION] = see_through(registers.0[Registers::INSTRUCTION]);
            if was_interrupted {
                crate::functions::settle(registers);
            }
            address = match registers.0[Registers::INSTRUCTION] {
                0 => {
                    trail.spoil();
                    return Some(trail.end(None, reported));
                }
                // Neither is code, and small numbers have other meanings in a stack.
                ..4096 | 0x0100_0000_0000_0000.. => break,
                next => next - u64::from(!was_interrupted),
            };
        }
        trail.forget();
        None
    }
}
