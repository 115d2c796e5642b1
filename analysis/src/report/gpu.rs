//! What the devices did, from exact totals.

use std::collections::BTreeMap;

use super::amounts::share;
use super::{DeviceTime, DeviceTransfer, Gpu, Kernel, totals};
use crate::locations::{Locations, Role};
use crate::recording::devices::{bus_id, device_name, uuid};
use crate::recording::{Device, Platform, Work, WorkTotal};
use crate::{Job, Process, RankRecording};

fn seconds(total: &WorkTotal) -> f64 {
    total.ns.sum as f64 / 1e9
}

fn all_totals(job: &Job) -> impl Iterator<Item = (&RankRecording, &Process, Platform, &WorkTotal)> {
    job.processes().flat_map(|(recording, process)| {
        process.gpu.streams.iter().flat_map(move |stream| {
            stream.totals.iter().map(move |total| (recording, process, stream.platform(), total))
        })
    })
}

/// `None` if the job has used no device.
pub fn of(locations: &Locations) -> Option<Gpu> {
    let job = locations.job;
    let devices = job.processes().flat_map(|(recording, process)| {
        let devices = process.gpu.devices.iter().filter(|it| it.platform() != Platform::Ranges);
        devices.map(move |device| device_time(recording, process, device))
    });
    let (devices, kernels): (Vec<_>, _) = (devices.collect(), kernels(job));
    let calls = totals::call_sites(locations, |site| site.role == Role::Gpu);
    let peaks = job.processes().map(|(_, process)| process.gpu.peak_bytes);
    let sum = |of: fn(&DeviceTime) -> f64| devices.iter().map(of).fold(0.0, |sum, it| sum + it);
    if devices.is_empty() && calls.is_empty() {
        return None;
    }
    Some(Gpu {
        busy_seconds: sum(|device| device.busy_seconds),
        idle_seconds: sum(|device| device.idle_seconds),
        kernel_seconds: sum(|device| device.kernel_seconds),
        transfer_seconds: sum(|device| device.transfer_seconds),
        peak_bytes: peaks.max().unwrap_or(0),
        ncu_command: kernels.iter().find_map(|kernel| ncu_command(job, kernel)),
        transfers: transfers(job),
        devices,
        kernels,
        calls,
    })
}

fn device_time(recording: &RankRecording, process: &Process, device: &Device) -> DeviceTime {
    let streams = process.gpu.streams.iter();
    let own = streams.filter(|it| (it.platform, it.device) == (device.platform, device.number));
    let (mut kernel_seconds, mut transfer_seconds) = (0.0, 0.0);
    for total in own.flat_map(|stream| &stream.totals) {
        let is_kernel = total.work() == Work::Kernel;
        *(if is_kernel { &mut kernel_seconds } else { &mut transfer_seconds }) += seconds(total);
    }
    let idle_ticks = device.last.saturating_sub(device.first).saturating_sub(device.busy_ticks);
    let card = process.card_of(device);
    DeviceTime {
        rank: process.rank,
        name: device_name(device.platform(), device.number, card.map(|it| it.bus)),
        host: recording.launch.host.clone(),
        bus_id: card.map(|it| bus_id(it.bus)),
        uuid: card.and_then(uuid),
        busy_seconds: recording.timebase.seconds(device.busy_ticks),
        idle_seconds: recording.timebase.seconds(idle_ticks),
        kernel_seconds,
        transfer_seconds,
    }
}

/// Largest first.
pub fn kernels(job: &Job) -> Vec<Kernel> {
    let mut kernels = BTreeMap::new();
    for (recording, _, _, total) in all_totals(job).filter(|(.., it)| it.work() == Work::Kernel) {
        let symbol = recording.symbol_name(total.name);
        let kernel = kernels.entry(symbol).or_insert_with(|| {
            let name = recording.work_name(Work::Kernel, total.name).into();
            Kernel { name, symbol: symbol.into(), calls: 0, seconds: 0.0, share: 0.0, ncu: None }
        });
        kernel.calls = kernel.calls.saturating_add(total.ns.count);
        kernel.seconds += seconds(total);
    }
    let mut kernels: Vec<_> = kernels.into_values().collect();
    let all = kernels.iter().map(|kernel| kernel.seconds).sum();
    kernels.iter_mut().for_each(|kernel| kernel.share = share(kernel.seconds, all));
    kernels.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    kernels
}

fn transfers(job: &Job) -> Vec<DeviceTransfer> {
    let mut transfers = BTreeMap::new();
    for (recording, _, _, total) in all_totals(job).filter(|(.., it)| !it.work().is_named()) {
        let transfer = transfers.entry(total.work()).or_insert_with(|| {
            let name = recording.work_name(total.work(), 0).into();
            DeviceTransfer { name, calls: 0, bytes: 0, seconds: 0.0 }
        });
        transfer.calls = transfer.calls.saturating_add(total.ns.count);
        transfer.bytes = transfer.bytes.saturating_add(total.bytes.sum);
        transfer.seconds += seconds(total);
    }
    let mut transfers: Vec<_> = transfers.into_values().collect();
    transfers.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    transfers
}

/// `None` for a kernel that is not CUDA's, or that could not be replayed alone.
fn ncu_command(job: &Job, kernel: &Kernel) -> Option<String> {
    if kernel.name.starts_with("nccl") || kernel.name.starts_with('[') {
        return None;
    }
    let (_, process, ..) = all_totals(job).find(|(recording, _, platform, total)| {
        (*platform, total.work()) == (Platform::Cuda, Work::Kernel)
            && recording.symbol_name(total.name) == kernel.symbol
    })?;
    // Each rank needs a file of its own.
    let output = if job.size() > 1 { "kernel.%h.%p" } else { "kernel" };
    let options = ["--set", "full", "--kernel-name-base", "mangled", "-k", &kernel.symbol];
    let program = process.gpu.arguments.iter().map(String::as_str);
    let words = ["ncu"].into_iter().chain(options).chain(["-c", "1", "-o", output]).chain(program);
    shlex::try_join(words).ok()
}
