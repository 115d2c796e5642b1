//! The counters that can be metrics or drive sampling, under perf's, PAPI's and TAU's names.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

/// Where a counter's value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The thread's CPU-time clock.
    CpuTime,
    /// From `getrusage`: perf counts them only for those who may watch the kernel.
    ContextSwitches,
    /// `PERF_TYPE_SOFTWARE`, and so on, with the event's `config`.
    Software(u64),
    /// A software event that happens only in the kernel.
    InKernel(u64),
    /// `PERF_TYPE_HARDWARE`.
    Hardware(u64),
    /// `PERF_TYPE_HW_CACHE`.
    Cache(u64),
}

/// The `config` for reads of cache `id`.
const fn reads(id: u64, missed: bool) -> Kind {
    Kind::Cache(id | (missed as u64) << 16)
}

const COUNTERS: &[(&str, Kind)] = &[
    ("CPU_TIME P_VIRTUAL_TIME", Kind::CpuTime),
    ("cpu-clock", Kind::Software(0)),
    ("task-clock", Kind::Software(1)),
    ("page-faults faults", Kind::Software(2)),
    ("context-switches cs", Kind::ContextSwitches),
    ("cpu-migrations migrations", Kind::InKernel(4)),
    ("minor-faults page-faults-min", Kind::Software(5)),
    ("major-faults page-faults-maj", Kind::Software(6)),
    ("alignment-faults", Kind::Software(7)),
    ("emulation-faults", Kind::Software(8)),
    ("cycles cpu-cycles PAPI_TOT_CYC", Kind::Hardware(0)),
    ("instructions PAPI_TOT_INS", Kind::Hardware(1)),
    ("cache-references PAPI_L3_TCA", Kind::Hardware(2)),
    ("cache-misses PAPI_L3_TCM", Kind::Hardware(3)),
    ("branches branch-instructions PAPI_BR_INS", Kind::Hardware(4)),
    ("branch-misses PAPI_BR_MSP", Kind::Hardware(5)),
    ("bus-cycles", Kind::Hardware(6)),
    ("stalled-cycles-frontend", Kind::Hardware(7)),
    ("stalled-cycles-backend PAPI_RES_STL", Kind::Hardware(8)),
    ("ref-cycles PAPI_REF_CYC", Kind::Hardware(9)),
    ("L1-dcache-loads PAPI_L1_DCR PAPI_LD_INS", reads(0, false)),
    ("L1-dcache-load-misses PAPI_L1_DCM PAPI_L1_LDM", reads(0, true)),
    ("L1-icache-load-misses PAPI_L1_ICM", reads(1, true)),
    ("LLC-loads PAPI_L3_DCR", reads(2, false)),
    ("LLC-load-misses PAPI_L3_LDM", reads(2, true)),
    ("dTLB-load-misses PAPI_TLB_DM", reads(3, true)),
    ("iTLB-load-misses PAPI_TLB_IM", reads(4, true)),
];

/// One of the known counters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counter(u8);

/// The first version of `perf_event_attr`, which every kernel takes.
#[derive(Default)]
#[repr(C)]
struct Attributes {
    kind: u32,
    size: u32,
    config: u64,
    sample_period: u64,
    sample_type: u64,
    read_format: u64,
    flags: u64,
    unused: [u64; 2],
}

impl Counter {
    /// perf's `cpu-clock`.
    pub const CPU_CLOCK: Self = Self(1);

    /// Every counter, once for each of its names.
    pub fn names() -> impl Iterator<Item = (Self, &'static str)> {
        (0..)
            .zip(COUNTERS)
            .flat_map(|(index, (names, _))| names.split(' ').map(move |name| (Self(index), name)))
    }

    /// Also returns the name as it is properly written.
    pub fn named(name: &str) -> Option<(Self, &'static str)> {
        let plain = |name: &str| name.to_ascii_lowercase().replace('_', "-");
        let name = plain(name);
        let prefixes = ["papi-native-", "perf-count-hw-", "perf-count-sw-"];
        let name = prefixes.into_iter().fold(name.as_str(), str::trim_start_matches);
        Self::names().find(|(_, known)| plain(known) == name)
    }

    /// For the handshake. It is private to a build.
    pub fn number(self) -> u8 {
        self.0
    }

    /// The inverse of [`Self::number`].
    pub fn numbered(number: u8) -> Option<Self> {
        (usize::from(number) < COUNTERS.len()).then_some(Self(number))
    }

    /// Where its value comes from.
    pub fn kind(self) -> Kind {
        COUNTERS[usize::from(self.0)].1
    }

    /// It counts nanoseconds.
    pub fn is_time(self) -> bool {
        matches!(self.kind(), Kind::CpuTime | Kind::Software(0 | 1))
    }

    /// Opens a perf event on the calling thread. It overflows every `period`, unless that is 0.
    /// Reading it gives the count, and the times for which it was enabled and running.
    pub fn open(self, period: u64) -> io::Result<OwnedFd> {
        self.open_with(period, 0)
    }

    /// The same, for one that waits to be enabled.
    pub fn open_stopped(self, period: u64) -> io::Result<OwnedFd> {
        const DISABLED: u64 = 1;
        self.open_with(period, DISABLED)
    }

    fn open_with(self, period: u64, more_flags: u64) -> io::Result<OwnedFd> {
        const EXCLUDE_KERNEL_AND_HYPERVISOR: u64 = 0b11 << 5;
        const READ_TIMES: u64 = 0b11;
        const CLOSE_ON_EXEC: u64 = 8;
        // An overflow in the kernel would interrupt the system call that it fell in.
        let (kind, config, flags) = match self.kind() {
            Kind::Hardware(config) => (0, config, EXCLUDE_KERNEL_AND_HYPERVISOR),
            Kind::Software(config) => (1, config, EXCLUDE_KERNEL_AND_HYPERVISOR),
            Kind::Cache(config) => (3, config, EXCLUDE_KERNEL_AND_HYPERVISOR),
            Kind::InKernel(config) if period == 0 => (1, config, 0),
            _ => return Err(io::ErrorKind::Unsupported.into()),
        };
        let attributes = Attributes {
            kind,
            size: size_of::<Attributes>() as u32,
            config,
            sample_period: period,
            read_format: READ_TIMES,
            flags: flags | more_flags,
            ..Attributes::default()
        };
        // SAFETY: the call only reads `attributes`, and returns a descriptor that nobody else has.
        unsafe {
            let (this_thread, any_cpu, no_group) = (0i64, -1i64, -1i64);
            let call = libc::SYS_perf_event_open;
            match libc::syscall(call, &attributes, this_thread, any_cpu, no_group, CLOSE_ON_EXEC) {
                ..0 => Err(io::Error::last_os_error()),
                descriptor => Ok(OwnedFd::from_raw_fd(descriptor as i32)),
            }
        }
    }
}

/// Whether `name` says what its counter counts on a CPU of this `vendor_id`. Linux's generic cache
/// events are the last level's on Intel's, but the second's on AMD's and the first's on Arm.
pub fn is_true_name(name: &str, vendor: &str) -> bool {
    !name.starts_with("PAPI_L3_T") || vendor == "GenuineIntel"
}

/// A perf event's count, made up for the time in which other events had the CPU's counters.
#[derive(Clone, Copy, Default)]
pub struct Scaled {
    /// The count so far.
    pub value: u64,
    /// The count, and the times for which it was enabled and running, as last read.
    last: [u64; 3],
}

impl Scaled {
    /// Each stretch between readings is scaled alone, so that what is made up stays in its call.
    pub fn after(self, reading @ [count, _, running]: [u64; 3]) -> Self {
        let [counted, enabled, ran] =
            std::array::from_fn(|it| reading[it].saturating_sub(self.last[it]));
        let (events, time) = if ran > 0 { (counted, ran) } else { (count, running) };
        let added = (u128::from(events) * u128::from(enabled)).checked_div(time.into());
        Self { value: self.value.wrapping_add(added.unwrap_or(0) as u64), last: reading }
    }

    /// Some of the value is made up.
    pub fn is_estimate(self) -> bool {
        self.last[1] != self.last[2]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_intel_has_the_third_level() {
        let vendors = ["GenuineIntel", "AuthenticAMD", ""];
        assert_eq!(vendors.map(|it| is_true_name("PAPI_L3_TCM", it)), [true, false, false]);
        assert!(is_true_name("cache-misses", "AuthenticAMD"));
    }

    #[test]
    fn a_call_without_events_gets_none_of_an_earlier_call() {
        let busy = Scaled::default().after([1000, 100, 100]);
        let idle = busy.after([1000, 300, 150]);
        let half_seen = idle.after([1500, 400, 200]);
        assert_eq!([busy, idle, half_seen].map(|it| it.value), [1000, 1000, 2000]);
        assert!(idle.is_estimate() && !busy.is_estimate());
    }
}
