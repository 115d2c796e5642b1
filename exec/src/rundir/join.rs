//! How the ranks of a job find the same run.
//!
//! Launchers use their ids again, so each id has *generations*. A rank joins the first open one
//! after the last that it has been in.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rexec_record::stored::INDEX_FILE;
use xxhash_rust::xxh3::xxh3_64;

use super::folder::is_missing;
use super::{Folders, Host, JOB, RUNNING, Run, Seat, numbered};

pub const JOBS: &str = ".jobs";
pub const VALUE: &str = "value";
/// A rank this much later than the first, by one clock, belongs to another job if the first has ended.
const MAX_START_DELAY: Duration = Duration::from_secs(3600);
/// Or in any case. On Lustre, hosts stamp files with their own clocks, which may be hours apart.
pub const MAX_JOB_AGE: Duration = Duration::from_secs(2 * 24 * 3600);
/// In a script that runs many programs on each rank, one rank may be so many behind another.
const MAX_LAG: usize = 64;
/// A job whose id has come again so much later has ended, though a rank of it never started.
const MIN_RELAUNCH_TIME: Duration = Duration::from_secs(5);
/// `rexec clean` can remove a folder from under a rank that is about to join it.
const MAX_TRIES: usize = 4;

/// Calls `try_join` with each generation's folder and value, until it gives a result. A new
/// generation gets the `proposal` of its first rank.
fn find_generation<H: Host, R>(
    host: &H,
    jobs: &Path,
    id: &str,
    proposal: &str,
    is_past: impl Fn(&Path) -> bool,
    mut try_join: impl FnMut(&Path, String) -> io::Result<Option<R>>,
) -> io::Result<R> {
    let folder = jobs.join(format!("{:016x}", xxh3_64(id.as_bytes())));
    host.make_folder(jobs).and_then(|_| host.make_folder(&folder))?;
    let known = generations(host, &folder);
    let recent = known.iter().rev().take(MAX_LAG);
    let open = recent.take_while(|it| !is_past(&folder.join(it.to_string()))).count();
    let known_open = known[known.len() - open..].iter().copied();
    for generation in known_open.chain(known.last().map_or(0, |last| last + 1)..) {
        let place = folder.join(generation.to_string());
        if let Some(value) = host.claim(&place, VALUE, proposal.as_bytes())?
            && let Some(result) = try_join(&place, String::from_utf8_lossy(&value).into())?
        {
            return Ok(result);
        }
    }
    unreachable!("the generations never run out")
}

/// In order.
pub fn generations(host: &impl Host, folder: &Path) -> Vec<u64> {
    let names = host.names(folder, usize::MAX);
    let mut all = Vec::from_iter(names.iter().filter_map(|name| name.to_str()?.parse().ok()));
    all.sort_unstable();
    all
}

/// Whether `test` holds at the time that the file system now stamps for this host.
fn holds_now(host: &impl Host, generation: &Path, test: impl Fn(SystemTime) -> bool) -> bool {
    let id = generation.parent().unwrap_or(generation);
    // Touching costs less than a file for each rank would, but the stamp may be another host's.
    host.touch(id).and_then(|()| host.read(id)).is_ok_and(|it| test(it.modified))
        && host.file_time(id).is_ok_and(test)
}

/// What a generation says of its run.
pub struct Generation<'a> {
    /// Of its first rank.
    contact: &'a str,
    /// A number that no other has, which goes into the run's [`JOB`] file.
    job: &'a str,
    name: &'a str,
}

impl<'a> Generation<'a> {
    pub fn decode(value: &'a str) -> Self {
        let mut lines = value.splitn(3, '\n');
        let [contact, job, name] = std::array::from_fn(|_| lines.next().unwrap_or_default());
        Self { contact, job, name }
    }

    pub fn is_over(&self, host: &impl Host, data: &Path) -> bool {
        Run { folder: data.join(self.name), host: host.clone() }.is_complete()
    }

    pub fn is_among(&self, names: &[OsString]) -> bool {
        names.iter().any(|name| name == self.name)
    }

    fn has_rank(&self, host: &impl Host, data: &Path, rank: u32) -> bool {
        let run = Run { folder: data.join(self.name), host: host.clone() };
        host.has(&run.rank_folder(rank)) && run.job().as_deref() == Some(self.job.as_bytes())
    }

    /// Whether the same program has been launched again since the one at `place` ended.
    fn is_superseded(&self, host: &impl Host, data: &Path, place: &Path) -> bool {
        let number = place.file_name().and_then(|it| it.to_str()?.parse::<u64>().ok());
        let next = place.with_file_name((number.unwrap_or(0) + 1).to_string());
        let Ok(next) = host.read(&next.join(VALUE)) else { return false };
        let [own, theirs] =
            [self.name, Generation::decode(&String::from_utf8_lossy(&next.bytes)).name].map(
                |name| {
                    name.trim_start_matches(|it: char| it.is_ascii_digit() || it == '-').to_owned()
                },
            );
        own == theirs
            && host.is_older(&place.join(VALUE), MIN_RELAUNCH_TIME, next.modified)
            && self.is_over(host, data)
    }

    /// Whether no more ranks can come to the one at `place`.
    pub fn is_closed(&self, host: &impl Host, data: &Path, place: &Path, now: SystemTime) -> bool {
        let is_older = |age| host.is_older(&place.join(VALUE), age, now);
        let has_one_clock = || host.probe(self.contact).is_some();
        is_older(MAX_START_DELAY)
            && (is_older(MAX_JOB_AGE) || (has_one_clock() && self.is_over(host, data)))
    }
}

/// The `text` of whichever of a job's ranks comes first.
pub fn agree(host: &impl Host, jobs: &Path, id: &str, rank: u32, text: &str) -> io::Result<String> {
    let is_past = |place: &Path| host.has(&place.join(rank.to_string()));
    find_generation(host, jobs, id, text, is_past, |place, value| {
        let is_old = |now| host.is_older(&place.join(VALUE), MAX_JOB_AGE, now);
        let is_new = !holds_now(host, place, is_old);
        Ok((is_new && host.make_folder(&place.join(rank.to_string()))?).then_some(value))
    })
}

/// The first folder named after `name` that is free, or is already this `job`'s.
fn folder_of(host: &impl Host, data: &Path, name: &str, job: &str) -> io::Result<PathBuf> {
    for folder in numbered(name).map(|name| data.join(name)) {
        if host.claim(&folder, JOB, job.as_bytes())?.as_deref() == Some(job.as_bytes()) {
            return Ok(folder);
        }
    }
    unreachable!("the names never run out")
}

impl<H: Host> Seat<H> {
    /// Joins the run of the job with this `id`, or starts it under `name`. Also tells whether this
    /// rank was the first. The collector's socket must be listening at `address`.
    pub fn join(
        host: &H,
        data: &Path,
        id: Option<&str>,
        name: &str,
        rank: u32,
        address: &str,
    ) -> io::Result<(Self, bool)> {
        let enter = |name: &str, job: &str| {
            let run = Run { folder: folder_of(host, data, name, job)?, host: host.clone() };
            Self::enter(run, rank, address)
        };
        let is_past = |place: &Path| {
            let value = host.text(&place.join(VALUE)).unwrap_or_default();
            let value = String::from_utf8_lossy(&value);
            let it = Generation::decode(&value);
            it.has_rank(host, data, rank) || it.is_superseded(host, data, place)
        };
        let in_generation = |place: &Path, value: String| {
            let it = Generation::decode(&value);
            match holds_now(host, place, |now| it.is_closed(host, data, place, now)) {
                true => Ok(None),
                false => enter(it.name, it.job),
            }
        };
        let proposal = format!("{}\n{:016x}\n{name}", host.contact(address), host.random());
        let join = || match id {
            Some(id) => {
                find_generation(host, &data.join(JOBS), id, &proposal, is_past, in_generation)
            }
            None => enter(name, address)?.ok_or(ErrorKind::AlreadyExists.into()),
        };
        (1..MAX_TRIES)
            .map(|_| join())
            .find(|it| !it.as_ref().is_err_and(is_missing))
            .unwrap_or_else(join)
    }

    /// `None` if the rank has been here before.
    pub fn enter(run: Run<H>, rank: u32, address: &str) -> io::Result<Option<(Self, bool)>> {
        let host = &run.host;
        if !host.make_folder(&run.rank_folder(rank))? {
            return Ok(None);
        }
        let seat = Self::new(run.clone(), Some(rank), address);
        let is_first = host.make_folder(&run.folder.join(RUNNING));
        let is_first = is_first.and_then(|it| seat.put_mark().map(|()| it));
        let _ = host.remove_file(&run.folder.join(INDEX_FILE));
        let is_first = is_first.inspect_err(|_| seat.abandon())?;
        Ok(Some((seat, is_first)))
    }
}
