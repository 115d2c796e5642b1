//! `rexec PROGRAM`: check everything, start the collector, and become the program.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::Path;

use anyhow::{Context, Result};
use libc::{EAGAIN, EDQUOT, EFBIG, EMFILE, ENFILE, ENOMEM, ENOSPC, SIGPIPE, SIGXFSZ};
use rexec_record::functions::Source;
use rexec_record::live::handshake;

use crate::collect::Session;
use crate::detach::Gate;
use crate::outputs::{Outputs, cannot_write};
use crate::plan::Choice;
use crate::rank::Place;
use crate::run::{self, Seat};
use crate::settings::Settings;
use crate::{detach, dry_run, first_process, plan, program, rank, signals, sources, warn};

const MPI_LAUNCHERS: [&str; 8] =
    ["mpirun", "mpiexec", "srun", "orterun", "prterun", "jsrun", "aprun", "ibrun"];
/// Commands that run the rest of their line.
const PREFIXES: [&str; 5] = ["env", "nice", "nohup", "time", "timeout"];

/// Errors that are no mistake of the user's. A job that has queued for days must not die of them.
const SHORTAGES: [i32; 7] = [ENOSPC, EDQUOT, EFBIG, EMFILE, ENFILE, ENOMEM, EAGAIN];

pub fn launch(settings: &Settings, command: &[OsString]) -> Result<()> {
    let choice = plan::choose(settings)?;
    let path = program::find(&command[0])?;
    if settings.dry_run == Some(true) {
        return dry_run::list(choice.instrumenter.as_deref(), &path);
    }
    let library = program::find_library()?;
    let place = rank::place();
    let salt = fastrand::u64(..);
    if std::process::id() == 1 {
        first_process::step_aside(|pid| run::address(pid, salt)).context("cannot fork")?;
    }
    let address = run::address(std::process::id(), salt);

    let recording = signals::dropping(&[SIGPIPE, SIGXFSZ], || {
        let warn = |line| _ = (place.rank == 0).then(|| warn(line));
        sources::typo_warnings(settings).chain(wrong_way_round(command)).for_each(warn);
        choice.warnings.iter().cloned().for_each(warn);
        match start_recording(settings, &choice, &place, &command[0], &address) {
            Err(error) if is_a_shortage(&error) => {
                warn(format!("the program runs, but is not recorded: {error:#}"));
                Ok(None)
            }
            result => result.map(Some),
        }
    })?;
    if recording.is_some() {
        program::preload(&library, &address);
        if choice.plan.sources.contains(Source::Cuda) {
            program::inject(&library, settings.cupti_path.as_deref());
        }
        if choice.plan.sources.contains(Source::Regions) {
            program::offer_to_kokkos(&library, settings.has_tag("kokkos"));
        }
        program::ask_for_own_code(settings, &choice);
    }
    let error = program::exec(command);
    if let Some((gate, seat)) = recording {
        gate.call_off();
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
    program: &OsStr,
    address: &str,
) -> Result<(Gate, Seat)> {
    let outputs = &Outputs::prepare(settings.output.as_deref())?;
    let listener = handshake::listen(address.as_bytes())
        .map_err(io::Error::from)
        .context("cannot make the collector's socket")?;
    let name = settings.run_name.clone().unwrap_or_else(|| default_name(program));
    let job_id = place.job_id.as_ref().map(|id| format!("{id} {:?}", settings.run_name));
    let seat = Seat::take(&outputs.data, job_id.as_deref(), &name, place.rank, address)
        .with_context(|| cannot_write(&outputs.data))?;
    let start = |seat: &Seat| {
        let (is_first, pid) = (outputs.claim(&seat.run, seat.rank)?, std::process::id());
        let session = Session { settings, choice, place, outputs, seat, is_first, pid };
        detach::spawn(listener, |listener| session.collect(listener))
            .context("cannot start the collector")
    };
    Ok((start(&seat).inspect_err(|_| seat.abandon())?, seat))
}

fn is_a_shortage(error: &anyhow::Error) -> bool {
    let number = error.downcast_ref().and_then(io::Error::raw_os_error);
    number.is_some_and(|number| SHORTAGES.contains(&number))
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

/// Sorts by time, and is safe to type in a shell.
fn default_name(program: &OsStr) -> String {
    let program = Path::new(program).file_name().unwrap_or_default().to_string_lossy();
    let safe = |character: char| {
        if character.is_ascii_alphanumeric() || "._-".contains(character) { character } else { '_' }
    };
    let program: String = program.chars().take(40).map(safe).collect();
    format!("{}-{program}", crate::collect::local_time().strftime("%Y%m%d-%H%M%S"))
}
