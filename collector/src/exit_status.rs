//! How a process ended, as far as the kernel tells one who is not its parent.
#![allow(unsafe_code)]

use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use rustix::ioctl::{Opcode, Updater, ioctl, opcode};
use rustix::process::{Pid, PidfdFlags, Resource, getrlimit, pidfd_open};

use crate::procfs::Identity;

/// The first version of Linux's `struct pidfd_info`.
#[derive(Default)]
#[repr(C)]
struct Info {
    mask: u64,
    cgroup: u64,
    ids: [u32; 11],
    wait_status: i32,
}

const GET_INFO: Opcode = opcode::read_write::<Info>(0xff, 11);
const HAS_STATUS: u64 = 1 << 3;

/// It leaves half of the descriptors for the recording, however many processes there are.
pub fn pidfd(pid: u32) -> Option<OwnedFd> {
    let most = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 2;
    let pidfd = pidfd_open(Pid::from_raw(pid as i32)?, PidfdFlags::empty()).ok()?;
    (pidfd.as_raw_fd() as u64 <= most).then_some(pidfd)
}

/// `/proc` knows until the parent has waited, and since Linux 6.15 `pidfd` knows from then on.
pub fn of(process: Identity, pidfd: Option<&OwnedFd>) -> Option<ExitStatus> {
    let reaped = || {
        let mut info = Info { mask: HAS_STATUS, ..Info::default() };
        // SAFETY: the request takes this structure, whose size is part of its number.
        unsafe { ioctl(pidfd?, Updater::<GET_INFO, _>::new(&mut info)) }.ok()?;
        (info.mask & HAS_STATUS != 0).then_some(info.wait_status)
    };
    process.wait_status().or_else(reaped).map(ExitStatus::from_raw)
}
