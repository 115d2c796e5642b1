//! All that the protocol needs of the machine that it runs on. Tests put a fake in its place.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use rexec_collector::procfs;
use rexec_record::clock::monotonic_ns;
use rexec_record::durable;
use rexec_record::live::handshake::may_be_listening;
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_NOW, utimensat};

/// No file of the protocol is longer than a few paths.
const MAX_FILE_BYTES: u64 = 1 << 16;

/// What is known of a mark's holder.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sign {
    Unknown,
    Running,
    /// It is at work, but has no program.
    Ending,
    /// Its mark has gone while it was watched.
    Left,
    /// It was on this host, and is not there.
    Dead,
    /// It is on another host, and is dead, suspended or cut off.
    Silent,
}

#[derive(Clone, PartialEq)]
pub struct Content {
    /// None for a folder.
    pub bytes: Vec<u8>,
    /// By the file system's clock.
    pub modified: SystemTime,
}

/// Each file operation is one that NFS has, and may be misled by what the host has cached.
pub trait Host: Clone {
    fn create_dir(&self, path: &Path) -> io::Result<()>;
    fn remove_dir(&self, path: &Path) -> io::Result<()>;
    fn remove_file(&self, path: &Path) -> io::Result<()>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// In place, so a reader may see the file empty.
    fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<()>;
    /// It opens the file or the folder, so what it finds is fresh.
    fn read(&self, path: &Path) -> io::Result<Content>;
    /// Has the file system stamp it with its own time.
    fn touch(&self, path: &Path) -> io::Result<()>;
    /// Up to `most` of the names, in no order.
    fn list(&self, folder: &Path, most: usize) -> io::Result<Vec<OsString>>;

    /// On its monotonic clock.
    fn now(&self) -> Duration;
    fn sleep(&self, time: Duration);
    fn random(&self) -> u64;
    /// What [`Self::probe`] needs to find the collector at `address`. It has no line break.
    fn contact(&self, address: &str) -> String;
    /// `None` unless that collector is, or was, on this host.
    fn probe(&self, contact: &str) -> Option<Sign>;
}

#[derive(Clone, Copy)]
pub struct System;

/// The name of the socket of `pid`'s collector.
pub fn address(pid: u32, salt: u64) -> String {
    format!("rexec-{pid}-{salt:016x}")
}

/// Those who share it see the same sockets and the same pids.
static NAMESPACES: LazyLock<String> = LazyLock::new(|| {
    let link = |name| fs::read_link(format!("/proc/self/ns/{name}")).unwrap_or_default();
    format!("{}{}{}", procfs::boot_id(), link("net").display(), link("pid").display())
});

impl Host for System {
    fn create_dir(&self, path: &Path) -> io::Result<()> {
        fs::create_dir(path)
    }

    fn remove_dir(&self, path: &Path) -> io::Result<()> {
        fs::remove_dir(path)
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let mut file = File::create(path)?;
        file.write_all(bytes)?;
        durable::close(file)
    }

    fn read(&self, path: &Path) -> io::Result<Content> {
        let (file, mut bytes) = (File::open(path)?, Vec::new());
        let metadata = file.metadata()?;
        if metadata.is_file() {
            file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
        }
        Ok(Content { bytes, modified: metadata.modified()? })
    }

    fn touch(&self, path: &Path) -> io::Result<()> {
        let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
        let times = Timestamps { last_access: now, last_modification: now };
        Ok(utimensat(CWD, path, &times, AtFlags::empty())?)
    }

    fn list(&self, folder: &Path, most: usize) -> io::Result<Vec<OsString>> {
        folder.read_dir()?.take(most).map(|entry| Ok(entry?.file_name())).collect()
    }

    fn now(&self) -> Duration {
        Duration::from_nanos(monotonic_ns())
    }

    fn sleep(&self, time: Duration) {
        std::thread::sleep(time);
    }

    fn random(&self) -> u64 {
        // `fastrand` would go on from the launcher's state in each process that it has forked.
        fastrand::u64(..) ^ monotonic_ns().rotate_left(32) ^ u64::from(std::process::id())
    }

    fn contact(&self, address: &str) -> String {
        format!("{address} {}", *NAMESPACES)
    }

    fn probe(&self, contact: &str) -> Option<Sign> {
        let (address, _) = contact.split_once(' ').filter(|(_, place)| *place == *NAMESPACES)?;
        let pid = address.split('-').nth(1)?.parse().ok()?;
        Some(match may_be_listening(address.as_bytes()) {
            true if procfs::is_running(pid) => Sign::Running,
            true => Sign::Ending,
            false => Sign::Dead,
        })
    }
}
