//! Making a vendor's library hand over its records: as the job runs, and as it exits.
//!
//! The tracers keep theirs until a buffer is full. A job that hangs fills none, and is
//! then killed, so this takes a thread.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::sync::Mutex;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use libc::{SIG_SETMASK, pthread_t};
use rustix::process::getpid;

use super::helper_thread;
use crate::interpose::{bypassing, next};
use crate::recorder::process;
use crate::sys::{change_mask, function_at, sleep_ms};

const PERIOD_MS: u128 = 500;
/// Before the collector's tick, so that the next checkpoint has the records.
const LEAD_MS: u128 = 50;
const TIMEOUT_MS: u32 = 2000;
/// All but the two that glibc sends between threads.
const BLOCKED: u64 = !(0b11 << 31);

#[derive(PartialEq)]
pub enum Reason {
    Routine,
    Exit,
    /// The program is about to use the library itself.
    HandOver,
}

pub struct Flusher {
    flush: fn(Reason),
    /// A forked child has the library's state, but none of its threads.
    pid: AtomicI32,
    is_over: Mutex<bool>,
}

/// The handler then runs before those of the libraries that are set up by now.
pub fn at_exit<T>(handler: extern "C" fn(&'static T), argument: &'static T) {
    unsafe extern "C" {
        fn __cxa_atexit(handler: *const (), argument: *const (), module: usize) -> c_int;
    }
    // SAFETY: the handler takes that argument, and this library is never unloaded.
    unsafe { __cxa_atexit(handler as _, std::ptr::from_ref(argument).cast(), 0) };
}

impl Flusher {
    pub const fn new(flush: fn(Reason)) -> Self {
        Self { flush, pid: AtomicI32::new(0), is_over: Mutex::new(false) }
    }

    pub fn start(&'static self) {
        type Routine = extern "C" fn(&'static Flusher) -> usize;
        type Create =
            unsafe extern "C" fn(&mut pthread_t, usize, Routine, &'static Flusher) -> c_int;
        self.pid.store(getpid().as_raw_pid(), Relaxed);
        at_exit(finish_at_exit, self);
        let (create, mask, mut thread) =
            (next(c"pthread_create"), change_mask(SIG_SETMASK, BLOCKED), 0);
        // SAFETY: that is the function's signature, and the routine's argument is static.
        unsafe {
            if let Some(create) = function_at::<Create>(create)
                && create(&mut thread, 0, keep_flushing, self) == 0
            {
                libc::pthread_detach(thread);
            }
        }
        change_mask(SIG_SETMASK, mask);
    }

    /// Whether it has been started in this very process, which is still being recorded.
    pub fn is_running_here(&self) -> bool {
        self.pid.load(Relaxed) == getpid().as_raw_pid() && process::config().is_some()
    }

    /// Flushes for the last time, if it has been started.
    pub fn finish(&self, reason: Reason) {
        if !self.is_running_here() {
            return;
        }
        bypassing(|| {
            let try_lock = |_| self.is_over.try_lock().inspect_err(|_| sleep_ms(1)).ok();
            if let Some(mut is_over) = (0..TIMEOUT_MS).find_map(try_lock)
                && !std::mem::replace(&mut *is_over, true)
            {
                (self.flush)(reason);
            }
        });
    }
}

extern "C" fn finish_at_exit(flusher: &'static Flusher) {
    flusher.finish(Reason::Exit);
}

extern "C" fn keep_flushing(flusher: &'static Flusher) -> usize {
    helper_thread();
    loop {
        // All ranks wake together, so that the job is held up once and not by each in turn.
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
        sleep_ms((PERIOD_MS - (now + LEAD_MS) % PERIOD_MS) as u64);
        match flusher.is_over.lock() {
            Ok(is_over) if !*is_over && process::config().is_some() => {
                bypassing(|| (flusher.flush)(Reason::Routine))
            }
            _ => return 0,
        }
    }
}
