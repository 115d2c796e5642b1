//! The unwind cache: the frames of the last walk, so that the next can stop where it joins them.
//!
//! From a frame with the same address and stack pointer, a walk would go the same way if it read
//! the same words. Checking those is several times quicker than following rules.

use super::Overlay;
use super::arch::SavedAt;
use super::stack::StackReader;
use crate::sys::reserved;

/// A deeper stack is walked whole each time.
const MAX_FRAMES: usize = 256;

#[derive(Clone, Copy, Default)]
pub struct Frame {
    pub address: u64,
    pub stack_pointer: u64,
    pub frame_pointer: u64,
    /// The way on from here depends on `frame_pointer`.
    pub needs_frame_pointer: bool,
    pub saved_at: SavedAt,
    /// How many frames the walk had reported before this one.
    pub reported: u32,
}

pub struct UnwindCache {
    /// Outermost first. Here `reported` counts from the outermost, and includes the frame itself.
    old: Vec<Frame>,
    /// Innermost first. It stops growing when it is full.
    new: Vec<Frame>,
    /// No frame of `old` from this one inwards can be joined any more.
    limit: usize,
    /// The walk so far has only followed plain rules.
    is_plain: bool,
}

impl UnwindCache {
    pub fn new() -> Option<Self> {
        let (old, new) = (reserved(MAX_FRAMES)?, reserved(MAX_FRAMES)?);
        Some(Self { old, new, limit: 0, is_plain: true })
    }

    pub fn forget(&mut self) {
        self.old.clear();
    }

    #[inline(always)]
    pub fn begin(&mut self) {
        self.new.clear();
        (self.limit, self.is_plain) = (self.old.len(), true);
    }

    /// The old frame that `here` is, if all from there outwards is unchanged.
    #[inline(always)]
    pub fn join<P: Overlay>(&mut self, here: &Frame, memory: &mut StackReader) -> Option<usize> {
        let old = &self.old[..self.limit];
        let innermost = old.iter().rposition(|old| old.stack_pointer >= here.stack_pointer);
        self.limit = innermost.map_or(0, |index| index + 1);
        let old = &old[..self.limit];
        let same = old.last()?;
        if (same.address, same.stack_pointer) != (here.address, here.stack_pointer)
            || (same.needs_frame_pointer && same.frame_pointer != here.frame_pointer)
        {
            return None;
        }
        for callee in 1..old.len() {
            let (caller, saved_at) = (&old[callee - 1], old[callee].saved_at);
            let (found, expected) =
                (saved_at.return_address(caller.stack_pointer, memory), Some(caller.address + 1));
            if (found != expected && found.map(P::original_return_address) != expected)
                || (caller.needs_frame_pointer
                    && saved_at.frame_pointer != 0
                    && memory.word(saved_at.frame_pointer) != Some(caller.frame_pointer))
            {
                self.limit = callee;
                return None;
            }
        }
        Some(self.limit - 1)
    }

    #[inline(always)]
    pub fn push(&mut self, frame: Frame) {
        if self.new.len() < MAX_FRAMES { self.new.push(frame) } else { self.invalidate() }
    }

    pub fn invalidate(&mut self) {
        self.is_plain = false;
    }

    /// Ends a complete walk, which `reported` some frames itself. Returns how many more it takes
    /// from the cache, from the frame where it `joined`.
    #[inline(always)]
    pub fn end(&mut self, joined: Option<usize>, reported: u32) -> u32 {
        self.old.truncate(joined.map_or(0, |index| index + 1));
        let kept = self.old.last().map_or(0, |outer| outer.reported);
        if !self.is_plain || self.old.len() + self.new.len() > MAX_FRAMES {
            // What is outside the join still holds.
            return kept;
        }
        for frame in self.new.iter().rev() {
            let is_inherited = frame.saved_at.frame_pointer == 0
                && self.old.last().is_some_and(|caller| caller.needs_frame_pointer);
            let needs_frame_pointer = frame.needs_frame_pointer || is_inherited;
            let reported = kept + reported - frame.reported;
            self.old.push(Frame { needs_frame_pointer, reported, ..*frame });
        }
        kept
    }
}
