//! A signal's action, as the system call takes it.

use crate::arch::signal_return;

/// The kernel's `struct sigaction`, which is not glibc's.
#[derive(Clone, Copy, Default, PartialEq)]
#[repr(C)]
pub struct SignalAction {
    pub handler: usize,
    flags: u64,
    restorer: usize,
    blocked: u64,
}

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
