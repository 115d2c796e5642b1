//! Trampolines that stand between the kernel and the program's actions for fatal signals.
//!
//! The program's calls go to glibc unchanged, and the action that results is then replaced. Each
//! trampoline is bound for good to one `sigaction` of the program's. So there is no table to keep
//! in step with other threads or with a `vfork` child, and code that has seen a trampoline through
//! a raw system call can still chain to it.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use libc::{
    SA_ONSTACK, SA_RESETHAND, SA_SIGINFO, SIG_DFL, SIG_IGN, SIGABRT, SIGALRM, SIGBUS, SIGFPE,
    SIGHUP, SIGILL, SIGINT, SIGIO, SIGPIPE, SIGQUIT, SIGSEGV, SIGSYS, SIGTERM, SIGTRAP, SIGUSR1,
    SIGUSR2, SIGXCPU, SIGXFSZ, sighandler_t, siginfo_t, ucontext_t,
};
use rexec_record::sources::Source;

use super::altstack;
use crate::recorder::process;
use crate::sys::{SignalAction, TRAMPOLINE_BYTES, swap_action};

pub const CRASHES: [c_int; 7] = [SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP, SIGSYS];
/// The other signals that end jobs. A scheduler kills the collector as soon as the launched process
/// is gone, so that process waits for it at these too, where they have their default action.
const KILLS: [c_int; 11] =
    [SIGIO, SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ, SIGALRM, SIGPIPE];
/// Any further actions are not intercepted.
const MAX_ACTIONS: usize = 64;

/// For each trampoline, a packed [`Action`], or 0 while it is free.
static ACTIONS: [AtomicUsize; MAX_ACTIONS] = [const { AtomicUsize::new(0) }; _];

trampolines!(first_trampoline, MAX_ACTIONS, chooser choose_handler);

#[derive(Clone, Copy)]
pub struct Action {
    pub handler: sighandler_t,
    /// The flags that the kernel has and the program did not give.
    pub added: c_int,
    is_one_shot: bool,
}

impl Action {
    fn pack(self) -> usize {
        let bit = |flag| usize::from(self.added & flag != 0);
        let flags = bit(SA_SIGINFO) | bit(SA_ONSTACK) << 1 | usize::from(self.is_one_shot) << 2;
        self.handler << 4 | 8 | flags
    }

    fn unpack(word: usize) -> Self {
        let flag = |bit, flag| if word & bit != 0 { flag } else { 0 };
        let added = flag(1, SA_SIGINFO) | flag(2, SA_ONSTACK);
        Self { handler: word >> 4, added, is_one_shot: word & 4 != 0 }
    }

    pub fn behind(trampoline: sighandler_t) -> Option<Self> {
        let place =
            trampoline.checked_sub(first_trampoline as *const () as usize)? / TRAMPOLINE_BYTES;
        Some(Self::unpack(ACTIONS.get(place)?.load(Relaxed)))
    }

    fn trampoline(self) -> Option<sighandler_t> {
        let word = self.pack();
        let takes = |slot: &AtomicUsize| {
            slot.compare_exchange(0, word, Relaxed, Relaxed).err().is_none_or(|held| held == word)
        };
        let number = ACTIONS.iter().position(takes)?;
        Some(first_trampoline as *const () as usize + number * TRAMPOLINE_BYTES)
    }
}

/// The action as the program gave it.
pub fn programs_action(action: SignalAction) -> SignalAction {
    Action::behind(action.handler).map_or(action, |Action { handler, added, .. }| {
        action.with(handler, action.flags() & !added)
    })
}

fn intercepted(signal: c_int, action: SignalAction) -> SignalAction {
    let (handler, flags) = (action.handler, action.flags());
    let is_one_shot = flags & SA_RESETHAND != 0;
    let is_kill = KILLS.contains(&signal);
    if is_kill && handler != SIG_DFL && !is_one_shot {
        return action;
    }
    // A handler that resumes, as a garbage collector's does, may care which stack it is on.
    let only_reports = is_one_shot || flags & SA_SIGINFO == 0;
    let may_move = handler == SIG_DFL || (only_reports && altstack::all_are_ours());
    let moves = (signal == SIGSEGV && may_move) || (is_kill && handler == SIG_DFL);
    let wanted = if moves { SA_SIGINFO | SA_ONSTACK } else { SA_SIGINFO };
    let trampoline = Action { handler, added: wanted & !flags, is_one_shot }.trampoline();
    trampoline.filter(|_| handler != SIG_IGN).map_or(action, |it| action.with(it, flags | wanted))
}

pub fn intercept(signal: c_int) {
    let is_kill = || signal == SIGIO || (KILLS.contains(&signal) && process::is_launched());
    if (CRASHES.contains(&signal) || is_kill()) && process::wants(Source::Crash) {
        let mut expected = swap_action(signal, None);
        let mut latest = expected;
        // Setting an action to be ignored again would drop a pending signal.
        while latest.handler != SIG_IGN || latest != expected {
            let new = intercepted(signal, programs_action(latest));
            latest = swap_action(signal, Some(&new));
            // Otherwise another thread came in between, and its action must be put back.
            if std::mem::replace(&mut expected, new) == latest {
                break;
            }
        }
    }
}

pub fn fatal_signals() -> impl Iterator<Item = c_int> {
    CRASHES.into_iter().chain(KILLS)
}

pub fn restore(signal: c_int) {
    let action = swap_action(signal, None);
    if programs_action(action) != action {
        swap_action(signal, Some(&programs_action(action)));
    }
}

/// Returns what the trampoline is to jump to.
unsafe extern "C" fn choose_handler(
    signal: c_int,
    _: *mut siginfo_t,
    context: *mut ucontext_t,
    trampoline: u8,
) -> sighandler_t {
    let action = Action::unpack(ACTIONS[usize::from(trampoline)].load(Relaxed));
    // SAFETY: the kernel passes it to every handler, and one that chains passes it on.
    let context = unsafe { context.as_mut() };
    // Without rexec's alternate stack, the kernel would have found no room for the handler.
    if action.handler == SIG_DFL
        || (action.added & SA_ONSTACK != 0 && context.as_deref().is_some_and(altstack::was_needed))
    {
        return super::die as *const () as usize;
    }
    let Some(context) = context else { return action.handler };
    if CRASHES.contains(&signal) {
        super::note_fault(signal, context);
    }
    let mut handler = action.handler;
    if signal == SIGABRT {
        // SAFETY: the context is that of the signal being handled.
        handler = unsafe { super::note_abort(context, handler) };
    }
    if action.is_one_shot {
        // The kernel has put the default back, but has left the flags.
        let reset = swap_action(signal, None);
        if reset.handler == SIG_DFL {
            let default = intercepted(signal, reset.with(SIG_DFL, reset.flags() & !action.added));
            swap_action(signal, Some(&default));
        }
    }
    handler
}
