//! `rexec avail`: what works on this machine, and all that can be set.

mod libraries;
mod machine;

use std::path::PathBuf;

use anyhow::Result;
use rexec_analysis::humanize::printable;
use rexec_record::sources::Source;

use crate::launch::sources;
use crate::settings::{SETTINGS, Setting, Settings, toml_file};
use crate::terminal::{print, warn};

pub enum Topic {
    Everything,
    Program(PathBuf),
    Toml,
}

type Row = (String, String);

pub fn avail(settings: &Settings, topic: &Topic) -> Result<()> {
    print(&match topic {
        Topic::Everything => everything(settings)?,
        Topic::Program(program) => {
            let title = printable(&program.to_string_lossy());
            section(&title, libraries::of_program(program, settings)?)
        }
        Topic::Toml => toml_file::defaults(),
    })
}

fn section(title: &str, rows: impl IntoIterator<Item = Row>) -> String {
    let rows = Vec::from_iter(rows);
    let width = rows.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    let line = |(name, text): &Row| format!("  {name:width$}  {}\n", printable(text));
    format!("{title}\n{}", String::from_iter(rows.iter().map(line)))
}

fn everything(settings: &Settings) -> Result<String> {
    settings.warnings.iter().for_each(warn);
    let chosen = sources::choose(settings)?;
    let source = |source: Source| {
        (source.name().into(), if chosen.contains(source) { "on" } else { "off" }.into())
    };
    let setting = |setting: &Setting| {
        let name = format!("--{} {}", setting.flag, setting.value_name.unwrap_or_default());
        let given = settings.given.iter().find(|given| given.flag == setting.flag);
        let now = given
            .map(|it| (String::new(), format!("now {}, from {}", it.value.display(), it.origin)));
        [(name, format!("{} [{}]", setting.meaning(), setting.variables()))].into_iter().chain(now)
    };
    let sections = [
        section("This machine", machine::rows(settings)),
        section("Counters, for --metrics and --sample-clock", machine::counters()),
        section("Sources, for -T, --only and --disable", Source::ALL.map(source)),
        section("Settings", SETTINGS.iter().flat_map(setting)),
        "For a file with all of these: rexec avail --toml > rexec.toml\n".into(),
    ];
    Ok(sections.join("\n"))
}
