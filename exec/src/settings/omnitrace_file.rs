//! omnitrace's settings as they were written: in the environment, and in its text files.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::given::{Assignment, Level, is_blank};
use super::{text_file, values};
use crate::terminal::shown;

/// omnitrace is now called rocprofiler-systems, and that name's variables beat the old ones.
const PREFIXES: [&str; 2] = ["OMNITRACE_", "ROCPROFSYS_"];
/// In the home folder.
const USUAL_FILES: [&str; 2] = [".omnitrace.cfg", ".rocprof-sys.cfg"];

/// By their names without a prefix.
pub type Assignments = BTreeMap<String, Assignment>;

fn without_prefix(name: &str) -> Option<&str> {
    PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix))
}

/// omnitrace also takes a first letter, and any number.
pub fn truth(value: &str) -> Option<bool> {
    match value.trim().to_lowercase().as_str() {
        "y" | "t" => Some(true),
        "n" | "f" => Some(false),
        word => word.parse::<i64>().map(|it| it != 0).ok().or(values::switch(word.as_ref()).ok()),
    }
}

/// Variables beat files, and a later file beats an earlier one. No mistake in them stops a job.
pub fn read(warnings: &mut Vec<String>) -> Assignments {
    let mut variables = Vec::from_iter(std::env::vars_os().filter(|(_, value)| !is_blank(value)));
    variables.sort();
    let assignment = |(name, value): (OsString, OsString)| {
        let name = name.into_string().ok()?;
        let (level, origin) = (Level::OmnitraceVariable, name.clone());
        Some((without_prefix(&name)?.into(), Assignment { name, value, level, origin }))
    };
    let variables = Assignments::from_iter(variables.into_iter().filter_map(assignment));
    let mut all = Assignments::new();
    for file in find(&variables, warnings) {
        match text_file::read_settings(&file) {
            Ok(text) if text.trim_start().starts_with(['{', '<']) => warnings.push(format!(
                "{} is ignored: rexec reads omnitrace's text files, and not its JSON or XML",
                shown(&file)
            )),
            Ok(text) => parse(&text, &file, &mut all, warnings),
            Err(error) => warnings.push(error.to_string()),
        }
    }
    all.extend(variables);
    all.retain(|_, assignment| !is_blank(&assignment.value));
    all
}

fn find(variables: &Assignments, warnings: &mut Vec<String>) -> Vec<PathBuf> {
    let value = |name: &str| Some(variables.get(name)?.value.to_string_lossy());
    if value("SUPPRESS_CONFIG").and_then(|it| truth(&it)) == Some(true) {
        return Vec::new();
    }
    if let Some(list) = value("CONFIG_FILE") {
        let named = list.split([':', ';']).map(str::trim);
        return named.filter_map(|name| values::path(name.as_ref()).ok()).collect();
    }
    let usual = USUAL_FILES.iter().filter_map(|name| Some(std::env::home_dir()?.join(name)));
    usual.filter(|file| file.exists() && text_file::is_to_be_obeyed(file, warnings)).collect()
}

/// A line is a name and a value, with `=` or only spaces between. `$NAME` is a variable of the
/// file's own, and `$env:NAME` one of the environment's.
fn parse(text: &str, file: &Path, all: &mut Assignments, warnings: &mut Vec<String>) {
    let mut own = HashMap::<String, String>::new();
    for (number, line) in (1..).zip(text.lines()) {
        let line = text_file::without_comment(line).trim();
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let line = line.strip_prefix("export ").unwrap_or(line).trim_start();
        let (name, value) =
            line.split_once(|it: char| it == '=' || it.is_whitespace()).unwrap_or((line, ""));
        let value = value.trim_start().trim_start_matches('=').trim().trim_matches(['"', '\'']);
        let (name, place) = (name.to_uppercase(), format!("{}:{number}", shown(file)));
        let is_from_outside = value.get(..5).is_some_and(|it| it.eq_ignore_ascii_case("$env:"));
        let is_a_word = |word: &str| word.chars().all(|it| it.is_alphanumeric() || it == '_');
        let value = match own.get(&value.to_uppercase()) {
            Some(known) => known.clone(),
            None if is_from_outside => std::env::var(&value[5..]).unwrap_or_default(),
            None if value.strip_prefix('$').is_some_and(is_a_word) => {
                warnings.push(format!("{place}: {name} is ignored: no earlier line sets {value}"));
                continue;
            }
            None => value.into(),
        };
        let setting = name.strip_prefix("$ENV:").filter(|it| without_prefix(it).is_some());
        let name = setting.unwrap_or(&name).to_owned();
        if name.starts_with('$') && !name.starts_with("$ENV:") {
            own.insert(name, value);
        } else {
            let (key, origin) =
                (without_prefix(&name).unwrap_or(&name).into(), format!("{place}: {name}"));
            all.insert(
                key,
                Assignment { name, value: value.into(), level: Level::OmnitraceFile, origin },
            );
        }
    }
}
