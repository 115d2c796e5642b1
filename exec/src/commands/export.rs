//! `rexec export`: a recording's profiles, trace, tables or stacks.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rexec_analysis::stacks::Weight;
use rexec_analysis::{Excerpt, Job, Ranks, load_index};
use rexec_exporter::folded;
use rexec_exporter::parquet::{self, Layout};
use rexec_exporter::tau::Resolution;

use crate::commands::shares::{self, Share};
use crate::commands::{reading, tables};
use crate::launch::destinations::or_here;
use crate::messages::endings;
use crate::messages::summary::{self, cannot_write, shown};
use crate::results::files;
use crate::results::outputs::{self, TRACE_FILE, writable};
use crate::results::profiles::{self, Existing};
use crate::rundir::{Life, OutputFolder, System};
use crate::settings::path_keys::Template;
use crate::settings::{ProfileFormat, Settings};
use crate::terminal::say;

const FOLDED_FILE: &str = "rexec.folded";
const TABLES_FOLDER: &str = "rexec.parquet";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Tau,
    Perfetto,
    Parquet,
    Folded(Weight),
}

impl Format {
    pub const ALL: [(&str, Self); 4] = [
        ("tau", Self::Tau),
        ("perfetto", Self::Perfetto),
        ("parquet", Self::Parquet),
        ("folded", Self::Folded(Weight::Samples)),
    ];

    pub fn has_times(self) -> bool {
        matches!(self, Self::Perfetto | Self::Parquet)
    }
}

pub struct Export {
    pub run: Option<PathBuf>,
    pub format: Format,
    pub output: Option<PathBuf>,
    pub ranks: Option<Ranks>,
    /// These count from the job's start.
    pub from: Option<Duration>,
    pub to: Option<Duration>,
    pub share: Option<Share>,
}

impl Export {
    /// The trace's file, or the folder for profiles or tables.
    pub fn destination(&self, settings: &Settings) -> Result<PathBuf> {
        let output = self.output.as_deref();
        match self.format {
            Format::Tau => writable(&chosen_folder(output, settings.profile_folder())),
            Format::Parquet => tables::prepare(
                output.unwrap_or(&or_here(Some(settings.base())).join(TABLES_FOLDER)),
            ),
            _ => output_file(output, settings.trace_folder(), TRACE_FILE),
        }
    }

    pub fn bounds(&self, job: &Job) -> Result<Range<u64>> {
        let needs_timeline = self.format == Format::Perfetto || self.from.or(self.to).is_some();
        let is_traced =
            job.parts.is_empty() || job.parts.iter().any(|part| part.checkpoint.launch.traced);
        ensure!(
            is_traced || !needs_timeline,
            "{} has no timeline: it was recorded with --no-trace",
            job.name
        );
        job.bounds(self.from, self.to).context("--from is past the end")
    }
}

pub fn export(settings: &Settings, export: &Export) -> Result<()> {
    let run = reading::find(settings, export.run.as_deref())?;
    let is_one_sum = matches!(export.format, Format::Folded(_))
        || (export.format == Format::Tau && settings.profile_format() == ProfileFormat::Merged);
    match export.share.or_else(Share::of_this_task).filter(|share| share.count > 1) {
        Some(share) if !is_one_sum => return shares::export(settings, export, &run, share),
        // It needs no timeline, so one task does it all.
        Some(share) if share.number > 0 => return Ok(()),
        _ => {}
    }
    let job = reading::open(settings, &run, export.ranks.as_ref(), true)?;
    let (bounds, mut left_out) = (export.bounds(&job)?, None);
    let (line, gaps) = match export.format {
        Format::Tau => {
            let folder = export.destination(settings)?;
            make_way_for_profiles(&folder)?;
            profiles::write_all(&job, settings, &folder, Existing::Replace, &|| {})?;
            let pattern = profiles::pattern(&job, settings.profile_format(), &folder);
            (summary::profiles_line(&pattern), Vec::new())
        }
        Format::Perfetto => {
            let excerpt = Excerpt::of(&job, bounds, settings.trace_slices, &|| {});
            left_out = summary::left_out_line(&job, &excerpt, &run.folder);
            let file = export.destination(settings)?;
            (summary::trace_line(&file), outputs::write_trace(&job, &excerpt, &file, &|| {})?)
        }
        Format::Parquet => {
            let folder = export.destination(settings)?;
            let layout = Layout::of(&load_index(&run.folder).unwrap_or_else(|| job.index()));
            let write = || {
                let draft = files::draft_folder(&folder)?;
                let gaps = parquet::write(&job, bounds, layout, draft.path())?;
                tables::publish(draft.path(), &folder).map(|()| gaps)
            };
            (tables::line(&folder), write().with_context(|| cannot_write(&folder))?)
        }
        Format::Folded(weight) => {
            (write_folded(&job, settings, weight, export.output.as_deref())?, Vec::new())
        }
    };
    reading::announce(settings, &job, &run.folder, &gaps);
    if !settings.is_quiet() {
        endings::lines(&job, None).into_iter().chain([line]).chain(left_out).for_each(say);
    }
    Ok(())
}

pub fn make_way_for_profiles(folder: &Path) -> Result<()> {
    let output = OutputFolder(folder.into());
    if let Some(owner) = output.owner(&System)
        && let Life::Running | Life::Ending = owner.watch_some().await_life(&|| {})
    {
        bail!(
            "{} is still running and will write to {}; choose another folder with -o",
            shown(&owner.folder),
            shown(folder)
        );
    }
    output.disown(&System);
    profiles::clear(folder, &|| {}).with_context(|| cannot_write(folder))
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
    let file = output_file(output, settings.trace_folder(), FOLDED_FILE)?;
    let count = files::publish(&file, write).with_context(|| cannot_write(&file))?;
    Ok(format!("folded stacks: {count}, in {}", shown(&file)))
}

fn chosen_folder(output: Option<&Path>, usual: Option<&Template>) -> PathBuf {
    or_here(output.map(Into::into).or(usual.map(Template::afterwards)))
}

pub fn output_file(
    output: Option<&Path>,
    usual_folder: Option<&Template>,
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
        None => Ok(writable(&chosen_folder(output, usual_folder))?.join(usual_name)),
    }
}
