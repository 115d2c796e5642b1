//! Marking the allocations that are not the program's: those that the loader and glibc make for
//! rexec, and those that an allocator makes for itself.

use std::cell::Cell;

use crate::sys::ForkMark;

/// What the `malloc` hooks look at first. It is one block, so that they find it only once.
pub struct Allocations {
    pub is_nested: Cell<bool>,
    /// The hooks' own pointer while they may skip the test of `is_nested`, and otherwise null.
    pub fast_path: Cell<*const ()>,
    /// That pointer is void once this is cleared.
    pub fast_path_mark: Cell<Option<ForkMark>>,
}

thread_local_block!(pub fn local() -> Allocations, "rexec_allocations");

/// While it lives, the thread's allocations are not counted.
pub struct Nested(());

impl Nested {
    #[inline(always)]
    pub fn enter(local: &Allocations) -> Self {
        local.is_nested.set(true);
        local.fast_path.take();
        Self(())
    }
}

impl Drop for Nested {
    fn drop(&mut self) {
        local().is_nested.set(false);
    }
}

pub fn uncounted<R>(work: impl FnOnce() -> R) -> R {
    local().fast_path.take();
    let _nested = (!local().is_nested.get()).then(|| Nested::enter(local()));
    work()
}
