//! Taking a thread's stack, and sending only how it differs from the last.

use std::cell::Cell;

use rexec_record::live::Record;
use rexec_record::stored::schema::Code;

use crate::sources::functions;
use crate::sources::python::{self, Splicer};
use crate::sys::{leak_one, link_map, reserved};
use crate::unwind::{Cursor, Walker};

/// A deeper stack keeps this many innermost frames, and up to as many outermost ones.
const HALF: usize = 2048;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Sample,
    Blocked,
    Crash,
    EveryAllocation,
    SampledAllocation,
    Callers,
}

impl Purpose {
    /// Whether the stack is taken in a hook, and not in a signal handler.
    #[inline(always)]
    fn is_synchronous(self) -> bool {
        matches!(self, Self::EveryAllocation | Self::SampledAllocation | Self::Callers)
    }

    fn max_frames(self) -> usize {
        // These are recorded by default, and nothing limits the share of the time that they take.
        if matches!(self, Self::SampledAllocation | Self::Blocked | Self::Callers) {
            256
        } else {
            100_000
        }
    }
}

/// Writes a record, and returns whether it could.
pub type Write<'a> = &'a dyn Fn(Record) -> bool;

/// It gets its memory at first use: most threads of a program with thousands never need any.
pub struct StackSender {
    buffers: Cell<Option<&'static mut Buffers>>,
    is_sending: Cell<bool>,
}

struct Buffers {
    /// Innermost first.
    taken: Vec<u64>,
    /// Outermost first.
    sent: Vec<u64>,
    generation: u32,
    walker: Walker,
    splicer: Option<Splicer>,
}

impl Buffers {
    #[cold]
    #[inline(never)]
    fn new() -> Option<&'static mut Self> {
        let (taken, sent) = (reserved(3 * HALF)?, reserved(3 * HALF)?);
        leak_one(Self { taken, sent, generation: 0, walker: Walker::new()?, splicer: None })
    }

    fn forget(&mut self) {
        self.sent.clear();
        self.walker.forget();
    }

    /// Returns how many outermost frames of `sent` complete the stack.
    #[inline(always)]
    fn take(&mut self, from: Cursor, purpose: Purpose) -> usize {
        if std::mem::replace(&mut self.generation, link_map::generation()) != self.generation {
            self.forget();
        }
        let taken = &mut self.taken;
        taken.clear();
        let add = |address| {
            if taken.len() > 2 * HALF {
                leave_out_frames(taken);
            }
            taken.push(address);
        };
        let kept = self.walker.walk::<functions::Patched>(
            from,
            matches!(purpose, Purpose::Sample | Purpose::Crash),
            purpose.max_frames(),
            add,
        );
        if kept.is_none() {
            taken.push(Code::UNKNOWN_CALLERS.offset);
        }
        kept.unwrap_or(0) as usize
    }

    #[inline(never)]
    fn add_python(&mut self, interpreter: &python::Interpreter, purpose: Purpose, write: Write) {
        // The same native frames may be running other lines next time.
        self.walker.forget();
        let new = || Splicer::new(self.taken.capacity(), !purpose.is_synchronous());
        self.splicer = self.splicer.take().or_else(new);
        if let Some(splicer) = &mut self.splicer {
            splicer.splice(interpreter, &mut self.taken, purpose == Purpose::Crash, write);
        }
    }

    #[inline(always)]
    fn send(&mut self, mut keep: usize, is_synchronous: bool, write: Write) -> Option<u32> {
        while self.taken.pop_if(|frame| self.sent.get(keep) == Some(frame)).is_some() {
            keep += 1;
        }
        self.sent.truncate(keep);
        for frames in self.taken.rchunks(4) {
            let (keep, mut inwards) = (self.sent.len() as u32, frames.iter().rev().copied());
            self.sent.extend(inwards.clone());
            let [a, b, c, d] = std::array::from_fn(|_| inwards.next().unwrap_or(0));
            if !write(Record::Frames { is_synchronous, keep, a, b, c, d }) {
                self.forget();
                return None;
            }
        }
        Some(self.sent.len() as u32)
    }
}

#[cold]
fn leave_out_frames(taken: &mut Vec<u64>) {
    taken.drain(HALF + 1..HALF + HALF / 2);
    taken[HALF] = Code::FRAMES_LEFT_OUT.offset;
}

impl StackSender {
    /// Returns the stack's depth, or `None` if `write` failed. rexec's own frames are left out,
    /// apart from one that a sample interrupted.
    #[inline(always)]
    pub fn send(&self, from: Cursor, purpose: Purpose, write: Write) -> Option<u32> {
        let buffers = self.buffers.take().or_else(Buffers::new)?;
        self.is_sending.set(true);
        let keep = buffers.take(from, purpose);
        if let Some(interpreter) = python::for_stacks() {
            buffers.add_python(interpreter, purpose, write);
        }
        let depth = buffers.send(keep, purpose.is_synchronous(), write);
        self.buffers.set(Some(buffers));
        self.is_sending.set(false);
        depth
    }

    pub fn is_sending(&self) -> bool {
        self.is_sending.get()
    }

    pub fn has_memory(&self) -> bool {
        let buffers = self.buffers.take();
        let has_memory = buffers.is_some();
        self.buffers.set(buffers);
        has_memory
    }

    /// The collector knows nothing of a new thread's last stack.
    pub fn reset(&self) {
        self.is_sending.set(false);
        if let Some(buffers) = self.buffers.take() {
            buffers.forget();
            self.buffers.set(Some(buffers));
        }
    }
}
