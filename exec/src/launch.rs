//! `rexec PROGRAM`: check everything, start the collector, and become the program.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result};
use rexec_record::live::handshake;

use crate::collect::Session;
use crate::outputs::{Outputs, cannot_write};
use crate::run::Seat;
use crate::settings::Settings;
use crate::{detach, plan, program, rank, sources, warn};

pub fn launch(settings: &Settings, command: &[OsString]) -> Result<()> {
    let choice = plan::choose(settings)?;
    program::check(&command[0])?;
    let library = program::find_library()?;
    let place = rank::place();
    if place.rank == 0 {
        sources::typo_warnings(settings).for_each(warn);
        choice.warnings.iter().for_each(warn);
    }
    let outputs = Outputs::prepare(settings.output.as_deref())?;

    let address = format!("rexec-{}-{:016x}", std::process::id(), fastrand::u64(..));
    let listener =
        handshake::listen(address.as_bytes()).context("cannot make the collector's socket")?;
    let name = settings.run_name.clone().unwrap_or_else(|| default_name(&command[0]));
    let job_id = place.job_id.as_ref().map(|id| format!("{id} {:?}", settings.run_name));
    let seat = Seat::take(&outputs.data, job_id.as_deref(), &name, place.rank, &address)
        .with_context(|| cannot_write(&outputs.data))?;

    let start = || {
        let is_first = outputs.claim(&seat.run)?;
        let session = Session {
            settings,
            choice: &choice,
            place: &place,
            outputs: &outputs,
            seat: &seat,
            is_first,
            pid: std::process::id(),
        };
        let gate = detach::spawn(listener, |listener| session.collect(listener))
            .context("cannot start the collector")?;
        let error = program::exec(command, &library, &address);
        gate.call_off();
        // The program itself was there a moment ago.
        let hint = if error.kind() == std::io::ErrorKind::NotFound {
            " (is its interpreter missing?)"
        } else {
            ""
        };
        Err(program::refusal(&command[0], &error, hint))
    };
    start().inspect_err(|_| seat.abandon())
}

/// Sorts by time, and is safe to type in a shell.
fn default_name(program: &OsString) -> String {
    let program = Path::new(program).file_name().unwrap_or_default().to_string_lossy();
    let safe = |character: char| {
        if character.is_ascii_alphanumeric() || "._-".contains(character) { character } else { '_' }
    };
    let program: String = program.chars().take(40).map(safe).collect();
    format!("{}-{program}", crate::collect::local_time().strftime("%Y%m%d-%H%M%S"))
}
