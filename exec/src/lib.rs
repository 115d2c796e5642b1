//! The `rexec` command.

mod command_line;
mod commands;
mod launch;
mod messages;
mod results;
mod rundir;
mod settings;
mod terminal;

use std::ffi::OsString;
use std::path::Path;

use rexec_record::live::SPAWNED_FLAG;

use command_line::Request;
use commands::{annotate, avail, catalogue, clean, diff, export, finish, report, status, view};
use settings::tau_exec;
use terminal::{MISUSE, Refusal, print, say};

/// Returns the exit status, unless it becomes the program.
pub fn main(mut arguments: impl Iterator<Item = OsString>) -> i32 {
    let is_tau_exec =
        arguments.next().is_some_and(|name| Path::new(&name).ends_with(tau_exec::NAME));
    let arguments = Vec::from_iter(arguments);
    let request = match arguments.split_first() {
        Some((first, rest)) if first.as_encoded_bytes() == SPAWNED_FLAG.to_bytes() => {
            Ok(Request::Spawned(rest.into()))
        }
        Some((first, _)) if launch::embedded::is_request(first) => Ok(Request::Embedded(arguments)),
        _ => command_line::parse(arguments, is_tau_exec),
    };
    let result = request.and_then(|request| match request {
        Request::Launch { settings, command } => launch::launch(&settings, &command),
        Request::Spawned(arguments) => launch::spawned::launch(&arguments),
        Request::Embedded(arguments) => launch::embedded::launch(&arguments),
        Request::Report { settings, question } => report::report(&settings, &question),
        Request::Annotate { settings, annotate } => annotate::annotate(&settings, &annotate),
        Request::View { settings, view } => view::view(&settings, &view),
        Request::Status { settings, run, is_json, is_watching } => {
            status::status(&settings, run.as_deref(), is_json, is_watching)
        }
        Request::Diff { settings, runs, is_json, limit_percent } => {
            diff::diff(&settings, &runs, is_json, limit_percent)
        }
        Request::WhatIf { settings, whatif } => commands::whatif::whatif(&settings, &whatif),
        Request::Export { settings, export } => export::export(&settings, &export),
        Request::Embed { settings, embed } => commands::embed::embed(&settings, &embed),
        Request::Finish { settings, run } => finish::finish(&settings, run.as_deref()),
        Request::SetPaused { settings, run, is_paused } => {
            commands::pause::set_paused(&settings, run.as_deref(), is_paused)
        }
        Request::List { base } => print(&catalogue::listing(&base)?),
        Request::Clean { base, which, is_dry_run } => clean::clean(&base, &which, is_dry_run),
        Request::Avail { settings, topic } => avail::avail(&settings, &topic),
        Request::Print(text) => print(&text),
    });
    result.map_or_else(
        |error| {
            say(format_args!("{error:#}"));
            let status = error.downcast_ref::<Refusal>().map(|refusal| refusal.status);
            // TAU has no status of its own for a misuse.
            status.filter(|status| !is_tau_exec || *status != MISUSE).unwrap_or(1)
        },
        |()| 0,
    )
}
