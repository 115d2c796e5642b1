//! Finding the program's call site from a callback that a library makes deep inside the call.

use std::cell::Cell;

use super::Overlay;
use super::rule::Rule;
use super::search::step_without_table;
use super::stack::Cursor;
use super::tables::{self, Step, Workspace};
use crate::sys::leak_one;

const MAX_FRAMES: usize = 24;

/// It gets its memory at first use.
pub struct CallerFinder(Cell<Option<&'static mut Workspace>>);

impl CallerFinder {
    /// The innermost return address for which `is_wanted` holds, and its call's frame.
    /// rexec's own frames are passed over.
    pub fn find<P: Overlay>(
        &self,
        mut at: Cursor,
        mut is_wanted: impl FnMut(u64) -> bool,
    ) -> Option<(u64, u64)> {
        let workspace = self.0.take().or_else(|| leak_one(Workspace::new()?))?;
        let mut address = at.registers.instruction();
        let step_out = || {
            let cached = Rule::cached(address).map(Step::Follow);
            match cached.or_else(|| tables::step(address, &mut at, workspace))? {
                Step::Follow(Rule::OUTERMOST) => return None,
                Step::Follow(rule) => {
                    let search = |at: &mut _| step_without_table(address, false, at, workspace);
                    rule.apply(&mut at).or_else(|| {
                        Some(&mut at).filter(|_| rule == Rule::NO_TABLE).and_then(search)
                    })?;
                }
                Step::Taken { .. } => {}
            }
            let back = P::original_return_address(at.registers.instruction());
            address = back.checked_sub(1).filter(|address| (4096..1 << 56).contains(address))?;
            Some((back, at.registers.stack().wrapping_sub(size_of::<u64>() as u64)))
        };
        let mut frames = std::iter::from_fn(step_out).take(MAX_FRAMES);
        let found = frames.find(|(back, _)| !P::hidden_code().contains(back) && is_wanted(*back));
        self.0.set(Some(workspace));
        found
    }
}
