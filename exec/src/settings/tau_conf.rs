//! `tau.conf`: TAU's variables as lines of `NAME=value`.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::given::{Assignment, Level, variable};
use crate::settings::text_file;
use crate::terminal::{misuse, shown};

const NAME: &str = "tau.conf";

/// Where TAU looks.
fn find(program: Option<&Path>, warnings: &mut Vec<String>) -> Option<PathBuf> {
    let usual = match variable("TAU_CONF").map(PathBuf::from) {
        Some(named) if named.exists() => return Some(named),
        Some(named) => {
            warnings.push(format!("TAU_CONF names {}, which is not there", shown(&named)));
            None
        }
        None => Some(PathBuf::from(NAME)),
    };
    let beside = || Some(program?.canonicalize().ok()?.with_file_name(NAME));
    let found = usual.filter(|file| file.exists()).or_else(beside);
    found.filter(|file| file.exists() && text_file::is_to_be_obeyed(file, warnings))
}

pub fn read(program: Option<&Path>, warnings: &mut Vec<String>) -> Result<Vec<Assignment>> {
    let Some(file) = find(program, warnings) else { return Ok(Vec::new()) };
    let text = text_file::read_settings(&file)?;
    let assignment = |(number, line): (usize, &str)| {
        let place = format!("{}:{number}", shown(&file));
        let (name, value) = line
            .split_once('=')
            .ok_or_else(|| misuse(format!("{place}: '{line}' is not of the form NAME=value")))?;
        let name = name.trim_start_matches("export ").trim().to_uppercase();
        let value = text_file::without_comment(value).trim().trim_matches(['"', '\'']).into();
        Ok(Assignment { origin: format!("{place}: {name}"), name, value, level: Level::TauFile })
    };
    let lines = (1..).zip(text.lines().map(str::trim));
    lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')).map(assignment).collect()
}
