//! `rexec report`: where a run's time went, and why.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::settings::Settings;

pub enum Form {
    Text,
    Json,
    Html(PathBuf),
}

pub fn report(_: &Settings, _: Option<&Path>, _: &Form) -> Result<()> {
    anyhow::bail!("this version has no report")
}
