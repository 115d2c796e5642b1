//! `rexec PROGRAM`: check everything, start the collector, and become the program.

pub mod collect;
pub mod destinations;
pub mod detach;
pub mod dry_run;
pub mod embedded;
pub mod first_process;
pub mod instrument;
pub mod intentions;
pub mod library;
pub mod placing;
pub mod plan;
pub mod program;
pub mod rank;
pub mod signals;
pub mod sources;
pub mod spawned;

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use libc::{SIGPIPE, SIGXFSZ};
use rexec_record::live::handshake;
use rexec_record::sources::Source;

use self::collect::Session;
use self::destinations::Destinations;
use self::detach::StartBarrier;
use self::plan::Choice;
use self::rank::Place;
use self::spawned::Parent;
use crate::rundir::{self, Seat};
use crate::settings::Settings;
use crate::terminal::{Refusal, print, say, warn};

const MPI_LAUNCHERS: [&str; 8] =
    ["mpirun", "mpiexec", "srun", "orterun", "prterun", "jsrun", "aprun", "ibrun"];
/// Commands that run the rest of their line.
const PREFIXES: [&str; 5] = ["env", "nice", "nohup", "time", "timeout"];

struct Recording {
    barrier: StartBarrier,
    seat: Seat,
    library: PathBuf,
}

pub fn launch(settings: &Settings, command: &[OsString]) -> Result<()> {
    start(settings, &command[0], command, rank::place(), None)
}

/// The program gets `name` as its first argument.
fn start(
    settings: &Settings,
    name: &OsStr,
    command: &[OsString],
    place: Place,
    parent: Option<&Parent>,
) -> Result<()> {
    let choice = plan::choose(settings)?;
    let path = program::find(&command[0])?;
    let warn = |line| _ = (place.rank == 0).then(|| warn(line));
    let warn_of_choices = || {
        settings.warnings.iter().cloned().chain(destinations::warnings(settings)).for_each(warn);
        sources::typo_warnings(settings).chain(wrong_way_round(command)).for_each(warn);
        choice.warnings.iter().cloned().for_each(warn);
    };
    if settings.dry_run == Some(true) {
        warn_of_choices();
        let destinations = Destinations::of(settings, &path, &place)?;
        return match &choice.instrumenter {
            Some(instrumenter) => dry_run::list(instrumenter, &path),
            None => print(
                &(intentions::lines(settings, &choice, &destinations, command).join("\n") + "\n"),
            ),
        };
    }
    program::preload_others(settings.preload.as_deref().unwrap_or_default());
    // TAU's tag for a run that is not measured.
    if settings.has_tag("disable") {
        return Err(program::refusal(&command[0], &program::exec(name, command), ""));
    }
    let salt = fastrand::u64(..);
    if std::process::id() == 1 {
        first_process::stay_as_init(|pid| rundir::address(pid, salt)).context("cannot fork")?;
    }
    let address = rundir::address(std::process::id(), salt);

    let recording = signals::dropping(&[SIGPIPE, SIGXFSZ], || {
        warn_of_choices();
        let start = |destinations: Destinations| {
            if settings.verbose == Some(true) && place.rank == 0 {
                intentions::lines(settings, &choice, &destinations, command)
                    .into_iter()
                    .for_each(say);
            }
            start_recording(settings, &choice, &place, parent, &destinations, &address)
        };
        match Destinations::of(settings, &path, &place).and_then(start) {
            // A job that has queued for days must not die of what is no mistake of the user's.
            Err(error) if !error.is::<Refusal>() => {
                warn(format!("the program runs, but is not recorded: {error:#}"));
                Ok(None)
            }
            result => result.map(Some),
        }
    })?;
    if let Some(Recording { library, seat, .. }) = &recording {
        program::preload(library, &address);
        program::offer_to_spawn(&seat.run.folder);
        if choice.plan.sources.contains(Source::Cuda) {
            program::inject(library, settings.cupti_path.as_deref());
        }
        if choice.plan.sources.contains(Source::Regions) {
            program::offer_to_kokkos(library, settings.has_tag("kokkos"));
        }
        program::ask_for_own_code(settings, &choice);
    }
    let error = program::exec(name, command);
    if let Some(Recording { barrier, seat, .. }) = recording {
        barrier.cancel();
        seat.abandon();
    }
    // The program itself was there a moment ago.
    let is_missing = error.kind() == io::ErrorKind::NotFound;
    let hint = if is_missing { " (is its interpreter missing?)" } else { "" };
    Err(program::refusal(&command[0], &error, hint))
}

fn start_recording(
    settings: &Settings,
    choice: &Choice,
    place: &Place,
    parent: Option<&Parent>,
    destinations: &Destinations,
    address: &str,
) -> Result<Recording> {
    let listener = handshake::listen(address.as_bytes())
        .map_err(io::Error::from)
        .context("cannot make the collector's socket")?;
    let placement = &match parent {
        Some(parent) => parent.place(place, address),
        None => placing::find(settings, place, destinations, address),
    }?;
    let (seat, spool, pid) =
        (placement.seat.clone(), destinations.spool.as_deref(), std::process::id());
    let start = || {
        let library = library::supply(Some(seat.run.data()))?;
        let session = Session { settings, choice, place, placement, spool, pid };
        let barrier = detach::spawn(listener, |listener| session.collect(listener));
        Ok((barrier.context("cannot start the collector")?, library))
    };
    let (barrier, library) = start().inspect_err(|_: &anyhow::Error| seat.abandon())?;
    Ok(Recording { barrier, seat, library })
}

fn wrong_way_round(command: &[OsString]) -> Option<String> {
    let mut names = command.iter().filter_map(|word| Path::new(word).file_name()?.to_str());
    // Debian's have a suffix, as in `mpirun.openmpi`.
    let is_launcher = |name: &&str| MPI_LAUNCHERS.contains(&name.split('.').next().unwrap_or(name));
    let first = names.next()?;
    let name = if PREFIXES.contains(&first) { names.find(is_launcher) } else { Some(first) };
    name.filter(is_launcher).map(|name| {
        format!(
            "this records {name} itself, and no rank on another host; put rexec after it: {name} -n 4 rexec ./program"
        )
    })
}
