//! Writing the outputs that a job's collectors would have written, had they lived.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result};
use crossbeam_channel::RecvTimeoutError;
use rexec_analysis::{Progress, RankRecording};
use rexec_collector::{move_segments, procfs};
use rexec_record::live::handshake;

use crate::results::merge::{Merge, Occasion};
use crate::results::outputs::Outputs;
use crate::rundir::{self, BEAT, Host, Run, Seat, System, Watch};
use crate::settings::Settings;
use crate::terminal::{cannot_write, shown, warn};

/// Starts the name of each rank's folder in a spool.
pub const SPOOL_PREFIX: &str = "rexec-";

/// Fetches the spools that this host can see. Unless it `is_certain` that the job has ended, a rank on another
/// host may only be suspended, and keeps its own.
fn collect_spools(run: &Run, ranks: &[u32], is_certain: bool) {
    let boot_id = procfs::boot_id();
    let recordings = ranks.iter().filter_map(|rank| Some((*rank, run.recording(*rank)?)));
    for (rank, RankRecording { launch, .. }) in
        recordings.filter(|(_, it)| is_certain || it.clock.is_of_boot(&boot_id))
    {
        let spool = Path::new(OsStr::from_bytes(&launch.spool_folder));
        // The recording may be anybody's, and may name any folder.
        let is_a_spool =
            spool.file_name().is_some_and(|it| it.as_bytes().starts_with(SPOOL_PREFIX.as_bytes()));
        let is_own = spool
            .symlink_metadata()
            .is_ok_and(|it| it.is_dir() && it.uid() == rustix::process::geteuid().as_raw());
        if is_a_spool
            && is_own
            && let Err(error) = move_segments(spool, &run.rank_folder(rank), &|| {})
        {
            warn(format_args!("rank {rank}'s timeline stays in {}: {error}", shown(spool)));
        }
    }
}

/// `watch` has found that none of `run`'s programs goes on.
pub fn complete(
    run: &Run,
    watch: &Watch,
    occasion: Occasion,
    is_quiet: bool,
    progress: Progress,
) -> Result<()> {
    let address = rundir::address(std::process::id(), System.random());
    let _listener = handshake::listen(address.as_bytes())?;
    let is_certain = occasion == Occasion::Finish;
    let seat = &Seat::take_over(run, watch, is_certain, &address)
        .with_context(|| cannot_write(&run.folder))?;
    let (stop, stopped) = crossbeam_channel::bounded::<()>(0);
    std::thread::scope(|scope| {
        let _stop = stop;
        let _ = std::thread::Builder::new().spawn_scoped(scope, move || {
            while stopped.recv_timeout(BEAT) == Err(RecvTimeoutError::Timeout) {
                seat.beat(BEAT);
            }
        });
        let ranks = run.ranks();
        let launch =
            ranks.iter().find_map(|rank| Some(run.recording(*rank)?.launch)).unwrap_or_default();
        if !launch.spool_folder.is_empty() {
            collect_spools(run, &ranks, is_certain);
        }
        let settings = &Settings { quiet: Some(is_quiet), ..Settings::recall(&launch.settings) };
        let (outputs, module_files) = (&Outputs::of_launch(&launch, run), &[]);
        let merge =
            Merge { run, outputs, settings, module_files, disk_error: None, occasion, progress };
        let mut result = Ok(());
        seat.leave(&|| {}, || {
            outputs.remove_drafts(run);
            result = merge.run();
            result.is_ok()
        });
        result
    })
}
