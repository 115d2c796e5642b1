//! The program's own timers, and its OpenMP regions.

use rexec_analysis::humanize::{duration, percent};
use rexec_analysis::report::{ParallelRegion, Timer};

use super::{MAX_ROWS, Screen};

pub fn timers(screen: &mut Screen, timers: &[Timer]) {
    if !timers.is_empty() {
        screen.heading(&format!("{:9} {:>9} {:>9}", "Timers", "calls", "in all"));
    }
    for Timer { name, calls, seconds, own_seconds, .. } in timers.iter().take(2 * MAX_ROWS) {
        let [own, all] = [*own_seconds, *seconds].map(duration);
        screen.row(&format!("{own:>9} {calls:>9} {all:>9}  {name}"));
    }
}

pub fn openmp(screen: &mut Screen, regions: &[ParallelRegion]) {
    if !regions.is_empty() {
        screen.heading(&format!(
            "{:9} {:>9} {:>7} {:>11} {:>21}",
            "OpenMP", "calls", "threads", "at barriers", "work of a thread"
        ));
    }
    for it @ ParallelRegion { site, calls, threads, .. } in regions.iter().take(MAX_ROWS) {
        let work =
            format!("{} to {}", duration(it.least_work_seconds), duration(it.most_work_seconds));
        let (seconds, waiting) = (duration(it.seconds), percent(it.barrier_share));
        screen
            .row(&format!("{seconds:>9} {calls:>9} {threads:>7} {waiting:>11} {work:>21}  {site}"));
    }
}
