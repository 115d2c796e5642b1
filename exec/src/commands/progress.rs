//! A bar for each stage of long work.

use std::io::IsTerminal;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use rexec_analysis::parallel::WATCHER;

/// Shorter work is over before anyone has read it.
const TIMEOUT: Duration = Duration::from_millis(300);

pub fn show_on_a_terminal() {
    if std::io::stderr().is_terminal() {
        let _ = WATCHER.set(watch);
    }
}

fn watch(stage: &'static str, done: usize, count: usize) {
    static STATE: Mutex<(Option<Instant>, Option<ProgressBar>)> = Mutex::new((None, None));
    let Ok(mut state) = STATE.lock() else { return };
    let (start, bar) = &mut *state;
    if done == count {
        bar.take().inspect(ProgressBar::finish_and_clear);
    } else if start.get_or_insert_with(Instant::now).elapsed() >= TIMEOUT {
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
