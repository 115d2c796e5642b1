//! Recording a crash, and then letting it take its course.
//!
//! For each signal that means a crash, the kernel is given a [`doors`] entry in place of the
//! program's action. A door only notes the signal and jumps to the program's handler, which may
//! well carry on. Nothing is recorded until the signal's default action is due, or the handler exits.
#![allow(unsafe_code)]

mod doors;
mod spare_stack;

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::sync::Mutex;

use libc::{siginfo_t, ucontext_t};
use rexec_record::live::Record;

pub use self::doors::cover_all;
pub use self::spare_stack::{SpareStack, is_on_an_alternate_stack};
use crate::arch::{Registers, SignalAction, local, on_stack};
use crate::process::Process;
use crate::sampling::signal::{change_mask, send_to_thread, swap_action, without_signals};
use crate::{lifecycle, thread, unwind};

/// The stack that crashed may have no room left. The lock also makes a second crash wait.
static WORK_STACK: Mutex<[MaybeUninit<u128>; 4096]> = Mutex::new([MaybeUninit::uninit(); _]);

/// The latest crash signal that went to a handler of the program's. It starts as zeroes.
#[derive(Clone, Copy)]
pub struct Fault {
    signal: c_int,
    context: u64,
    instruction: u64,
}

impl Fault {
    /// Where it happened, if its handler is still running. `blocked` is the thread's signal mask.
    fn if_current(self, blocked: u64) -> Option<(c_int, Registers)> {
        (self.signal != 0 && blocked & 1 << (self.signal - 1) != 0).then_some(())?;
        let registers = Registers::interrupted(&unwind::read::<ucontext_t>(self.context)?);
        (registers.0[Registers::INSTRUCTION] == self.instruction)
            .then_some((self.signal, registers))
    }
}

/// The kernel's part of the mask that the signal interrupted.
fn mask_in(context: &mut ucontext_t) -> &mut u64 {
    // SAFETY: a `sigset_t` is an array of such words.
    unsafe { &mut *(&raw mut context.uc_sigmask).cast() }
}

/// A crash inside a handler is only a consequence, so the first is kept.
fn note_fault(signal: c_int, context: &mut ucontext_t) {
    if local().fault.get().if_current(*mask_in(context)).is_none() {
        let instruction = Registers::interrupted(context).0[Registers::INSTRUCTION];
        local().fault.set(Fault { signal, context: &raw const *context as u64, instruction });
    }
}

fn record(signal: c_int, mut registers: Registers) {
    if let Some(lane) = thread::lane() {
        let time = lane.clock.now();
        // No call can be further down a stack, so any write that was interrupted is left alone.
        let write = |record| lane.write(time, 1, record);
        let depth = lane.sampler.send_stack(&mut registers, lane.own_stack(), write);
        write(Record::Crash { signal: signal as u32, depth });
    }
}

/// For a thread that exits the process, perhaps from its handler for a crash.
pub fn record_if_in_handler() {
    let fault = local().fault.get();
    if fault.signal != 0 {
        let blocked = change_mask(libc::SIG_BLOCK, &0);
        let mut work = || _ = fault.if_current(blocked).map(|(signal, at)| record(signal, at));
        without_signals(|| _ = WORK_STACK.lock().map(|mut stack| on_stack(&mut *stack, &mut work)));
    }
}

/// Stands in for the default action, which follows with the same registers and cause.
unsafe extern "C" fn die(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both to a handler.
    let (info, context) = unsafe { (&*info, &mut *context.cast::<ucontext_t>()) };
    change_mask(libc::SIG_BLOCK, &u64::MAX);
    let is_vfork_child = Process::existing().is_some_and(|process| !process.is_the_caller());
    if !is_vfork_child && let Ok(mut stack) = WORK_STACK.lock() {
        on_stack(&mut *stack, &mut || {
            let first = local().fault.get().if_current(*mask_in(context));
            let (signal, registers) = first.unwrap_or((signal, Registers::interrupted(context)));
            record(signal, registers);
            lifecycle::await_collector();
        });
    }
    swap_action(signal, &SignalAction::default());
    *mask_in(context) &= !(1 << (signal - 1));
    send_to_thread(rustix::thread::gettid(), info);
}
