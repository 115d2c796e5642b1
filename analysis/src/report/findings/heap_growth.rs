//! Stacks that hold ever more of the heap, and when that would use up the memory.

use std::collections::BTreeMap;

use bytesize::ByteSize;

use super::sentences::{subject, within};
use super::{Candidate, Evidence, Kind};
use crate::RankRecording;
use crate::humanize::duration;
use crate::locations::Location;
use crate::recording::{Growth, Holder};
use crate::report::amounts::Amounts;
use crate::report::culprit_code::{CulpritCode, frames_of};
use crate::report::{Cause, paging};

const HEAP_GROWTH: Kind = Kind {
    key: "heap_growth",
    title: "Steady growth of the heap",
    cause: Cause::HeapGrowth,
    who: |it| format!("{} ever more memory{}.", subject(&it.caused_by, "keep"), within(it)),
    advice: "Free those blocks, or reuse one. If they are results, write them out as the run goes.",
    is_hazard: true,
    ..Kind::BASE
};

/// A process must have grown by so much, and by this share of its heap's peak.
const MIN_BYTES: f64 = (8 << 20) as f64;
const MIN_OF_PEAK: f64 = 0.05;
/// A stack must have grown over this share of the process's life, and into the last part of it.
const MIN_SPAN: f64 = 1.0 / 3.0;
const MAX_AFTER: f64 = 0.2;

/// Its seconds, if the growth is even and lasts. For even growth, the rises' mean is half of their
/// span, and their deviation 0.29 of it. What levels off has a lower mean.
fn steady_seconds(growth: &Growth, main: &Location) -> Option<f64> {
    let (ticks, (mean, deviation)) =
        (growth.last.saturating_sub(growth.first), growth.mean_and_deviation());
    let is_even = (0.38..0.8).contains(&(mean / ticks as f64))
        && (0.2..0.38).contains(&(deviation / ticks as f64));
    let (seconds, life) = (main.seconds(ticks), main.recorded() - main.split.mpi_startup);
    let finalizing = main.seconds_in(crate::locations::Role::MpiFinalize);
    let goes_on = main.life.end - finalizing - main.time(growth.last) <= MAX_AFTER * life;
    (is_even && seconds >= MIN_SPAN * life && goes_on).then_some(seconds)
}

/// Each with its bytes, and its bytes a second.
fn growing_stacks(main: &Location) -> Vec<(u32, f64, f64)> {
    let growing = |holder: &Holder| {
        let growth = holder.growth.as_ref()?;
        let bytes = holder.at_peak.amount.max(holder.now.amount) as f64;
        // A buffer that is freed after each use holds nothing between them.
        let is_kept = 2.0 * bytes >= growth.highest as f64;
        Some((holder.frame, bytes, bytes / steady_seconds(growth, main).filter(|_| is_kept)?))
    };
    let stacks = Vec::from_iter(main.process.heap.holders.iter().filter_map(growing));
    let least = MIN_BYTES.max(MIN_OF_PEAK * main.process.heap.peak_bytes as f64);
    if stacks.iter().map(|it| it.1).sum::<f64>() >= least { stacks } else { Vec::new() }
}

/// The most that the host's ranks may use, and what sets that.
fn limit(recording: &RankRecording) -> Option<(f64, &'static str)> {
    let bytes = |(key, name)| {
        let value = &recording.launch.metadata.iter().find(|it| it.key == key)?.value;
        Some((value.strip_suffix(" kB")?.parse::<f64>().ok()? * 1024.0, name))
    };
    let limits = [("Memory Size", "memory"), ("Memory Limit", "cgroup's limit")];
    limits.into_iter().filter_map(bytes).min_by(|a, b| a.0.total_cmp(&b.0))
}

/// Such as `3.5 hours`.
fn long_duration(seconds: f64) -> String {
    match seconds {
        ..120.0 => duration(seconds),
        ..7200.0 => format!("{:.0} minutes", seconds / 60.0),
        ..172_800.0 => format!("{:.1} hours", seconds / 3600.0),
        _ => format!("{:.0} days", seconds / 86_400.0),
    }
}

struct Host<'a> {
    recording: &'a RankRecording,
    resident_bytes: f64,
    bytes_a_second: f64,
}

impl Host<'_> {
    /// The seconds until it is full, and a sentence.
    fn forecast(&self) -> Option<(f64, String)> {
        let (limit, name) = limit(self.recording).filter(|_| self.bytes_a_second > 0.0)?;
        let seconds = (limit - self.resident_bytes).max(0.0) / self.bytes_a_second;
        let (host, limit, time) =
            (&self.recording.launch.host, ByteSize(limit as u64), long_duration(seconds));
        Some((
            seconds,
            format!("At that rate, {host} reaches its {name} of {limit} in another {time}."),
        ))
    }
}

pub(super) fn find(&Evidence { locations, .. }: &Evidence) -> Vec<Candidate> {
    let (mut found, mut code) = (Candidate::new(HEAP_GROWTH, None), CulpritCode::default());
    let (mut hosts, mut rates) = (BTreeMap::new(), Amounts::default());
    for main in locations.all.iter().filter(|it| it.is_program && it.thread.number == 0) {
        let new = || Host { recording: main.recording, resident_bytes: 0.0, bytes_a_second: 0.0 };
        let host = hosts.entry(&main.recording.launch.host).or_insert_with(new);
        host.resident_bytes += main.process.peak_resident_bytes as f64;
        for (frame, bytes, rate) in growing_stacks(main) {
            host.bytes_a_second += rate;
            rates.add(main.rank(), rate);
            found.culprits.add(main.rank(), bytes);
            code.0.add(frames_of(main.recording, frame), bytes);
        }
    }
    let Some((&rank, bytes)) = found.culprits.largest() else { return Vec::new() };
    let [bytes, rate] = [bytes, rates.get(&rank)].map(|it| ByteSize(it as u64));
    found.details.push(format!("Rank {rank} has gained {bytes}, at {rate} a second."));
    let soonest = hosts.values().filter_map(Host::forecast).min_by(|a, b| a.0.total_cmp(&b.0));
    found.details.extend(soonest.map(|(_, sentence)| sentence));
    found.frames = code.frames();
    // Its cost so far is that of mapping the new pages in.
    for location in locations.counted().filter(|it| found.culprits.get(&it.rank()) > 0.0) {
        found.losers.add(location.rank(), paging::stacks(location).total());
    }
    vec![found]
}
