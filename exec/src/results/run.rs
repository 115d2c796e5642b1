//! How the ranks of a job find one folder and choose who merges it, with no message between them.
//!
//! ```text
//! rexec.data/
//!   .job-ID.G        the run's name, for the G-th use of the launcher's id
//!   latest           a link to the run that began last
//!   NAME/
//!     .job           ID.G: whose folder this is
//!     .running/N     rank N's collector is at work; touched as a heartbeat
//!     .witness       the last rank that was seen to be at work
//!     .unmerged      a rank has finished since the last merge began
//!     .merged        the outputs have been written since the last rank came
//!     .crash-teller  the rank that has told of its crash before the merge
//!     rank.N/        the recording
//! ```
//!
//! A rank does a fixed number of file operations here, however many ranks there are.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
pub use rexec_analysis::find::{DATA_FOLDER, LATEST};
use rexec_analysis::{Job, find};
use rexec_collector::procfs;
use rexec_record::live::handshake::{self, may_be_listening};
use rexec_record::stored::block::{Header, Kind, Packer};
use rexec_record::stored::schema::WrapUp;
use rexec_record::stored::{INDEX_FILE, RANK_PREFIX, WRAP_UP_FILE};
use xxhash_rust::xxh3::xxh3_64;

use crate::lines::summary::shown;
use crate::results::files;

const CRASH_TELLER: &str = ".crash-teller";
pub const HEARTBEAT: Duration = Duration::from_secs(5);
/// A collector on another machine is dead after this long without a heartbeat.
pub const STALE: Duration = Duration::from_secs(60);
/// Launchers use ids again. A rank this much later than the first belongs to another job.
const LATEST_START: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub struct Run {
    pub folder: PathBuf,
}

pub enum State {
    Running,
    /// Its programs have ended, and only their collectors are still at work.
    Ending,
    Over,
}

/// A rank's place in a run.
#[derive(Clone)]
pub struct Seat {
    pub run: Run,
    pub rank: u32,
    /// The collector's socket: see [`address`].
    pub address: String,
}

/// The name of the socket of `pid`'s collector.
pub fn address(pid: u32, salt: u64) -> String {
    format!("rexec-{pid}-{salt:016x}")
}

/// Forgets which runs the launchers' ids stood for. No rank of any run in `data` may be at work.
pub fn forget_jobs(data: &Path) {
    for entry in data.read_dir().into_iter().flatten().flatten() {
        let is_over = || {
            files::age(&entry.path()).is_some_and(|age| age > LATEST_START)
                || fs::read_to_string(entry.path()).is_ok_and(|name| !data.join(name).exists())
        };
        if entry.file_name().as_encoded_bytes().starts_with(b".job-") && is_over() {
            let _ = fs::remove_file(entry.path());
        }
    }
}

/// The `text` of whichever of a job's ranks comes first.
pub fn agree(folder: &Path, job_id: &str, text: &str) -> io::Result<String> {
    let names = format!("{:016x}", xxh3_64(job_id.as_bytes()));
    let is_current = |file: &PathBuf| files::age(file).is_none_or(|age| age <= LATEST_START);
    let file = files::numbered(&names).map(|name| folder.join(name)).find(is_current);
    files::first_word(&file.unwrap_or_default(), text)
}

/// Those who share it can reach each other's sockets.
fn neighbourhood() -> String {
    format!(
        "{}{}",
        procfs::boot_id(),
        fs::read_link("/proc/self/ns/net").unwrap_or_default().display()
    )
}

impl Run {
    /// The first folder named after `name` that is free, or is already this job's.
    fn of_job(data: &Path, name: &str, job: &str) -> io::Result<Self> {
        for folder in files::numbered(name).map(|name| data.join(name)) {
            match fs::create_dir(&folder) {
                Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
                _ if !folder.is_dir() => continue,
                _ => {}
            }
            // A recording that was copied without its hidden files is taken all the same.
            let mark = folder.join(".job");
            let is_copy = folder.join(format!("{RANK_PREFIX}0")).exists() && !mark.exists();
            let owner =
                || files::first_word(&mark, job).inspect_err(|_| _ = fs::remove_dir(&folder));
            if !is_copy && owner()? == job {
                return Ok(Self { folder });
            }
        }
        unreachable!("the names never run out")
    }

    /// Takes a run's folder or name, a `rexec.data`, or the folder that holds one.
    pub fn find(given: Option<&Path>, base: &Path) -> anyhow::Result<Self> {
        let usual = base.join(DATA_FOLDER).join(LATEST);
        let folder = find::recording(given, base);
        Ok(Self {
            folder: folder.with_context(|| {
                format!("there is no recording at {}", shown(given.unwrap_or(&usual)))
            })?,
        })
    }

    pub fn is_a_recording(&self) -> bool {
        find::is_a_recording(&self.folder)
    }

    pub fn ranks(&self) -> impl Iterator<Item = u32> + use<> {
        find::ranks_in(&self.folder).into_iter().flatten()
    }

    /// For a whole job that has ended. Nothing is lost without it.
    pub fn store_index(&self, job: &Job) {
        if let Ok(Some(bytes)) = job.index_to_store(&self.folder) {
            let _ = files::publish(&self.folder.join(INDEX_FILE), |file| file.write_all(&bytes));
        }
    }

    pub fn store_wrap_up(&self, time: Duration) {
        let (header, wrap_up) =
            (Header::untimed(Kind::WrapUp, 0), WrapUp { ns: time.as_nanos() as u64 });
        if let Ok(bytes) = Packer::new().and_then(|mut it| it.pack_message(header, &wrap_up)) {
            let _ = files::publish(&self.folder.join(WRAP_UP_FILE), |file| file.write_all(&bytes));
        }
    }

    pub fn rank_folder(&self, rank: u32) -> PathBuf {
        self.folder.join(format!("{RANK_PREFIX}{rank}"))
    }

    fn merged_flag(&self) -> PathBuf {
        self.folder.join(".merged")
    }

    pub fn note_merged(&self) {
        let _ = fs::File::create(self.merged_flag());
    }

    /// Tells it from an earlier run of the same name.
    pub fn job(&self) -> Option<String> {
        fs::read_to_string(self.folder.join(".job")).ok()
    }

    /// A copy without its hidden files is taken to be complete.
    pub fn awaits_a_merge(&self) -> bool {
        self.folder.join(".job").exists() && !self.merged_flag().exists()
    }

    /// True for the first rank that asks.
    pub fn claim_crash_telling(&self, rank: u32) -> bool {
        files::publish_new(&self.folder.join(CRASH_TELLER), |file| write!(file, "{rank}")).is_ok()
    }

    pub fn crash_teller(&self) -> Option<u32> {
        fs::read_to_string(self.folder.join(CRASH_TELLER)).ok()?.parse().ok()
    }

    fn running(&self) -> PathBuf {
        self.folder.join(".running")
    }

    /// Whether any collector is at work. The marks of dead ones are cleared on the way.
    pub fn is_live(&self) -> bool {
        let is_alive = |mark: &Path| {
            let text = fs::read_to_string(mark).unwrap_or_default();
            match text.split_once(' ') {
                Some((address, place)) if place == neighbourhood() => {
                    may_be_listening(address.as_bytes())
                }
                _ => files::age(mark).is_some_and(|age| age < STALE),
            }
        };
        // Of ranks that end one by one, only those that find the witness gone list the folder.
        let witness = self.folder.join(".witness");
        if fs::read_link(&witness).is_ok_and(|rank| is_alive(&self.running().join(rank))) {
            return true;
        }
        let _ = fs::remove_file(&witness);
        for mark in
            self.running().read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
        {
            if is_alive(&mark) {
                let _ = std::os::unix::fs::symlink(mark.file_name().unwrap_or_default(), witness);
                return true;
            }
            let _ = fs::remove_file(mark);
        }
        // A listing may be out of date, but the server removes only a folder that is empty.
        fs::remove_dir(self.running())
            .is_err_and(|error| error.kind() == ErrorKind::DirectoryNotEmpty)
    }

    /// As it seems to `rank` of a later run: one that it has left itself is taken to be ending.
    pub fn state(&self, rank: Option<u32>) -> State {
        // A rank that leaves raises this flag before it gives up its mark, and then takes a new mark.
        let is_leaving = files::age(&self.folder.join(".unmerged"))
            .is_some_and(|age| age < Duration::from_secs(1));
        if !self.is_live() {
            return if is_leaving { State::Ending } else { State::Over };
        }
        let may_be_running = |mark: PathBuf| {
            let text = fs::read_to_string(mark).unwrap_or_default();
            let pid = text.split('-').nth(1).and_then(|pid| pid.parse().ok());
            pid.is_some_and(|pid| !text.ends_with(&neighbourhood()) || procfs::is_running(pid))
        };
        let has_left = |rank: u32| {
            self.rank_folder(rank).exists()
                && !may_be_running(self.running().join(rank.to_string()))
        };
        let marks = self.running().read_dir().into_iter().flatten().flatten();
        if !rank.is_some_and(has_left) && marks.map(|mark| mark.path()).any(may_be_running) {
            State::Running
        } else {
            State::Ending
        }
    }

    pub fn mark_latest(&self) -> io::Result<()> {
        let (data, name) = (
            self.folder.parent().unwrap_or(Path::new("")),
            self.folder.file_name().unwrap_or_default(),
        );
        let link = tempfile::Builder::new()
            .prefix(files::DRAFT_PREFIX)
            .make_in(data, |path| std::os::unix::fs::symlink(name, path))?;
        Ok(link.persist(data.join(LATEST))?)
    }
}

impl Seat {
    /// Joins the job's run, or starts it under `name`. The collector's socket must be listening.
    pub fn take(
        data: &Path,
        job_id: Option<&str>,
        name: &str,
        rank: u32,
        address: &str,
    ) -> io::Result<Self> {
        let id = xxh3_64(job_id.unwrap_or(address).as_bytes());
        for generation in 0u64.. {
            let job = format!("{id:016x}.{generation}");
            let pointer = data.join(format!(".job-{job}"));
            if files::age(&pointer).is_some_and(|age| age > LATEST_START) {
                continue;
            }
            let name =
                if job_id.is_some() { files::first_word(&pointer, name)? } else { name.into() };
            let seat = Self { run: Run::of_job(data, &name, &job)?, rank, address: address.into() };
            match fs::create_dir(seat.folder()) {
                Ok(()) => {
                    let _ = fs::remove_file(seat.run.merged_flag());
                    let _ = fs::remove_file(seat.run.folder.join(INDEX_FILE));
                    seat.start_work().inspect_err(|_| seat.abandon())?;
                    return Ok(seat);
                }
                // This rank has been here before, so the id now stands for a new run.
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                Err(error) => return Err(error),
            }
        }
        unreachable!("the generations never run out")
    }

    /// For one who is no rank: keeps the run live, and so its output folders its own, during `work`.
    pub fn borrow<R>(run: &Run, work: impl FnOnce(&Self) -> R) -> io::Result<R> {
        let address = address(std::process::id(), fastrand::u64(..));
        let _listener = handshake::listen(address.as_bytes())?;
        let seat = Self { run: run.clone(), rank: u32::MAX, address };
        let result = seat.start_work().map(|()| work(&seat));
        let _ = fs::remove_file(seat.mark());
        let _ = fs::remove_dir(run.running());
        result
    }

    pub fn folder(&self) -> PathBuf {
        self.run.rank_folder(self.rank)
    }

    fn mark(&self) -> PathBuf {
        self.run.running().join(self.rank.to_string())
    }

    fn start_work(&self) -> io::Result<()> {
        loop {
            match fs::create_dir(self.run.running()) {
                Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
                _ => {}
            }
            match fs::write(self.mark(), format!("{} {}", self.address, neighbourhood())) {
                // A rank that was leaving has just removed the folder.
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::NotFound | ErrorKind::StaleNetworkFileHandle
                    ) => {}
                result => return result,
            }
        }
    }

    pub fn heartbeat(&self) {
        let _ = files::touch(&self.mark());
    }

    /// Ends this rank's work. If it is the last, it calls `merge`, and again for any rank that
    /// has come and gone meanwhile.
    pub fn leave(&self, mut merge: impl FnMut()) {
        let unmerged = self.run.folder.join(".unmerged");
        // On a full disk there may be no flag to take. A merge too many does no harm.
        let mut owes_a_merge = fs::File::create(&unmerged).is_err();
        loop {
            let _ = fs::remove_file(self.mark());
            if self.run.is_live() || !(unmerged.exists() || owes_a_merge) {
                return;
            }
            // The mark comes first, so that the run never seems to be over.
            let _ = self.start_work();
            if fs::remove_file(&unmerged).is_ok() | std::mem::take(&mut owes_a_merge) {
                merge();
            }
        }
    }

    /// For a program that could not be started: leaves nothing, if no other rank has come.
    pub fn abandon(&self) {
        let _ = fs::remove_file(self.mark());
        let _ = fs::remove_dir(self.folder());
        if !self.run.is_live() && self.run.ranks().next().is_none() {
            let _ = fs::remove_dir_all(&self.run.folder);
        }
    }
}
