//! Which threads may run on which CPUs, and why they have to queue for them.

pub mod advice;

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::Cause;
use super::amounts::share;
use super::wall_time::Accounts;
use crate::humanize::{counted, name_ranks};
use crate::locations::{LocationId, Locations};
use crate::recording::Cpus;
use crate::spans::length;

/// A thread that wants a CPU for less of its life crowds nobody.
const MIN_BUSY: f64 = 0.2;
/// Nor does one that wants it for less of the run.
const MIN_OF_RUN: f64 = 0.02;
/// A CPU that is busy for a lower percentage is idle.
const MAX_IDLE_PERCENT: u8 = 15;
/// A rival explains the queueing if it has taken at least this share of that time.
const MIN_EXPLAINED: f64 = 0.25;

/// One host's part of the map of ranks and threads on CPUs.
#[derive(Serialize)]
pub struct HostPlacement {
    /// Its name.
    pub host: String,
    /// How many CPUs it has, or 0 if that is not known.
    pub cpu_count: u32,
    /// Those that nothing has used, such as `4-7`.
    pub idle_cpus: String,
    /// The sets of CPUs that its busy threads may run on.
    pub sets: Vec<CpuSet>,
}

/// The busy threads that may run on the same CPUs.
#[derive(Serialize)]
pub struct CpuSet {
    /// Such as `0,4-7`.
    pub cpus: String,
    /// Whose threads they are.
    pub ranks: Vec<u32>,
    /// How many there are.
    pub threads: u32,
    /// For how long they have waited for a CPU, in all.
    pub queued_seconds: f64,
    /// The CPU time that other processes have had there, if that is known.
    pub foreign_seconds: Option<f64>,
}

impl HostPlacement {
    /// Such as `rank 0 on CPU 0, rank 1 (2 threads) on CPU 1; CPUs 2-3 idle`.
    pub fn summary(&self, max_sets: usize) -> String {
        let name = |set: &CpuSet| {
            let ranks = name_ranks(set.ranks.iter().copied()).unwrap_or_default();
            let is_threaded = set.threads as usize > set.ranks.len();
            let threads =
                is_threaded.then(|| format!(" ({})", counted(set.threads.into(), "thread")));
            format!("{ranks}{} on {}", threads.unwrap_or_default(), name_cpus(&set.cpus))
        };
        let mut text = Vec::from_iter(self.sets.iter().take(max_sets).map(name)).join(", ");
        if self.sets.len() > max_sets {
            text += &format!(", and {} more", self.sets.len() - max_sets);
        }
        if !self.idle_cpus.is_empty() {
            text += &format!("; {} idle", name_cpus(&self.idle_cpus));
        }
        text
    }
}

/// Such as `CPUs 0-3`.
pub fn name_cpus(list: &str) -> String {
    format!("CPU{} {list}", if list.contains([',', '-']) { "s" } else { "" })
}

/// The inverse of [`Cpus::parse_list`], for numbers in order.
pub fn cpu_list(cpus: &[u16]) -> String {
    let name = |run: &[u16]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    Vec::from_iter(cpus.chunk_by(|a, b| a.checked_add(1) == Some(*b)).map(name)).join(",")
}

/// The threads of one host that may run on the same CPUs.
#[derive(Default)]
pub struct Group {
    pub list: String,
    /// In order.
    pub cpus: Vec<u16>,
    pub busy: Vec<LocationId>,
    /// The busy threads that can run nowhere else: these, and those of smaller sets within.
    pub rivals: Vec<LocationId>,
    /// The CPU time of all its threads, busy or not, and of their collectors.
    running: f64,
    /// The CPU time that other processes have had on its CPUs.
    pub foreign: Option<f64>,
    /// The share of its queueing that is for the job's own threads.
    pub crowded_share: f64,
    pub is_throttled: bool,
}

pub struct Host<'a> {
    pub name: &'a str,
    /// As the rank that has watched them longest saw them.
    pub cpus: Option<&'a Cpus>,
    pub groups: Vec<Group>,
}

impl Host<'_> {
    pub fn idle_cpus(&self) -> Vec<u16> {
        let loads = self.cpus.into_iter().flat_map(|it| (0..=u16::MAX).zip(&it.busy));
        loads.filter(|(_, percent)| **percent <= MAX_IDLE_PERCENT).map(|(cpu, _)| cpu).collect()
    }

    fn explain(&mut self, index: usize, locations: &Locations, accounts: &Accounts) {
        let (own, mut rivals, mut running) = (&self.groups[index], Vec::new(), 0.0);
        let mut has_visitors = false;
        for other in &self.groups {
            let common = other.cpus.iter().filter(|it| own.cpus.binary_search(it).is_ok()).count();
            running += other.running * share(common as f64, other.cpus.len() as f64);
            if common == other.cpus.len() {
                rivals.extend(&other.busy);
            } else {
                has_visitors |= common > 0 && !other.busy.is_empty();
            }
        }
        let lives =
            rivals.iter().map(|id: &LocationId| locations[locations[*id].main].life.clone());
        let span = lives.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
        let (span, count) = (length(&span.unwrap_or_default()), own.cpus.len() as f64);
        let foreign = self.cpus.map(|cpus| {
            let loads = own.cpus.iter().filter_map(|cpu| cpus.busy.get(usize::from(*cpu)));
            let percent: f64 =
                loads.filter(|it| **it != Cpus::OFFLINE).map(|it| f64::from(*it)).sum();
            (percent / 100.0 * span - running).max(0.0)
        });
        let queued: f64 = rivals.iter().map(|id| accounts[*id].queued).sum();
        let wanted = queued + rivals.iter().map(|id| accounts[*id].running).sum::<f64>();
        let is_full = rivals.len() > own.cpus.len();
        let crowded = match foreign {
            // A second of a rival's delays every thread on its CPU.
            Some(foreign) if is_full => {
                (queued - foreign * (wanted / (count * span)).max(1.0)).max(wanted - count * span)
            }
            None if is_full => queued,
            // The scheduler has put two on one CPU.
            Some(foreign)
                if foreign < MIN_EXPLAINED * queued && (rivals.len() > 1 || has_visitors) =>
            {
                queued
            }
            _ => 0.0,
        };
        let quotas = own.busy.iter().filter_map(|id| locations[*id].recording.cpus()?.quota);
        let throttled = quotas.map(|it| it.throttled_ns).max().unwrap_or(0) as f64 / 1e9;
        let own = &mut self.groups[index];
        own.is_throttled = throttled > MIN_EXPLAINED * queued.max(MIN_BUSY * span);
        (own.rivals, own.foreign, own.crowded_share) = (rivals, foreign, share(crowded, queued));
    }
}

pub struct Placement<'a> {
    pub hosts: Vec<Host<'a>>,
    /// Why each busy thread queues, for the most part.
    causes: FxHashMap<LocationId, Cause>,
}

impl<'a> Placement<'a> {
    pub fn of(locations: &'a Locations<'a>, accounts: &Accounts) -> Self {
        let mut hosts = BTreeMap::<&str, (Option<&Cpus>, BTreeMap<&str, Group>)>::new();
        let least = MIN_OF_RUN * locations.job.seconds();
        for (recording, ids) in locations.job.recordings.iter().zip(&locations.by_recording) {
            let (cpus, groups) = hosts.entry(&recording.launch.host).or_default();
            *cpus = cpus.iter().copied().chain(recording.cpus()).max_by_key(|it| it.watched_ns);
            let mut collector = recording.overhead().map(|it| it.collector_ns as f64 / 1e9);
            for id in ids.clone() {
                let (location, account) = (&locations[id], &accounts[id]);
                // A thread that has ended before its first reading was where its process is.
                let readings =
                    [location, &locations[location.main]].map(|it| &it.thread.scheduling);
                let Some(reading) = readings.into_iter().flatten().next() else { continue };
                let group = groups.entry(&reading.cpus).or_default();
                group.running += account.running + collector.take().unwrap_or(0.0);
                if account.running + account.queued >= least.max(MIN_BUSY * location.recorded()) {
                    group.busy.push(id);
                }
            }
        }
        let mut placement = Self { hosts: Vec::new(), causes: FxHashMap::default() };
        for (name, (cpus, groups)) in hosts {
            let with_cpus = |(list, group): (&str, Group)| {
                let cpus = std::collections::BTreeSet::from_iter(Cpus::parse_list(list));
                Group { list: list.into(), cpus: cpus.into_iter().collect(), ..group }
            };
            let groups = groups.into_iter().map(with_cpus).filter(|it| !it.cpus.is_empty());
            let mut host = Host { name, cpus, groups: groups.collect() };
            host.groups.sort_by(|a, b| a.cpus.cmp(&b.cpus));
            (0..host.groups.len()).for_each(|index| host.explain(index, locations, accounts));
            host.groups.retain(|it| !it.busy.is_empty());
            for group in &host.groups {
                let cause = match group.crowded_share {
                    _ if group.is_throttled => Cause::CpuQuota,
                    0.5.. => Cause::CrowdedCores,
                    _ => Cause::ForeignLoad,
                };
                placement.causes.extend(group.busy.iter().map(|id| (*id, cause)));
            }
            placement.hosts.push(host);
        }
        placement
    }

    /// Why a thread has to wait for a core.
    pub fn cause(&self, id: LocationId) -> Cause {
        self.causes.get(&id).copied().unwrap_or(Cause::Noise)
    }

    pub fn groups(&self) -> impl Iterator<Item = (&Host<'a>, &Group)> {
        self.hosts.iter().flat_map(|host| host.groups.iter().map(move |group| (host, group)))
    }

    pub fn map(&self, locations: &Locations, accounts: &Accounts) -> Vec<HostPlacement> {
        let set = |group: &Group| CpuSet {
            cpus: group.list.clone(),
            ranks: ranks_of(locations, &group.busy),
            threads: group.busy.len() as u32,
            queued_seconds: group.busy.iter().map(|id| accounts[*id].queued).sum(),
            foreign_seconds: group.foreign,
        };
        let row = |host: &Host| HostPlacement {
            host: host.name.into(),
            cpu_count: host
                .cpus
                .iter()
                .flat_map(|it| &it.busy)
                .filter(|it| **it != Cpus::OFFLINE)
                .count() as u32,
            idle_cpus: cpu_list(&host.idle_cpus()),
            sets: host.groups.iter().map(set).collect(),
        };
        self.hosts.iter().filter(|host| !host.groups.is_empty()).map(row).collect()
    }
}

/// In order, and each once.
pub fn ranks_of(locations: &Locations, ids: &[LocationId]) -> Vec<u32> {
    let ranks = ids.iter().map(|id| locations[*id].rank());
    std::collections::BTreeSet::from_iter(ranks).into_iter().collect()
}
