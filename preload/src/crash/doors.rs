//! Standing between the kernel and the program's actions for fatal signals, unseen.
//!
//! The program's calls go to glibc unchanged, and the action that results is then covered. A door
//! leads to one action for good. So there is no table to keep in step with other threads or with
//! a `vfork` child, and code that has seen a door by a raw system call can still chain to it.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use libc::{
    SA_ONSTACK, SA_RESETHAND, SA_SIGINFO, SIG_DFL, SIG_ERR, SIG_IGN, SIGABRT, SIGALRM, SIGBUS,
    SIGFPE, SIGHUP, SIGILL, SIGINT, SIGIO, SIGPIPE, SIGQUIT, SIGSEGV, SIGSYS, SIGTERM, SIGTRAP,
    SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ, sighandler_t, siginfo_t, ucontext_t,
};
use rexec_record::sources::Source;

use crate::arch::{DOOR_BYTES, signal_return};
use crate::hook::{keeping_errno, next};
use crate::process::Process;
use crate::sampling::signal::swap_action;
use crate::signal_action::SignalAction;
use crate::{process, spare_stack};

pub const CRASHES: [c_int; 7] = [SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP, SIGSYS];
/// What else ends jobs. A scheduler kills the collector as soon as the launched process is gone, so
/// that one outlasts these too, where they have their default action.
const KILLS: [c_int; 11] =
    [SIGIO, SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ, SIGALRM, SIGPIPE];
/// Any further actions stay uncovered.
const DOORS: usize = 64;

/// For each door, a packed [`Action`], or 0 while it is free.
static ACTIONS: [AtomicUsize; DOORS] = [const { AtomicUsize::new(0) }; _];

signal_doors!(first_door, DOORS, choose_handler);

#[derive(Clone, Copy)]
struct Action {
    handler: sighandler_t,
    /// The flags that the kernel has and the program did not give.
    added: c_int,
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

    fn behind(door: sighandler_t) -> Option<Self> {
        let place = door.checked_sub(first_door as *const () as usize)? / DOOR_BYTES;
        Some(Self::unpack(ACTIONS.get(place)?.load(Relaxed)))
    }

    fn door(self) -> Option<sighandler_t> {
        let word = self.pack();
        let takes = |slot: &AtomicUsize| {
            slot.compare_exchange(0, word, Relaxed, Relaxed).err().is_none_or(|held| held == word)
        };
        Some(first_door as *const () as usize + DOOR_BYTES * ACTIONS.iter().position(takes)?)
    }
}

/// The action as the program gave it.
pub fn uncovered(action: SignalAction) -> SignalAction {
    Action::behind(action.handler).map_or(action, |Action { handler, added, .. }| {
        action.with(handler, action.flags() & !added)
    })
}

fn covered(signal: c_int, action: SignalAction) -> SignalAction {
    let (handler, flags) = (action.handler, action.flags());
    let is_one_shot = flags & SA_RESETHAND != 0;
    let is_kill = KILLS.contains(&signal);
    if is_kill && handler != SIG_DFL && !is_one_shot {
        return action;
    }
    // A handler that resumes, as a garbage collector's does, may care which stack it is on.
    let only_reports = is_one_shot || flags & SA_SIGINFO == 0;
    let may_move = handler == SIG_DFL || (only_reports && spare_stack::is_the_only_kind());
    let moves = (signal == SIGSEGV && may_move) || (is_kill && handler == SIG_DFL);
    let wanted = if moves { SA_SIGINFO | SA_ONSTACK } else { SA_SIGINFO };
    let door = Action { handler, added: wanted & !flags, is_one_shot }.door();
    door.filter(|_| handler != SIG_IGN).map_or(action, |door| action.with(door, flags | wanted))
}

pub fn cover(signal: c_int) {
    let is_on = || process::plan().is_some_and(|plan| plan.sources.contains(Source::Crash));
    let is_launched =
        || Process::existing().and_then(Process::attached).is_some_and(|it| it.launched);
    if (CRASHES.contains(&signal) || signal == SIGIO || (KILLS.contains(&signal) && is_launched()))
        && is_on()
    {
        let mut expected = swap_action(signal, null());
        let mut latest = expected;
        // Setting an action to be ignored again would drop a pending signal.
        while latest.handler != SIG_IGN || latest != expected {
            let new = covered(signal, uncovered(latest));
            latest = swap_action(signal, &new);
            // Otherwise another thread came in between, and its action must be put back.
            if std::mem::replace(&mut expected, new) == latest {
                break;
            }
        }
    }
}

pub fn cover_all() {
    CRASHES.into_iter().chain(KILLS).for_each(cover);
}

pub fn uncover_all() {
    CRASHES.into_iter().chain(KILLS).for_each(uncover);
}

pub fn uncover(signal: c_int) {
    let action = swap_action(signal, null());
    if uncovered(action) != action {
        swap_action(signal, &uncovered(action));
    }
}

/// Returns what the door is to jump to.
unsafe extern "C" fn choose_handler(
    signal: c_int,
    _: *mut siginfo_t,
    context: *mut ucontext_t,
    door: u8,
) -> sighandler_t {
    let action = Action::unpack(ACTIONS[usize::from(door)].load(Relaxed));
    // SAFETY: the kernel passes it to every handler, and one that chains passes it on.
    let context = unsafe { context.as_mut() };
    // Without the spare stack, the kernel would have found no room for the handler.
    if action.handler == SIG_DFL
        || (action.added & SA_ONSTACK != 0
            && context.as_deref().is_some_and(spare_stack::was_needed))
    {
        return super::die as *const () as usize;
    }
    let Some(context) = context else { return action.handler };
    if CRASHES.contains(&signal) {
        super::note_fault(signal, context);
    }
    let handler =
        if signal == SIGABRT { super::note_abort(context, action.handler) } else { action.handler };
    if action.is_one_shot {
        // The kernel has put the default back, but has left the flags.
        let reset = swap_action(signal, null());
        if reset.handler == SIG_DFL {
            swap_action(
                signal,
                &covered(signal, reset.with(SIG_DFL, reset.flags() & !action.added)),
            );
        }
    }
    handler
}

macro_rules! sigaction_hooks {
    ($($name:ident)*) => {$(hook! {
        fn $name(signal: c_int, new: *const c_void, old: *mut libc::sigaction) -> c_int,
        found by next, else -1,
        |_, real| {
            let result = real(signal, new, old);
            let old = if result == 0 { old } else { null_mut() };
            // SAFETY: glibc has just filled it in.
            if let Some(old) = unsafe { old.as_mut() }
                && let Some(action) = Action::behind(old.sa_sigaction)
            {
                (old.sa_sigaction, old.sa_flags) = (action.handler, old.sa_flags & !action.added);
                if old.sa_restorer.is_some_and(|restorer| Some(restorer as usize) == signal_return()) {
                    (old.sa_flags, old.sa_restorer) = (0, None);
                }
            }
            if !new.is_null() {
                keeping_errno(|| cover(signal));
            }
            result
        }
    })*};
}

sigaction_hooks!(sigaction __sigaction);

macro_rules! signal_hooks {
    ($($name:ident)*) => {$(hook! {
        fn $name(signal: c_int, handler: sighandler_t) -> sighandler_t,
        found by next, else SIG_ERR,
        |_, real| {
            let old = real(signal, handler);
            keeping_errno(|| cover(signal));
            Action::behind(old).map_or(old, |action| action.handler)
        }
    })*};
}

signal_hooks!(signal bsd_signal ssignal sysv_signal __sysv_signal sigset);
