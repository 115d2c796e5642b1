//! Where profiles and traces go, so that two runs are never mixed and nobody's data is lost.
//!
//! An output folder belongs to one run at a time, named in its `.rexec-owner`. A run takes it at
//! the start unless the owner is still live, and otherwise keeps its outputs with its recording.
//! The earlier outputs are cleared only when the new ones are about to be written.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use flate2::write::GzEncoder;
use rexec_analysis::tau::{MERGED_FILE, METRIC_FOLDER_PREFIX};
use rexec_analysis::{Excerpt, Job, Part, parallel};
use rexec_exporter::perfetto::{self, Piece};
use rexec_exporter::tau::{self, View};
use rexec_record::live::handshake::PATIENCE;
use rexec_record::stored::schema::Launch;
use rustix::fs::{Access, access};

use crate::launch::destinations::Destinations;
use crate::lines::summary::shown;
use crate::results::files::{self, Lock};
use crate::results::run::{DATA_FOLDER, Run, State};
use crate::settings::{ProfileFormat, Settings};
use crate::warn;

pub const TRACE_FILE: &str = "rexec.pftrace";

/// A folder that several runs may want to write to.
#[derive(Clone, PartialEq)]
pub struct Shelf(pub PathBuf);

pub struct Outputs {
    pub data: PathBuf,
    pub profiles: Shelf,
    /// Where each rank has one, the launched rank's.
    pub own_profiles: Option<Shelf>,
    pub trace: Shelf,
}

/// Makes `folder`, and returns a path to it that holds wherever the program goes.
pub fn writable(folder: &Path) -> Result<PathBuf> {
    let prepare = || {
        fs::create_dir_all(folder).map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => io::Error::other("it is not a folder"),
            _ => error,
        })?;
        access(folder, Access::WRITE_OK | Access::EXEC_OK)?;
        folder.canonicalize()
    };
    prepare().with_context(|| cannot_write(folder))
}

pub fn cannot_write(path: &Path) -> String {
    format!("cannot write to {}", shown(path))
}

impl Outputs {
    pub fn prepare(destinations: &Destinations, is_traced: bool) -> Result<Self> {
        let shelf = |folder: &PathBuf| writable(folder).map(Shelf);
        let profiles = shelf(&destinations.profiles)?;
        let trace = match shelf(&destinations.trace) {
            Err(_) if !is_traced => profiles.clone(),
            trace => trace?,
        };
        Ok(Self {
            profiles,
            own_profiles: destinations.own_profiles.as_ref().map(shelf).transpose()?,
            trace,
            data: writable(&destinations.base.join(DATA_FOLDER))?,
        })
    }

    /// Every rank calls this before its program starts. True for the one that did the work.
    pub fn claim(&self, run: &Run, rank: u32) -> Result<bool> {
        if let Some(own) = &self.own_profiles {
            own.take_for(run, rank).with_context(|| cannot_write(&own.0))?;
        }
        let done = run.folder.join(".claimed");
        let Some(_lock) = Lock::take(run.folder.join(".claiming"), || done.exists())
            .with_context(|| cannot_write(&run.folder))?
        else {
            return Ok(false);
        };
        for shelf in
            [&self.profiles].into_iter().chain((self.trace != self.profiles).then_some(&self.trace))
        {
            shelf.take_for(run, rank).with_context(|| cannot_write(&shelf.0))?;
        }
        File::create(done).with_context(|| cannot_write(&run.folder))?;
        Ok(true)
    }

    pub fn profile_folder(&self, run: &Run, progress: &dyn Fn()) -> PathBuf {
        Self::cleared(&self.profiles, run, &run.folder, progress)
    }

    /// Where each rank has one.
    pub fn own_profile_folder(run: &Run, part: &Part, progress: &dyn Fn()) -> Option<PathBuf> {
        let launch = &part.checkpoint.launch;
        let marks = run.rank_folder(launch.rank);
        (!launch.own_profile_folder.is_empty()).then(|| {
            let shelf = Shelf::of_launch(&launch.own_profile_folder, launch, run);
            Self::cleared(&shelf, run, &marks, progress)
        })
    }

    /// Where `run`'s profiles go. The first to ask clears the way, and leaves a mark.
    fn cleared(shelf: &Shelf, run: &Run, marks: &Path, progress: &dyn Fn()) -> PathBuf {
        let (cleared, blocked) = (marks.join(".cleared"), marks.join(".blocked"));
        let clear = || {
            if let Some(lock) = Lock::take(shelf.lock(), || cleared.exists() || blocked.exists())? {
                shelf.clear_profiles(&lock, progress)?;
                File::create(&cleared)?;
            }
            io::Result::Ok(())
        };
        if !shelf.belongs_to(run, progress) {
            return run.folder.clone();
        }
        if let Err(error) = clear()
            && File::create_new(&blocked).is_ok()
        {
            warn(format_args!(
                "cannot clear the earlier profiles from {}: {error}",
                shown(&shelf.0)
            ));
        }
        if cleared.exists() && !blocked.exists() { shelf.0.clone() } else { run.folder.clone() }
    }

    pub fn trace_file(&self, run: &Run, progress: &dyn Fn()) -> PathBuf {
        if self.trace.belongs_to(run, progress) { &self.trace.0 } else { &run.folder }
            .join(TRACE_FILE)
    }
}

impl Shelf {
    pub fn lock(&self) -> PathBuf {
        self.0.join(".rexec-lock")
    }

    fn owner_file(&self) -> PathBuf {
        self.0.join(".rexec-owner")
    }

    pub fn owner(&self) -> Option<Run> {
        Some(Run { folder: OsString::from_vec(fs::read(self.owner_file()).ok()?).into() })
    }

    fn is_owned_by(&self, run: &Run) -> bool {
        self.owner().is_some_and(|owner| owner.folder == run.folder)
    }

    fn take_for(&self, run: &Run, rank: u32) -> io::Result<()> {
        // A program that crashed has not waited for its outputs, so the next one does.
        let start = Instant::now();
        let _lock = loop {
            let lock = Lock::take(self.lock(), || false)?;
            match self.owner().map(|owner| owner.state(Some(rank))) {
                Some(State::Ending) if start.elapsed() < PATIENCE => drop(lock),
                Some(State::Ending | State::Running) => return Ok(()),
                _ => break lock,
            }
            std::thread::sleep(Duration::from_millis(10));
        };
        self.give_to(run)
    }

    fn give_to(&self, run: &Run) -> io::Result<()> {
        files::publish(&self.owner_file(), |file| file.write_all(run.folder.as_os_str().as_bytes()))
    }

    /// Where a folder of `launch`'s is now, if it has been moved or copied together with `run`. It
    /// is written to only if it says that it is still that run's.
    pub fn of_launch(path: &[u8], launch: &Launch, run: &Run) -> Self {
        let [path, old_run] = [path, &launch.run_folder].map(|it| Path::new(OsStr::from_bytes(it)));
        let follow = || {
            let (old_base, base) = (old_run.parent()?.parent()?, run.folder.parent()?.parent()?);
            let moved = Self(base.join(path.strip_prefix(old_base).ok()?).canonicalize().ok()?);
            let owner = moved.owner()?.folder;
            (owner == old_run || owner == run.folder).then_some(())?;
            moved.give_to(run).ok().map(|()| moved)
        };
        (old_run != run.folder).then(follow).flatten().unwrap_or(Self(path.into()))
    }

    /// Ends any run's claim, so that a late rank of it does not add to what is written now.
    pub fn disown(&self) {
        let _ = fs::remove_file(self.owner_file());
    }

    /// Clears away what `run`'s collectors left when they were killed.
    pub fn sweep_after(&self, run: &Run) {
        if self.is_owned_by(run) {
            // Anyone else holds the lock only for a moment, while the run is live.
            std::thread::sleep(Duration::from_millis(if self.lock().exists() { 500 } else { 0 }));
            let _ = fs::remove_dir(self.lock());
            files::remove_drafts(&self.0);
        }
    }

    /// Stays true while `run` is live: whoever takes the folder checks that under the lock.
    fn belongs_to(&self, run: &Run, waiting: &dyn Fn()) -> bool {
        Lock::wait_out(&self.lock(), waiting).is_ok() && self.is_owned_by(run)
    }

    /// Removes rexec's profiles, and packs any others into an archive: loose copies in a
    /// subfolder would break Hatchet.
    pub fn clear_profiles(&self, lock: &Lock, progress: &dyn Fn()) -> io::Result<()> {
        let step = || {
            lock.refresh();
            progress();
        };
        let (mut all, mut foreign) = (Vec::new(), Vec::new());
        let is_metrics =
            |name: &OsString| name.as_bytes().starts_with(METRIC_FOLDER_PREFIX.as_bytes());
        let mut folders: Vec<_> =
            names_in(&self.0)?.into_iter().filter(is_metrics).map(PathBuf::from).collect();
        folders.retain(|folder| self.0.join(folder).is_dir());
        for folder in folders.iter().map(PathBuf::as_path).chain([Path::new("")]) {
            for name in names_in(&self.0.join(folder))? {
                if name.to_str().is_some_and(tau::is_profile_name) {
                    let name = folder.join(name);
                    if !tau::is_from_rexec(File::open(self.0.join(&name))?)? {
                        foreign.push(name.clone());
                    }
                    all.push(self.0.join(name));
                    step();
                }
            }
        }
        if !foreign.is_empty() {
            foreign.sort();
            let names = files::numbered("tau-profiles").map(|name| self.0.join(name + ".tar.gz"));
            let archive = { names }.find(|path| files::age(path).is_none()).unwrap_or_default();
            files::publish_new(&archive, |file| {
                let mut packer =
                    tar::Builder::new(GzEncoder::new(file, flate2::Compression::fast()));
                for name in &foreign {
                    packer.append_path_with_name(self.0.join(name), name)?;
                    step();
                }
                packer.into_inner()?.finish().map(drop)
            })?;
            // The originals are about to go.
            File::open(&archive)?.sync_all()?;
            warn(format_args!(
                "profiles that rexec did not write have been moved into {}",
                shown(&archive)
            ));
        }
        all.iter().try_for_each(|path| fs::remove_file(path).map(|()| step()))?;
        // One that holds anything else stays.
        folders.iter().for_each(|folder| _ = fs::remove_dir(self.0.join(folder)));
        Ok(())
    }
}

fn names_in(folder: &Path) -> io::Result<Vec<OsString>> {
    folder.read_dir()?.map(|entry| Ok(entry?.file_name())).collect()
}

/// A pattern for `job`'s profiles.
pub fn profiles_in(job: &Job, format: ProfileFormat, folder: &Path) -> PathBuf {
    let has_metrics = job.parts.iter().any(|part| !part.checkpoint.launch.metrics.is_empty());
    folder.join(match format {
        ProfileFormat::Merged => MERGED_FILE.into(),
        _ if has_metrics => format!("{METRIC_FOLDER_PREFIX}*/profile.*"),
        _ => "profile.*".into(),
    })
}

/// What becomes of the profiles that this run has written before.
#[derive(Clone, Copy, PartialEq)]
pub enum Existing {
    Replace,
    /// Unless one is only a stand-in, or was written before all code had its names.
    Keep,
}

pub fn write_profiles(
    job: &Job,
    view: View,
    folder: &Path,
    existing: Existing,
    progress: &dyn Fn(),
) -> Result<()> {
    write_profiles_apart(job, view, &vec![folder; job.parts.len()], existing, progress)
}

/// There is a folder for each part.
pub fn write_profiles_apart(
    job: &Job,
    view: View,
    folders: &[impl AsRef<Path> + Sync],
    existing: Existing,
    progress: &dyn Fn(),
) -> Result<()> {
    let write = |profile: tau::Profile, folder: &Path| {
        let path = folder.join(profile.path());
        let is_missing = || File::open(&path).and_then(tau::gaps::is_stand_in).unwrap_or(true);
        if existing == Existing::Replace || is_missing() || profile.uses_debug_information(view) {
            fs::create_dir_all(path.parent().unwrap_or(folder))
                .and_then(|()| files::publish(&path, |file| profile.write(view, file)))
                .with_context(|| cannot_write(&path))?;
        }
        Ok(())
    };
    let write_all = |place: usize, progress: &dyn Fn()| {
        let mut profiles = tau::profiles_of(job, &job.parts[place]);
        profiles.try_for_each(|it| write(it, folders[place].as_ref()).map(|()| progress()))
    };
    parallel::try_each("writing profiles", job.parts.len(), progress, write_all, |result| result)
}

/// For a whole job, in the format that the settings ask for.
pub fn write_all_profiles(
    job: &Job,
    settings: &Settings,
    folder: &Path,
    existing: Existing,
    progress: &dyn Fn(),
) -> Result<()> {
    if settings.profile_format() == ProfileFormat::Merged {
        let path = folder.join(MERGED_FILE);
        return files::publish(&path, |file| {
            tau::merged::write(job, settings.view(), file, progress)
        })
        .with_context(|| cannot_write(&path));
    }
    write_profiles(job, settings.view(), folder, existing, progress)?;
    write_stand_ins(job, job.processes().map(|(_, it)| it.rank), folder, progress)
}

/// `ranks` have profiles. One that writes its own meanwhile keeps it.
pub fn write_stand_ins(
    job: &Job,
    ranks: impl Iterator<Item = u32>,
    folder: &Path,
    progress: &dyn Fn(),
) -> Result<()> {
    for (name, text) in tau::gaps::stand_ins(job, ranks) {
        let path = folder.join(name);
        match files::publish_new(&path, |file| file.write_all(text.as_bytes())) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            result => result.with_context(|| cannot_write(&path))?,
        }
        progress();
    }
    Ok(())
}

pub fn write_trace(
    job: &Job,
    excerpt: &Excerpt,
    path: &Path,
    progress: &dyn Fn(),
) -> Result<Vec<u32>> {
    let piece = Piece::whole(path.parent().unwrap_or(Path::new(".")));
    files::publish(path, |file| perfetto::write(job, excerpt, piece, file, progress))
        .with_context(|| cannot_write(path))
}
