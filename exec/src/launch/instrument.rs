//! Giving the collector the patches of each module, and keeping count of them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use anyhow::{Context, Result};
use bytesize::ByteSize;
use rexec_collector::Patcher;
use rexec_patcher::{Module, Outcome, Selection, Verdict};
use rexec_record::live::patch::Patch;
use rexec_record::sources::FUNCTIONS;
use rexec_record::stored::schema::{Instrumented, KeyValue};

use crate::settings::Settings;
use crate::settings::text_file;
use crate::terminal::misuse;

const MAX_SELECT_BYTES: ByteSize = ByteSize::mib(16);
/// Of each list that every checkpoint holds.
const MAX_KEPT: usize = 20;

type Patches = Arc<OnceLock<Arc<[Patch]>>>;

pub struct Instrumenter {
    selection: Selection,
    pub excluded_calls: Vec<String>,
    debug_folders: Vec<PathBuf>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By the file's device, inode and time of change.
    modules: BTreeMap<(u64, u64, i64, i64), Patches>,
    matched: BTreeSet<usize>,
    totals: Instrumented,
}

/// Also returns the library calls that the select file excludes.
fn selection(settings: &Settings) -> Result<(Selection, Vec<String>)> {
    let mut selection = Selection::default();
    if let Some(path) = &settings.select {
        text_file::read(path, MAX_SELECT_BYTES)
            .and_then(|text| match text.trim() {
                "" if settings.is_from_tau("select") => Ok(()),
                _ => selection.add_select_file(&text),
            })
            .with_context(|| {
                format!(
                    "{}: cannot use the select file {}",
                    settings.origin("select"),
                    path.display()
                )
            })?;
    }
    let calls = FUNCTIONS.iter().filter(|it| it.category.is_call() && selection.excludes(it.name));
    let excluded_calls = calls.map(|it| it.name.to_string()).collect();
    if let Some(patterns) = &settings.instrument {
        selection.add_patterns(patterns).context("cannot use --instrument")?;
    }
    // A job script's list of calls to leave out is no wish to have everything else patched.
    if settings.instrument.is_some()
        || !settings.is_from_tau("select")
        || selection.includes_files()
    {
        selection = selection.complete()?;
    }
    Ok((selection, excluded_calls))
}

impl Instrumenter {
    /// `None` if no functions are chosen.
    pub fn new(settings: &Settings) -> Result<Option<Self>> {
        if settings.instrument.is_none() && settings.select.is_none() {
            return Ok(None);
        }
        let (selection, excluded_calls) =
            selection(settings).map_err(|error| misuse(format!("{error:#}")))?;
        let debug_folders = settings.debug_dirs.clone().unwrap_or_default();
        Ok(Some(Self { selection, excluded_calls, debug_folders, state: Mutex::default() }))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds to the totals. A module that cannot be read has no functions.
    pub fn examine(&self, module: &Module) -> Outcome {
        let outcome = rexec_patcher::examine(&self.selection, module, &self.debug_folders);
        let (mut state, path) = (self.state(), module.path.to_string_lossy());
        let State { matched, totals, .. } = &mut *state;
        let outcome = outcome.unwrap_or_else(|error| {
            keep(&mut totals.unreadable, KeyValue::new(&path, error));
            Outcome::default()
        });
        matched.extend(&outcome.matched);
        outcome.is_stripped.then(|| keep(&mut totals.stripped, path.into()));
        for (name, verdict) in &outcome.functions {
            if let Verdict::Skipped(reason) = verdict {
                totals.skipped_count += 1;
                keep(&mut totals.skipped, KeyValue::new(name, reason));
            } else {
                totals.count += 1;
            }
        }
        outcome
    }
}

fn keep<T>(list: &mut Vec<T>, item: T) {
    list.extend((list.len() < MAX_KEPT).then_some(item));
}

impl Patcher for Instrumenter {
    fn patches(&self, path: &Path, file: Option<File>, is_executable: bool) -> Arc<[Patch]> {
        let Some((file, facts)) =
            file.as_ref().and_then(|file| Some((file, file.metadata().ok()?)))
        else {
            return Arc::default();
        };
        let key = (facts.dev(), facts.ino(), facts.ctime(), facts.ctime_nsec());
        let source = PathBuf::from(format!("/proc/self/fd/{}", file.as_raw_fd()));
        let patches = self.state().modules.entry(key).or_default().clone();
        patches
            .get_or_init(|| {
                self.examine(&Module { source: &source, path, is_executable }).patches.into()
            })
            .clone()
    }

    fn outcome(&self) -> Instrumented {
        let state = self.state();
        let unmatched = self.selection.unmatched(&state.matched).take(MAX_KEPT).map(Into::into);
        Instrumented { unmatched: unmatched.collect(), ..state.totals.clone() }
    }
}
