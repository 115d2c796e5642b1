//! What the devices did, and the calls that gave them the work.

use maud::{Markup, html};
use rexec_analysis::humanize::{duration, percent};
use rexec_analysis::report::{DeviceTime, DeviceTransfer, Gpu, Kernel, Report};

use super::tables::call_sites;
use super::widgets::{absent, bytes, grouped, meter, shortened, table};

pub fn section(report: &Report) -> Option<Markup> {
    let gpu = report.gpu.as_ref()?;
    Some(html! {
        @if gpu.devices.is_empty() { (absent("There are no device times.")) }
        @else { p { (gpu.summary()) "." } }
        @if !gpu.kernels.is_empty() { h3 { "Kernels" } (kernels(gpu)) }
        @if let Some(command) = &gpu.ncu_command {
            p.hint { "To look inside the hottest, run this, and then " code { "rexec report --ncu FILE" } ":" }
            p { code { (command) } }
        }
        @if !gpu.transfers.is_empty() { h3 { "Transfers" } (transfers(gpu)) }
        @if gpu.devices.len() > 1 { h3 { "Devices, idlest first" } (devices(gpu)) }
        (call_sites("Calls on the host", &gpu.calls).unwrap_or_default())
    })
}

fn kernels(gpu: &Gpu) -> Markup {
    let has_ncu = gpu.kernels.iter().any(|kernel| kernel.ncu.is_some());
    let headings = html! {
        th.name { "Kernel" } th { "Calls" } th { "Mean" } th { "Time" } th colspan="2" { "Share" }
        @if has_ncu { th { "Compute" } th { "Memory" } th { "Occupancy" } }
    };
    table(headings, &gpu.kernels, |Kernel { name, calls, seconds, share, ncu, .. }| {
        let ncu =
            ncu.as_ref().map(|it| [it.compute_percent, it.memory_percent, it.occupancy_percent]);
        html! {
            td.name { code { (shortened(name)) } }
            td { (grouped(*calls)) } td { (duration(seconds / (*calls).max(1) as f64)) }
            td { (duration(*seconds)) } td { (percent(*share)) } td { (meter(*share)) }
            @if has_ncu {
                @for value in ncu.unwrap_or_default() { td { @if let Some(it) = value { (percent(it / 100.0)) } } }
            }
        }
    })
}

fn transfers(gpu: &Gpu) -> Markup {
    let headings =
        html! { th.name { "Kind" } th { "Calls" } th { "Bytes" } th { "Time" } th { "Rate" } };
    table(headings, &gpu.transfers, |DeviceTransfer { name, calls, bytes: size, seconds }| {
        html! {
            td.name { (name) } td { (grouped(*calls)) } td { (bytes(*size)) } td { (duration(*seconds)) }
            td { @if *seconds > 0.0 { (bytes((*size as f64 / seconds) as u64)) "/s" } }
        }
    })
}

fn devices(gpu: &Gpu) -> Markup {
    let mut devices: Vec<&DeviceTime> = gpu.devices.iter().collect();
    devices.sort_by(|a, b| b.idle_seconds.total_cmp(&a.idle_seconds));
    let headings = html! {
        th { "Rank" } th.name { "Device" } th { "Kernels" } th { "Transfers" } th { "Busy" } th { "Idle" }
    };
    table(headings, &devices, |it| {
        html! {
            td { (it.rank) } td.name { (it.name) }
            @for seconds in [it.kernel_seconds, it.transfer_seconds, it.busy_seconds, it.idle_seconds] {
                td { (duration(seconds)) }
            }
        }
    })
}
