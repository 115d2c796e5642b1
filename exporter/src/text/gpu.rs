//! A report's lines on the devices.

use bytesize::ByteSize;
use rexec_analysis::humanize::{counted, duration, percent, printable};
use rexec_analysis::report::{Gpu, Kernel, Ncu};

use super::{MAX_ROWS, Screen, shortened};

pub fn devices(screen: &mut Screen, gpu: &Gpu, is_parallel: bool) {
    if gpu.devices.is_empty() {
        return;
    }
    screen.0.push('\n');
    screen.paragraph("Devices     ", &gpu.summary());
    let transfers = gpu.transfers.iter().map(|it| {
        let name = it.name.trim_start_matches("Memory ").to_lowercase();
        format!("{name} {} for {}", duration(it.seconds), ByteSize(it.bytes))
    });
    if !gpu.transfers.is_empty() {
        screen.paragraph("Transfers   ", &transfers.collect::<Vec<_>>().join(", "));
    }
    // One that ncu has measured is shown, however small.
    let shown = (0..).zip(&gpu.kernels).filter(|(place, it)| *place < MAX_ROWS || it.ncu.is_some());
    for (place, Kernel { name, calls, seconds, share, ncu, .. }) in shown.take(2 * MAX_ROWS) {
        if place == 0 {
            screen.heading(&format!("{:14} {:>9}", "Kernels", "calls"));
        }
        let (seconds, share, name) = (duration(*seconds), percent(*share), shortened(name, 73));
        screen.row(&format!("{seconds:>9} {share:>4} {calls:>9}  {name}"));
        if let Some(ncu) = ncu {
            screen.paragraph(&format!("{:26}ncu: ", ""), &metrics(ncu));
        }
    }
    let is_measured = gpu.kernels.iter().any(|kernel| kernel.ncu.is_some());
    if let Some(command) = gpu.ncu_command.as_ref().filter(|_| !is_measured) {
        let launcher = if is_parallel { " under your launcher" } else { "" };
        screen.row(&format!(
            "To look inside the hottest, run this{launcher}, then rexec report --ncu FILE:"
        ));
        // Wrapped or shortened, it could not be pasted.
        screen.0 += &format!("  {}\n", printable(command));
    }
}

fn metrics(ncu: &Ncu) -> String {
    let headlines = ncu.headlines().map(|(name, value)| format!("{name} {value:.0}%"));
    let mut shown: Vec<_> = headlines.collect();
    if shown.is_empty() {
        let first = ncu.metrics.iter().take(MAX_ROWS);
        shown.extend(first.map(|it| format!("{} {} {}", it.name, it.value, it.unit)));
    }
    format!("{} (--json has {})", shown.join(", "), counted(ncu.metrics.len() as u64, "metric"))
}
