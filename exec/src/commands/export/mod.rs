//! `rexec export`: a recording in one of the exporter's formats.

pub mod destination;
mod shards;

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rexec_analysis::Job;
use rexec_analysis::recording::stacks::Weight;
use rexec_analysis::recording::{Index, Ranks};
use rexec_analysis::trace::Excerpt;
use rexec_exporter::format::{
    Format, Options, Output, Request, Resolution, Shard, Timeline, Written, group_size,
};

use crate::commands::{progress, reading};
use crate::messages::endings;
use crate::messages::summary;
use crate::settings::{ProfileFormat, Settings};
use crate::terminal::{relative, say};

pub struct Export {
    pub run: Option<PathBuf>,
    pub format: &'static dyn Format,
    pub weight: Weight,
    pub output: Option<PathBuf>,
    pub ranks: Option<Ranks>,
    /// These count from the job's start.
    pub from: Option<Duration>,
    pub to: Option<Duration>,
    pub shard: Option<Shard>,
}

impl Export {
    fn options(&self, settings: &Settings) -> Options {
        Options {
            view: settings.view(),
            is_merged: settings.profile_format() == ProfileFormat::Merged,
            weight: self.weight,
            with_lines: settings.ebs_resolution == Some(Resolution::Line),
            extras: settings.otf2_with.unwrap_or_default(),
        }
    }

    fn bounds(&self, job: &Job) -> Result<Range<u64>> {
        let needs_timeline = self.format.info().timeline == Timeline::Required;
        let needs_timeline = needs_timeline || self.from.or(self.to).is_some();
        let is_traced = job.recordings.is_empty() || job.is_traced();
        ensure!(
            is_traced || !needs_timeline,
            "{} has no timeline: it was recorded with --no-trace",
            job.name
        );
        job.bounds(self.from, self.to).context("--from is past the end")
    }

    /// For all of `job` at once.
    fn request<'a>(
        &self,
        settings: &Settings,
        job: &'a Job,
        excerpt: &'a Excerpt,
        index: &Index,
    ) -> Request<'a> {
        Request {
            job,
            ranks: Vec::from_iter(job.ranks()),
            group_size: group_size(index),
            excerpt,
            shard: Shard::WHOLE,
            options: self.options(settings),
            progress: progress::of(settings),
        }
    }
}

pub fn export(settings: &Settings, export: &Export) -> Result<()> {
    let (run, format) = (reading::find(settings, export.run.as_deref())?, export.format);
    match export.shard.or_else(shards::of_this_task).filter(|shard| shard.count > 1) {
        Some(shard) if format.is_sharded(&export.options(settings)) => {
            return shards::export(settings, export, &run, shard);
        }
        // Otherwise the first task does it all.
        Some(shard) if shard.number > 0 => return Ok(()),
        _ => {}
    }
    let job = reading::open(settings, &run, export.ranks.as_ref(), true)?;
    let max_slices = settings.trace_slices.filter(|_| format.info().timeline == Timeline::Required);
    let excerpt = Excerpt::of(&job, export.bounds(&job)?, max_slices, progress::of(settings));
    let index = Index::load(&run.folder).unwrap_or_else(|| Index::of(&job));
    let request = export.request(settings, &job, &excerpt, &index);
    let (written, line) = match (format.info().output, export.output.as_deref()) {
        (Output::File { is_text: true, .. }, Some(dash)) if dash == "-" => print(format, &request)?,
        _ => {
            let path = destination::prepare(export, settings)?;
            let write =
                |folder: &Path, file: &mut dyn io::Write| format.write(&request, folder, file);
            let written = destination::publish(format, &request, &path, write)?;
            let line = format.summary(&request, relative(&path), &written);
            (written, line)
        }
    };
    reading::announce(settings, &job, &run.folder, &written.gaps);
    if !settings.is_quiet() {
        let left_out = summary::left_out_line(&job, &excerpt, &run.folder);
        endings::lines(&job, None).into_iter().chain([line]).chain(left_out).for_each(say);
    }
    Ok(())
}

/// A reader that has seen enough, such as `head`, is no error.
fn print(format: &dyn Format, request: &Request) -> Result<(Written, String)> {
    let written = match format.write(request, &std::env::temp_dir(), &mut io::stdout().lock()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => None,
        written => Some(written.context("cannot write to the standard output")?),
    };
    let summary = |written| format.summary(request, Path::new("-"), written);
    let line = written.as_ref().map_or("the output was cut short".into(), summary);
    Ok((written.unwrap_or_default(), line))
}
