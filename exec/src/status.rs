//! `rexec status`: what each rank is doing, or was when it died.

use std::path::Path;

use anyhow::Result;

use crate::settings::Settings;

pub fn status(_: &Settings, _: Option<&Path>, _is_json: bool, _is_watching: bool) -> Result<()> {
    anyhow::bail!("this version has no status")
}
