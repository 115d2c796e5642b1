//! Folded stacks, for flame graph tools: on each line, frames joined by `;`, a space and a weight.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use rexec_analysis::humanize::printable;
use rexec_analysis::recording::stacks::{Place, Weight};

use crate::format::{Format, Info, Options, Output, Request, Timeline, Written};

pub struct Folded;

impl Format for Folded {
    fn info(&self) -> Info {
        let output = Output::File { name: "rexec.folded", is_text: true };
        Info { name: "folded", output, timeline: Timeline::Unused }
    }

    /// Equal stacks of all ranks and threads are added up.
    fn is_sharded(&self, _: &Options) -> bool {
        false
    }

    fn write(&self, request: &Request, _: &Path, file: &mut dyn Write) -> io::Result<Written> {
        let Options { weight, with_lines, .. } = request.options;
        let name = |place: &Place| {
            let name = if with_lines { place.to_string() } else { place.function.to_string() };
            printable(&name).replace(';', ",")
        };
        let mut stacks = BTreeMap::<String, u64>::new();
        for (recording, process) in request.job.processes() {
            for (frame, tally) in process.weigh(weight) {
                let names: Vec<_> = recording.stack_places(frame).iter().map(name).collect();
                let amount = if weight == Weight::Samples { tally.count } else { tally.amount };
                let total = stacks.entry(names.join(";")).or_default();
                *total = total.saturating_add(amount);
            }
        }
        stacks.remove("");
        stacks.iter().try_for_each(|(stack, total)| writeln!(file, "{stack} {total}"))?;
        Ok(Written { count: stacks.len(), ..Written::default() })
    }

    fn summary(&self, _: &Request, path: &Path, written: &Written) -> String {
        let place = if path == "-" { String::new() } else { format!(", in {}", path.display()) };
        format!("folded stacks: {}{place}", written.count)
    }
}
