//! Reading what Nsight Compute has measured.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use rexec_analysis::report::ncu::Metrics;

const MAX_BYTES: u64 = 256 << 20;
const TOO_LARGE: &str = "its table is over 256 MiB; give ncu fewer launches with -c";
/// How a `.ncu-rep` begins.
const REPORT_MARK: &[u8] = b"NVR\0";

/// A report, or ncu's CSV.
pub fn read(file: &Path) -> Result<Metrics> {
    let (mut input, mut bytes) = (File::open(file)?, Vec::new());
    input.by_ref().take(REPORT_MARK.len() as u64).read_to_end(&mut bytes)?;
    let extension = file.extension().unwrap_or_default().to_ascii_lowercase();
    if bytes == REPORT_MARK || extension.as_encoded_bytes().starts_with(b"ncu-rep") {
        bytes = import(file)?;
    } else {
        ensure!(input.metadata()?.len() <= MAX_BYTES, TOO_LARGE);
        input.take(MAX_BYTES).read_to_end(&mut bytes)?;
    }
    ensure!(bytes.len() as u64 <= MAX_BYTES, TOO_LARGE);
    Metrics::parse(&String::from_utf8_lossy(&bytes))
}

/// The format is NVIDIA's own, so the user's ncu reads it.
fn import(file: &Path) -> Result<Vec<u8>> {
    let output = Command::new("ncu")
        .args(["--csv", "--page", "raw", "--print-kernel-base", "mangled", "--import"])
        .arg(std::path::absolute(file)?)
        .env("LC_ALL", "C")
        .stdin(Stdio::null())
        .output()
        .context(
            "a report needs ncu on the PATH; or give the CSV from 'ncu --import FILE --csv'",
        )?;
    let said = [output.stderr.as_slice(), &output.stdout].concat();
    let said = String::from_utf8_lossy(&said);
    ensure!(output.status.success(), "ncu failed: {}", said.lines().next().unwrap_or_default());
    Ok(output.stdout)
}
