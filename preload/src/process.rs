//! This process's attachment to the collector, and its pool of lanes.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::ffi::CStr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU32};
use std::sync::{Mutex, OnceLock};

use once_cell::race::OnceRef;
use rexec_record::clock::monotonic_ns;
use rexec_record::live::handshake::{self, ADDRESS_VARIABLE, Request, TIMEOUT};
use rexec_record::live::{ControlBlock, Mapping, Phase, Record, RecorderConfig};
use rexec_record::sources::Source;
use rustix::process::{Pid, getpid};

use crate::hook::keeping_errno;
use crate::io::Named;
use crate::lane::Lane;
use crate::link::Link;
use crate::memory::{ForkMark, leak};

/// After a fork this is the parent's, until the child first needs its own.
static CURRENT: AtomicPtr<Process> = AtomicPtr::new(std::ptr::null_mut());
/// A copy, as the program may clear its environment before it forks.
static ADDRESS: OnceRef<&[u8]> = OnceRef::new();
/// Inherited, so that a child that cannot attach can still count what it loses.
static HUB: OnceRef<ControlBlock> = OnceRef::new();
static PLAN: OnceRef<RecorderConfig> = OnceRef::new();
/// A bit for each source that is off, and one for all of them.
pub static SILENCED: AtomicU32 = AtomicU32::new(0);
pub const PAUSED: u32 = 1 << 31;
/// For good, and for all children: see [`crate::withdrawal`].
const WITHDRAWN: u32 = 1 << 30;
/// The hub's `is_outside_window`, once there is a hub.
pub static IS_SHUT: AtomicPtr<AtomicU32> = {
    static NOT_YET: AtomicU32 = AtomicU32::new(0);
    AtomicPtr::new((&raw const NOT_YET).cast_mut())
};

#[inline(always)]
fn shut_word() -> u32 {
    // SAFETY: it points to a static, or into a mapping that is never undone.
    unsafe { &*IS_SHUT.load(Relaxed) }.load(Relaxed)
}

#[inline(always)]
pub fn records(source: Source) -> bool {
    SILENCED.load(Relaxed) & (PAUSED | 1 << source as u32) | shut_word() == 0
}

/// Unlike [`records`], this holds during a pause too.
#[inline(always)]
pub fn is_on(source: Source) -> bool {
    SILENCED.load(Relaxed) & 1 << source as u32 == 0
}

/// `None` until this process, or one that it was forked from, has attached.
pub fn plan() -> Option<&'static RecorderConfig> {
    PLAN.get().filter(|_| !is_withdrawn())
}

fn is_withdrawn() -> bool {
    SILENCED.load(Relaxed) & WITHDRAWN != 0
}

/// Silences every source, and takes every thread's lane away. False if that was done before.
pub fn withdraw() -> bool {
    let is_first = SILENCED.swap(u32::MAX, Relaxed) & WITHDRAWN == 0;
    Process::existing().inspect(|process| process.mark.clear());
    is_first
}

/// The loader allocates before glibc has set the environment up, and the collector can be found.
pub fn has_environment() -> bool {
    unsafe extern "C" {
        static environ: *const u8;
    }
    // SAFETY: glibc defines it.
    ADDRESS.get().is_some() || !unsafe { environ }.is_null()
}

/// By the program, or outside the window.
#[inline(always)]
pub fn is_paused() -> bool {
    SILENCED.load(Relaxed) & PAUSED | shut_word() != 0
}

pub fn set_paused(is_paused: bool) {
    let before = match is_paused {
        true => SILENCED.fetch_or(PAUSED, Relaxed),
        false => SILENCED.fetch_and(!PAUSED, Relaxed),
    };
    if (before & PAUSED != 0) != is_paused
        && let Some(lane) = crate::thread::lane()
    {
        lane.write_now(Record::Paused { is_paused });
    }
}

/// Since the program began.
pub fn is_forked() -> bool {
    Process::existing().is_some_and(|process| process.is_forked)
}

pub fn count_unrecorded() {
    if let Some(control) = HUB.get().filter(|_| !is_withdrawn()) {
        control.count_unrecorded();
    }
}

pub struct Process {
    pub mark: ForkMark,
    pid: Pid,
    is_forked: bool,
    attached: OnceLock<Attached>,
    pool: Mutex<Pool>,
    pub named: Named,
}

pub struct Attached {
    pub link: Link,
    pub launched: bool,
}

#[derive(Default)]
struct Pool {
    unused: &'static [Lane],
    /// Lanes whose thread is ending or gone, oldest first, with its id if it ever ran.
    left: VecDeque<(&'static Lane, Option<Pid>)>,
    /// Asking is too slow to fail at on every call.
    no_asking_before_ns: u64,
}

impl Process {
    /// The process, if it has been set up since the last fork.
    pub fn existing() -> Option<&'static Self> {
        // SAFETY: the pointer is null or that of a leaked `Process`.
        unsafe { CURRENT.load(Acquire).as_ref() }.filter(|process| process.mark.is_set())
    }

    pub fn current() -> Option<&'static Self> {
        let stale = CURRENT.load(Acquire);
        Self::existing().or_else(|| {
            (!is_withdrawn()).then_some(())?;
            let (mark, pid) = (ForkMark::new()?, getpid());
            let fresh = leak(
                1,
                [Self {
                    mark,
                    pid,
                    is_forked: !stale.is_null(),
                    attached: OnceLock::new(),
                    pool: Mutex::default(),
                    named: Named::default(),
                }],
            )?;
            // If another thread was first, its `Process` serves as well.
            let _ = CURRENT.compare_exchange(stale, fresh.as_ptr().cast_mut(), AcqRel, Acquire);
            Self::existing()
        })
    }

    /// False in a `vfork` child, which shares this memory.
    pub fn is_the_caller(&self) -> bool {
        self.pid == getpid()
    }

    pub fn attached(&self) -> Option<&Attached> {
        self.attached.get().filter(|_| self.is_the_caller())
    }

    pub fn claim(&'static self) -> Option<&'static Lane> {
        let mut pool = self.pool.lock().ok()?;
        // The oldest may be stuck in a destructor for good, so look at a few and rotate them.
        for _ in 0..pool.left.len().min(4) {
            let (lane, thread) = pool.left.pop_front()?;
            if thread.is_none_or(|thread| self.is_gone(thread)) {
                return Some(lane);
            }
            pool.left.push_back((lane, thread));
        }
        if pool.unused.is_empty() && monotonic_ns() >= pool.no_asking_before_ns {
            let before = monotonic_ns();
            match self.ask_for_lanes() {
                Some(lanes) => pool.unused = lanes,
                None => {
                    let timed_out = monotonic_ns() - before >= TIMEOUT.as_nanos() as u64 / 2;
                    pool.no_asking_before_ns =
                        if timed_out { u64::MAX } else { before + 100_000_000 };
                }
            }
        }
        pool.unused.split_off_first()
    }

    /// Offers `lane` to other threads, as soon as `thread` is gone.
    pub fn give_back(&self, lane: &'static Lane, thread: Option<Pid>) -> Option<()> {
        let mut pool = self.pool.lock().ok()?;
        pool.left.try_reserve(1).ok()?;
        pool.left.push_back((lane, thread));
        Some(())
    }

    fn is_gone(&self, thread: Pid) -> bool {
        keeping_errno(|| {
            // SAFETY: signal 0 is never delivered; the call only looks the thread up.
            let result = unsafe {
                libc::syscall(libc::SYS_tgkill, self.pid.as_raw_pid(), thread.as_raw_pid(), 0)
            };
            result != 0 && std::io::Error::last_os_error().raw_os_error() == Some(libc::ESRCH)
        })
    }

    fn ask_for_lanes(&'static self) -> Option<&'static [Lane]> {
        let request = match self.attached.get() {
            _ if HUB.get().is_some_and(|control| control.phase() >= Phase::Closed) => return None,
            Some(attached) if !attached.link.is_responsive() => return None,
            Some(_) => Request::MoreLanes,
            None => Request::Attach,
        };
        let address = ADDRESS
            .get_or_try_init(|| {
                leak(1, read_variable(ADDRESS_VARIABLE)).and_then(<[_]>::first).ok_or(())
            })
            .ok()?;
        let (grant, memory) = handshake::ask(address, request).ok()?;
        let map = |file, bytes| leak(1, Mapping::open(file, bytes))?.first();
        let control = HUB
            .get_or_try_init(|| {
                map(memory.control, size_of::<ControlBlock>()).map(Mapping::control).ok_or(())
            })
            .ok()?;
        IS_SHUT.store((&raw const control.is_outside_window).cast_mut(), Relaxed);
        let attached = self.attached.get_or_init(|| Attached {
            link: Link::new(control, address),
            launched: grant.launched,
        });
        let plan =
            PLAN.get_or_try_init(|| leak(1, [grant.plan]).and_then(<[_]>::first).ok_or(())).ok()?;
        for source in Source::ALL.into_iter().filter(|source| !plan.sources.contains(*source)) {
            SILENCED.fetch_or(1 << source as u32, Relaxed);
        }
        let lanes = grant.chunk.lanes(map(memory.chunk, grant.chunk.bytes())?);
        leak(
            grant.chunk.lanes as usize,
            lanes.map(|rings| Lane::new(rings, grant.clock, plan, self.mark, &attached.link)),
        )
    }
}

/// A copy that is never freed. `None` if the variable is empty too.
pub fn read_variable(name: &CStr) -> Option<&'static [u8]> {
    // SAFETY: `getenv` returns null or a C string, which is copied before anything can change it.
    let value = unsafe { CStr::from_ptr(libc::getenv(name.as_ptr()).as_ref()?) }.to_bytes();
    (!value.is_empty()).then(|| leak(value.len(), value.iter().copied()))?
}
