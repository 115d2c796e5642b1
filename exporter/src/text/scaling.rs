//! Several runs, side by side.

use rexec_analysis::humanize::{duration, percent};
use rexec_analysis::report::scaling::Scaling;

use super::{Layout, Screen};

const MAX_PARTS: usize = 8;
/// The columns that a name needs beside those of the runs.
const NAME_WIDTH: usize = 30;

/// The text of `rexec report` for several runs.
pub fn scaling(scaling: &Scaling, layout: Layout) -> String {
    let mut screen = Screen::new(layout);
    screen.row("ranks threads      time speed-up scaling parallel balance comm.  run");
    for run in &scaling.runs {
        let shares =
            run.efficiency.as_ref().map(|it| [it.parallel, it.load_balance, it.communication]);
        let [parallel, balance, communication] =
            shares.map(|it| it.map(percent)).unwrap_or_default();
        let speedup = run.speedup.map(|it| format!("{it:.2}")).unwrap_or_default();
        let efficiency = run.scaling_efficiency.map(percent).unwrap_or_default();
        let (ranks, threads, time) = (run.rank_count, run.thread_count, duration(run.seconds));
        let end = if run.is_complete { "" } else { " (did not run to its end)" };
        screen.named_row(
            &format!("{ranks:>5} {threads:>7} {time:>9} {speedup:>8} {efficiency:>7} {parallel:>8} {balance:>7} {communication:>5}"),
            &format!("{}{end}", run.run),
        );
    }
    screen.blank();
    screen.paragraph("", "Speed-up is over the smallest complete run, and scaling is that over the growth in threads.");

    // Of more runs than fit, the smallest and the largest are shown.
    let room = (layout.width.saturating_sub(NAME_WIDTH) / 10).max(2);
    let count = scaling.runs.len();
    let shown = Vec::from_iter((0..count).filter(|run| *run == 0 || count - run < room));
    let columns = |text: &dyn Fn(usize) -> String| {
        Vec::from_iter(shown.iter().map(|run| format!("{:>9}", text(*run)))).join(" ")
    };
    for (place, part) in scaling.parts.iter().take(screen.rows(MAX_PARTS)).enumerate() {
        if place == 0 {
            screen.blank();
            let sizes = columns(&|run| scaling.runs[run].thread_count.to_string());
            screen.named_row(&sizes, "Time per thread, by the count of threads");
        }
        screen.named_row(&columns(&|run| duration(part.seconds[run])), &part.name);
    }
    screen.text
}
