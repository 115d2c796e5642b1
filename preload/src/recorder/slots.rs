//! The room that each source has for its own state in every [`super::ThreadState`].
//!
//! A slot is at a fixed offset, so reaching it costs nothing. It starts as zeroes, and passes from
//! each thread to a later one.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;

use rexec_record::sources::Source;

#[repr(C, align(16))]
pub struct Slot(UnsafeCell<std::mem::MaybeUninit<[u8; 128]>>);

pub struct Slots([Slot; Source::ALL.len()]);

/// # Safety
/// Zeroes are a valid value, the type fits in a [`Slot`], and no other type has the same `SOURCE`.
pub unsafe trait SourceState {
    const SOURCE: Source;
}

/// Implemented once for each slot in use, so that a second type for one slot does not compile.
#[allow(dead_code)]
pub trait IsTaken<const SLOT: usize> {}

/// Makes `$type` the per-thread state of `$source`, and checks all that [`SourceState`] requires.
macro_rules! source_state {
    ($type:ty, $source:ident) => {
        #[allow(unsafe_code)]
        const _: () = {
            use rexec_record::sources::Source;
            use $crate::recorder::slots::{IsTaken, Slot, Slots, SourceState};
            assert!(size_of::<$type>() <= size_of::<Slot>());
            assert!(align_of::<$type>() <= align_of::<Slot>());
            // SAFETY: the compiler refuses this constant unless zeroes are a valid value.
            const _: $type = unsafe { std::mem::zeroed() };
            impl IsTaken<{ Source::$source as usize }> for Slots {}
            // SAFETY: the lines above have checked it.
            unsafe impl SourceState for $type {
                const SOURCE: Source = Source::$source;
            }
        };
    };
}

impl Slots {
    pub fn new() -> Self {
        Self([const { Slot(UnsafeCell::new(std::mem::MaybeUninit::zeroed())) }; _])
    }

    pub fn get<T: SourceState>(&self) -> &T {
        // SAFETY: the slot is only ever used as a `T`, which may be zeroes.
        unsafe { &*self.0[T::SOURCE as usize].0.get().cast() }
    }
}
