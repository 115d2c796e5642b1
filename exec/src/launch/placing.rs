//! Finding a place for the recording. Only a mistake of the user's keeps the program from running.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rexec_analysis::recording::find;
use rexec_record::stored::schema::Spawn;

use crate::launch::destinations::Destinations;
use crate::launch::rank::Place;
use crate::results::outputs::{Outputs, writable};
use crate::rundir::{OutputFolder, Run, Seat, System};
use crate::settings::Settings;
use crate::terminal::{Refusal, cannot_write, shown, warn};

pub struct Placement {
    pub seat: Seat,
    pub outputs: Outputs,
    /// The run's first rank to start.
    pub is_first: bool,
    /// The usual place could not be written to.
    pub is_fallback: bool,
    pub spawn: Option<Spawn>,
    /// For the first rank, the run that had begun last.
    pub previous: Option<Run>,
}

fn kind_of(error: &anyhow::Error) -> Option<ErrorKind> {
    error.downcast_ref().map(io::Error::kind)
}

/// A full or failing disk is not the user's mistake.
fn is_a_wrong_path(error: &anyhow::Error) -> bool {
    use ErrorKind::*;
    let is_a_loop = error.downcast_ref().and_then(io::Error::raw_os_error) == Some(libc::ELOOP);
    is_a_loop
        || matches!(
            kind_of(error),
            Some(
                PermissionDenied | ReadOnlyFilesystem | NotFound | NotADirectory | InvalidFilename
            )
        )
}

struct Request<'a> {
    settings: &'a Settings,
    place: &'a Place,
    address: &'a str,
}

impl Request<'_> {
    fn try_at(&self, destinations: &Destinations, is_fallback: bool) -> Result<Placement> {
        let prepare = |folder: &PathBuf| {
            writable(folder).map_err(|error| {
                match destinations.given.contains(folder) && is_a_wrong_path(&error) {
                    true => Refusal { status: 1, message: format!("{error:#}") }.into(),
                    false => error,
                }
            })
        };
        let output = |folder| prepare(folder).map(OutputFolder);
        let profiles = output(&destinations.profiles)?;
        let trace = match output(&destinations.trace) {
            Err(_) if self.settings.no_trace == Some(true) => profiles.clone(),
            trace => trace?,
        };
        let own_profiles = destinations.own_profiles.as_ref().map(output).transpose()?;
        let outputs = Outputs { profiles, own_profiles, trace, rank: Some(self.place.rank) };
        let (base, name) = (prepare(&destinations.base)?, &destinations.run_name);
        let (seat, is_first) =
            self.join(&find::data_folder(&base), name).or_else(|error| match kind_of(&error) {
                Some(ErrorKind::PermissionDenied) => self.join(&find::own_data_folder(&base), name),
                _ => Err(error),
            })?;
        let previous = is_first.then(|| seat.run.become_latest()).flatten();
        Ok(Placement { seat, outputs, is_first, is_fallback, spawn: None, previous })
    }

    fn join(&self, data: &Path, name: &str) -> Result<(Seat, bool)> {
        let (data, user) = (writable(data)?, rustix::process::geteuid().as_raw());
        let id = self
            .place
            .job_id
            .as_ref()
            .map(|id| format!("{id} {user} {:?}", self.settings.run_name));
        Seat::join(&System, &data, id.as_deref(), name, self.place.rank, self.address)
            .with_context(|| cannot_write(&data))
    }
}

/// The collector's socket must be listening at `address`.
pub fn find(
    settings: &Settings,
    place: &Place,
    destinations: &Destinations,
    address: &str,
) -> Result<Placement> {
    let request = Request { settings, place, address };
    request.try_at(destinations, false).or_else(|error| {
        let Some(fallback) =
            find::fallback_for(&destinations.base).filter(|_| !error.is::<Refusal>())
        else {
            return Err(error);
        };
        match request.try_at(&destinations.moved_to(&fallback), true) {
            Ok(placement) => {
                if placement.is_first {
                    warn(format_args!("{error:#}; this run goes to {}", shown(&fallback)));
                }
                Ok(placement)
            }
            Err(second) => Err(if second.is::<Refusal>() { second } else { error }),
        }
    })
}
