//! The program's own timers, and its OpenMP regions.

use rexec_analysis::report::{ParallelRegion, Timer};
use rexec_analysis::words::{duration, percent};

use super::Screen;
use super::report::MAX_ROWS;

pub fn timers(screen: &mut Screen, timers: &[Timer]) {
    if !timers.is_empty() {
        screen.heading(&format!("{:9} {:>9} {:>9}", "Timers", "calls", "in all"));
    }
    for Timer { name, calls, seconds, own_seconds, .. } in timers.iter().take(2 * MAX_ROWS) {
        screen.row(&format!(
            "{:>9} {calls:>9} {:>9}  {name}",
            duration(*own_seconds),
            duration(*seconds)
        ));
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
