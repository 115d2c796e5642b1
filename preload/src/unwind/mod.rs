//! Following a stack by the unwind tables, without frame pointers.
//!
//! It works in a signal handler: it takes no lock, allocates nothing, and reads no memory that it
//! does not know to be readable. Each instruction's rule is worked out once and then cached.
//!
//! Why not framehop: that must be given each module's tables beforehand, which allocates and so
//! cannot be done in a handler, and no hook sees every library arrive. Here the handler itself
//! finds a module in the loader's list. A walk also stops early where it joins the [`cache`].

mod arch;
mod cache;
mod caller;
mod dwarf;
mod rule;
mod search;
mod stack;
mod tables;

use self::cache::{Frame, UnwindCache};
pub use self::caller::CallerFinder;
use self::rule::Rule;
pub use self::rule::forget_rules;
pub use self::stack::Cursor;
use self::tables::{Step, Workspace};
use crate::sys::{Registers, rexec_code};

/// What rexec adds to a stack, which a walk undoes. By default that is only its own frames.
pub trait Overlay {
    /// The code whose frames are left out.
    fn hidden_code() -> std::ops::Range<u64> {
        rexec_code()
    }

    /// The return address that would be on the stack in place of this one.
    fn original_return_address(address: u64) -> u64 {
        address
    }

    /// Moves registers that a signal caught in rexec's thunks to the code that those stand for.
    fn unpatch_registers(_: &mut Registers) {}
}

/// Walks one thread's stack, time after time.
pub struct Walker {
    workspace: Workspace,
    cache: UnwindCache,
}

impl Walker {
    pub fn new() -> Option<Self> {
        Some(Self { workspace: Workspace::new()?, cache: UnwindCache::new()? })
    }

    /// Makes the next walk report every frame.
    pub fn forget(&mut self) {
        self.cache.forget();
    }

    /// Calls `report` with an address inside each frame's current instruction, innermost first,
    /// leaving out rexec's own frames unless `keeps_first`.
    ///
    /// Returns how many outermost frames it did not report, because they are those of the last
    /// walk; or `None` if it could not get to the outermost.
    #[inline(always)]
    pub fn walk<P: Overlay>(
        &mut self,
        mut at: Cursor,
        keeps_first: bool,
        max_frames: usize,
        mut report: impl FnMut(u64),
    ) -> Option<u32> {
        let (cache, hidden) = (&mut self.cache, P::hidden_code());
        if keeps_first {
            P::unpatch_registers(at.registers);
        }
        let (mut address, mut reported) = (at.registers.instruction(), 0);
        cache.begin();
        'walk: for index in 0..max_frames {
            let (stack_pointer, frame_pointer) =
                (at.registers.stack(), at.registers.0[Registers::FRAME]);
            let mut frame =
                Frame { address, stack_pointer, frame_pointer, reported, ..Frame::default() };
            // An interrupted frame is reported where a caller at the same address might not be.
            let is_leaf = keeps_first && index == 0;
            if !is_leaf && let Some(joined) = cache.join::<P>(&frame, &mut at.memory) {
                return Some(cache.end(Some(joined), reported));
            }
            if is_leaf || !hidden.contains(&address) {
                report(address);
                reported += 1;
            }
            let step = match Rule::cached(address) {
                Some(rule) => Some(Step::Follow(rule)),
                None => tables::step(address, &mut at, &mut self.workspace),
            };
            let was_interrupted = match step {
                Some(Step::Follow(Rule::OUTERMOST)) => {
                    cache.push(frame);
                    return Some(cache.end(None, reported));
                }
                Some(Step::Follow(rule)) => 'step: {
                    let Some(saved_at) = rule.apply(&mut at) else {
                        let workspace = &mut self.workspace;
                        if rule == Rule::NO_TABLE
                            && search::step_without_table(address, is_leaf, &mut at, workspace)
                                .is_some()
                        {
                            cache.invalidate();
                            break 'step false;
                        }
                        break 'walk;
                    };
                    (frame.saved_at, frame.needs_frame_pointer) =
                        (saved_at, rule.needs_frame_pointer());
                    if !rule.is_plain(is_leaf) {
                        cache.invalidate()
                    } else if !is_leaf {
                        cache.push(frame)
                    }
                    false
                }
                Some(Step::Taken { out_of_signal }) => {
                    cache.invalidate();
                    out_of_signal
                }
                None => break,
            };
            at.registers.0[Registers::INSTRUCTION] =
                P::original_return_address(at.registers.instruction());
            if was_interrupted {
                P::unpatch_registers(at.registers);
            }
            address = match at.registers.instruction() {
                0 => {
                    cache.invalidate();
                    return Some(cache.end(None, reported));
                }
                // Neither is code, and small numbers have other meanings in a stack.
                ..4096 | 0x0100_0000_0000_0000.. => break,
                next => next - u64::from(!was_interrupted),
            };
        }
        cache.forget();
        None
    }
}
