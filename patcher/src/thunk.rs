//! Filling a thunk, whatever the CPU.

use rexec_record::live::patch::{Patch, Place};

pub struct Thunk {
    pub patch: Patch,
    pub length: usize,
    place_count: usize,
}

impl Thunk {
    pub fn new(patch: Patch) -> Self {
        Self { patch, length: 0, place_count: 0 }
    }

    /// The bytes stand for the instruction at `original`, with the stack pointer off by `stack`.
    pub fn append(&mut self, bytes: &[u8], original: u64, stack: i8) -> Option<()> {
        let (at, original) = (self.length as u8, (original - self.patch.function) as u8);
        *self.patch.places.get_mut(self.place_count)? = Place { at, original, stack };
        self.patch.code.get_mut(self.length..self.length + bytes.len())?.copy_from_slice(bytes);
        (self.length, self.place_count) = (self.length + bytes.len(), self.place_count + 1);
        Some(())
    }

    /// The next instruction has a distance to the module, this far into it.
    pub fn note_distance(&mut self, offset: usize) -> Option<()> {
        self.patch.distances |= 1u64.checked_shl((self.length + offset) as u32)?;
        Some(())
    }
}
