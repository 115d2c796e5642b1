//! Trampolines: numbered stubs, each of which leads through an interposer to one real function.
#![allow(unsafe_code)]

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use super::interposer::{Interposer, Invocation};
use crate::sys::TRAMPOLINE_BYTES;

pub const TRAMPOLINE_COUNT: usize = 2048;
const MAX_PROBES: usize = 64;

/// What a trampoline is bound to. Once it is taken, that never changes.
struct Trampoline {
    interposer: AtomicUsize,
    real: AtomicUsize,
}

static TRAMPOLINES: [Trampoline; TRAMPOLINE_COUNT] =
    [const { Trampoline { interposer: AtomicUsize::new(0), real: AtomicUsize::new(0) } }; _];

trampolines!(first_trampoline, TRAMPOLINE_COUNT, hook by_trampoline);

impl Interposer {
    pub(super) fn hash_with(&self, address: usize) -> usize {
        (address ^ std::ptr::from_ref(self) as usize).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40
    }

    pub(super) fn trampoline_number(&'static self, real: usize) -> Option<usize> {
        let interposer = std::ptr::from_ref(self) as usize;
        let take = |number: &usize| {
            let trampoline = &TRAMPOLINES[*number];
            if trampoline.interposer.load(Acquire) == 0
                && trampoline.interposer.compare_exchange(0, interposer, AcqRel, Acquire).is_ok()
            {
                trampoline.real.store(real, Release);
            }
            self.behind_trampoline(*number) == Some(real)
        };
        let probes = if real == 0 { 0 } else { MAX_PROBES };
        (self.hash_with(real)..).take(probes).map(|place| place % TRAMPOLINE_COUNT).find(take)
    }

    /// The trampoline's real function. `None` if it belongs to another interposer.
    pub(super) fn behind_trampoline(&self, number: usize) -> Option<usize> {
        let trampoline = &TRAMPOLINES[number];
        (trampoline.interposer.load(Acquire) == std::ptr::from_ref(self) as usize)
            .then(|| trampoline.real.load(Acquire))
    }

    /// An address to hand out in place of `real`: `real` itself, if no trampoline is free.
    pub fn trampoline_to(&'static self, real: usize) -> usize {
        let first = first_trampoline as *const () as usize;
        self.trampoline_number(real).map_or(real, |number| first + number * TRAMPOLINE_BYTES)
    }
}

macro_rules! by_trampoline {
    ([$($register:ident)*]) => {
        hook_fn!(fn by_trampoline(caller, target $(, $register: usize)*) -> usize {
            let trampoline = &TRAMPOLINES[target.number()];
            // SAFETY: a trampoline gets its static interposer and its function before it is handed
            // out.
            unsafe {
                let interposer = &*(trampoline.interposer.load(Acquire) as *const Interposer);
                Invocation::make(interposer, trampoline.real.load(Acquire), caller, [$($register),*])
            }
        });
    };
}

with_argument_registers!(by_trampoline!());
