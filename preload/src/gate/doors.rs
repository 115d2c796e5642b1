//! Addresses that each lead through a gate to one function.
#![allow(unsafe_code)]

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use super::{Call, Gate};
use crate::arch::GATE_DOOR_BYTES;
use crate::hook::Caller;

pub const DOOR_COUNT: usize = 2048;
const MAX_PROBES: usize = 64;

/// Once taken, it never changes.
struct Door {
    gate: AtomicUsize,
    real: AtomicUsize,
}

static DOORS: [Door; DOOR_COUNT] =
    [const { Door { gate: AtomicUsize::new(0), real: AtomicUsize::new(0) } }; _];

gate_doors!(first_door, DOOR_COUNT, by_door);

impl Gate {
    pub(super) fn hash_with(&self, address: usize) -> usize {
        (address ^ std::ptr::from_ref(self) as usize).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40
    }

    pub(super) fn door_number(&'static self, real: usize) -> Option<usize> {
        let gate = std::ptr::from_ref(self) as usize;
        let take = |number: &usize| {
            let door = &DOORS[*number];
            if door.gate.load(Acquire) == 0
                && door.gate.compare_exchange(0, gate, AcqRel, Acquire).is_ok()
            {
                door.real.store(real, Release);
            }
            self.behind_door(*number) == Some(real)
        };
        (self.hash_with(real)..).take(MAX_PROBES).map(|place| place % DOOR_COUNT).find(take)
    }

    /// `None` if the door is another gate's.
    pub(super) fn behind_door(&self, number: usize) -> Option<usize> {
        let door = &DOORS[number];
        (door.gate.load(Acquire) == std::ptr::from_ref(self) as usize)
            .then(|| door.real.load(Acquire))
    }

    /// An address to hand out in place of `real`: `real` itself, if no door is free.
    pub fn door_to(&'static self, real: usize) -> usize {
        let first = first_door as *const () as usize;
        self.door_number(real).map_or(real, |number| first + number * GATE_DOOR_BYTES)
    }
}

#[rustfmt::skip]
unsafe extern "C-unwind" fn by_door(
    caller: Caller, number: f64, a: usize, b: usize, c: usize, d: usize, e: usize, f: usize,
    #[cfg(target_arch = "aarch64")] g: usize, #[cfg(target_arch = "aarch64")] h: usize,
) -> usize {
    let registers =
        [a, b, c, d, e, f, #[cfg(target_arch = "aarch64")] g, #[cfg(target_arch = "aarch64")] h];
    let door = &DOORS[number.to_bits() as usize];
    // SAFETY: a door is given its static `Gate` before its address is handed out.
    let gate = unsafe { &*(door.gate.load(Acquire) as *const Gate) };
    Call::make(gate, door.real.load(Acquire), caller, registers)
}
