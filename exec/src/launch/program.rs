//! The program to run, and the environment that puts the preload into it.
#![allow(unsafe_code)]

use std::ffi::{CString, OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rexec_record::live::handshake::ADDRESS_VARIABLE;
use rexec_record::live::patch::PATCH_VARIABLE;
use rexec_record::live::{CUPTI_VARIABLE, PYTHON_VARIABLES, SPAWN_VARIABLE};
use rexec_record::sources::Source;
use rustix::fs::{Access, access};

use crate::launch::library::{LIBRARY, check_loadable};
use crate::launch::plan::Choice;
use crate::settings::Settings;
use crate::terminal::Refusal;

/// With the status that a shell would give.
pub fn refusal(program: &OsStr, error: &io::Error, hint: &str) -> anyhow::Error {
    let (status, cause) = match error.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory => (127, "not found".into()),
        ErrorKind::PermissionDenied => (126, "not executable".into()),
        ErrorKind::IsADirectory => (126, "it is a folder".into()),
        _ => (126, error.to_string()),
    };
    Refusal { status, message: format!("cannot run '{}': {cause}{hint}", program.display()) }.into()
}

fn check_file(path: &Path) -> io::Result<()> {
    if path.metadata()?.is_dir() {
        return Err(ErrorKind::IsADirectory.into());
    }
    Ok(access(path, Access::EXEC_OK)?)
}

/// Looks as `execvp` will, so that a mistake is told before anything is made.
pub fn find(program: &OsStr) -> Result<PathBuf> {
    if program.as_bytes().contains(&b'/') {
        return check_file(Path::new(program))
            .map(|()| program.into())
            .map_err(|error| refusal(program, &error, ""));
    }
    let mut worst = io::Error::from(ErrorKind::NotFound);
    for folder in std::env::split_paths(&std::env::var_os("PATH").unwrap_or("/bin:/usr/bin".into()))
    {
        match check_file(&folder.join(program)) {
            Ok(()) => return Ok(folder.join(program)),
            Err(error)
                if error.kind() == ErrorKind::PermissionDenied && folder.join(program).exists() =>
            {
                worst = error
            }
            Err(_) => {}
        }
    }
    let is_here = check_file(Path::new(program)).is_ok();
    Err(refusal(
        program,
        &worst,
        &if is_here { format!("; did you mean './{}'?", program.display()) } else { String::new() },
    ))
}

fn set(name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) {
    // SAFETY: the launcher has a single thread.
    unsafe { std::env::set_var(name, value) };
}

fn prepend(name: &str, item: &OsStr) {
    match std::env::var_os(name).filter(|items| !items.is_empty()) {
        Some(items) => set(name, [item, &items].join(OsStr::new(":"))),
        None => set(name, item),
    }
}

pub fn preload(library: &Path, address: &str) {
    set(OsStr::from_bytes(ADDRESS_VARIABLE.to_bytes()), address);
    prepend("LD_PRELOAD", library.as_os_str());
}

/// A program that records itself starts rexec unless this variable is there, even if empty.
pub fn keep_from_restarting() {
    set(OsStr::from_bytes(ADDRESS_VARIABLE.to_bytes()), "");
}

pub fn offer_to_spawn(run: &Path) {
    let rexec = std::env::current_exe().unwrap_or_default();
    set(
        OsStr::from_bytes(SPAWN_VARIABLE.to_bytes()),
        [rexec.as_os_str(), run.as_os_str()].join(OsStr::new("\n")),
    );
}

pub fn preload_others(libraries: &[PathBuf]) {
    for library in libraries.iter().rev() {
        // The program may change its folder before it starts another.
        let is_usable = |path: &PathBuf| path.is_file() && check_loadable(path).is_ok();
        let whole = std::path::absolute(library).ok().filter(is_usable);
        prepend("LD_PRELOAD", whole.as_ref().unwrap_or(library).as_os_str());
    }
}

fn names_no_other_tool(variable: &str) -> bool {
    let tool = std::env::var_os(variable).filter(|tool| !tool.is_empty());
    tool.is_none_or(|tool| Path::new(&tool).ends_with(LIBRARY))
}

/// Kokkos before 3.7 knows only the older variable, which makes later ones warn.
pub fn offer_to_kokkos(library: &Path, to_old_ones_too: bool) {
    let names = ["KOKKOS_TOOLS_LIBS", "KOKKOS_PROFILE_LIBRARY"];
    if names.into_iter().all(names_no_other_tool) {
        names
            .into_iter()
            .take(1 + usize::from(to_old_ones_too))
            .for_each(|name| set(name, library));
    }
}

/// What a process must know before it has reached its collector.
pub fn ask_for_own_code(settings: &Settings, choice: &Choice) {
    let [python, depth, modules] = PYTHON_VARIABLES;
    for (name, value) in [
        (PATCH_VARIABLE, choice.instrumenter.as_ref().map(|_| "1".into())),
        (python, choice.plan.sources.contains(Source::Python).then(|| "1".into())),
        (depth, settings.python_depth.map(|depth| depth.to_string())),
        (modules, settings.python_modules.as_ref().map(|modules| modules.join(","))),
    ] {
        let name = OsStr::from_bytes(name.to_bytes());
        // An outer rexec may have set it.
        if value.is_some() || std::env::var_os(name).is_some() {
            set(name, value.unwrap_or_default());
        }
    }
}

/// Makes CUDA's driver and NVTX call the library as they start, unless they are to call another tool.
pub fn inject(library: &Path, cupti: Option<&Path>) {
    for name in ["CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH"] {
        if names_no_other_tool(name) {
            set(name, library);
        }
    }
    // The program may change its folder before it starts CUDA.
    if let Some(Ok(path)) = cupti.map(std::path::absolute) {
        set(CUPTI_VARIABLE, path);
    }
}

/// Returns only if it fails. The program gets `name` in place of the command's first word. It calls
/// `execvp` itself because `Command` would reset SIGPIPE.
pub fn exec(name: &OsStr, command: &[OsString]) -> io::Error {
    let words = [&*command[0], name].into_iter().chain(command[1..].iter().map(|it| &**it));
    let words: Vec<_> = words.filter_map(|word| CString::new(word.as_bytes()).ok()).collect();
    let pointers: Vec<_> =
        words.iter().map(|word| word.as_ptr()).chain([std::ptr::null()]).collect();
    // SAFETY: `pointers` is a null-terminated list of C strings, which outlive the call.
    unsafe { libc::execvp(pointers[0], pointers[1..].as_ptr()) };
    io::Error::last_os_error()
}
