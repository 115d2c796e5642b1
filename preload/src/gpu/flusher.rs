//! Making a vendor's library hand over its records: as the job runs, and as it exits.
//!
//! CUPTI and ROCTracer keep theirs until a buffer is full. A job that hangs fills none, and is
//! then killed, so this takes a thread.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::sync::Mutex;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use libc::{SIG_SETMASK, pthread_attr_t, pthread_t};
use rustix::process::getpid;

use super::{as_tool, helpers_lane};
use crate::hook::next;
use crate::process;
use crate::sampling::signal::change_mask;

const PERIOD_MS: u128 = 500;
/// Before the collector's tick, so that the next checkpoint has the records.
const LEAD_MS: u128 = 50;
const TIMEOUT_MS: u32 = 2000;
/// All but the two that glibc sends between threads.
const BLOCKED: u64 = !(0b11 << 31);

unsafe extern "C" {
    fn __cxa_atexit(handler: extern "C" fn(*mut c_void), it: *mut c_void, module: usize) -> c_int;
}

#[derive(PartialEq)]
pub enum Occasion {
    Routine,
    Exit,
    /// The program is about to use the library itself.
    HandOver,
}

pub struct Flusher {
    flush: fn(Occasion),
    /// A forked child has the library's state, but none of its threads.
    pid: AtomicI32,
    is_over: Mutex<bool>,
}

pub fn nap(milliseconds: u64) {
    let time = Duration::from_millis(milliseconds).try_into().unwrap_or_default();
    let _ = rustix::thread::nanosleep(&time);
}

/// It then runs before the handlers of the libraries that are set up by now.
pub fn at_exit(handler: extern "C" fn(*mut c_void), argument: *mut c_void) {
    // SAFETY: this library is never unloaded.
    unsafe { __cxa_atexit(handler, argument, 0) };
}

impl Flusher {
    pub const fn new(flush: fn(Occasion)) -> Self {
        Self { flush, pid: AtomicI32::new(0), is_over: Mutex::new(false) }
    }

    pub fn start(&'static self) {
        type Routine = extern "C" fn(*mut c_void) -> *mut c_void;
        type Create =
            unsafe extern "C" fn(&mut pthread_t, *const pthread_attr_t, Routine, usize) -> c_int;
        self.pid.store(getpid().as_raw_pid(), Relaxed);
        let this = std::ptr::from_ref(self).cast_mut().cast();
        at_exit(finish_at_exit, this);
        let (create, mask, mut thread) =
            (next(c"pthread_create"), change_mask(SIG_SETMASK, &BLOCKED), 0);
        // SAFETY: that is the function's signature, and the routine's argument is static.
        unsafe {
            if let Some(create) = std::mem::transmute::<*mut c_void, Option<Create>>(create)
                && create(&mut thread, std::ptr::null(), keep_flushing, this as usize) == 0
            {
                libc::pthread_detach(thread);
            }
        }
        change_mask(SIG_SETMASK, &mask);
    }

    /// Flushes for the last time, if it has been started.
    pub fn finish(&self, occasion: Occasion) {
        if self.pid.load(Relaxed) != getpid().as_raw_pid() || process::plan().is_none() {
            return;
        }
        as_tool(|| {
            let try_lock = |_| self.is_over.try_lock().inspect_err(|_| nap(1)).ok();
            if let Some(mut is_over) = (0..TIMEOUT_MS).find_map(try_lock)
                && !std::mem::replace(&mut *is_over, true)
            {
                (self.flush)(occasion);
            }
        });
    }
}

extern "C" fn finish_at_exit(flusher: *mut c_void) {
    // SAFETY: `start` passed a static `Flusher`.
    unsafe { &*flusher.cast::<Flusher>() }.finish(Occasion::Exit);
}

extern "C" fn keep_flushing(flusher: *mut c_void) -> *mut c_void {
    // SAFETY: `start` passed a static `Flusher`.
    let flusher = unsafe { &*flusher.cast::<Flusher>() };
    helpers_lane();
    loop {
        // All ranks wake together, so that the job is held up once and not by each in turn.
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
        nap((PERIOD_MS - (now + LEAD_MS) % PERIOD_MS) as u64);
        match flusher.is_over.lock() {
            Ok(is_over) if !*is_over && process::plan().is_some() => {
                as_tool(|| (flusher.flush)(Occasion::Routine))
            }
            _ => return std::ptr::null_mut(),
        }
    }
}
