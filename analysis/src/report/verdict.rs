//! A report's first sentence, and its small print.

use std::ops::Range;

use bytesize::ByteSize;

use super::cast::{Cast, share, window_of};
use super::waits::Waits;
use super::{Finding, Gpu, Ncu, Report};
use crate::words::{counted, duration, name_ranks, percent};

impl Finding {
    /// Such as `Late sender costs 2.70 s (62% of all time)`.
    pub fn headline(&self) -> String {
        let (seconds, share) = (duration(self.seconds), percent(self.share));
        format!("{} costs {seconds} ({share} of all time)", self.title)
    }

    /// With who and where.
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
        let devices = counted(self.devices.len() as u64, "device");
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
    let call = call.map(|it| (it.seconds, format!("{} at {}", it.call, it.site)));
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
            let site = report.mpi.iter().find(|site| !site.call.starts_with("MPI_Init"));
            site.map(|site| format!("{} at {}", site.call, site.site))
        }
        "GPU calls" => report.gpu.as_ref().and_then(leading_gpu_cost),
        _ => None,
    };
    let most = most.map(|most| format!(", led by {most}")).unwrap_or_default();
    let share = percent(share(seconds, report.time.total()));
    format!("No waiting or contention stands out: {share} of all time is {name}{most}.")
}

pub fn sentence(line: &str) -> String {
    let mut letters = line.chars();
    letters
        .next()
        .map(|first| first.to_ascii_uppercase())
        .into_iter()
        .chain(letters)
        .chain(['.'])
        .collect()
}

/// How the job ended, if that was not well.
pub fn ending(cast: &Cast) -> Option<String> {
    let unfinished = cast.job.parts.iter().filter(|part| !part.checkpoint.last);
    let what = cast.job.failure().or_else(|| {
        Some(format!("the recording of {} has no end", name_ranks(unfinished.map(|it| it.rank()))?))
    })?;
    Some(format!(
        "The job has not run to its end: {what}. 'rexec status' shows each rank's last call."
    ))
}

/// What the findings rest on, if that is not the whole timeline.
pub fn coverage_notes(cast: &Cast, waits: &Waits, coverage: f64) -> Vec<String> {
    let window = cast.job.parts.first().and_then(|part| window_of(cast.job, part));
    let window = window.map(|it| it.start.min(cast.seconds())..it.end.min(cast.seconds()));
    let is_inside =
        |gap: &Range<f64>| window.is_none() || (gap.start > 0.0) == (gap.end < cast.seconds());
    let paused = cast.counted().map(|actor| actor.paused).fold(0.0, f64::max);
    let pauses = (paused > 0.0).then(|| {
        format!(
            "The program has paused its recording for {}, and the shares are of the rest.",
            duration(paused)
        )
    });
    let gaps = waits
        .gaps()
        .filter(|gap| is_inside(gap))
        .cloned()
        .reduce(|first, last| first.start..last.end);
    let window = window.map(|Range { start, end }| {
        format!(
            "Only the time from {} to {} was recorded, and the shares are of that.",
            duration(start),
            duration(end)
        )
    });
    let extent = |Range { start, end }| {
        match coverage {
        0.0 => "There is no timeline, so late ranks are judged from totals, and there is no critical path.".into(),
        _ => format!(
            "The timeline has gaps between {} and {}: {} and the critical path cover the other {} of the run. All other figures cover all of it.",
            duration(start),
            duration(end),
            waits.min_long_wait.map_or("waits for other ranks".into(), |seconds| {
                format!("waits shorter than {}", duration(seconds))
            }),
            percent(coverage)
        ),
    }
    };
    let thinning = (waits.stride() > 1).then(|| {
        format!(
            "There are too many waits to examine all: the short ones are estimated from 1/{} of the run, and the critical path is rough.",
            waits.stride()
        )
    });
    window.into_iter().chain(pauses).chain(gaps.map(extent)).chain(thinning).collect()
}

pub fn unseen_mpi_note(cast: &Cast) -> Option<String> {
    let ranks = name_ranks(cast.ranks_with_unseen_mpi.iter().copied())?;
    Some(format!(
        "MPI ran on {ranks}, but its calls were not recorded: they count as compute, and there is no efficiency."
    ))
}
