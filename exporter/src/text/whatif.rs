//! The answers of `rexec whatif`.

use rexec_analysis::humanize::{duration, percent};
use rexec_analysis::whatif::{Answers, Scenario};

use super::{Layout, Screen, shortened};

/// A shorter start-up, as a share of the run, is not worth a word.
const MIN_STARTUP: f64 = 0.05;

fn begin(answers: &Answers, layout: Layout) -> Screen {
    let mut screen = Screen::new(layout);
    let startup = match answers.startup_seconds {
        seconds if seconds < MIN_STARTUP * answers.seconds => String::new(),
        seconds => format!(", of which MPI's start-up was {}", duration(seconds)),
    };
    screen.paragraph("", &format!("The job took {}{startup}.", duration(answers.seconds)));
    answers.notes.iter().for_each(|note| screen.paragraph("", note));
    screen
}

/// The answer to one question.
pub fn prediction(answers: &Answers, layout: Layout) -> String {
    let mut screen = begin(answers, layout);
    for scenario @ Scenario { change, .. } in &answers.scenarios {
        screen.blank();
        let (Some(seconds), Some(low), Some(high)) =
            (scenario.seconds, scenario.low, scenario.high)
        else {
            let reason = scenario.reason.as_deref().unwrap_or_default();
            screen.paragraph(
                "",
                &format!("The recording cannot tell what {change} would do: {reason}."),
            );
            continue;
        };
        let gain = answers.seconds - seconds;
        let share = |all: f64| format!("{:.1}%", 100.0 * gain.abs() / all.max(f64::MIN_POSITIVE));
        let mut effect = match gain {
            _ if gain.abs() < 0.0005 * answers.seconds => "no gain".into(),
            0.0.. => format!("a gain of {}, or {}", duration(gain), share(answers.seconds)),
            _ => format!("a loss of {}, or {}", duration(-gain), share(answers.seconds)),
        };
        if effect != "no gain" && answers.startup_seconds >= MIN_STARTUP * answers.seconds {
            effect += &format!(
                " ({} without start-up)",
                share(answers.seconds - answers.startup_seconds)
            );
        }
        let [seconds, low, high] = [seconds, low, high].map(duration);
        screen.paragraph(
            "",
            &format!("With {change}, it would take {seconds} ({low} to {high}): {effect}."),
        );
        scenario.advice().iter().for_each(|advice| screen.paragraph("", advice));
        if !scenario.path.is_empty() {
            screen.heading("It would then be limited by");
        }
        for part in &scenario.path {
            let (seconds, share) = (duration(part.seconds), percent(part.share));
            let rank = part.rank.map(|rank| format!(", most on rank {rank}")).unwrap_or_default();
            screen.named_row(&format!("{seconds:>9} {share:>4}"), &format!("{}{rank}", part.name));
        }
    }
    screen.text
}

/// The changes that are worth making, by their gains.
pub fn ranking(answers: &Answers, layout: Layout) -> String {
    let mut screen = begin(answers, layout);
    let changes = answers.scenarios.iter().map(|it| it.change.chars().count());
    let width = changes.max().unwrap_or(0).min(layout.width.saturating_sub(34) * 2 / 3).max(12);
    let row = |[gain, interval, change, stop, limit]: [&str; 5]| {
        let change = shortened(change, width);
        format!("{gain:>6}  {interval:>12}  {change:width$}  {stop:>8}  {limit}")
    };
    if answers.scenarios.iter().any(|it| it.gain.is_some()) {
        screen.heading(&row(["gain", "interval", "with", "stops at", "then limited by"]));
    }
    for scenario in &answers.scenarios {
        let Some([gain, interval]) = scenario.percentages(answers.seconds) else { continue };
        let stop = scenario.stops_at.map(percent).unwrap_or_default();
        let limit = scenario.limited_by.as_deref().unwrap_or_default();
        screen.row(&row([&gain, &interval, &scenario.change, &stop, limit]));
    }
    for sentence in answers.refusals() {
        screen.blank();
        screen.paragraph("", &sentence);
    }
    screen.text
}
