//! A status for a terminal: the findings, and then a line for each group of like ranks.

use rexec_analysis::humanize::{counted, duration, printable};
use rexec_analysis::status::{Group, JobState, State, Status, finding_lines, group, named};

const MAX_GROUPS: usize = 24;

pub fn render(status: &Status, folder: &str) -> String {
    let (ranks, age) = (counted(status.ranks.len() as u64, "rank"), duration(status.age_seconds));
    let headline = match status.state {
        JobState::Starting => "no rank has written a checkpoint".into(),
        JobState::Running if status.is_paused => {
            format!("{ranks}, running with the recording paused, as of {age} ago")
        }
        JobState::Running => format!("{ranks}, running, as of {age} ago"),
        JobState::Stale => format!("{ranks}, stale, as of {age} ago"),
        JobState::Ended => format!("{ranks}, ended"),
    };
    let sections = [
        vec![format!("{}: {headline}", printable(folder))],
        finding_lines(&status.findings, "  "),
        table(status),
    ];
    let sections = sections.iter().filter(|lines| !lines.is_empty());
    sections.map(|lines| lines.join("\n") + "\n").collect::<Vec<_>>().join("\n")
}

fn table(status: &Status) -> Vec<String> {
    let rows = status.ranks.iter().map(|it| (it.rank, (it.state, &it.ending), &it.position));
    let mut groups = group(rows, status.ranks.len() as u32);
    if groups.is_empty() {
        return Vec::new();
    }
    let rest = groups.split_off(groups.len().min(MAX_GROUPS));
    let cells = |Group { label: (state, ending), ranks, call, site, time }: Group<(
        State,
        &Option<String>,
    )>| {
        let is_blank = call.is_empty() && matches!(state, State::Exited | State::Unknown);
        let state = ending.clone().unwrap_or_else(|| state.to_string());
        [named(&ranks), state, if is_blank { String::new() } else { time }, call, site]
    };
    let heading = ["WHO", "STATE", "FOR", "IN", "AT"].map(String::from);
    let rows: Vec<_> = [heading].into_iter().chain(groups.into_iter().map(cells)).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: [_; 5] = std::array::from_fn(|column| width(column).unwrap_or(0));
    let line = |row: &[String; 5]| {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell}{}", " ".repeat(width + 2 - cell.chars().count())));
        cells.collect::<String>().trim_end().to_owned()
    };
    let more: usize = rest.iter().map(|group| group.ranks.len()).sum();
    let more =
        (more > 0).then(|| format!("and {}; --json has all", counted(more as u64, "more rank")));
    rows.iter().map(line).chain(more).collect()
}
