//! Signal actions, masks and stacks, by system calls that pass no hook and leave `errno` alone.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};

use libc::{siginfo_t, stack_t};

use super::arch::{signal_return, system_call};

pub type Handler = unsafe extern "C-unwind" fn(c_int, *mut siginfo_t, *mut c_void);

pub const NO_STACK: stack_t =
    stack_t { ss_sp: std::ptr::null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };

/// The kernel's `struct sigaction`, which is not glibc's.
#[derive(Clone, Copy, Default, PartialEq)]
#[repr(C)]
pub struct SignalAction {
    pub handler: usize,
    flags: u64,
    restorer: usize,
    blocked: u64,
}

// SAFETY: it is made of integers.
unsafe impl super::probe::AnyBytes for SignalAction {}

impl SignalAction {
    /// The handler runs with every signal blocked.
    pub fn new(handler: usize, flags: i32) -> Self {
        let flags = flags | libc::SA_SIGINFO | libc::SA_RESTART;
        Self { blocked: !0, ..Self::default() }.with(handler, flags)
    }

    pub fn flags(self) -> i32 {
        self.flags as i32
    }

    pub fn with(self, handler: usize, flags: i32) -> Self {
        const SA_RESTORER: i32 = 0x0400_0000;
        let (flags, restorer) = match (signal_return(), self.restorer) {
            (None, given) => (flags, given),
            (Some(own), 0) => (flags | SA_RESTORER, own),
            (Some(_), given) => (flags | SA_RESTORER, given),
        };
        Self { handler, flags: (flags as u32).into(), restorer, ..self }
    }
}

fn address_of<T>(value: Option<&T>) -> usize {
    value.map_or(0, |value| &raw const *value as usize)
}

/// Returns the signal's action as it was, and sets the `new` one if there is one.
pub fn swap_action(signal: c_int, new: Option<&SignalAction>) -> SignalAction {
    let (mut old, new) = (SignalAction::default(), address_of(new));
    // SAFETY: `new` is null or a whole action, and `old` has room for one.
    unsafe { system_call(libc::SYS_rt_sigaction, [signal as _, new, &raw mut old as _, 8]) };
    old
}

/// Returns the thread's mask as it was.
pub fn change_mask(how: c_int, signals: u64) -> u64 {
    let (mut old, new) = (0, &raw const signals as usize);
    // SAFETY: both are the kernel's 8-byte sets.
    unsafe { system_call(libc::SYS_rt_sigprocmask, [how as _, new, &raw mut old as _, 8]) };
    old
}

pub fn without_signals(work: impl FnOnce()) {
    let before = change_mask(libc::SIG_BLOCK, u64::MAX);
    work();
    change_mask(libc::SIG_SETMASK, before);
}

/// Sends a signal with `info` as its cause. False if that is refused, as it may be in a sandbox.
pub fn queue_signal(thread: rustix::thread::Pid, signal: c_int, info: Option<&siginfo_t>) -> bool {
    let (process, thread) = (rustix::process::getpid().as_raw_pid(), thread.as_raw_pid());
    let arguments = [process as _, thread as _, signal as _, address_of(info)];
    // SAFETY: the call only reads `info`.
    unsafe { system_call(libc::SYS_rt_tgsigqueueinfo, arguments) == 0 }
}

/// `tgkill`: returns 0, or a negative error. Signal 0 only looks the thread up.
pub fn kill_thread(thread: rustix::thread::Pid, signal: c_int) -> i64 {
    let (process, thread) = (rustix::process::getpid().as_raw_pid(), thread.as_raw_pid());
    // SAFETY: the call takes only numbers.
    unsafe { system_call(libc::SYS_tgkill, [process as _, thread as _, signal as _, 0]) }
}

/// The thread's alternate signal stack.
pub fn alternate_stack() -> stack_t {
    let mut stack = NO_STACK;
    // SAFETY: the call only fills `stack` in.
    unsafe { system_call(libc::SYS_sigaltstack, [0, &raw mut stack as _, 0, 0]) };
    stack
}
