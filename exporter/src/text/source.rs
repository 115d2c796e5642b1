//! The source code, with each line's time.

use rexec_analysis::humanize::{duration, percent};
use rexec_analysis::report::code::{LineTime, Listing};

use super::screen::fitting;
use super::{Layout, Screen};

/// A line of code keeps so many columns, however narrow the terminal.
const MIN_CODE: usize = 20;
/// Generated code may be one line.
const MAX_CODE: usize = 1000;

/// The text of `rexec annotate`.
pub fn source(listings: &[Listing], has_ranks: bool, layout: Layout) -> String {
    let mut screen = Screen::new(layout);
    for listing in listings {
        screen.blank();
        screen.paragraph("", &format!("{}: {}", listing.file, duration(listing.seconds)));
        listing.problem.iter().for_each(|problem| screen.paragraph("", problem));
        let times = || listing.lines.iter().filter_map(|line| line.time.as_ref());
        let has_waits = times().any(|it| it.wait_seconds > 0.0);
        let rank_digits = times().map(|it| it.spread.min_rank.max(it.spread.max_rank)).max();
        let spread_width = 10 + rank_digits.unwrap_or(0).to_string().len().max(2);
        let digits = listing.lines.last().map_or(0, |line| line.number.to_string().len());
        let figures = |[time, share, own, waits, least, most]: [String; 6]| {
            let waits = if has_waits { format!(" {waits:>7}") } else { String::new() };
            let spread = format!(" {least:>spread_width$} {most:>spread_width$}");
            format!("{time:>7} {share:>4} {own:>7}{waits}{}", if has_ranks { &spread } else { "" })
        };
        let headings =
            figures(["time", "", "self", "waits", "least (rank)", "most (rank)"].map(Into::into));
        let room = layout.width.saturating_sub(headings.len() + digits + 4).max(MIN_CODE);
        let room = if layout.cuts_source { room } else { MAX_CODE };
        screen.text += &format!("{headings}\n");
        for (place, stretch) in listing.lines.chunk_by(|a, b| a.number + 1 == b.number).enumerate()
        {
            if place > 0 {
                screen.text += &format!("{}  {:>digits$}\n", figures(Default::default()), "⋮");
            }
            for line in stretch {
                let mut code = String::from_iter(fitting(line.text.chars(), room));
                if code.len() < line.text.len() {
                    code.pop();
                    code.push('…');
                }
                let figures = figures(line.time.as_ref().map(cells).unwrap_or_default());
                screen.text += format!("{figures}  {:>digits$}  {code}", line.number).trim_end();
                screen.text.push('\n');
            }
        }
    }
    screen.text
}

fn cells(time: &LineTime) -> [String; 6] {
    let some = |seconds: f64| if seconds > 0.0 { duration(seconds) } else { String::new() };
    [
        duration(time.seconds),
        percent(time.share),
        some(time.self_seconds),
        some(time.wait_seconds),
        format!("{} ({})", duration(time.spread.min), time.spread.min_rank),
        format!("{} ({})", duration(time.spread.max), time.spread.max_rank),
    ]
}
