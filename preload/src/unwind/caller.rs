//! Finding who has made a call that a library only tells of from deep inside it.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ops::Range;

use super::Patches;
use super::rule::Rule;
use super::stack::StackReader;
use super::tables::{self, Step, Workspace};
use crate::sys::link_map::rexec_code;
use crate::sys::{Registers, leak_one};

const MAX_FRAMES: usize = 24;

/// It gets its memory at first use.
pub struct CallerFinder(Cell<Option<&'static mut Workspace>>);

impl CallerFinder {
    /// The innermost return address for which `is_wanted` holds, and its call's frame.
    /// rexec's own frames are passed over.
    ///
    /// # Safety
    /// As for [`super::Walker::walk`].
    pub unsafe fn find<P: Patches>(
        &self,
        mut registers: Registers,
        own_stack: Range<u64>,
        mut is_wanted: impl FnMut(u64) -> bool,
    ) -> Option<(u64, u64)> {
        let workspace = self.0.take().or_else(|| leak_one(Workspace::new()?))?;
        // SAFETY: as the caller promises.
        let mut memory = unsafe { StackReader::new(registers.0[Registers::STACK], own_stack) };
        let mut address = registers.0[Registers::INSTRUCTION];
        let step_out = || {
            let cached = Rule::cached(address).map(Step::Follow);
            match cached
                .or_else(|| tables::step(address, &mut registers, &mut memory, workspace))?
            {
                Step::Follow(Rule::OUTERMOST) => return None,
                Step::Follow(rule) => _ = rule.apply(&mut registers, &mut memory)?,
                Step::Taken { .. } => {}
            }
            let (back, top) = (
                P::original_return_address(registers.0[Registers::INSTRUCTION]),
                registers.0[Registers::STACK],
            );
            address = back.checked_sub(1).filter(|address| (4096..1 << 56).contains(address))?;
            Some((back, top.wrapping_sub(size_of::<u64>() as u64)))
        };
        let mut frames = std::iter::from_fn(step_out).take(MAX_FRAMES);
        let found = frames.find(|(back, _)| !rexec_code().contains(back) && is_wanted(*back));
        self.0.set(Some(workspace));
        found
    }
}
