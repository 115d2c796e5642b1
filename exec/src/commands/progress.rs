//! A bar for each stage of long work.

use std::io::IsTerminal;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use rexec_analysis::Progress;

use crate::settings::Settings;

/// Shorter work is over before anyone has read it.
const MIN_SHOWN: Duration = Duration::from_millis(300);

/// The bars, on a terminal and unless the user wants quiet.
pub fn of(settings: &Settings) -> Progress<'static> {
    let is_shown = !settings.is_quiet() && std::io::stderr().is_terminal();
    if is_shown { Progress { display, ..Progress::NONE } } else { Progress::NONE }
}

fn display(stage: &'static str, done: usize, count: usize) {
    static STATE: Mutex<(Option<Instant>, Option<ProgressBar>)> = Mutex::new((None, None));
    let Ok(mut state) = STATE.lock() else { return };
    let (start, bar) = &mut *state;
    if done == count {
        bar.take().inspect(ProgressBar::finish_and_clear);
    } else if start.get_or_insert_with(Instant::now).elapsed() >= MIN_SHOWN {
        let style =
            || ProgressStyle::with_template("rexec: {msg} [{wide_bar}] {pos}/{len}, {elapsed}");
        let new = || {
            ProgressBar::new(count as u64)
                .with_style(style().expect("it is valid").progress_chars("=> "))
                .with_message(stage)
        };
        bar.get_or_insert_with(new).set_position(done as u64);
    }
}
