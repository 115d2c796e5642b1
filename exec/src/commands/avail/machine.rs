//! What this machine lets rexec do, and why not.

use std::collections::BTreeMap;

use rexec_record::clock::Clock;
use rexec_record::counters::Counter;

use super::Row;
use super::libraries::{self, Loader};
use crate::launch::plan::{is_true_here, try_counting, why_not};
use crate::launch::{library, rank};
use crate::settings::{Settings, toml_file};
use crate::terminal::shown;

fn kernel_says(path: &str) -> String {
    std::fs::read_to_string(path).map_or("unknown".into(), |text| text.trim().into())
}

fn clock() -> String {
    let source = kernel_says(Clock::SOURCE_FILE);
    match Clock::best() {
        Clock::Counter => format!("the CPU's own counter ({source})"),
        Clock::Monotonic => {
            format!("the system's, which is slower: the kernel keeps time by {source}")
        }
    }
}

fn perf() -> String {
    let level = kernel_says("/proc/sys/kernel/perf_event_paranoid");
    match Counter::CPU_CLOCK.open(0) {
        Ok(_) => format!("works, with kernel.perf_event_paranoid = {level}"),
        Err(error) => format!(
            "no: {}. The level is {level}. Sampling works without it, at up to 250 Hz",
            why_not(&error)
        ),
    }
}

pub fn rows(settings: &Settings) -> Vec<Row> {
    let library = library::supply(None).map(|path| path.display().to_string());
    let place = rank::place();
    let launcher = place.launcher.map(|name| format!("{name}, as rank {}", place.rank));
    let file = toml_file::find(settings.config.as_deref(), &mut Vec::new());
    let own = [
        ("rexec", format!("{} for {}", env!("CARGO_PKG_VERSION"), std::env::consts::ARCH)),
        ("library", library.unwrap_or_else(|error| format!("no: {error:#}"))),
        ("settings", file.map_or("there is no rexec.toml".into(), |file| shown(&file))),
        ("clock", clock()),
        ("perf", perf()),
        ("launcher", launcher.unwrap_or("none is around this command".into())),
    ];
    let own = own.map(|(name, text)| (name.into(), text));
    own.into_iter().chain(libraries::on_this_machine(&Loader::new(), settings)).collect()
}

/// A row for each, under all its names.
pub fn counters() -> Vec<Row> {
    let mut names = BTreeMap::<_, (Counter, Vec<_>)>::new();
    for (counter, name) in Counter::names().filter(|(_, name)| is_true_here(name)) {
        names.entry(counter.number()).or_insert((counter, Vec::new())).1.push(name);
    }
    let row = |(counter, names): (Counter, Vec<&str>)| {
        let state = try_counting((counter, names[0]))
            .map_or_else(|why| format!("no: {why}"), |()| "works".into());
        (names.join(", "), state)
    };
    names.into_values().map(row).collect()
}
