//! What a launch is about to do, for `--verbose` and `--dry-run`.

use std::ffi::OsString;

use rexec_analysis::humanize::printable;
use rexec_record::sources::Source;

use rexec_analysis::recording::find::DATA_FOLDER;

use crate::launch::destinations::Destinations;
use crate::launch::plan::Choice;
use crate::settings::{ProfileFormat, Settings};
use crate::terminal::shown;

pub fn lines(
    settings: &Settings,
    choice: &Choice,
    destinations: &Destinations,
    command: &[OsString],
) -> Vec<String> {
    let Destinations { base, profiles, own_profiles, trace, .. } = destinations;
    let words: Vec<_> = command.iter().map(|word| word.to_string_lossy()).collect();
    let command = shlex::try_join(words.iter().map(AsRef::as_ref)).unwrap_or_default();
    let sources = Source::ALL.into_iter().filter(|source| choice.plan.sources.contains(*source));
    let place = |is_written: bool, folder| if is_written { shown(folder) } else { "none".into() };
    let has_profiles = settings.profile_format() != ProfileFormat::None;
    let mut lines = vec![
        format!("command: {command}"),
        format!("sources: {}", Vec::from_iter(sources.map(Source::name)).join(", ")),
        format!("profiles: {}", place(has_profiles, own_profiles.as_ref().unwrap_or(profiles))),
        format!("trace: {}", place(settings.no_trace != Some(true), trace)),
        format!("recording: {}", shown(&base.join(DATA_FOLDER))),
    ];
    for given in &settings.given {
        lines.push(format!("{} = {}, from {}", given.flag, given.value.display(), given.origin));
    }
    lines.iter().map(|line| printable(line)).collect()
}
