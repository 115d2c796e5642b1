//! What `/proc` says about a process and the machine. A file that cannot be read counts as empty.

use std::ffi::OsStr;
use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};

use rexec_record::secrets;
use rexec_record::stored::schema::{KeyValue, Tally};
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

fn read(pid: u32, name: &str) -> Vec<u8> {
    // These files claim to be empty, so `fs::read` would start with tiny reads, on the rank's time.
    let mut bytes = Vec::with_capacity(4096);
    let file = fs::File::open(format!("/proc/{pid}/{name}"));
    match file.and_then(|file| file.take(u64::MAX).read_to_end(&mut bytes)) {
        Ok(_) => bytes,
        Err(_) => Vec::new(),
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn nul_separated(bytes: &[u8]) -> impl Iterator<Item = String> {
    bytes.strip_suffix(&[0]).unwrap_or(bytes).split(|byte| *byte == 0).map(text)
}

pub fn arguments(pid: u32) -> Vec<String> {
    nul_separated(&read(pid, "cmdline")).collect()
}

pub fn boot_id() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().into()
}

/// Of the calling process.
pub fn has_seccomp_filter() -> bool {
    text(&read(std::process::id(), "status")).lines().any(|line| line == "Seccomp:\t2")
}

/// Empty on Arm.
pub fn cpu_vendor() -> String {
    metadata_in("/proc/cpuinfo", &[("vendor_id", "")]).pop().unwrap_or_default().value
}

/// The only variables that are stored. Any other may hold a secret, whatever its prefix.
const KEPT_VARIABLES: &str = "OMP_NUM_THREADS OMP_PLACES OMP_PROC_BIND OMP_SCHEDULE OMP_STACKSIZE \
    OMP_WAIT_POLICY MKL_NUM_THREADS OPENBLAS_NUM_THREADS CUDA_VISIBLE_DEVICES \
    HIP_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES FI_PROVIDER UCX_TLS LOADEDMODULES SLURM_JOB_ID \
    SLURM_STEP_ID PBS_JOBID LSB_JOBID FLUX_JOB_ID TORCHELASTIC_RESTART_COUNT";

/// The variables that a process started with.
pub struct Environment(pub Vec<String>);

impl Environment {
    pub fn of(pid: u32) -> Self {
        Self(nul_separated(&read(pid, "environ")).collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find_map(|entry| entry.strip_prefix(name)?.strip_prefix('='))
    }

    pub(crate) fn metadata(&self) -> impl Iterator<Item = KeyValue> {
        KEPT_VARIABLES.split(' ').filter_map(|name| Some(KeyValue::new(name, self.get(name)?)))
    }
}

struct Stat {
    is_zombie: bool,
    parent: u32,
    threads: u32,
    start_time: u64,
    wait_status: Option<i32>,
    usage: Usage,
}

pub(crate) struct Usage {
    pub resident_bytes: u64,
    pub cpu_ns: u64,
    pub page_faults: u64,
    /// By a signal or a debugger.
    pub is_stopped: bool,
}

fn stat(pid: u32) -> Option<Stat> {
    let line = text(&read(pid, "stat"));
    // The second field is the program's name, which may hold anything. Numbers are as in proc(5).
    let fields: Vec<_> = line.rsplit_once(") ")?.1.split(' ').collect();
    let field = |number: usize| fields.get(number - 3).copied();
    let number = |place| field(place)?.parse::<u64>().ok();
    let ns_per_tick = 1_000_000_000 / rustix::param::clock_ticks_per_second();
    let usage = Usage {
        resident_bytes: number(24)? * rustix::param::page_size() as u64,
        cpu_ns: (number(14)? + number(15)?) * ns_per_tick,
        page_faults: number(10)? + number(12)?,
        is_stopped: matches!(field(3)?, "T" | "t"),
    };
    Some(Stat {
        usage,
        is_zombie: matches!(field(3)?, "Z" | "X"),
        parent: field(4)?.parse().ok()?,
        threads: field(20)?.parse().ok()?,
        start_time: field(22)?.parse().ok()?,
        wait_status: field(52).and_then(|status| status.trim().parse().ok()),
    })
}

pub(crate) fn usage(pid: u32) -> Option<Usage> {
    stat(pid).filter(|stat| !stat.is_zombie).map(|stat| stat.usage)
}

/// The thread's context switches, its process's largest resident set in bytes, and its CPUs.
pub(crate) fn thread_status(pid: u32, tid: u32) -> Option<(u64, u64, String)> {
    let status = text(&read(pid, &format!("task/{tid}/status")));
    let word = |name: &str| {
        status.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()
    };
    let number = |name| word(name)?.parse::<u64>().ok();
    let switches = number("voluntary_ctxt_switches:")? + number("nonvoluntary_ctxt_switches:")?;
    let cpus = word("Cpus_allowed_list:").unwrap_or_default().into();
    Some((switches, number("VmHWM:")? << 10, cpus))
}

/// The nanoseconds for which the thread has run, and has waited for a CPU.
pub(crate) fn running_and_queued(pid: u32, tid: u32) -> Option<(u64, u64)> {
    let line = text(&read(pid, &format!("task/{tid}/schedstat")));
    let mut numbers = line.split(' ').map_while(|word| word.parse().ok());
    numbers.next().zip(numbers.next())
}

/// The process's system calls that have read, and those that have written, each with their bytes.
pub(crate) fn reads_and_writes(pid: u32) -> Option<[Tally; 2]> {
    let lines = text(&read(pid, "io"));
    let number = |name| lines.lines().find_map(|it| it.strip_prefix(name))?.trim().parse().ok();
    let tally = |calls, bytes| Some(Tally { count: number(calls)?, amount: number(bytes)? });
    Some([tally("syscr:", "rchar:")?, tally("syscw:", "wchar:")?])
}

/// The process's pid in its own namespace.
pub(crate) fn own_pid(pid: u32) -> u32 {
    let status = text(&read(pid, "status"));
    let pids = status.lines().find_map(|line| line.strip_prefix("NSpid:"));
    pids.and_then(|it| it.split_whitespace().last()?.parse().ok()).unwrap_or(pid)
}

/// The ordinary file that `path` is to the process.
pub(crate) fn open_as(pid: u32, path: &[u8]) -> Option<fs::File> {
    let (start, rest) = match path.strip_prefix(b"/proc/self/") {
        Some(rest) => ("", rest),
        None => (if path.starts_with(b"/") { "root" } else { "cwd/" }, path),
    };
    let path = [format!("/proc/{pid}/{start}").as_bytes(), rest].concat();
    let path = std::path::Path::new(OsStr::from_bytes(&path));
    fs::File::open(path.is_file().then_some(path)?).ok()
}

pub fn is_running(pid: u32) -> bool {
    Identity::of(pid).is_some_and(Identity::is_alive)
}

pub fn parent(pid: u32) -> Option<u32> {
    stat(pid).map(|stat| stat.parent).filter(|parent| *parent != 0)
}

/// Tells a process from a later one with the same pid. It is the same across an exec.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Identity {
    pub pid: u32,
    start_time: u64,
}

impl Identity {
    pub fn of(pid: u32) -> Option<Self> {
        stat(pid).map(|stat| Self { pid, start_time: stat.start_time })
    }

    /// Since the boot.
    pub fn started_ns(self) -> u64 {
        self.start_time * (1_000_000_000 / rustix::param::clock_ticks_per_second())
    }

    /// Known only while it is a zombie.
    pub fn wait_status(self) -> Option<i32> {
        stat(self.pid).filter(|it| it.start_time == self.start_time && it.is_zombie)?.wait_status
    }

    pub fn is_alive(self) -> bool {
        let Some(stat) = stat(self.pid) else {
            // The collector may only be out of descriptors, and this needs none.
            let pid = Pid::from_raw(self.pid as i32);
            return pid.is_some_and(|pid| test_kill_process(pid) != Err(Errno::SRCH));
        };
        // A main thread that has left by `pthread_exit` is a zombie while the others run on.
        stat.start_time == self.start_time && (!stat.is_zombie || stat.threads > 1)
    }
}

const OVERLAY_MAGIC: u32 = 0x794c_7630;

/// Executable memory.
pub(crate) struct Region {
    pub addresses: Range<u64>,
    pub file_offset: u64,
    /// Empty if no file backs it, and `[vdso]` for the kernel's code.
    pub path: Vec<u8>,
    pub inode: u64,
    pid: u32,
}

impl Region {
    /// Where its file was, even if that has been deleted.
    pub fn first_path(&self) -> &[u8] {
        self.path.strip_suffix(b" (deleted)").unwrap_or(&self.path)
    }

    /// The vDSO counts as one.
    pub fn has_file(&self) -> bool {
        let is_anonymous = ["[anon", "[heap", "[stack", "/dev/zero", "/anon_hugepage", "/SYSV"];
        !self.path.is_empty() && !is_anonymous.iter().any(|it| self.path.starts_with(it.as_bytes()))
    }

    /// Whether it is a library that may be deleted while it is loaded.
    pub fn may_vanish(&self) -> bool {
        let is_library = self.path.windows(3).any(|it| it == b".so");
        is_library
            && !self.path.ends_with(b"/librexec.so")
            && rexec_record::live::may_vanish(&self.path)
    }

    /// Whether `file`, which may have been deleted, is the one that is mapped here.
    pub fn is_held_in(&self, file: &fs::File) -> bool {
        let link = fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()));
        let is_overlaid =
            || rustix::fs::fstatfs(file).is_ok_and(|it| it.f_type as u32 == OVERLAY_MAGIC);
        link.is_ok_and(|it| {
            let path = it.as_os_str().as_bytes();
            path.strip_suffix(b" (deleted)").unwrap_or(path) == self.first_path()
        }) && (file.metadata().is_ok_and(|it| it.ino() == self.inode) || is_overlaid())
    }

    /// Its file, wherever that now is. This takes a capability that few users have.
    pub fn open_mapping(&self) -> Option<fs::File> {
        let Range { start, end } = self.addresses;
        open_as(self.pid, format!("/proc/self/map_files/{start:x}-{end:x}").as_bytes())
    }

    fn is_of(&self, file: &fs::File) -> bool {
        // Before Linux 6.8, `maps` has the inode of the file under an overlay. One that has been
        // replaced is still marked as deleted.
        let is_overlaid = || {
            let kind = rustix::fs::fstatfs(file).map(|it| it.f_type as u32);
            kind == Ok(OVERLAY_MAGIC) && self.first_path() == self.path
        };
        file.metadata().is_ok_and(|it| it.ino() == self.inode) || is_overlaid()
    }

    pub fn open(&self) -> Option<fs::File> {
        // The process may be in a container that the collector is not in.
        let roots = [format!("/proc/{}/root", self.pid), String::new()];
        let paths = roots.map(|root| [root.as_bytes(), self.first_path()].concat());
        let paths = paths.iter().filter(|_| self.path.starts_with(b"/"));
        let mut files = paths.flat_map(|path| fs::File::open(OsStr::from_bytes(path)));
        // A file that has been replaced can still be reached by those who ran it.
        files.find(|file| self.is_of(file)).or_else(|| self.executable())
    }

    /// The process's executable, if that is what is mapped here.
    pub fn executable(&self) -> Option<fs::File> {
        let link = format!("/proc/{}/exe", self.pid);
        let file = fs::File::open(&link).ok()?;
        let has_its_path =
            || fs::read_link(link).is_ok_and(|it| it.as_os_str().as_bytes() == self.path);
        (file.metadata().ok()?.ino() == self.inode || has_its_path()).then_some(file)
    }
}

/// Whether the kernel runs the process by an emulator for another CPU, as in a foreign container.
fn is_emulated(pid: u32) -> bool {
    const EM_AARCH64: [u8; 2] = [183, 0];
    let machine = || {
        let (file, mut machine) = (fs::File::open(format!("/proc/{pid}/exe")).ok()?, [0; 2]);
        file.read_exact_at(&mut machine, 18).ok().map(|()| machine)
    };
    cfg!(target_arch = "aarch64") && machine().is_some_and(|machine| machine != EM_AARCH64)
}

/// In address order.
pub(crate) fn code_regions(pid: u32) -> Vec<Region> {
    // An emulator only reads the code that it runs.
    let needed = if is_emulated(pid) { 'r' } else { 'x' };
    let parse = |line: &[u8]| {
        let mut fields = line.splitn(6, |byte| *byte == b' ');
        let mut field = || str::from_utf8(fields.next()?).ok();
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let ((start, end), access, offset) = (field()?.split_once('-')?, field()?, field()?);
        access.contains(needed).then_some(())?;
        let inode = field().and(field())?.parse().ok()?;
        let path = fields.next().unwrap_or_default().trim_ascii_start();
        Some(Region {
            addresses: hex(start)?..hex(end)?,
            file_offset: hex(offset)?,
            path: path.into(),
            inode,
            pid,
        })
    };
    read(pid, "maps").split(|byte| *byte == b'\n').filter_map(parse).collect()
}

/// The `name: value` lines up to the first blank one that `keys` names, under their new keys.
fn metadata_in(path: &str, keys: &[(&str, &str)]) -> Vec<KeyValue> {
    // Reading on through `/proc/cpuinfo` would interrupt every core.
    let lines = fs::File::open(path)
        .into_iter()
        .flat_map(|file| BufReader::with_capacity(1024, file).lines());
    let pick = |line: String| {
        let (name, value) = line.split_once(':')?;
        let (_, key) = keys.iter().find(|(known, _)| *known == name.trim())?;
        Some(KeyValue::new(key, value.trim()))
    };
    lines.map_while(Result::ok).take_while(|line| !line.is_empty()).filter_map(pick).collect()
}

pub(crate) fn process_metadata(pid: u32) -> Vec<KeyValue> {
    let link = |name| {
        text(OsStr::as_bytes(
            fs::read_link(format!("/proc/{pid}/{name}")).unwrap_or_default().as_os_str(),
        ))
    };
    let allowed = [
        ("Cpus_allowed", "CPUs Allowed"),
        ("Cpus_allowed_list", "CPUs Allowed List"),
        ("Mems_allowed", "Memories Allowed"),
        ("Mems_allowed_list", "Memories Allowed List"),
    ];
    let mut metadata = metadata_in(&format!("/proc/{pid}/status"), &allowed);
    metadata.push(KeyValue::new("Command Line", secrets::masked_command(&arguments(pid))));
    metadata.push(KeyValue::new("Executable", link("exe")));
    metadata.push(KeyValue::new("CWD", link("cwd")));
    metadata
}

pub fn machine_metadata() -> Vec<KeyValue> {
    let cpu = [
        ("cpu cores", "CPU Cores"),
        ("cpu MHz", "CPU MHz"),
        ("model name", "CPU Type"),
        ("vendor_id", "CPU Vendor"),
        ("cache size", "Cache Size"),
        // Arm CPUs have only numbers.
        ("CPU implementer", "CPU Vendor"),
        ("CPU part", "CPU Part"),
    ];
    let mut metadata = metadata_in("/proc/cpuinfo", &cpu);
    metadata.extend(metadata_in("/proc/meminfo", &[("MemTotal", "Memory Size")]));
    let limit = crate::memory_limit::of_this_process();
    metadata
        .extend(limit.map(|bytes| KeyValue::new("Memory Limit", format!("{} kB", bytes >> 10))));
    let system = rustix::system::uname();
    let names = [
        ("Hostname", system.nodename()),
        ("Node Name", system.nodename()),
        ("OS Machine", system.machine()),
        ("OS Name", system.sysname()),
        ("OS Release", system.release()),
        ("OS Version", system.version()),
    ];
    metadata.extend(names.map(|(key, value)| KeyValue::new(key, value.to_string_lossy())));
    metadata
}
