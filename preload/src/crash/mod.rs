//! Recording a crash, and then letting it take its course.
//!
//! For each signal that means a crash, the kernel is given a [`doors`] entry in place of the
//! program's action. A door only notes the signal and jumps to the program's handler, which may
//! well carry on. Nothing is recorded until the signal's default action is due, or the handler exits.
#![allow(unsafe_code)]

mod doors;

use std::ffi::{c_int, c_void};

use libc::{siginfo_t, ucontext_t};
use rexec_record::live::Record;

pub use self::doors::{cover, cover_all, uncover_all, uncovered};
use crate::arch::{Registers, has_glibcs_thread_pointer, local};
use crate::hook::keeping_errno;
use crate::process::Process;
use crate::sampling::signal::{change_mask, send_to_thread, swap_action};
use crate::signal_action::SignalAction;
use crate::{last_stack, lifecycle, thread, unwind};

/// The latest crash signal that went to a handler of the program's. It starts as zeroes.
#[derive(Clone, Copy)]
pub struct Fault {
    signal: c_int,
    context: u64,
    instruction: u64,
}

/// The signal and the registers of the fault whose handler is still running, if there is one.
/// `blocked` is the thread's signal mask, and `frame` an address on its current stack.
fn current_fault(blocked: u64, frame: u64) -> Option<(c_int, Registers)> {
    let Fault { signal, context: place, instruction } = local().fault.get();
    (signal != 0 && frame < place && unwind::is_readable(place)).then_some(())?;
    // SAFETY: the kernel put a context there, and its stack is still mapped.
    let context = unsafe { &*(place as *const ucontext_t) };
    let lowest = context.uc_stack.ss_sp as u64;
    // A handler may have left by `longjmp`, and what it was given may well have stayed intact.
    let is_running = match place.wrapping_sub(lowest) < context.uc_stack.ss_size as u64 {
        true => frame >= lowest,
        false => blocked & 1 << (signal - 1) != 0,
    };
    (is_running && Registers::interrupted(context).0[Registers::INSTRUCTION] == instruction)
        .then(|| (signal, Registers::crashed(context, unwind::read)))
}

fn fault_under(context: &mut ucontext_t) -> Option<(c_int, Registers)> {
    current_fault(*mask_in(context), Registers::interrupted(context).0[Registers::STACK])
}

/// The kernel's part of the mask that the signal interrupted.
fn mask_in(context: &mut ucontext_t) -> &mut u64 {
    // SAFETY: a `sigset_t` is an array of such words.
    unsafe { &mut *(&raw mut context.uc_sigmask).cast() }
}

/// A crash inside a handler is only a consequence, so the first is kept.
fn note_fault(signal: c_int, context: &mut ucontext_t) {
    if has_glibcs_thread_pointer() && fault_under(context).is_none() {
        let instruction = Registers::interrupted(context).0[Registers::INSTRUCTION];
        local().fault.set(Fault { signal, context: &raw const *context as u64, instruction });
    }
}

fn record((signal, registers): (c_int, Registers)) {
    record_stack(registers, |depth| Record::Crash { signal: signal as u32, depth });
}

/// For a SIGABRT that is about to go to a handler of the program's.
fn note_abort(context: &ucontext_t) {
    if let Some(attached) = Process::existing().and_then(Process::attached)
        && has_glibcs_thread_pointer()
    {
        let mut mask = 0;
        last_stack::run(|blocked| {
            mask = blocked;
            record_stack(Registers::interrupted(context), |depth| Record::Aborting { depth });
            keeping_errno(|| attached.link.drain());
        });
        change_mask(libc::SIG_SETMASK, &mask);
    }
}

fn record_stack(mut registers: Registers, ending_with: impl Fn(u32) -> Record) {
    if let Some(lane) = thread::lane() {
        let time = lane.clock.now();
        // No call can be further down a stack, so any write that was interrupted is left alone.
        let write = |record| lane.write(time, 1, record);
        let depth = lane.sampler.send_stack(&mut registers, lane.own_stack(), write);
        write(ending_with(depth));
    }
}

/// For a thread that exits the process, perhaps from its handler for a crash.
pub fn record_if_in_handler(blocked: u64, frame: u64) {
    if let Some(fault) = current_fault(blocked, frame) {
        record(fault);
    }
}

/// Stands in for the default action, which follows with the same registers and cause.
unsafe extern "C" fn die(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both to a handler, and one that chains may pass them on.
    let (info, mut context) = unsafe { (info.as_ref(), context.cast::<ucontext_t>().as_mut()) };
    let is_vfork_child = Process::existing().is_some_and(|process| !process.is_the_caller());
    if let Some(context) = &mut context
        && !is_vfork_child
        && has_glibcs_thread_pointer()
    {
        last_stack::run(|blocked| {
            let first = fault_under(context);
            record(first.unwrap_or_else(|| (signal, Registers::crashed(context, unwind::read))));
            lifecycle::await_collector(blocked);
        });
    }
    // It is delivered as this handler returns.
    change_mask(libc::SIG_BLOCK, &u64::MAX);
    if let Some(context) = context {
        *mask_in(context) &= !(1 << (signal - 1));
    }
    swap_action(signal, &SignalAction::default());
    send_to_thread(rustix::thread::gettid(), signal, info);
}
