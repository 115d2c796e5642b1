//! `rexec finish`: the outputs that a job's collectors would have written, had they lived.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rexec_analysis::Job;
use rexec_record::live::handshake::PATIENCE;

use crate::lines::summary::shown;
use crate::results::files;
use crate::results::merge::Merge;
use crate::results::outputs::{Outputs, Shelf, cannot_write};
use crate::results::run::{Run, STALE, Seat, State};
use crate::settings::Settings;

pub fn finish(settings: &Settings, given: Option<&Path>) -> Result<()> {
    let run = &Run::find(given, &settings.base())?;
    let start = Instant::now();
    while matches!(run.state(None), State::Ending) && start.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(20));
    }
    if run.is_live() {
        bail!(
            "{} is still being recorded, or was on another host within the last {} s; 'rexec export' reads it as it is",
            shown(&run.folder),
            STALE.as_secs()
        );
    }
    let job = Job::open_unaligned(&run.folder, &|| {})?;
    let launch = job.parts.first().map(|part| part.checkpoint.launch.clone()).unwrap_or_default();
    let settings = &Settings { quiet: settings.quiet, ..Settings::recall(&launch.settings) };
    let shelf = |path| Shelf::of_launch(path, &launch, run);
    let outputs = &Outputs {
        data: run.folder.parent().unwrap_or(Path::new("/")).into(),
        profiles: shelf(&launch.profile_folder),
        own_profiles: None,
        trace: shelf(&launch.trace_folder),
    };
    let merge = |seat: &Seat| {
        files::remove_drafts(&run.folder);
        [&outputs.profiles, &outputs.trace].into_iter().for_each(|shelf| shelf.sweep_after(run));
        let (module_files, progress) = (&[], &|| seat.heartbeat());
        let (disk_error, is_on_request) = (None, true);
        Merge { run, outputs, settings, module_files, disk_error, is_on_request, progress }
            .write(job)
    };
    Seat::borrow(run, merge).with_context(|| cannot_write(&run.folder))?
}
