//! `rexec embed`: a copy of a program that records itself, or an object file to link one with.

use std::fs::{self, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rexec_embedder::{Boot, Executable, copy_with, object_with};
use rexec_record::live::handshake::ADDRESS_VARIABLE;

use crate::launch::{embedded, plan, program, sources};
use crate::results::files;
use crate::settings::Settings;
use crate::terminal::{cannot_write, misuse, say, shown, warn};

pub struct Embed {
    /// `None` for an object file.
    pub program: Option<PathBuf>,
    pub output: PathBuf,
}

pub fn embed(settings: &Settings, Embed { program, output }: &Embed) -> Result<()> {
    // A mistake is told now, as the copy would only run unrecorded.
    plan::choose(settings)?;
    settings.warnings.iter().cloned().chain(sources::typo_warnings(settings)).for_each(warn);
    if output.metadata().is_ok_and(|it| !it.is_file()) {
        return Err(misuse(format!("-o must name a file, and {} is none", shown(output))));
    }
    let rexec = std::env::current_exe().context("cannot tell where rexec is")?;
    let failure = format!(
        "rexec: warning: the program runs, but is not recorded: it cannot start anew under {}\n",
        rexec.display()
    );
    let boot = Boot {
        guard: ADDRESS_VARIABLE.to_bytes(),
        rexec: rexec.as_os_str().as_bytes(),
        request: &embedded::request(settings)?,
        failure: failure.as_bytes(),
    };
    let Some(program) = program else {
        let write = |file: &mut dyn std::io::Write| file.write_all(&object_with(&boot));
        return files::publish(output, write).with_context(|| cannot_write(output));
    };
    let path = if program.is_file() { program.clone() } else { program::find(program.as_ref())? };
    let (content, mode) = copy(&path, output, &boot)
        .map_err(|reason| misuse(format!("cannot embed rexec in {}: {reason:#}", shown(&path))))?;
    files::publish_with_mode(output, mode, &content).with_context(|| cannot_write(output))?;
    if !settings.is_quiet() {
        say(format_args!("{} records itself whenever it runs", shown(output)));
    }
    Ok(())
}

fn is_same_file(path: &Path, other: &Metadata) -> bool {
    path.metadata().is_ok_and(|it| (it.dev(), it.ino()) == (other.dev(), other.ino()))
}

/// Its content and its permissions.
fn copy(path: &Path, output: &Path, boot: &Boot) -> Result<(Vec<u8>, u32)> {
    let facts = path.metadata()?;
    let mode = facts.permissions().mode();
    ensure!(facts.is_file(), "it is no regular file");
    ensure!(!is_same_file(output, &facts), "-o names the program itself, which is never changed");
    ensure!(
        mode & (libc::S_ISUID | libc::S_ISGID) == 0,
        "it is setuid or setgid, and the loader lets no profiler into such a program"
    );
    let program = Executable::parse(fs::read(path)?)?;
    let (folder, target) = (path.canonicalize()?.with_file_name(""), std::path::absolute(output)?);
    if program.depends_on_its_folder()
        && !is_same_file(&target.with_file_name(""), &folder.metadata()?)
    {
        warn(format_args!(
            "{} finds libraries by $ORIGIN, so its copy may have to be in {}",
            shown(path),
            shown(&folder)
        ));
    }
    Ok((copy_with(program, boot)?, mode & 0o777 | libc::S_IRWXU))
}
