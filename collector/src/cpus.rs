//! How busy the host's CPUs are, and what limits the rank's use of them.
//!
//! A file that cannot be read counts as empty.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rexec_record::stored::schema::{Cpus, Quota};
use rustix::thread::{CpuSet, Pid, sched_getaffinity};

/// A rank with more CPUs leaves it to the scheduler to avoid siblings.
const MAX_BOUND_CPUS: usize = 16;
/// Readings grow rarer: the next is due once the run is longer by this factor. The kernel walks a
/// process's page tables to tell where its memory is, so that is rarer still.
const LOAD_GROWTH: f64 = 1.25;
const MEMORY_GROWTH: f64 = 8.0;
const FIRST_MEMORY_READING: Duration = Duration::from_millis(400);
/// The kernel counts in hundredths of a second.
const MIN_WATCHED: Duration = Duration::from_millis(100);

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

/// By CPU number: its busy, stolen and idle time.
fn read_loads() -> Vec<Option<[u64; 3]>> {
    let lines = fs::File::open("/proc/stat").into_iter().flat_map(|it| BufReader::new(it).lines());
    let parse = |line: String| {
        let mut words = line.strip_prefix("cpu")?.split(' ');
        let cpu = usize::from(words.next()?.parse::<u16>().ok()?);
        let times = Vec::<u64>::from_iter(words.map_while(|word| word.parse().ok()));
        let [user, nice, system, idle, on_disk, irq, soft_irq, stolen] = *times.first_chunk()?;
        Some((cpu, [user + nice + system + irq + soft_irq, stolen, idle + on_disk]))
    };
    let mut loads = Vec::new();
    let of_cpus = lines.map_while(Result::ok).take_while(|line| line.starts_with("cpu"));
    for (cpu, load) in of_cpus.filter_map(parse) {
        loads.resize(loads.len().max(cpu + 1), None);
        loads[cpu] = Some(load);
    }
    loads
}

/// The folder of the process's cgroup with the tightest limit, and that limit in CPUs.
fn find_quota(pid: u32) -> Option<(PathBuf, f64)> {
    let limit = |folder: &Path| {
        let files = ["cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"];
        let text = files.map(|name| read(folder.join(name))).join(" ");
        let mut numbers = text.split_whitespace().map_while(|word| word.parse::<u64>().ok());
        Some((folder.to_owned(), numbers.next()? as f64 / numbers.next()?.max(1) as f64))
    };
    let tightest = |line: &str| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let root = match controllers {
            "" => Path::new("/sys/fs/cgroup"),
            _ if controllers.split(',').any(|it| it == "cpu") => Path::new("/sys/fs/cgroup/cpu"),
            _ => return None,
        };
        // A container may have its own cgroup mounted as the root.
        let folders = Path::new(path.trim_start_matches('/')).ancestors().map(|it| root.join(it));
        folders.filter_map(|it| limit(&it)).min_by(|a, b| a.1.total_cmp(&b.1))
    };
    read(format!("/proc/{pid}/cgroup")).lines().find_map(tightest)
}

fn throttled_ns(folder: &Path) -> u64 {
    let parse = |line: &str| match line.split_once(' ')? {
        ("throttled_usec", number) => Some(number.parse::<u64>().ok()?.saturating_mul(1000)),
        ("throttled_time", number) => number.parse().ok(),
        _ => None,
    };
    read(folder.join("cpu.stat")).lines().find_map(parse).unwrap_or(0)
}

fn siblings_of(cpus: &[u16]) -> Vec<String> {
    let list =
        |cpu| read(format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"));
    let lists = cpus.iter().filter(|_| cpus.len() <= MAX_BOUND_CPUS).map(list);
    let shared = lists.filter(|list| Cpus::parse_list(list).nth(1).is_some());
    let mut cores = Vec::from_iter(shared.map(|list| list.trim().to_owned()));
    cores.sort();
    cores.dedup();
    cores
}

/// The process's bytes on the nodes of these CPUs, and on others. `None` if there are no others.
fn near_and_far_bytes(pid: u32, cpus: &[u16]) -> Option<[u64; 2]> {
    let nodes = Vec::from_iter(Cpus::parse_list(&read("/sys/devices/system/node/has_memory")));
    let is_near = |node: &u16| {
        let list = read(format!("/sys/devices/system/node/node{node}/cpulist"));
        Cpus::parse_list(&list).any(|cpu| cpus.contains(&cpu))
    };
    (nodes.len() > 1).then_some(())?;
    let near = Vec::from_iter(nodes.iter().copied().filter(is_near));
    (near.len() < nodes.len()).then_some(())?;
    let mut bytes = [0; 2];
    let maps = fs::read(format!("/proc/{pid}/numa_maps")).ok()?;
    // A file's pages are where its first reader was, and are mostly code.
    for line in String::from_utf8_lossy(&maps).lines().filter(|line| !line.contains(" file=")) {
        let fields = || line.split(' ').filter_map(|field| field.split_once('='));
        let page_size = fields().find(|(name, _)| *name == "kernelpagesize_kB");
        let page_bytes = page_size.and_then(|(_, size)| size.parse().ok()).unwrap_or(4u64) << 10;
        let on_node = |(name, pages): (&str, &str)| {
            Some((name.strip_prefix('N')?.parse::<u16>().ok()?, pages.parse::<u64>().ok()?))
        };
        for (node, pages) in fields().filter_map(on_node) {
            bytes[usize::from(!near.contains(&node))] += pages * page_bytes;
        }
    }
    Some(bytes)
}

/// Follows them from its start.
pub struct CpuWatch {
    pid: u32,
    start: Instant,
    first_loads: Vec<Option<[u64; 3]>>,
    /// The cgroup, its limit, and its throttled time at the start.
    quota: Option<(PathBuf, f64, u64)>,
    /// The process's CPUs, as of the last reading.
    allowed: Vec<u16>,
    /// When, since the start, the next readings are due.
    loads_due: Duration,
    memory_due: Duration,
    latest: Option<Box<Cpus>>,
}

impl CpuWatch {
    pub fn start(pid: u32) -> Self {
        let with_time = |(folder, cpus): (PathBuf, f64)| {
            let ns = throttled_ns(&folder);
            (folder, cpus, ns)
        };
        Self {
            pid,
            start: Instant::now(),
            first_loads: read_loads(),
            quota: find_quota(pid).map(with_time),
            allowed: Vec::new(),
            loads_due: MIN_WATCHED,
            memory_due: FIRST_MEMORY_READING,
            latest: None,
        }
    }

    /// The state, which is read anew if that is due or if this `is_last`.
    pub fn snapshot(&mut self, is_last: bool) -> Option<Box<Cpus>> {
        let watched = self.start.elapsed();
        if watched >= if is_last { MIN_WATCHED } else { self.loads_due } {
            self.loads_due = watched.mul_f64(LOAD_GROWTH);
            self.read(watched, is_last);
        }
        self.latest.clone()
    }

    fn read(&mut self, watched: Duration, is_last: bool) {
        let cpus = self.latest.get_or_insert_default();
        cpus.watched_ns = watched.as_nanos() as u64;
        let percentages = |(now, first): (Option<[u64; 3]>, &Option<[u64; 3]>)| {
            let Some((now, first)) = now.zip(*first) else { return (Cpus::OFFLINE, 0) };
            let [busy, stolen, idle] = [0, 1, 2].map(|it| now[it].saturating_sub(first[it]) as f64);
            let percent =
                |time: f64| (100.0 * time / (busy + stolen + idle).max(1.0)).round() as u8;
            (percent(busy), percent(stolen))
        };
        (cpus.busy, cpus.stolen) =
            read_loads().into_iter().zip(&self.first_loads).map(percentages).unzip();
        cpus.quota = self.quota.as_ref().map(|(folder, limit, first)| Quota {
            cpus: *limit,
            throttled_ns: throttled_ns(folder).saturating_sub(*first),
        });
        let Ok(set) = sched_getaffinity(Pid::from_raw(self.pid as i32)) else { return };
        let allowed =
            Vec::from_iter((0..CpuSet::MAX_CPU as u16).filter(|it| set.is_set((*it).into())));
        if allowed != self.allowed {
            cpus.siblings = siblings_of(&allowed);
            self.allowed = allowed;
        }
        // By its exit, a process may have given most of its memory back.
        if watched >= self.memory_due && (!is_last || cpus.near_bytes + cpus.far_bytes == 0) {
            self.memory_due = watched.mul_f64(MEMORY_GROWTH);
            [cpus.near_bytes, cpus.far_bytes] =
                near_and_far_bytes(self.pid, &self.allowed).unwrap_or_default();
        }
    }
}
