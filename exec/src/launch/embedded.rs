//! The launch that a program asks for itself, with the settings that `rexec embed` has given it.
//!
//! A request is one argument: [`FLAG`], and then `flag=value` for each setting, as shell words.
//! Copies outlive the rexec that made them, so that form must stay.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::launch::{self, program, rank, signals};
use crate::settings::{Given, Level, SETTINGS, Setting, Settings};
use crate::terminal::warn;

const FLAG: &[u8] = b"--embedded=";

pub fn is_request(argument: &OsStr) -> bool {
    argument.as_bytes().starts_with(FLAG)
}

/// The program may run in any folder. Outputs go there, but inputs stay where they are.
fn lasting_value(setting: &Setting, value: &OsStr) -> Result<OsString> {
    let whole = |path: PathBuf| match std::path::absolute(&path) {
        Ok(whole) if whole.exists() => whole,
        _ => path,
    };
    Ok(match setting.value_name {
        Some("FILE" | "PATH") => whole(value.into()).into(),
        Some("PATHS") => std::env::join_paths(std::env::split_paths(value).map(whole))?,
        _ => value.into(),
    })
}

/// It has the flags alone, and nothing from the variables or files that happen to be around.
pub fn request(settings: &Settings) -> Result<Vec<u8>> {
    let mut words = Vec::new();
    for given in settings.given.iter().filter(|it| it.level == Level::Flag) {
        let setting = SETTINGS.iter().find(|it| it.flag == given.flag).context(given.flag)?;
        let value = lasting_value(setting, &given.value).context(given.flag)?;
        words.push([given.flag.as_bytes(), b"=", value.as_bytes()].concat());
    }
    Ok([FLAG, &shlex::bytes::try_join(words.iter().map(Vec::as_slice))?].concat())
}

fn settings_in(request: &OsStr, program: &Path) -> Result<Settings> {
    let words = shlex::bytes::split(&request.as_bytes()[FLAG.len()..]);
    let read = |word: Vec<u8>| {
        let mut parts = word.splitn(2, |byte| *byte == b'=');
        let (name, value) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        let origin = format!("the embedded --{}", name.escape_ascii());
        let setting = SETTINGS.iter().find(|it| it.flag.as_bytes() == name);
        let flag = setting.with_context(|| format!("this rexec does not know {origin}"))?.flag;
        Ok(Given { flag, value: OsString::from_vec(value.into()), level: Level::Embedded, origin })
    };
    let given = words.context("its settings are damaged")?.into_iter().map(read);
    Settings::of_embedded(given.collect::<Result<_>>()?, program)
}

/// The path that the program was started by gives the process its name. But it may be that of a
/// script, whose interpreter the program is.
fn path_to_run(executable: &OsStr, started_by: &OsStr) -> PathBuf {
    let identity = |path| std::fs::metadata(path).ok().map(|it| (it.dev(), it.ino()));
    let path = if identity(started_by) == identity(executable) { started_by } else { executable };
    // Without a slash, it would be looked for in `PATH`.
    if path.as_bytes().contains(&b'/') { path.into() } else { Path::new(".").join(path) }
}

/// `arguments` are those that the boot code passes.
pub fn launch(arguments: &[OsString]) -> Result<()> {
    let [request, executable, started_by, own @ ..] = arguments else {
        bail!("only a program from 'rexec embed' passes --embedded")
    };
    let (path, place) = (path_to_run(executable, started_by), rank::place());
    let (name, rest) = own.split_first().map_or((OsStr::new(""), own), |(it, rest)| (it, rest));
    let command = [&[path.clone().into()], rest].concat();
    program::keep_from_restarting();
    let is_first = place.rank == 0;
    let record = |settings| launch::start(&settings, name, &command, place, None);
    let Err(error) = settings_in(request, &path).and_then(record) else { return Ok(()) };
    // Whoever has started it has asked for the program, and perhaps knows nothing of rexec.
    if is_first {
        let line = format!("the program runs, but is not recorded: {error:#}");
        signals::dropping(&[libc::SIGPIPE, libc::SIGXFSZ], || warn(line));
    }
    Err(program::refusal(path.as_ref(), &program::exec(name, &command), ""))
}
