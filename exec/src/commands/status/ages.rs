//! How old the ranks' checkpoints are, whatever their hosts' clocks say.

use std::time::{Duration, Instant};

use rexec_analysis::status::Age;
use rexec_analysis::{Job, RankRecording};
use rexec_collector::procfs;

use crate::rundir::{Life, Run, Sign, Watch};

/// Of a rank's own period between checkpoints.
const GRACE_SECONDS: f64 = 4.0;
/// The others are judged by how far their checkpoints are behind the newest.
const MAX_WATCHED: usize = 128;

pub struct Ages {
    watch: Watch,
    start: Instant,
    boot_id: String,
}

impl Ages {
    /// On other hosts, this takes until each rank has given a sign or has been silent for a while.
    pub fn observe(run: &Run) -> Self {
        let (mut watch, start) = (run.watch(MAX_WATCHED), Instant::now());
        while watch.has(Sign::Unknown) {
            watch.nap();
            watch.poll();
        }
        Self { watch, start, boot_id: procfs::boot_id() }
    }

    pub fn update(&mut self) {
        self.watch.extend(MAX_WATCHED);
        self.watch.poll();
    }

    /// `read_ns` is the monotonic time before `job` was read, so that slow reading ages nothing.
    pub fn of<'a>(&'a self, job: &Job, read_ns: u64) -> impl Fn(&RankRecording) -> Age + 'a {
        let written =
            |recording: &RankRecording| recording.timebase.wall_ns(recording.clock.last.tick);
        let newest = job.recordings.iter().map(written).max().unwrap_or(0);
        move |recording| {
            let limit = GRACE_SECONDS + f64::from(recording.launch.checkpoint_seconds());
            let behind = newest.saturating_sub(written(recording)) as f64 / 1e9;
            let at_least = |time: Duration| behind.max(time.as_secs_f64());
            let is_here = recording.clock.is_of_boot(&self.boot_id);
            let (seconds, is_stale) = match self.watch.of_rank(recording.rank()) {
                _ if is_here => {
                    let age =
                        read_ns.saturating_sub(recording.clock.last.monotonic_ns) as f64 / 1e9;
                    (age, age > limit)
                }
                Some((Sign::Silent, quiet)) => (at_least(quiet), true),
                Some((Sign::Unknown | Sign::Running | Sign::Ending, quiet)) => {
                    (quiet.as_secs_f64(), false)
                }
                _ if matches!(self.watch.life(), Some(Life::Silent | Life::Over)) => {
                    (at_least(self.start.elapsed()), true)
                }
                _ => (behind, behind > limit),
            };
            Age { seconds, is_stale: is_stale && !recording.is_finished }
        }
    }
}
