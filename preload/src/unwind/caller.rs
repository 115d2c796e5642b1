//! Finding who has made a call that a library only tells of from deep inside it.

use std::cell::Cell;
use std::ops::Range;

use super::objects::own_code;
use super::readable::Memory;
use super::rule::Rule;
use super::tables::{self, Scratch, Step};
use crate::arch::Registers;
use crate::functions::see_through;
use crate::memory::leak_one;

const MAX_FRAMES: usize = 24;

/// It gets its memory at first use.
#[derive(Default)]
pub struct CallerFinder(Cell<Option<&'static mut Scratch>>);

impl CallerFinder {
    /// The innermost return address for which `is_wanted` holds, and its call's frame.
    /// rexec's own frames are passed over.
    pub fn find(
        &self,
        mut registers: Registers,
        own_stack: Range<u64>,
        mut is_wanted: impl FnMut(u64) -> bool,
    ) -> Option<(u64, u64)> {
        let scratch = self.0.take().or_else(|| leak_one(Scratch::new))?;
        let mut memory = Memory::new(registers.0[Registers::STACK], own_stack);
        let mut address = registers.0[Registers::INSTRUCTION];
        let step_out = || {
            let cached = Rule::cached(address).map(Step::Follow);
            match cached.or_else(|| tables::step(address, &mut registers, &mut memory, scratch))? {
                Step::Follow(Rule::OUTERMOST) => return None,
                Step::Follow(rule) => _ = rule.apply(&mut registers, &mut memory)?,
                Step::Taken { .. } => {}
            }
            let (back, top) =
                (see_through(registers.0[Registers::INSTRUCTION]), registers.0[Registers::STACK]);
            address = back.checked_sub(1).filter(|address| (4096..1 << 56).contains(address))?;
            Some((back, top.wrapping_sub(size_of::<u64>() as u64)))
        };
        let mut frames = std::iter::from_fn(step_out).take(MAX_FRAMES);
        let found = frames.find(|(back, _)| !own_code().contains(back) && is_wanted(*back));
        self.0.set(Some(scratch));
        found
    }
}
