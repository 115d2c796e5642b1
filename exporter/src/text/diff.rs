//! The largest changes between two runs.

use rexec_analysis::humanize::{counted, duration, percent};
use rexec_analysis::report::diff::{Change, Diff, Side};

use super::{Layout, Screen, shortened};

const MAX_ROWS: usize = 8;
/// Of the longer run.
const MIN_CHANGE: f64 = 0.005;

/// The text of `rexec diff`.
pub fn diff(diff: &Diff, layout: Layout) -> String {
    let mut screen = Screen::new(layout);
    let (before, after) = (duration(diff.before.seconds), duration(diff.after.seconds));
    screen.paragraph("", &match diff.change_percent {
        _ if !diff.after.is_complete => format!("The second run did not run to its end, so its {after} cannot be compared with {before}."),
        _ if !diff.before.is_complete => format!("The first run did not run to its end, so its {before} cannot be compared with {after}."),
        -0.5..0.5 => format!("The second run takes as long as the first: {after}."),
        ..0.0 => format!(
            "The second run takes {:.1}% less time: {before} → {after}.",
            -diff.change_percent
        ),
        more => format!("The second run takes {more:.1}% more time: {before} → {after}."),
    });
    screen.blank();
    side(&mut screen, "Before", &diff.before);
    side(&mut screen, "After", &diff.after);
    let least = MIN_CHANGE * diff.before.seconds.max(diff.after.seconds);
    for (heading, changes) in [
        ("Time", &diff.time),
        ("Functions", &diff.functions),
        ("Timers", &diff.timers),
        ("Calls", &diff.calls),
        ("Kernels", &diff.kernels),
    ] {
        let large = changes.iter().filter(|change| change.change_seconds.abs() >= least);
        for (index, change) in large.take(MAX_ROWS).enumerate() {
            if index == 0 {
                screen.heading(&format!(
                    "{:>9} {:>9} {:>10}  {heading}, per {}",
                    "before", "after", "change", diff.per
                ));
            }
            row(&mut screen, change);
        }
    }
    screen.text
}

fn side(screen: &mut Screen, label: &str, side: &Side) {
    let end = if side.is_complete { "" } else { " (did not run to its end)" };
    let mut line = format!("{}{end}, {}", side.run, counted(side.rank_count.into(), "rank"));
    if side.thread_count > side.rank_count {
        line += &format!(", {} threads", side.thread_count);
    }
    if let Some(efficiency) = &side.efficiency {
        line += &format!(", parallel efficiency {}", percent(efficiency.parallel));
    }
    screen.paragraph(
        &format!("{label:7}"),
        &format!("{line}: {}", shortened(&side.command, screen.layout.width)),
    );
}

fn row(screen: &mut Screen, change: &Change) {
    let (before, after) = (duration(change.before_seconds), duration(change.after_seconds));
    let sign = if change.change_seconds > 0.0 { "+" } else { "" };
    let by = format!("{sign}{}", duration(change.change_seconds));
    let counts = change.counts.map(|counts| counts.map(f64::round)).filter(|[a, b]| a != b);
    let counts = counts.map(|[a, b]| format!(" ({a} → {b} calls)")).unwrap_or_default();
    screen.named_row(
        &format!("{before:>9} {after:>9} {by:>10}"),
        &format!("{}{counts}", change.name),
    );
}
