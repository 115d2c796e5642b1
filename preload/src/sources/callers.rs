//! Taking the stack of a call that has just returned. The recorder chooses which.
#![allow(unsafe_code)]

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::heap;
use super::stacks::Purpose;
use crate::recorder::{Lifecycle, ThreadState};
use crate::sys::Registers;

/// Walking takes some pages for each thread, so in a program with thousands, only so many get them
/// for this alone. The others' callers are known from their samples.
const MAX_THREADS: u32 = 256;

static THREADS: AtomicU32 = AtomicU32::new(0);

pub struct Callers;

impl Lifecycle for Callers {
    fn send_callers(&self, thread: &ThreadState, time: u64, frame: u64) -> Option<u32> {
        let sender = heap::stack_sender(thread);
        let admit = |count| (count < MAX_THREADS).then_some(count + 1);
        // A signal handler's call may have interrupted the sender.
        if sender.is_sending()
            || !(sender.has_memory() || THREADS.fetch_update(Relaxed, Relaxed, admit).is_ok())
        {
            return None;
        }
        let write = |record| {
            thread.write_record(time, frame, record);
            true
        };
        let mut registers = Registers::here();
        // SAFETY: the registers are this function's own.
        sender.send(unsafe { thread.cursor(&mut registers) }, Purpose::Callers, &write)
    }
}
