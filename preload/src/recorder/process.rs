//! This process's attachment to the collector, which sources are on, and its pool of thread states.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU32};
use std::sync::{Mutex, OnceLock};

use once_cell::race::OnceRef;
use rexec_record::clock::monotonic_ns;
use rexec_record::live::handshake::{self, ADDRESS_VARIABLE, Request, TIMEOUT};
use rexec_record::live::{ControlBlock, Phase, RecorderConfig, map_in_program};
use rexec_record::sources::Source;
use rustix::process::{Pid, getpid};

use super::connection::Connection;
use super::events::sources;
use super::state::ThreadState;
use crate::sys::{ForkMark, kill_thread, leak, leak_one, read_variable};

/// This process. After a fork it is the parent's, until the child first needs its own.
static CURRENT: AtomicPtr<Process> = AtomicPtr::new(std::ptr::null_mut());
/// The collector's address. It is a copy, as the program may clear its environment before it forks.
static ADDRESS: OnceRef<&[u8]> = OnceRef::new();
/// A child inherits the control block, so that it can count what it loses even if it cannot attach.
static CONTROL: OnceRef<ControlBlock> = OnceRef::new();
static CONFIG: OnceRef<RecorderConfig> = OnceRef::new();
/// A bit for each source that is off, and the two bits below.
pub static DISABLED: AtomicU32 = AtomicU32::new(0);
pub const PAUSED: u32 = 1 << 31;
/// The process and all its later children have stopped recording for good.
const DETACHED: u32 = 1 << 30;
/// Points to the control block's `is_outside_window`, once that block is mapped.
pub static IS_OUTSIDE_WINDOW: AtomicPtr<AtomicU32> = {
    static NOT_YET: AtomicU32 = AtomicU32::new(0);
    AtomicPtr::new((&raw const NOT_YET).cast_mut())
};

fn outside_window() -> u32 {
    // SAFETY: it points to a static, or into a mapping that is never undone.
    unsafe { &*IS_OUTSIDE_WINDOW.load(Relaxed) }.load(Relaxed)
}

pub fn records(source: Source) -> bool {
    DISABLED.load(Relaxed) & (PAUSED | 1 << source as u32) | outside_window() == 0
}

/// Unlike [`records`], this holds during a pause too.
pub fn is_on(source: Source) -> bool {
    DISABLED.load(Relaxed) & 1 << source as u32 == 0
}

/// `None` until this process, or one that it was forked from, has attached.
pub fn config() -> Option<&'static RecorderConfig> {
    CONFIG.get().filter(|_| !is_detached())
}

fn is_detached() -> bool {
    DISABLED.load(Relaxed) & DETACHED != 0
}

/// Disables every source, and makes every thread's state stale. False if that was done before.
pub fn detach() -> bool {
    let is_first = DISABLED.swap(u32::MAX, Relaxed) & DETACHED == 0;
    forget_threads();
    is_first
}

/// Whether the collector's address can be read yet. The loader allocates before glibc has set the
/// environment up.
pub fn has_environment() -> bool {
    unsafe extern "C" {
        static environ: *const u8;
    }
    // SAFETY: glibc defines it.
    ADDRESS.get().is_some() || !unsafe { environ }.is_null()
}

/// Whether the program has paused recording, or the time is outside the recording's window.
pub fn is_paused() -> bool {
    DISABLED.load(Relaxed) & PAUSED | outside_window() != 0
}

/// Returns whether the program had paused the process before.
pub(super) fn swap_paused(is_paused: bool) -> bool {
    let before = match is_paused {
        true => DISABLED.fetch_or(PAUSED, Relaxed),
        false => DISABLED.fetch_and(!PAUSED, Relaxed),
    };
    before & PAUSED != 0
}

/// Unlike [`is_on`], this is false until the process, or one that it was forked from, has attached.
pub fn wants(source: Source) -> bool {
    CONFIG.get().is_some() && is_on(source)
}

/// `None` before the process has attached for itself, and in a `vfork` child.
pub fn attached() -> Option<&'static Attached> {
    let process = Process::existing()?;
    process.attached.get().filter(|_| process.is_the_caller())
}

/// Whether this is the process that rexec launched, whose exit ends the recording.
pub fn is_launched() -> bool {
    attached().is_some_and(|attached| attached.launched)
}

/// A `vfork` child shares its parent's memory, and so must leave the recording alone.
pub fn is_vfork_child() -> bool {
    Process::existing().is_some_and(|process| !process.is_the_caller())
}

/// Makes every thread's state stale. For a forked child, since kernels before 4.14 do not do it.
pub fn forget_threads() {
    Process::existing().inspect(|process| process.mark.clear());
}

/// Whether this process is a fork of the one that ran the program's start.
pub fn is_forked() -> bool {
    Process::existing().is_some_and(|process| process.is_forked)
}

pub fn count_unrecorded() {
    if let Some(control) = CONTROL.get().filter(|_| !is_detached()) {
        control.count_unrecorded();
    }
}

pub(super) struct Process {
    mark: ForkMark,
    pid: Pid,
    is_forked: bool,
    attached: OnceLock<Attached>,
    pool: Mutex<Pool>,
}

pub struct Attached {
    pub connection: Connection,
    pub launched: bool,
}

#[derive(Default)]
struct Pool {
    unused: &'static [ThreadState],
    /// States whose thread is ending or gone, oldest first, each with that thread's id if it ever
    /// ran.
    left: VecDeque<(&'static ThreadState, Option<Pid>)>,
    backoff: Backoff,
}

/// When to ask the collector again after a failure, which is too slow to repeat at every call.
#[derive(Default)]
struct Backoff {
    until_ns: u64,
    /// How many requests in a row have timed out.
    timeouts: u32,
    /// The collector's progress at the last of those. There is no point in asking until it moves.
    stuck_at: Option<u32>,
}

impl Backoff {
    fn attempt<T>(&mut self, ask: impl FnOnce() -> Option<T>) -> Option<T> {
        let (progress, start) = (|| CONTROL.get().map(ControlBlock::progress), monotonic_ns());
        if start < self.until_ns || (self.stuck_at.is_some() && self.stuck_at == progress()) {
            return None;
        }
        let (answer, end, timeout) = (ask(), monotonic_ns(), TIMEOUT.as_nanos() as u64);
        *self = if answer.is_some() {
            Self::default()
        } else if end - start < timeout / 2 {
            Self { until_ns: end + 100_000_000, ..Self::default() }
        } else {
            // Another try may stall the program as long, so the pause doubles. It starts far
            // longer where the collector's progress cannot be seen.
            let pause = if progress().is_some() { timeout / 10 } else { timeout * 6 };
            let until_ns = end + (pause << self.timeouts.min(16));
            Self { until_ns, timeouts: self.timeouts + 1, stuck_at: progress() }
        };
        answer
    }
}

impl Process {
    /// The process, if it has been set up since the last fork.
    pub fn existing() -> Option<&'static Self> {
        // SAFETY: the pointer is null or that of a leaked `Process`.
        unsafe { CURRENT.load(Acquire).as_ref() }.filter(|process| process.mark.is_set())
    }

    pub fn current() -> Option<&'static Self> {
        let stale = CURRENT.load(Acquire);
        if Self::existing().is_none() && !is_detached() {
            let (mark, pid, is_forked) = (ForkMark::new()?, getpid(), !stale.is_null());
            let (attached, pool) = (OnceLock::new(), Mutex::default());
            let fresh = leak_one(Self { mark, pid, is_forked, attached, pool })?;
            sources().for_each(|source| source.new_process());
            // If another thread was first, its `Process` serves as well.
            let _ = CURRENT.compare_exchange(stale, fresh, AcqRel, Acquire);
        }
        Self::existing()
    }

    fn is_the_caller(&self) -> bool {
        self.pid == getpid()
    }

    pub fn claim(&'static self) -> Option<&'static ThreadState> {
        let mut pool = self.pool.lock().ok()?;
        // The oldest may be stuck in a destructor for good, so look at a few and rotate them.
        for _ in 0..pool.left.len().min(4) {
            let (thread, user) = pool.left.pop_front()?;
            if user.is_none_or(|user| kill_thread(user, 0) == -i64::from(libc::ESRCH)) {
                return Some(thread);
            }
            pool.left.push_back((thread, user));
        }
        if pool.unused.is_empty() {
            pool.unused = pool.backoff.attempt(|| self.ask_for_states())?;
        }
        pool.unused.split_off_first()
    }

    /// Offers a state to other threads, as soon as the thread `user` is gone.
    pub fn release(&self, thread: &'static ThreadState, user: Option<Pid>) {
        if let Ok(mut pool) = self.pool.lock()
            && pool.left.try_reserve(1).is_ok()
        {
            pool.left.push_back((thread, user));
        }
    }

    fn ask_for_states(&'static self) -> Option<&'static [ThreadState]> {
        let request = match self.attached.get() {
            _ if CONTROL.get().is_some_and(|control| control.phase() >= Phase::Closed) => {
                return None;
            }
            Some(attached) if !attached.connection.is_responsive() => return None,
            Some(_) => Request::MoreSlots,
            None => Request::Attach,
        };
        let address = keep(&ADDRESS, || Some(leak_one(read_variable(ADDRESS_VARIABLE)?)?))?;
        let (reply, memory) = handshake::ask(address, request).ok()?;
        let map = |file, bytes| map_in_program(file, bytes).ok();
        let control = keep(&CONTROL, || {
            map(memory.control, size_of::<ControlBlock>()).map(ControlBlock::at)
        })?;
        IS_OUTSIDE_WINDOW.store((&raw const control.is_outside_window).cast_mut(), Relaxed);
        let attached = self.attached.get_or_init(|| Attached {
            connection: Connection::new(control, address),
            launched: reply.launched,
        });
        let config = keep(&CONFIG, || Some(leak_one(reply.recorder)?))?;
        for source in Source::ALL.into_iter().filter(|source| !config.sources.contains(*source)) {
            DISABLED.fetch_or(1 << source as u32, Relaxed);
        }
        let rings = reply.chunk.rings(map(memory.chunk, reply.chunk.bytes())?);
        let new =
            |rings| ThreadState::new(rings, reply.clock, config, self.mark, &attached.connection);
        leak(reply.chunk.slots as usize, rings.map(new))
    }
}

/// The cell's value, which `make` gives the first time.
fn keep<'a, T>(cell: &OnceRef<'a, T>, make: impl FnOnce() -> Option<&'a T>) -> Option<&'a T> {
    cell.get_or_try_init(|| make().ok_or(())).ok()
}
