//! `rexec diff`: what got slower or faster between two runs.

use std::path::PathBuf;

use anyhow::Result;

use crate::settings::Settings;

pub fn diff(_: &Settings, _: &[PathBuf; 2], _: bool, _: Option<f64>) -> Result<()> {
    anyhow::bail!("this version has no diff")
}
