//! Recording a crash or a kill, and then letting it take its course.
//!
//! For each fatal signal, the kernel is given one of the [`trampolines`] in place of the program's
//! action. It only notes the signal and jumps to the program's handler, which may well carry on.
//! Nothing is recorded until the signal's default action is due, or the handler exits the process.
//!
//! # Safety
//! Each `unsafe fn` here must be given the context or the registers of a signal that the calling
//! thread is still handling.
#![allow(unsafe_code, unsafe_op_in_unsafe_fn)]

mod altstack;
mod hooks;
mod trampolines;

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use libc::{sighandler_t, siginfo_t, ucontext_t};
use rexec_record::live::Record;
use rexec_record::sources::Source;

pub use self::trampolines::programs_action;
use self::trampolines::{CRASHES, fatal_signals, intercept, restore};
use crate::interpose::{Real, next};
use crate::recorder::{Lifecycle, ThreadState, exit, process, thread};
use crate::sources::sampling;
use crate::sys::{
    Handler, Registers, SignalAction, change_mask, has_glibcs_thread_pointer, keeping_errno,
    kill_thread, probe, queue_signal, swap_action,
};

/// glibc's `abort` raises its signal within this many bytes of its start.
const MAX_ABORT_BYTES: u64 = 384;
/// The most stack that a handler is taken to use.
const MAX_HANDLER_BYTES: u64 = 64 << 10;
/// `libc::abort` may be a stub in the executable.
static ABORT: Real = Real::new("abort\0");
look_up_early!(ABORT.resolve(next));
static ABORT_HANDLER: AtomicUsize = AtomicUsize::new(0);

/// The latest crash signal that went to a handler of the program's. It starts as zeroes.
#[derive(Clone, Copy)]
struct Fault {
    signal: c_int,
    context: u64,
    instruction: u64,
}

thread_local_block!(fn fault() -> Cell<Fault>, "rexec_fault");

pub struct Crash;

impl Lifecycle for Crash {
    fn init(&self) {
        fatal_signals().for_each(intercept);
    }

    fn thread_start(&self, thread: &ThreadState) {
        if process::is_on(Source::Crash) || process::is_on(Source::Sampling) {
            altstack::install(thread);
        }
    }

    /// The jump leaves a fault's handler, unless it stays close below the fault's context.
    fn longjmp(&self, stack: u64) -> bool {
        if fault().get().context.wrapping_sub(stack) > MAX_HANDLER_BYTES {
            fault().update(|fault| Fault { signal: 0, ..fault });
        }
        false
    }

    fn release_signal(&self, signal: c_int) {
        restore(signal);
    }

    /// The thread may be exiting from its handler for a crash.
    fn failed(&self, blocked: u64, frame: u64) {
        if let Some(fault) = current_fault(blocked, frame) {
            // SAFETY: the fault's handler is still running.
            unsafe { record(fault) };
        }
    }

    fn detach(&self) {
        fatal_signals().for_each(restore);
    }
}

/// The signal and the registers of the fault whose handler is still running, if there is one.
/// `blocked` is the thread's signal mask, and `frame` an address on its current stack.
fn current_fault(blocked: u64, frame: u64) -> Option<(c_int, Registers)> {
    let Fault { signal, context: place, instruction } = fault().get();
    if signal == 0 || frame >= place || !probe::is_readable(place) {
        return None;
    }
    // SAFETY: the kernel put a context there, and its stack is still mapped.
    let context = unsafe { &*(place as *const ucontext_t) };
    let lowest = context.uc_stack.ss_sp as u64;
    // A handler may have left by `longjmp`, and what it was given may well have stayed intact.
    let is_running = match place.wrapping_sub(lowest) < context.uc_stack.ss_size as u64 {
        true => frame >= lowest,
        false => blocked & 1 << (signal - 1) != 0,
    };
    (is_running && Registers::interrupted(context).instruction() == instruction)
        .then(|| (signal, Registers::crashed(context, probe::read)))
}

fn fault_under(context: &mut ucontext_t) -> Option<(c_int, Registers)> {
    current_fault(*mask_in(context), Registers::interrupted(context).stack())
}

/// The kernel's part of the mask that the signal interrupted.
fn mask_in(context: &mut ucontext_t) -> &mut u64 {
    // SAFETY: a `sigset_t` is an array of such words.
    unsafe { &mut *(&raw mut context.uc_sigmask).cast() }
}

/// A crash inside a handler is only a consequence, so the first is kept.
fn note_fault(signal: c_int, context: &mut ucontext_t) {
    if has_glibcs_thread_pointer() && fault_under(context).is_none() {
        let instruction = Registers::interrupted(context).instruction();
        fault().set(Fault { signal, context: &raw const *context as u64, instruction });
    }
}

unsafe fn record((signal, registers): (c_int, Registers)) {
    record_stack(registers, drop, |depth| Record::Crash { signal: signal as u32, depth });
}

fn record_kill(signal: c_int) {
    if let Some(thread) = thread::current() {
        thread.write_record(thread.clock.now(), 1, Record::Killed { signal: signal as u32 });
    }
}

/// For a SIGABRT that is about to go to the program's `handler`. Returns what is to run.
unsafe fn note_abort(context: &ucontext_t, handler: sighandler_t) -> sighandler_t {
    let Some(attached) = process::attached().filter(|_| has_glibcs_thread_pointer()) else {
        return handler;
    };
    let (mut mask, is_in_abort) = (0, Cell::new(false));
    let note = |frame: u64| {
        let offset = frame.wrapping_sub(ABORT.known_address() as u64);
        is_in_abort.update(|known| known || offset < MAX_ABORT_BYTES);
    };
    exit::on_exit_stack(|blocked| {
        mask = blocked;
        record_stack(Registers::interrupted(context), note, |depth| Record::Aborting { depth });
        keeping_errno(|| attached.connection.drain());
    });
    change_mask(libc::SIG_SETMASK, mask);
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

unsafe fn record_stack(
    mut registers: Registers,
    note_frame: impl Fn(u64),
    ending_with: impl Fn(u32) -> Record,
) {
    if let Some(thread) = thread::current() {
        let time = thread.clock.now();
        // The frame 1 is below any other, so a write that the signal interrupted is left alone.
        let write = |record| {
            if let Record::Frames { a, b, c, d, .. } = record {
                [a, b, c, d].into_iter().for_each(&note_frame);
            }
            thread.write_record(time, 1, record);
            true
        };
        let depth = sampling::send_stack(thread, thread.cursor(&mut registers), &write);
        write(ending_with(depth));
    }
}

/// Stands in for the default action, which follows with the same registers and cause.
unsafe extern "C" fn die(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both to a handler, and one that chains may pass them on.
    let (info, mut context) = unsafe { (info.as_ref(), context.cast::<ucontext_t>().as_mut()) };
    // The kernel sends SIGIO in place of a sample's signal if the user's signal queue is full.
    let is_from_kernel =
        signal == libc::SIGIO && info.is_some_and(|it| it.si_code == libc::SI_KERNEL);
    if is_from_kernel && has_glibcs_thread_pointer() && sampling::has_perf_event() {
        return;
    }
    let is_crash = CRASHES.contains(&signal);
    let is_wanted = if is_crash { !process::is_vfork_child() } else { process::is_launched() };
    if let Some(context) = &mut context
        && is_wanted
        && has_glibcs_thread_pointer()
    {
        exit::on_exit_stack(|blocked| {
            match fault_under(context) {
                Some(first) => record(first),
                None if is_crash => record((signal, Registers::crashed(context, probe::read))),
                None => record_kill(signal),
            }
            exit::await_collector(blocked);
        });
    }
    // The signal is sent again, and is delivered as this handler returns.
    change_mask(libc::SIG_BLOCK, u64::MAX);
    if let Some(context) = context {
        *mask_in(context) &= !(1 << (signal - 1));
    }
    swap_action(signal, Some(&SignalAction::default()));
    if !queue_signal(rustix::thread::gettid(), signal, info) {
        kill_thread(rustix::thread::gettid(), signal);
    }
}
