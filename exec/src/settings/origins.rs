//! Where a setting's value can come from, and which of those counts.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use anyhow::Result;
use clap::{ArgMatches, Id};

use super::given::{Assignment, Expected, Given, Level, Parsed, is_blank};
use super::values;
use super::{SETTINGS, Setting, omnitrace, tau_conf, toml_file};
use crate::settings::{spelling, tau_exec};
use crate::terminal::misuse;

#[derive(Default)]
pub struct Origins {
    offered: Vec<Given>,
    pub used: Vec<Given>,
    pub warnings: Vec<String>,
}

fn from_flag(flags: &ArgMatches, setting: &Setting) -> Option<Given> {
    let values = flags.try_get_many::<OsString>(setting.flag).ok()??;
    let values: Vec<_> = values.map(OsString::as_os_str).collect();
    let value = match setting.separator() {
        Some(separator) => values.join(OsStr::new(separator)),
        None => values.last()?.into(),
    };
    let origin = format!("--{}", setting.flag);
    Some(Given { flag: setting.flag, value, level: Level::Flag, origin })
}

impl Origins {
    pub fn gather(
        flags: &ArgMatches,
        embedded: Vec<Given>,
        program: Option<&Path>,
    ) -> Result<Self> {
        let mut all = Self::default();
        all.offered.extend(SETTINGS.iter().filter_map(|setting| from_flag(flags, setting)));
        let mut taus = Vec::new();
        for (name, value) in std::env::vars_os().filter(|(_, value)| !is_blank(value)) {
            let name = name.to_string_lossy().into_owned();
            if name.starts_with("REXEC_") {
                all.add_variable(name, value);
            } else if name.starts_with("TAU_") || name.ends_with("DIR") {
                let (level, origin) = (Level::TauVariable, name.clone());
                taus.push(Assignment { name, value, level, origin });
            }
        }
        for assignment in tau_conf::read(program, &mut all.warnings)? {
            taus.retain(|earlier| earlier.name != assignment.name);
            taus.extend(Some(assignment).filter(|it| !is_blank(&it.value)));
        }
        taus.into_iter().for_each(|assignment| all.add_taus(assignment));
        all.offered.extend(omnitrace::read(&mut all.warnings));
        all.offered.extend(embedded);
        let config = all.strongest("config").map(|given| given.value.clone());
        let file = toml_file::read(config.as_deref().map(Path::new), &mut all.warnings)?;
        all.offered.extend(file);
        Ok(all)
    }

    fn add_variable(&mut self, name: String, value: OsString) {
        match SETTINGS.iter().find(|setting| setting.variable() == name) {
            Some(&Setting { flag, .. }) => {
                self.offered.push(Given { flag, value, level: Level::Variable, origin: name })
            }
            // rexec has others of its own.
            None => {
                let key = |name: &str| name["REXEC_".len()..].to_owned();
                let known = SETTINGS.iter().map(|setting| key(&setting.variable()));
                self.warnings.extend(
                    spelling::nearest(&key(&name), known)
                        .map(|meant| format!("{name} is ignored; did you mean 'REXEC_{meant}'?")),
                );
            }
        }
    }

    fn add_taus(&mut self, assignment: Assignment) {
        let Assignment { name, mut value, level, origin } = assignment;
        let Some(setting) = SETTINGS.iter().find(|it| it.tau_variables().any(|it| it == name))
        else {
            let remark = tau_exec::remark_on_variable(&name, &value, level == Level::TauFile);
            return self.warnings.extend(remark.map(|remark| format!("{origin}{remark}")));
        };
        if setting.flag == "profile-format" && values::words(&value) == ["snapshot"] {
            self.warnings
                .push(format!("{origin}=snapshot is not supported: it is taken as profile"));
        }
        if setting.flag == "trace-format" && values::kind_of_trace(&value).is_err() {
            let why = "the trace is Perfetto's, unless this is otf2";
            return self
                .warnings
                .push(format!("{origin}={} is not supported: {why}", value.display()));
        }
        if setting.value_name.is_none() {
            // To TAU, whatever is not true is false.
            let is_true = values::switch(&value).unwrap_or_else(|Expected { hint, .. }| {
                self.warnings.push(format!("{origin}={} counts as off{hint}", value.display()));
                false
            });
            let is_on = is_true != setting.is_opposite_of_taus();
            // Of several variables for one switch, any turns it on.
            let is_other_on = |it: &Given| {
                it.flag == setting.flag && it.level <= Level::TauFile && it.value == "on"
            };
            if self.offered.iter().any(is_other_on) {
                return;
            }
            value = if is_on { "on" } else { "off" }.into();
        }
        self.offered.push(Given { flag: setting.flag, value, level, origin });
    }

    fn strongest(&self, flag: &str) -> Option<&Given> {
        self.offered.iter().filter(|given| given.flag == flag).max_by_key(|given| given.level)
    }

    /// A bad value stops only a command that has the setting among its `options`, or a folder's.
    pub fn read<T>(
        &mut self,
        setting: &Setting,
        options: &[Id],
        parse: fn(&OsStr) -> Parsed<T>,
    ) -> Result<Option<T>> {
        let Some(given) = self.strongest(setting.flag).cloned() else { return Ok(None) };
        let parsed = match parse(&given.value) {
            Ok(parsed) => parsed,
            Err(Expected { what, hint }) => {
                let Given { origin, value, .. } = given;
                let mistake = format!("{origin} must be {what}, not '{}'{hint}", value.display());
                if setting.is_a_folder() || options.iter().any(|id| id == setting.flag) {
                    return Err(misuse(mistake));
                }
                self.warnings.push(mistake);
                return Ok(None);
            }
        };
        // Tags only add, so the weaker ones stay.
        let level = given.level;
        let stays = |it: &&Given| setting.flag == "tags" && it.flag == "tags" && it.level < level;
        self.used.extend([given].into_iter().chain(self.offered.iter().filter(stays).cloned()));
        Ok(Some(parsed))
    }
}
