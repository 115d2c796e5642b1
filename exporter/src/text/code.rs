//! The functions with their callees, the call tree and a function's callers.

use rexec_analysis::humanize::{duration, percent};
use rexec_analysis::report::code::{Code, TreeRow};

use super::{MAX_ROWS, Screen, shortened};

const MIN_SHARE: f64 = 0.005;

pub fn libraries(screen: &mut Screen, code: &Code) {
    let large = code.libraries.iter().filter(|it| it.share >= MIN_SHARE);
    let named = large.map(|it| format!("{} {}", it.name, percent(it.share)));
    let named = Vec::from_iter(named.take(screen.rows(MAX_ROWS)));
    if !named.is_empty() {
        screen.paragraph("Libraries   ", &named.join(", "));
    }
}

pub fn inclusive(screen: &mut Screen, code: &Code) {
    // A few rows would all go to the chain from `main` down to the time loop.
    let shows_all = screen.layout.top.is_some();
    let telling = code.inclusive.iter().filter(|it| it.is_telling && it.share >= MIN_SHARE);
    let rows = match shows_all {
        true => Vec::from_iter(code.inclusive.iter().take(screen.rows(MAX_ROWS))),
        false => Vec::from_iter(telling.take(MAX_ROWS + 1)),
    };
    if !rows.is_empty() {
        screen.heading(&format!("{:14} {:>9}", "Inclusive", "self"));
    }
    for it in rows {
        screen.named_row(&figures(it.seconds, it.share, Some(it.self_seconds)), &it.name);
    }
}

fn figures(seconds: f64, share: f64, own: Option<f64>) -> String {
    let own = own.map(|it| format!(" {:>9}", if it > 0.0 { duration(it) } else { String::new() }));
    format!("{:>9} {:>4}{}", duration(seconds), percent(share), own.unwrap_or_default())
}

/// Returns whether the user has asked for either.
pub fn trees(screen: &mut Screen, code: &Code) -> bool {
    if let Some(rows) = &code.tree {
        screen.heading(&format!("{:14} {:>9}  Call tree", "Inclusive", "self"));
        tree(screen, rows, true);
    }
    if let Some(rows) = &code.callers {
        screen.heading(&format!("{:14}  Callers, innermost first", "Inclusive"));
        tree(screen, rows, false);
    }
    code.tree.is_some() || code.callers.is_some()
}

fn tree(screen: &mut Screen, rows: &[TreeRow], with_self: bool) {
    if rows.is_empty() {
        screen.paragraph("  ", "There are neither samples nor calls.");
    }
    let max_indent = screen.layout.width.saturating_sub(26) / 2;
    let deepest = rows.iter().map(|row| row.depth).max().unwrap_or(0);
    let step = if 2 * deepest <= max_indent { 2 } else { 1 };
    for row in rows {
        let indent = match row.depth * step {
            indent if indent <= max_indent => " ".repeat(indent),
            _ => format!("{:>max_indent$}", format!("[{}] ", row.depth)),
        };
        let figures = figures(row.seconds, row.share, with_self.then_some(row.self_seconds));
        let room = screen.layout.width.saturating_sub(figures.chars().count() + 2 + indent.len());
        screen.row(&format!("{figures}  {indent}{}", shortened(&row.name, room)));
    }
}
