//! Taking a thread's stack, and sending only how it differs from the last.

use std::cell::Cell;
use std::ops::Range;

use rexec_record::live::Record;
use rexec_record::stored::schema::Code;

use crate::arch::Registers;
use crate::memory::leak_one;
use crate::unwind::{self, Scratch};

/// A deeper stack keeps this many innermost frames, and up to as many outermost ones.
const HALF: usize = 2048;

/// It gets its memory at first use: most threads of a program with thousands never need any.
#[derive(Default)]
pub struct StackSender(Cell<Option<&'static mut Buffers>>);

struct Buffers {
    /// Both are innermost first.
    taken: Vec<u64>,
    sent: Vec<u64>,
    generation: u32,
    scratch: Scratch,
}

impl Buffers {
    #[cold]
    #[inline(never)]
    fn new() -> Option<&'static mut Self> {
        let frames = || {
            let mut frames = Vec::new();
            frames.try_reserve_exact(2 * HALF + 2).ok().map(|()| frames)
        };
        let (taken, sent) = (frames()?, frames()?);
        leak_one(|| Some(Self { taken, sent, generation: 0, scratch: Scratch::new()? }))
    }

    #[inline(always)]
    fn take(&mut self, registers: &mut Registers, own_stack: Range<u64>, keeps_own_leaf: bool) {
        let (taken, own_code) = (&mut self.taken, unwind::own_code());
        taken.clear();
        let mut is_wanted = keeps_own_leaf;
        let is_whole = unwind::walk(registers, own_stack, &mut self.scratch, |address| {
            if std::mem::take(&mut is_wanted) || !own_code.contains(&address) {
                if taken.len() > 2 * HALF {
                    taken.splice(HALF..HALF + HALF / 2, [Code::FRAMES_LEFT_OUT.offset]);
                }
                taken.push(address);
            }
        });
        if !is_whole {
            taken.push(Code::UNKNOWN_CALLERS.offset);
        }
    }

    #[inline(always)]
    fn send(&mut self, for_heap: bool, mut write: impl FnMut(Record) -> bool) -> Option<u32> {
        if std::mem::replace(&mut self.generation, unwind::generation()) != self.generation {
            self.sent.clear();
        }
        let pairs = self.taken.iter().rev().zip(self.sent.iter().rev());
        let mut keep = pairs.take_while(|(new, old)| new == old).count();
        self.sent.clear();
        for frames in self.taken[..self.taken.len() - keep].rchunks(4) {
            let mut inwards = frames.iter().rev();
            let [a, b, c, d] = std::array::from_fn(|_| inwards.next().copied().unwrap_or(0));
            write(Record::Frames { for_heap, keep: keep as u32, a, b, c, d }).then_some(())?;
            keep += frames.len();
        }
        std::mem::swap(&mut self.taken, &mut self.sent);
        Some(keep as u32)
    }
}

impl StackSender {
    /// Returns the stack's depth, or `None` if `write` failed. rexec's own frames are left out,
    /// apart from one that a sample interrupted.
    #[inline(always)]
    pub fn send(
        &self,
        mut registers: Registers,
        own_stack: Range<u64>,
        for_heap: bool,
        write: impl FnMut(Record) -> bool,
    ) -> Option<u32> {
        let buffers = self.0.take().or_else(Buffers::new)?;
        buffers.take(&mut registers, own_stack, !for_heap);
        let depth = buffers.send(for_heap, write);
        self.0.set(Some(buffers));
        depth
    }

    /// The collector knows nothing of a new thread's last stack.
    pub fn reset(&self) {
        if let Some(buffers) = self.0.take() {
            buffers.sent.clear();
            self.0.set(Some(buffers));
        }
    }
}
