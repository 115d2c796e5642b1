//! Reading a thread's counters, at each entry, exit and sample.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::c_int;
use std::os::fd::{BorrowedFd, IntoRawFd};

use rexec_record::clock::read_ns;
use rexec_record::counters::{Counter, Kind, Scaled};
use rexec_record::live::{MAX_METRICS, Record};
use rexec_record::stored::schema::Degradation;
use rustix::process::{Resource, getrlimit};
use rustix::time::ClockId;

use crate::sys::keeping_errno;

#[derive(Clone, Copy, Default)]
enum Meter {
    #[default]
    Off,
    CpuTime,
    ContextSwitches,
    Perf(Event),
}

/// The program may close the descriptor and reuse its number, so the id is checked at each use.
#[derive(Clone, Copy)]
struct Event {
    descriptor: c_int,
    id: u64,
    count: Scaled,
}

#[derive(Default)]
pub struct Metrics([Cell<Meter>; MAX_METRICS]);

impl Metrics {
    /// `write` gets the first readings, which later ones count from.
    pub fn start(&self, counters: &[Option<Counter>], write: impl Fn(Record)) {
        for (meter, counter) in self.0.iter().zip(counters.iter().flatten()) {
            let started = match counter.kind() {
                Kind::CpuTime => Some(Meter::CpuTime),
                Kind::ContextSwitches => Some(Meter::ContextSwitches),
                _ => keeping_errno(|| Event::open(*counter)).map(Meter::Perf),
            };
            if started.is_none() {
                write(Record::Degraded { degradation: Degradation::MetricStopped });
            }
            meter.set(started.unwrap_or_default());
        }
        self.read(write);
    }

    pub fn read(&self, write: impl Fn(Record)) {
        for (metric, meter) in (0..).zip(&self.0) {
            let value = match meter.get() {
                Meter::Off => continue,
                Meter::CpuTime => Some(read_ns(ClockId::ThreadCPUTime)),
                Meter::ContextSwitches => Some(context_switches()),
                Meter::Perf(event) => event.read().map(|count| {
                    if count.is_estimate() && !event.count.is_estimate() {
                        write(Record::Degraded { degradation: Degradation::Multiplexed });
                    }
                    meter.set(Meter::Perf(Event { count, ..event }));
                    count.value
                }),
            };
            write(match value {
                Some(value) => Record::Reading { metric, value },
                None => {
                    meter.take();
                    Record::Degraded { degradation: Degradation::MetricStopped }
                }
            });
        }
    }

    pub fn stop(&self, write: impl Fn(Record)) {
        self.read(write);
        for meter in &self.0 {
            if let Meter::Perf(event) = meter.take()
                && event.is_open()
            {
                // SAFETY: the descriptor is still this event's.
                unsafe { rustix::io::close(event.descriptor) };
            }
        }
    }
}

fn context_switches() -> u64 {
    // SAFETY: zeroes are a valid `rusage`, which the call only fills in.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
        usage
    };
    (usage.ru_nvcsw + usage.ru_nivcsw) as u64
}

fn id_of(descriptor: c_int) -> Option<u64> {
    const PERF_EVENT_IOC_ID: libc::Ioctl = 0x8008_2407;
    let mut id = 0;
    // SAFETY: a perf event writes 8 bytes, and any other file refuses the request.
    let result = keeping_errno(|| unsafe { libc::ioctl(descriptor, PERF_EVENT_IOC_ID, &mut id) });
    (result == 0).then_some(id)
}

impl Event {
    fn open(counter: Counter) -> Option<Self> {
        // The descriptor gets a high number, so that the program's own get their usual ones.
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let lowest = (limit / 4 * 3).min(1024) as c_int;
        let event = rustix::io::fcntl_dupfd_cloexec(counter.open(0).ok()?, lowest).ok()?;
        let descriptor = event.into_raw_fd();
        Some(Self { descriptor, id: id_of(descriptor)?, count: Scaled::default() })
    }

    fn is_open(self) -> bool {
        id_of(self.descriptor) == Some(self.id)
    }

    fn read(self) -> Option<Scaled> {
        if !self.is_open() {
            return None;
        }
        let mut words = [[0; 8]; 3];
        // SAFETY: the descriptor has just been seen open.
        let event = unsafe { BorrowedFd::borrow_raw(self.descriptor) };
        rustix::io::read(event, words.as_flattened_mut()).ok()?;
        Some(self.count.after(words.map(u64::from_ne_bytes)))
    }
}
