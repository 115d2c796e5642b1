//! `rexec report`: where a run's time went, and why.

use std::path::{Path, PathBuf};

use anyhow::Result;
use rexec_analysis::report::Report;
use rexec_exporter::text;

use crate::settings::Settings;
use crate::{print, print_json, reading};

pub enum Form {
    Text,
    Json,
    Html(PathBuf),
}

pub fn report(settings: &Settings, run: Option<&Path>, form: &Form) -> Result<()> {
    let (job, folder) = reading::open(settings, run)?;
    reading::announce(settings, &job, &folder, &[]);
    let report = Report::of(&job);
    match form {
        Form::Text => print(&text::report(&report)),
        Form::Json => print_json(&report),
        Form::Html(_) => anyhow::bail!("this version has no HTML report"),
    }
}
