//! A flag for each of a thread's open calls.

use std::cell::Cell;

/// A stack of flags. Those below the top 128 read as false.
pub struct Nesting(Cell<u128>);

impl Nesting {
    #[inline(always)]
    pub fn push(&self, flag: bool) {
        self.0.update(|flags| flags << 1 | u128::from(flag));
    }

    pub fn pop(&self) -> bool {
        self.0.replace(self.0.get() >> 1) & 1 != 0
    }

    pub fn top(&self) -> bool {
        self.0.get() & 1 != 0
    }

    pub fn clear(&self) {
        self.0.take();
    }
}
