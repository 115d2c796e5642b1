//! The stack that a process ends on. One that has overflowed, or a handler's, may have no room.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::arch::on_stack;
use crate::sampling::signal::change_mask;
use crate::standstill;

static mut STACK: [MaybeUninit<u128>; 4096] = [MaybeUninit::uninit(); _];
/// The process that is using it. Unlike a lock, this is not held in a child that is forked meanwhile.
static USER: AtomicU32 = AtomicU32::new(0);

/// Leaves every signal blocked, and gives `work` the mask as it was. Not for a `vfork` child.
pub fn run(mut work: impl FnMut(u64)) {
    let blocked = change_mask(libc::SIG_BLOCK, &u64::MAX);
    let process = rustix::process::getpid().as_raw_pid() as u32;
    if USER.swap(process, Acquire) == process {
        // The thread that came first should also be the one that ends the process.
        while USER.swap(process, Acquire) == process {
            standstill::give_way();
        }
        standstill::give_way();
    }
    let stack = &raw mut STACK;
    // SAFETY: `USER` keeps the other threads out.
    on_stack(unsafe { &mut *stack }, &mut || work(blocked));
    USER.store(0, Release);
}
