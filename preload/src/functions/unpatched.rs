//! Where no function is ever patched, every address and register means what it says.

use crate::arch::Registers;

pub fn patch_new_objects() {}

pub fn forget_unloaded() {}

#[inline(always)]
pub fn is_chosen(_function: u64) -> bool {
    true
}

#[inline(always)]
pub fn see_through(address: u64) -> u64 {
    address
}

pub fn restore_return_address(_back: &mut u64) {}

pub fn settle(_: &mut Registers) {}
