//! `rexec report`: where a run's time went, and why.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rexec_analysis::Job;
use rexec_analysis::report::Report;
use rexec_analysis::report::code::Stacks;
use rexec_analysis::report::scaling::{Scaling, ScalingRun};
use rexec_analysis::report::selection::Selection;
use rexec_exporter::html;
use rexec_exporter::text::{self, Layout};

use crate::commands::export::destination::output_file;
use crate::commands::{annotate, ncu, progress, reading};
use crate::results::files;
use crate::rundir::Run;
use crate::settings::Settings;
use crate::terminal::{self, misuse, print, print_json, say};
use crate::terminal::{cannot_write, shown};

/// Where `--html` names a folder.
const HTML_FILE: &str = "rexec.html";

pub enum Form {
    Text,
    Json,
    Html(PathBuf),
}

pub struct Question {
    /// Empty for the latest.
    pub runs: Vec<PathBuf>,
    pub form: Form,
    pub selection: Selection,
    pub top: Option<usize>,
    pub with_tree: bool,
    pub callers_of: Option<String>,
    pub with_source: bool,
    pub ncu: Option<PathBuf>,
}

impl Question {
    fn layout(&self) -> Layout {
        Layout { top: self.top, ..terminal::layout() }
    }

    fn wants_stacks(&self) -> bool {
        self.with_tree || self.with_source || self.callers_of.is_some()
    }

    /// Each once, though a glob names `latest` beside its target.
    fn distinct_runs(&self, settings: &Settings) -> Vec<&Path> {
        let mut seen = BTreeSet::new();
        let is_new = |given: &&Path| {
            let run = Run::find(Some(given), &settings.base()).map(|run| run.folder);
            seen.insert(run.or_else(|_| given.canonicalize()).unwrap_or_else(|_| given.into()))
        };
        self.runs.iter().map(PathBuf::as_path).filter(is_new).collect()
    }

    fn add_stacks(&self, job: &Job, report: &mut Report) -> Result<()> {
        let stacks = Stacks::of(job);
        report.code.tree = self.with_tree.then(|| stacks.tree(self.top));
        report.code.source = self.with_source.then(|| stacks.hot_source());
        if let Some(name) = &self.callers_of {
            let unknown = || annotate::unknown("function", name, stacks.function_names());
            report.code.callers = Some(stacks.callers(name, self.top).ok_or_else(unknown)?);
        }
        Ok(())
    }
}

pub fn report(settings: &Settings, question: &Question) -> Result<()> {
    let runs = question.distinct_runs(settings);
    if runs.len() > 1 {
        return scaling(settings, question, &runs);
    }
    let job = reading::open_either(settings, runs.first().copied())?;
    let (job, mut report) = question.selection.report(job, question.top, progress::of(settings))?;
    if let Some(file) = &question.ncu {
        let joined = ncu::read(file).and_then(|metrics| report.join(&metrics));
        joined.with_context(|| format!("cannot use {}", shown(file)))?;
    }
    if question.wants_stacks() {
        question.add_stacks(&job, &mut report)?;
    }
    if let Some(top) = question.top {
        report.functions.truncate(top);
        report.lines.truncate(top);
        report.code.inclusive.truncate(top);
    }
    match &question.form {
        Form::Text => print(&text::report(&report, question.layout())),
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

fn scaling(settings: &Settings, question: &Question, runs: &[&Path]) -> Result<()> {
    if question.wants_stacks() || question.ncu.is_some() || matches!(question.form, Form::Html(_)) {
        return Err(misuse("--html, --tree, --callers, --source and --ncu take only one run"));
    }
    let read = |run: &&Path| {
        let job = reading::open_either(settings, Some(run))?;
        Ok(ScalingRun::of(&question.selection.apply(job, progress::of(settings))?))
    };
    let scaling = Scaling::of(runs.iter().map(read).collect::<Result<_>>()?);
    match question.form {
        Form::Json => print_json(&scaling),
        _ => print(&text::scaling(&scaling, question.layout())),
    }
}
