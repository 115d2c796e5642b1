//! Getting the user's browser to the page: by starting it, or by way of ssh.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use tempfile::TempDir;

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Whether the user sits at this machine. A browser over X forwarding is too slow for a trace.
pub fn is_local() -> bool {
    let is_any_set = |names: &[&str]| names.iter().any(|name| variable(name).is_some());
    is_any_set(&["DISPLAY", "WAYLAND_DISPLAY"])
        && !is_any_set(&["SSH_CONNECTION", "SSH_CLIENT", "SSH_TTY"])
}

/// What to run on the user's own machine. A compute node is reached through its login node.
pub fn tunnel(port: u16) -> String {
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let user =
        variable("USER").or_else(|| variable("LOGNAME")).map(|it| it + "@").unwrap_or_default();
    let login = ["SLURM_SUBMIT_HOST", "PBS_O_HOST", "LSB_SUB_HOST"].into_iter().find_map(variable);
    let login = login.filter(|login| login.split('.').next() != host.split('.').next());
    let jump = login.into_iter().flat_map(|login| ["-J".into(), format!("{user}{login}")]);
    let words = ["ssh".into(), "-L".into(), format!("{port}:127.0.0.1:{port}"), "-N".into()];
    let words = words.into_iter().chain(jump).chain([format!("{user}{host}")]);
    let is_plain =
        |word: &str| word.chars().all(|it| it.is_ascii_alphanumeric() || "@:._-".contains(it));
    let quoted = |word: String| match is_plain(&word) {
        true => word,
        false => shlex::try_quote(&word).unwrap_or_default().into_owned(),
    };
    Vec::from_iter(words.map(quoted)).join(" ")
}

/// Starts the browser, if there is one to start. Every user can read a command line, so the browser
/// is given a private file that leads on to `url`. That is in the folder which is returned.
pub fn open(url: &str) -> io::Result<Option<TempDir>> {
    let Some(command) = variable("BROWSER").or(is_local().then(|| "xdg-open".into())) else {
        return Ok(None);
    };
    let private = Permissions::from_mode(0o700);
    let folder = tempfile::Builder::new().prefix("rexec-view-").permissions(private).tempdir()?;
    let file = folder.path().join("report.html");
    let page = format!(
        r#"<!DOCTYPE html><meta http-equiv="refresh" content="0; url={url}"><a href="{url}">rexec report</a>"#
    );
    std::fs::write(&file, page)?;
    std::fs::set_permissions(&file, Permissions::from_mode(0o600))?;

    // By custom, the variable lists commands to try, in which %s stands for the page.
    let (file, mut result) = (file.to_string_lossy(), Err(io::ErrorKind::NotFound.into()));
    for line in command.split(':') {
        let mut words = shlex::split(line).unwrap_or_default();
        if !line.contains("%s") {
            words.push("%s".into());
        }
        let words = Vec::from_iter(words.iter().map(|word| word.replace("%s", &file)));
        let Some((program, arguments)) = words.split_first() else { continue };
        result = result.or_else(|_: io::Error| {
            Command::new(program).args(arguments).stdin(Stdio::null()).stdout(Stdio::null()).spawn()
        });
    }
    let mut child = result?;
    std::thread::Builder::new().spawn(move || child.wait())?;
    Ok(Some(folder))
}
