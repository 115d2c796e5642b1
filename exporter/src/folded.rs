//! Folded stacks, for flame graph tools: on each line, frames joined by `;`, a space and a weight.

use std::collections::BTreeMap;
use std::io::{self, Write};

use rexec_analysis::Job;
use rexec_analysis::stacks::{Place, Weight};

/// Equal stacks of all ranks and threads are added up. Returns how many there are.
pub fn write(
    job: &Job,
    weight: Weight,
    with_lines: bool,
    out: &mut dyn Write,
) -> io::Result<usize> {
    let name = |place: &Place| {
        let name = if with_lines { place.to_string() } else { place.function.to_string() };
        name.replace(';', ",").replace(char::is_control, " ")
    };
    let mut stacks = BTreeMap::<String, u64>::new();
    for (part, process) in job.processes() {
        for (frame, share) in part.weigh(process, weight) {
            let names: Vec<_> = part.stack_places(frame).iter().map(name).collect();
            let total = stacks.entry(names.join(";")).or_default();
            *total = total.saturating_add(if weight == Weight::Samples {
                share.count
            } else {
                share.amount
            });
        }
    }
    stacks.remove("");
    stacks.iter().try_for_each(|(stack, total)| writeln!(out, "{stack} {total}"))?;
    Ok(stacks.len())
}
