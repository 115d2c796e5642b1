//! Where no function is ever patched, every address and register means what it says.

pub struct Patched;

impl crate::unwind::Overlay for Patched {}

pub fn patch_new_objects() {}

pub fn forget_unloaded() {}

pub fn is_chosen(_function: u64) -> bool {
    true
}

pub fn restore_return_address(_back: &mut u64) {}
