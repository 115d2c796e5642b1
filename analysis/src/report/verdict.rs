//! A report's first sentence, and its notes.

use std::ops::Range;

use bytesize::ByteSize;

use super::amounts::share;
use super::{Finding, Gpu, Ncu, Report};
use crate::dependencies::Waits;
use crate::humanize::{counted, duration, name_ranks, percent};
use crate::locations::Locations;
use crate::recording::ALL_TIME;
use crate::spans::length;

/// In seconds. A shorter run is mostly its own start.
const MIN_UNEXPLAINED: f64 = 0.05;

impl Finding {
    /// Such as `Late sender costs 2.70 s (62% of all time)`.
    pub fn headline(&self) -> String {
        let (seconds, share) = (duration(self.seconds), percent(self.share));
        match self.share {
            // A hazard may have cost nothing so far.
            ..0.005 => self.title.into(),
            _ => format!("{} costs {seconds} ({share} of all time)", self.title),
        }
    }

    /// The headline, and the sentence that says who waits where.
    pub fn summary(&self) -> String {
        format!("{}. {}", self.headline(), self.explanation[0])
    }
}

impl Gpu {
    /// Such as `2 devices: busy 3.00 s, idle 1.00 s (25%); kernels 2.50 s, transfers 500 ms`.
    pub fn summary(&self) -> String {
        let idle = percent(share(self.idle_seconds, self.idle_seconds + self.busy_seconds));
        let [busy, idle_time, kernels, transfers] =
            [self.busy_seconds, self.idle_seconds, self.kernel_seconds, self.transfer_seconds]
                .map(duration);
        let named = self.devices.iter().filter(|it| it.bus_id.is_some());
        let distinct = std::collections::BTreeSet::from_iter(
            named.clone().map(|it| (&it.host, &it.bus_id, &it.uuid)),
        );
        let devices =
            counted((self.devices.len() - named.count() + distinct.len()) as u64, "device");
        let peak =
            (self.peak_bytes > 0).then(|| format!("; {} at most", ByteSize(self.peak_bytes)));
        format!(
            "{devices}: busy {busy}, idle {idle_time} ({idle}); kernels {kernels}, transfers {transfers}{}",
            peak.unwrap_or_default()
        )
    }
}

impl Ncu {
    /// The percentages that it has, with names for people.
    pub fn headlines(&self) -> impl Iterator<Item = (&'static str, f64)> {
        let values = [self.compute_percent, self.memory_percent, self.occupancy_percent];
        let names = ["compute", "memory", "occupancy"].into_iter();
        names.zip(values).filter_map(|(name, value)| Some((name, value?)))
    }
}

/// What the host mostly waits for.
fn leading_gpu_cost(gpu: &Gpu) -> Option<String> {
    let kernel = gpu.kernels.first().map(|it| (it.seconds, format!("the kernel {}", it.name)));
    let transfer = gpu.transfers.first().map(|it| (it.seconds, it.name.to_lowercase()));
    // A call takes far longer than any work only if it is not waiting for that.
    let call = gpu.calls.first().filter(|call| call.seconds > 2.0 * gpu.busy_seconds);
    let call = call.map(|it| (it.seconds, format!("{} at {}", it.call, it.place())));
    let costs = [kernel, transfer, call].into_iter().flatten();
    costs.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}

pub fn verdict(report: &Report) -> String {
    if let Some(first) = report.findings.first() {
        return first.summary();
    }
    let parts = report.time.parts();
    let (name, seconds) = parts.into_iter().fold(parts[0], |a, b| if b.1 > a.1 { b } else { a });
    let most = match name {
        "compute" => report.functions.first().map(|hot| hot.name.clone()),
        "MPI" => {
            let site = report.mpi.iter().find(|site| !site.is_startup);
            site.map(|site| format!("{} at {}", site.call, site.place()))
        }
        "GPU calls" => report.gpu.as_ref().and_then(leading_gpu_cost),
        _ => None,
    };
    let most = most.map(|most| format!(", led by {most}")).unwrap_or_default();
    let share = percent(share(seconds, report.time.total()));
    let (time, parts) = (&report.time, &report.compute_parts);
    let is_sampled = parts.user + parts.system > 0.0;
    let stopped = time.compute - parts.user - parts.system;
    let lost = time.mpi + time.locks + time.io + if is_sampled { stopped } else { 0.0 };
    if 2.0 * lost > time.total() && lost >= MIN_UNEXPLAINED {
        let (part, _) =
            parts.parts().into_iter().skip(2).fold(("", 0.0), |a, b| if b.1 > a.1 { b } else { a });
        let what = if name == "compute" {
            format!("outside calls, mostly {part}")
        } else {
            format!("{name}{most}")
        };
        return format!(
            "Most of the time is not work, and no one cause was found: {share} of all time is {what}."
        );
    }
    format!("No waiting or contention stands out: {share} of all time is {name}{most}.")
}

/// With a capital and a full stop.
pub fn sentence(line: &str) -> String {
    let mut sentence = format!("{line}.");
    sentence.get_mut(..1).map(str::make_ascii_uppercase);
    sentence
}

/// How the job ended, if that was not well.
pub fn ending(locations: &Locations) -> Option<String> {
    let unfinished = locations.job.recordings.iter().filter(|recording| !recording.is_finished);
    let what = locations.job.failure().or_else(|| {
        let ranks = name_ranks(unfinished.map(|it| it.rank()))?;
        Some(format!("it is still running on {ranks}, or was killed there together with rexec"))
    })?;
    Some(format!(
        "The job has not run to its end: {what}. 'rexec status' shows each rank's last call."
    ))
}

/// What the findings rest on, if that is not the whole timeline.
pub fn coverage_notes(locations: &Locations, waits: &Waits, coverage: f64) -> Vec<String> {
    let (job, seconds, mut notes) = (locations.job, locations.job.seconds(), Vec::new());
    let interval = job.recordings.first().and_then(|first| job.recorded_interval(first));
    if let Some(Range { start, end }) = interval {
        let [start, end] = [start, end].map(|time| duration(time.min(seconds)));
        notes.push(match job.bounds_ns == ALL_TIME {
            true => format!("Only the time from {start} to {end} was recorded, and the shares are of that."),
            false => format!("This is only about the time from {start} to {end}, but memory's peaks and the overhead are those of the whole run."),
        });
    }
    let paused = locations.counted().map(|it| it.paused).fold(0.0, f64::max);
    if paused > 0.0 {
        let paused = duration(paused);
        notes.push(format!(
            "The recording was paused for {paused}, and the shares are of the rest."
        ));
    }
    // The time before and after a recorded interval has its own note, and ranks differ a little in it.
    let is_inside = |gap: &Range<f64>| {
        let is_within = (gap.start > 0.0) == (gap.end < seconds);
        interval.as_ref().is_none_or(|it| is_within && length(gap) >= 0.01 * length(it))
    };
    let gaps = waits.gaps.iter().filter(|gap| !gap.is_empty() && is_inside(gap)).cloned();
    match gaps.reduce(|first, last| first.start..last.end) {
        Some(_) if coverage == 0.0 => notes.push("There is no timeline, so late ranks are judged from totals, and there is no critical path.".into()),
        Some(gaps) => {
            let ([start, end], covered) = ([gaps.start, gaps.end].map(duration), percent(coverage));
            let short = waits.min_long_wait.map(|it| format!("waits shorter than {}", duration(it)));
            let what = short.unwrap_or("waits for other ranks".into());
            notes.push(format!("The timeline has gaps between {start} and {end}: {what} and the critical path cover the other {covered} of the run. All other figures cover all of it."));
        }
        None => {}
    }
    if let stride @ 2.. = waits.thinning.stride {
        notes.push(format!("There are too many waits to examine all: the short ones are estimated from 1/{stride} of the run, and the critical path is rough."));
    }
    notes
}

pub fn unseen_mpi_note(locations: &Locations) -> Option<String> {
    let ranks = name_ranks(locations.ranks_with_unseen_mpi.iter().copied())?;
    Some(format!(
        "MPI ran on {ranks}, but its calls were not recorded: they count as compute, and there is no efficiency."
    ))
}
