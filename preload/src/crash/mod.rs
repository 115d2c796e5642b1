//! Recording a crash or a kill, and then letting it take its course.
//!
//! For each such signal, the kernel is given a [`doors`] entry in place of the
//! program's action. A door only notes the signal and jumps to the program's handler, which may
//! well carry on. Nothing is recorded until the signal's default action is due, or the handler exits.
#![allow(unsafe_code)]

mod doors;

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use libc::{sighandler_t, siginfo_t, ucontext_t};
use rexec_record::live::Record;

pub use self::doors::{cover, cover_all, uncover, uncover_all, uncovered};
use crate::arch::{Registers, has_glibcs_thread_pointer, local};
use crate::hook::{Real, keeping_errno, next};
use crate::process::Process;
use crate::sampling::signal::{Handler, change_mask, send_to_thread, swap_action};
use crate::signal_action::SignalAction;
use crate::{last_stack, lifecycle, thread, unwind};

/// glibc's `abort` has raised its signal within so much code.
const MAX_ABORT_BYTES: u64 = 384;
/// Of stack.
const MAX_HANDLER_BYTES: u64 = 64 << 10;
/// `libc::abort` may be a stub in the executable.
static ABORT: Real = Real::new("abort\0");
look_up_early!(ABORT.resolve(next));
static ABORT_HANDLER: AtomicUsize = AtomicUsize::new(0);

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
    record_stack(registers, drop, |depth| Record::Crash { signal: signal as u32, depth });
}

fn record_kill(signal: c_int) {
    if let Some(lane) = thread::lane() {
        lane.write(lane.clock.now(), 1, Record::Killed { signal: signal as u32 });
    }
}

/// For a SIGABRT that is about to go to the program's `handler`. Returns what is to run.
fn note_abort(context: &ucontext_t, handler: sighandler_t) -> sighandler_t {
    let attached = Process::existing().and_then(Process::attached);
    let Some(attached) = attached.filter(|_| has_glibcs_thread_pointer()) else { return handler };
    let (mut mask, is_in_abort) = (0, Cell::new(false));
    let note = |frame: u64| {
        let offset = frame.wrapping_sub(ABORT.known_address() as u64);
        is_in_abort.update(|known| known || offset < MAX_ABORT_BYTES);
    };
    last_stack::run(|blocked| {
        mask = blocked;
        record_stack(Registers::interrupted(context), note, |depth| Record::Aborting { depth });
        keeping_errno(|| attached.link.drain());
    });
    change_mask(libc::SIG_SETMASK, &mask);
    ABORT_HANDLER.store(handler, Relaxed);
    if attached.launched && is_in_abort.get() {
        handle_and_die as *const () as usize
    } else {
        handler
    }
}

/// Once the handler returns, `abort` puts the default action back by a way that no hook sees.
unsafe extern "C-unwind" fn handle_and_die(
    signal: c_int,
    info: *mut siginfo_t,
    context: *mut c_void,
) {
    // SAFETY: it is the program's handler for this signal, and gets what the kernel has passed.
    unsafe {
        std::mem::transmute::<usize, Handler>(ABORT_HANDLER.load(Relaxed))(signal, info, context);
        die(signal, info, context);
    }
}

fn record_stack(
    mut registers: Registers,
    note_frame: impl Fn(u64),
    ending_with: impl Fn(u32) -> Record,
) {
    if let Some(lane) = thread::lane() {
        let time = lane.clock.now();
        // No call can be further down a stack, so any write that was interrupted is left alone.
        let write = |record| {
            if let Record::Frames { a, b, c, d, .. } = record {
                [a, b, c, d].into_iter().for_each(&note_frame);
            }
            lane.write(time, 1, record)
        };
        let depth = lane.sampler.send_stack(&mut registers, lane.own_stack(), write);
        write(ending_with(depth));
    }
}

/// A `longjmp` to the stack pointer `stack` leaves a fault's handler, unless it stays close below it.
pub fn note_jump(stack: u64) {
    let fault = local().fault.get();
    if fault.context.wrapping_sub(stack) > MAX_HANDLER_BYTES {
        local().fault.set(Fault { signal: 0, ..fault });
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
    // It comes in place of a sample's signal, if others have filled the user's queue.
    let is_from_kernel =
        signal == libc::SIGIO && info.is_some_and(|it| it.si_code == libc::SI_KERNEL);
    if is_from_kernel && has_glibcs_thread_pointer() && local().sample_clock.has_event() {
        return;
    }
    let (process, is_crash) = (Process::existing(), doors::CRASHES.contains(&signal));
    let is_wanted = match is_crash {
        // Not in a `vfork` child.
        true => process.is_none_or(|process| process.is_the_caller()),
        false => process.and_then(Process::attached).is_some_and(|attached| attached.launched),
    };
    if let Some(context) = &mut context
        && is_wanted
        && has_glibcs_thread_pointer()
    {
        last_stack::run(|blocked| {
            match fault_under(context) {
                Some(first) => record(first),
                None if is_crash => record((signal, Registers::crashed(context, unwind::read))),
                None => record_kill(signal),
            }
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
