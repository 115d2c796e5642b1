//! `rexec report`: where a run's time went, and why.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rexec_analysis::report::{LIMITS, Report};
use rexec_exporter::{html, text};

use crate::commands::export::destination::output_file;
use crate::commands::{ncu, progress, reading};
use crate::results::files;
use crate::settings::Settings;
use crate::terminal::{cannot_write, print, print_json, say, shown};

/// Where `--html` names a folder.
const HTML_FILE: &str = "rexec.html";

pub enum Form {
    Text,
    Json,
    Html(PathBuf),
}

pub fn report(
    settings: &Settings,
    run: Option<&Path>,
    form: &Form,
    ncu: Option<&Path>,
) -> Result<()> {
    let job = reading::open_either(settings, run)?;
    let mut report = Report::of(&job, LIMITS, progress::of(settings));
    if let Some(file) = ncu {
        let joined = ncu::read(file).and_then(|metrics| report.join(&metrics));
        joined.with_context(|| format!("cannot use {}", shown(file)))?;
    }
    match form {
        Form::Text => print(&text::report(&report)),
        Form::Json => print_json(&report),
        Form::Html(output) => {
            let file = output_file(Some(output), None, HTML_FILE)?;
            files::publish(&file, |out| html::write(&job, &report, out, progress::of(settings)))
                .with_context(|| cannot_write(&file))?;
            if !settings.is_quiet() {
                say(format_args!("report: {} (open it in a browser)", shown(&file)));
            }
            Ok(())
        }
    }
}
