//! Where a launch's outputs go, with the keys in their paths filled in.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use chrono::Local;
use rustix::fs::{Access, access};

use crate::launch::rank::Place;
use crate::results::outputs::writable;
use crate::rundir::{self, System};
use crate::settings::path_keys::{Key, Template, without_slashes};
use crate::settings::{Settings, values};
use crate::terminal::misuse;

/// A job has one recording and one trace. Where a path differs between its ranks, those go to the
/// part of it that all share.
#[derive(Clone)]
pub struct Destinations {
    /// Holds `rexec.data`.
    pub base: PathBuf,
    pub profiles: PathBuf,
    /// Where the profiles' path differs between ranks, this one's.
    pub own_profiles: Option<PathBuf>,
    pub trace: PathBuf,
    pub spool: Option<PathBuf>,
    pub run_name: String,
    /// Those of the folders that the user has named.
    pub given: Vec<PathBuf>,
}

struct Launch<'a> {
    program: &'a Path,
    place: &'a Place,
    /// `None` until the ranks have agreed on it.
    time: Option<String>,
}

impl Launch<'_> {
    fn value(&self, key: &Key) -> Option<OsString> {
        match key {
            Key::Tag => Some(self.program.file_name()?.into()),
            Key::Size => Some(self.place.size.unwrap_or(1).to_string().into()),
            Key::LaunchTime => Some(self.time.as_ref()?.into()),
            Key::Rank => Some(self.place.rank.to_string().into()),
            Key::Pid => Some(std::process::id().to_string().into()),
            Key::Job => key.value_afterwards().or(Some("0".into())),
            Key::Variable(_) => key.value_afterwards(),
        }
    }

    fn own(&self, template: Option<&Template>) -> PathBuf {
        or_here(template.map(|it| it.fill(|key| self.value(key))))
    }

    fn shared(&self, template: Option<&Template>) -> PathBuf {
        let differs =
            |key: &Key| self.place.job_id.is_some() && matches!(key, Key::Rank | Key::Pid);
        or_here(template.map(|it| it.fill(|key| self.value(key).filter(|_| !differs(key)))))
    }

    /// The usual one sorts by time, and is safe to type in a shell.
    fn run_name(&self, settings: &Settings) -> Result<String> {
        let Some(template) = &settings.run_name else {
            let program = self.program.file_name().unwrap_or_default().to_string_lossy();
            let safe =
                |it: char| if it.is_ascii_alphanumeric() || "._-".contains(it) { it } else { '_' };
            let program: String = program.chars().take(40).map(safe).collect();
            return Ok(format!("{}-{program}", Local::now().format("%Y%m%d-%H%M%S")));
        };
        let name = template.fill(|key| Some(without_slashes(&self.value(key)?)));
        let name = name.to_string_lossy().into_owned();
        let origin = settings.origin("run-name");
        let refusal = misuse(format!("{origin} comes to '{name}', which is no plain file name"));
        Some(name).filter(|name| values::is_plain_name(name)).ok_or(refusal)
    }
}

pub fn or_here(path: Option<PathBuf>) -> PathBuf {
    path.filter(|path| !path.as_os_str().is_empty()).unwrap_or(".".into())
}

pub fn warnings(settings: &Settings) -> impl Iterator<Item = String> {
    let Settings { output, profile_dir, trace_dir, spool, run_name, .. } = settings;
    let templates = [output, profile_dir, trace_dir, spool, run_name].into_iter().flatten();
    let names = templates.flat_map(Template::unset_variables);
    names.map(|name| format!("{name} is not set, so %env{{{name}}}% is left out of its path"))
}

impl Destinations {
    pub fn of(settings: &Settings, program: &Path, place: &Place) -> Result<Self> {
        let mut launch = Launch { program, place, time: None };
        let (profiles, trace) = (settings.profile_folder(), settings.trace_folder());
        // With PROFILEDIR, TAU runs from a folder that it cannot write to.
        let spare = profiles.or(trace).filter(|_| access(".", Access::WRITE_OK).is_err());
        let [base, profiles, trace] =
            [settings.output.as_ref(), profiles, trace].map(|folder| folder.or(spare));
        let now = Local::now().format("%F_%H.%M").to_string();
        let timed =
            [base, profiles, trace].into_iter().flatten().find(|it| it.has(&Key::LaunchTime));
        // If the folder cannot be written to, that is told later.
        let agreed = || {
            let (template, job) =
                timed.zip(place.job_id.as_ref()).filter(|_| settings.dry_run != Some(true))?;
            let folder = writable(&launch.shared(Some(template))).ok()?.join(".rexec-launches");
            rundir::agree(&System, &folder, job, place.rank, &now).ok()
        };
        launch.time = Some(agreed().unwrap_or(now));
        let given = [base, profiles, trace].into_iter().flatten();
        let given = given.flat_map(|it| [launch.shared(Some(it)), launch.own(Some(it))]);
        Ok(Self {
            base: launch.shared(base),
            profiles: launch.shared(profiles),
            own_profiles: Some(launch.own(profiles)).filter(|own| *own != launch.shared(profiles)),
            trace: launch.shared(trace),
            spool: settings.spool.as_ref().map(|spool| launch.own(Some(spool))),
            run_name: launch.run_name(settings)?,
            given: given.collect(),
        })
    }

    /// With `fallback` in place of the base, and of each folder that the user has not named.
    pub fn moved_to(&self, fallback: &Path) -> Self {
        let moved = |folder: &PathBuf| match *folder != self.base && self.given.contains(folder) {
            true => folder.clone(),
            false => fallback.into(),
        };
        Self {
            base: fallback.into(),
            profiles: moved(&self.profiles),
            trace: moved(&self.trace),
            ..self.clone()
        }
    }
}
