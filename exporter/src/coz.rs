//! Predictions as a causal profile, for Coz's viewer.
//!
//! Each point of a curve is an experiment in which the job's end, as a progress point, is passed once.

use std::fmt::Write;

use rexec_analysis::humanize::printable;
use rexec_analysis::whatif::{Answers, Point};

/// `start_ns` is when the job began.
pub fn profile(answers: &Answers, start_ns: u64) -> String {
    let (mut text, ns) =
        (format!("startup\ttime={start_ns}\n"), |seconds: f64| (seconds * 1e9) as u64);
    for scenario in &answers.scenarios {
        // A field is cut at its tabs and at its equals signs.
        let name = printable(scenario.name.as_deref().unwrap_or_default()).replace('=', "＝");
        for Point { faster, seconds } in &scenario.curve {
            let _ = writeln!(
                text,
                "experiment\tselected={name}\tspeedup={faster:.2}\tduration={}\tselected-samples=1\n\
                 throughput-point\tname=end of the job\tdelta=1",
                ns(*seconds)
            );
        }
    }
    text + &format!("runtime\ttime={}\n", ns(answers.seconds))
}
