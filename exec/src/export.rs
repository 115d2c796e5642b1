//! `rexec export`: a recording's profiles, trace or stacks.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rexec_analysis::stacks::Weight;
use rexec_analysis::{Excerpt, Job};
use rexec_exporter::folded;
use rexec_exporter::tau::Resolution;

use crate::files::{self, Lock};
use crate::outputs::{self, Existing, Shelf, TRACE_FILE, cannot_write, chosen_folder, writable};
use crate::settings::Settings;
use crate::summary::{self, shown};
use crate::{ending_lines, reading, say};

const FOLDED_FILE: &str = "rexec.folded";

pub enum Format {
    Tau,
    /// The times count from the job's start.
    Perfetto {
        from: Option<Duration>,
        to: Option<Duration>,
    },
    Folded(Weight),
}

pub struct Export {
    pub run: Option<PathBuf>,
    pub format: Format,
    pub output: Option<PathBuf>,
    pub ranks: Option<Vec<RangeInclusive<u32>>>,
}

pub fn export(settings: &Settings, export: &Export) -> Result<()> {
    let base = settings.output.as_deref();
    let (mut job, run) = reading::open(settings, export.run.as_deref())?;
    if let Some(ranks) = &export.ranks {
        job.keep_ranks(|rank| ranks.iter().any(|range| range.contains(&rank)));
        ensure!(!job.parts.is_empty(), "{} has none of those ranks", shown(&run));
    }
    let mut left_out = None;
    let (line, gaps) = match export.format {
        Format::Tau => {
            let shelf =
                Shelf(writable(&chosen_folder(export.output.as_deref().or(base), "PROFILEDIR"))?);
            write_profiles(&job, settings, &shelf)?;
            (summary::profiles_line(&outputs::profiles_in(&job, &shelf.0)), Vec::new())
        }
        Format::Perfetto { from, to } => {
            ensure!(
                job.parts.iter().any(|part| part.checkpoint.launch.traced),
                "{} has no timeline: it was recorded with --no-trace",
                shown(&run)
            );
            let wall_ns = |time: Duration| {
                job.span_ns.start.saturating_add(time.as_nanos().try_into().unwrap_or(u64::MAX))
            };
            let bounds = from.map_or(0, wall_ns)..to.map_or(u64::MAX, wall_ns);
            ensure!(
                bounds.start <= job.span_ns.end,
                "--from is past the end of {}",
                summary::headline(&job)
            );
            let excerpt = Excerpt::of(&job, bounds, settings.trace_slices, &|| {});
            left_out = summary::left_out_line(&job, &excerpt, &run);
            let file = output_file(export.output.as_deref(), base, TRACE_FILE)?;
            (summary::trace_line(&file), outputs::write_trace(&job, &excerpt, &file, &|| {})?)
        }
        Format::Folded(weight) => {
            (write_folded(&job, settings, weight, export.output.as_deref())?, Vec::new())
        }
    };
    reading::announce(settings, &job, &run, &gaps);
    if !settings.is_quiet() {
        ending_lines::lines(&job, None).into_iter().chain([line]).chain(left_out).for_each(say);
    }
    Ok(())
}

fn write_profiles(job: &Job, settings: &Settings, shelf: &Shelf) -> Result<()> {
    let Some(lock) = Lock::take(shelf.lock(), || false).with_context(|| cannot_write(&shelf.0))?
    else {
        return Ok(());
    };
    if let Some(owner) = shelf.owner().filter(|owner| owner.is_live()) {
        bail!(
            "{} is still running and will write to {}; choose another folder with -o",
            shown(&owner.folder),
            shown(&shelf.0)
        );
    }
    shelf.disown();
    shelf.clear_profiles(&lock, &|| {}).with_context(|| cannot_write(&shelf.0))?;
    outputs::write_profiles(job, settings.view(), &shelf.0, Existing::Replace, &|| lock.refresh())?;
    outputs::write_stand_ins(job, &shelf.0, &|| lock.refresh())
}

fn write_folded(
    job: &Job,
    settings: &Settings,
    weight: Weight,
    output: Option<&Path>,
) -> Result<String> {
    let with_lines = settings.ebs_resolution == Some(Resolution::Line);
    let write = |out: &mut dyn std::io::Write| folded::write(job, weight, with_lines, out);
    if output == Some(Path::new("-")) {
        return match write(&mut std::io::stdout().lock()) {
            Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => {
                Ok("folded stacks: cut short".into())
            }
            count => Ok(format!("folded stacks: {}", count.context("cannot write the stacks")?)),
        };
    }
    let file = output_file(output, settings.output.as_deref(), FOLDED_FILE)?;
    let count = files::publish(&file, write).with_context(|| cannot_write(&file))?;
    Ok(format!("folded stacks: {count}, in {}", shown(&file)))
}

pub fn output_file(
    output: Option<&Path>,
    base: Option<&Path>,
    usual_name: &str,
) -> Result<PathBuf> {
    let names_a_folder =
        |path: &Path| path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/");
    match output.filter(|path| !names_a_folder(path)) {
        Some(file) => {
            // Publishing replaces whatever has the name, which must not happen to a device or a pipe.
            ensure!(
                file.is_file() || !file.exists(),
                "{}: it is not a regular file",
                cannot_write(file)
            );
            let file = file.canonicalize().or_else(|_| std::path::absolute(file))?;
            writable(file.parent().unwrap_or(Path::new("/")))?;
            Ok(file)
        }
        None => Ok(writable(&chosen_folder(output.or(base), "TRACEDIR"))?.join(usual_name)),
    }
}
