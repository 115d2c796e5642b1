//! `rexec annotate`: the source, with each line's time.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use rexec_analysis::humanize::file_name;
use rexec_analysis::report::code::Stacks;
use rexec_analysis::report::selection::Selection;
use rexec_exporter::text;
use serde_json::json;

use crate::commands::{progress, reading};
use crate::rundir::Run;
use crate::settings::{Settings, spelling};
use crate::terminal::{self, print, print_json};

pub struct Annotate {
    /// A run, a function or a file; or a run and then one of the others.
    pub words: Vec<PathBuf>,
    pub selection: Selection,
    pub is_json: bool,
}

/// One line, with the nearest of the names that do have time.
pub fn unknown<'a>(
    what: &str,
    name: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> anyhow::Error {
    let hint = spelling::nearest(name, known).map(|it| format!("; did you mean '{it}'?"));
    anyhow::anyhow!("no {what} '{name}' has any time in this run{}", hint.unwrap_or_default())
}

pub fn annotate(settings: &Settings, request: &Annotate) -> Result<()> {
    let is_run = |word: &Path| Run::find(Some(word), &settings.base()).is_ok();
    let (run, target) = match &request.words[..] {
        [word] if !is_run(word) && !word.is_dir() => (None, Some(word)),
        words => (words.first(), words.get(1)),
    };
    let job = reading::open_either(settings, run.map(PathBuf::as_path))?;
    let job = request.selection.apply(job, progress::of(settings))?;
    let stacks = Stacks::of(&job);
    let listings = match target.map(|it| it.to_string_lossy()) {
        None => stacks.hot_source(),
        Some(target) => match stacks.source_of(&target)? {
            Some(listings) => listings,
            None if target.contains('/') || Path::new(&*target).is_file() => {
                let is_there = Path::new(&*target).exists();
                ensure!(
                    is_there,
                    "there is no {target}, and no such file has any time in this run"
                );
                bail!(unknown("line of", file_name(&target), []))
            }
            None => {
                let known = stacks.function_names().into_iter().chain(stacks.file_names());
                bail!(unknown("function or file", &target, known))
            }
        },
    };
    ensure!(
        !listings.is_empty(),
        "no source line has any time: build the program with -g, and let it run for some samples"
    );
    if request.is_json {
        return print_json(&json!({ "source": listings }));
    }
    print(&text::source(&listings, job.ranks().len() > 1, terminal::layout()))
}
