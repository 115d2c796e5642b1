//! A setting's value as it was given, before it is parsed.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

/// Weakest first. As in TAU, its file beats its variables.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
pub enum Level {
    OmnitraceFile,
    TomlFile,
    OmnitraceVariable,
    /// In the program, by `rexec embed`.
    Embedded,
    TauVariable,
    TauFile,
    Variable,
    Flag,
}

#[derive(Clone)]
pub struct Given {
    pub flag: &'static str,
    pub value: OsString,
    pub level: Level,
    /// Such as `--io`, `TAU_TRACE` or `rexec.toml:3: io`.
    pub origin: String,
}

/// One of TAU's or omnitrace's variables, from the environment or from a file.
pub struct Assignment {
    pub name: String,
    pub value: OsString,
    pub level: Level,
    pub origin: String,
}

/// What a bad value should have been.
pub struct Expected {
    pub what: String,
    /// Empty, or a question that names the nearest choice.
    pub hint: String,
}

impl From<&str> for Expected {
    fn from(what: &str) -> Self {
        Self { what: what.into(), hint: String::new() }
    }
}

pub type Parsed<T> = Result<T, Expected>;

pub(super) fn is_blank(value: &OsStr) -> bool {
    value.as_encoded_bytes().trim_ascii().is_empty()
}

/// An empty variable counts as unset.
pub fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !is_blank(value))
}

/// One of XDG's folders, which is `usual` in the home folder unless its variable is set.
pub fn user_folder(name: &str, usual: &str) -> Option<PathBuf> {
    variable(name).map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(usual)))
}
