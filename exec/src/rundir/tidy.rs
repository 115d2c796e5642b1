//! Removing runs, and what ranks have left beside them.

use std::ffi::OsString;
use std::path::Path;
use std::time::SystemTime;

use super::join::{Generation, JOBS, MAX_JOB_AGE, VALUE, generations};
use super::{BEAT, DRAFT_PREFIX, Folders, Host, Life, RUNNING, Run, SILENT};

/// How sure it is that a run has ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Certainty {
    Alive,
    /// Ranks on other hosts have stopped without a word, as those of a suspended job do.
    Silent,
    Dead,
}

/// Returns false if anything stays.
fn remove_tree(host: &impl Host, path: &Path) -> bool {
    if host.remove_file(path).is_ok() {
        return true;
    }
    for name in host.names(path, usize::MAX) {
        remove_tree(host, &path.join(name));
    }
    host.remove_dir(path).is_ok() || !host.has(path)
}

impl<H: Host> Run<H> {
    /// It may take a few seconds, however many `runs` there are.
    pub fn examine_all(runs: &[Self]) -> Vec<Certainty> {
        let Some(host) = runs.first().map(|run| &run.host) else { return Vec::new() };
        // A rank has no mark for a moment as it comes, and before it merges.
        let is_between_marks = |run: &Self| !run.is_complete() && !run.has_any(RUNNING);
        if runs.iter().any(is_between_marks) {
            host.sleep(BEAT);
        }
        let mut watches = Vec::from_iter(runs.iter().map(Self::watch_some));
        while let Some(first) = watches.iter_mut().find(|watch| watch.life().is_none()) {
            first.nap();
            watches.iter_mut().filter(|it| it.life().is_none()).for_each(|watch| watch.poll());
        }
        let verdict = |(run, life): (&Self, _)| match life {
            Some(Life::Over) if !run.has_any(SILENT) => Certainty::Dead,
            Some(Life::Over | Life::Silent) => Certainty::Silent,
            _ => Certainty::Alive,
        };
        runs.iter().zip(watches.iter().map(|watch| watch.life())).map(verdict).collect()
    }

    /// Removes it, unless a rank has come since it had just these `marks`. Gives an error if it is
    /// still there for another reason.
    pub fn remove(&self, marks: usize) -> std::io::Result<bool> {
        let (host, gone) = (&self.host, self.host.draft_beside(&self.folder));
        if self.mark_count() > marks {
            return Ok(false);
        }
        host.rename(&self.folder, &gone)?;
        let has_newcomer = host.names(&gone.join(RUNNING), marks + 1).len() > marks;
        if has_newcomer || !remove_tree(host, &gone) {
            host.rename(&gone, &self.folder)?;
            return if has_newcomer {
                Ok(false)
            } else {
                Err(std::io::ErrorKind::PermissionDenied.into())
            };
        }
        Ok(true)
    }

    pub fn mark_count(&self) -> usize {
        self.host.names(&self.folder.join(RUNNING), usize::MAX).len()
    }
}

/// Forgets which runs the launchers' ids stood for, where they are `removed` or no more ranks
/// can come, and removes the drafts of those who were killed. `now` is by the file system's clock.
pub fn forget_jobs(host: &impl Host, data: &Path, removed: &[OsString], now: SystemTime) {
    let (jobs, is_old) = (data.join(JOBS), |path: &Path| host.is_older(path, MAX_JOB_AGE, now));
    for id in host.names(&jobs, usize::MAX).into_iter().map(|id| jobs.join(id)) {
        for place in generations(host, &id).into_iter().map(|it| id.join(it.to_string())) {
            let value = host.text(&place.join(VALUE)).unwrap_or_default();
            let value = String::from_utf8_lossy(&value);
            let it = Generation::decode(&value);
            if (it.is_among(removed) || it.is_closed(host, data, &place, now))
                && it.is_over(host, data)
            {
                remove_tree(host, &place);
            }
        }
        let _ = host.remove_dir(&id);
    }
    let _ = host.remove_dir(&jobs);
    for name in host.names(data, usize::MAX) {
        if name.as_encoded_bytes().starts_with(DRAFT_PREFIX.as_bytes()) && is_old(&data.join(&name))
        {
            remove_tree(host, &data.join(name));
        }
    }
}
