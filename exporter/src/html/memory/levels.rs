//! A recording's readings of memory, as each rank's highest level in equal steps of the run.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use rexec_analysis::recording::Gauge;
use rexec_analysis::trace::{Event, EventKind, Trace};
use rexec_analysis::{Progress, RankRecording};

pub const STEPS: usize = 240;
pub const GAUGES: [Gauge; 2] = [Gauge::ResidentBytes, Gauge::Heap];

/// One rank's processes together.
pub struct Levels {
    pub rank: u32,
    /// For each step, in bytes. `None` where nothing runs, or the timeline has a gap.
    pub steps: Vec<Option<u64>>,
}

#[derive(Clone, Copy)]
struct Reading {
    ns: u64,
    bytes: u64,
}

/// All that a step needs of a process's readings, however many there are.
struct Step {
    highest: Reading,
    last: Reading,
}

struct Readings<'a> {
    recording: &'a RankRecording,
    span_ns: &'a Range<u64>,
    /// For each gauge, by process and step.
    steps: [BTreeMap<(usize, usize), Step>; GAUGES.len()],
    gaps: Vec<Range<usize>>,
}

/// For each of [`GAUGES`].
pub fn read(
    recording: &RankRecording,
    span_ns: &Range<u64>,
    progress: Progress,
) -> io::Result<[Vec<Levels>; GAUGES.len()]> {
    let processes = recording.processes.iter().enumerate();
    let process_of_thread: Vec<_> =
        processes.flat_map(|(index, it)| std::iter::repeat_n(index, it.threads.len())).collect();
    let mut readings = Readings { recording, span_ns, steps: Default::default(), gaps: Vec::new() };
    for Event { time: ns, thread, kind } in Trace::whole(recording, progress)? {
        match kind {
            EventKind::Gauge { gauge, value: bytes } => {
                readings.add(gauge, process_of_thread[thread], Reading { ns, bytes })
            }
            EventKind::Gap { until, .. } if thread == 0 => {
                let steps = readings.step_at(ns) + 1..readings.step_at(until);
                readings.gaps.extend(Some(steps).filter(|steps| !steps.is_empty()));
            }
            _ => {}
        }
    }
    Ok(std::array::from_fn(|gauge| readings.levels(gauge)))
}

impl Readings<'_> {
    fn step_at(&self, ns: u64) -> usize {
        let Range { start, end } = *self.span_ns;
        let share = ns.saturating_sub(start) as f64 / end.saturating_sub(start).max(1) as f64;
        ((share * STEPS as f64) as usize).min(STEPS - 1)
    }

    fn add(&mut self, gauge: Gauge, process: usize, reading: Reading) {
        let Some(gauge) = GAUGES.iter().position(|wanted| *wanted == gauge) else { return };
        let key = (process, self.step_at(reading.ns));
        let step = self.steps[gauge].entry(key).or_insert(Step { highest: reading, last: reading });
        if reading.bytes > step.highest.bytes {
            step.highest = reading;
        }
        if reading.ns >= step.last.ns {
            step.last = reading;
        }
    }

    fn levels(&self, gauge: usize) -> Vec<Levels> {
        // By rank: a time, a process, and its new level or `None` for its end.
        let mut changes = BTreeMap::<u32, Vec<(u64, usize, Option<u64>)>>::new();
        for (place, process) in self.recording.processes.iter().enumerate() {
            let until = process.threads.iter().map(|thread| thread.until).max().unwrap_or(0);
            let end_ns = self.recording.timebase.wall_ns(until);
            let steps = self.steps[gauge].range((place, 0)..(place, STEPS));
            let readings = steps.flat_map(|(_, step)| [step.highest, step.last]);
            let of_rank = changes.entry(process.rank).or_default();
            of_rank.extend(readings.map(|it| (it.ns.min(end_ns), place, Some(it.bytes))));
            of_rank.push((end_ns, place, None));
        }
        let levels = changes.into_iter().map(|(rank, it)| Levels { rank, steps: self.add_up(it) });
        levels.filter(|levels| levels.steps.iter().any(Option::is_some)).collect()
    }

    /// Goes by time, as processes that follow each other within a step must not be added.
    fn add_up(&self, mut changes: Vec<(u64, usize, Option<u64>)>) -> Vec<Option<u64>> {
        changes.sort_by_key(|(ns, ..)| *ns);
        let (mut steps, mut next_step) = (vec![None; STEPS], 0);
        let (mut running, mut sum, mut level) = (BTreeMap::new(), 0u64, None);
        for (ns, process, bytes) in changes {
            let step = self.step_at(ns);
            steps[next_step..=step].fill(level);
            next_step = step + 1;
            let before = match bytes {
                Some(bytes) => running.insert(process, bytes),
                None => running.remove(&process),
            };
            sum = sum.wrapping_sub(before.unwrap_or(0)).wrapping_add(bytes.unwrap_or(0));
            level = (!running.is_empty()).then_some(sum);
            steps[step] = steps[step].max(level);
        }
        self.gaps.iter().for_each(|gap| steps[gap.clone()].fill(None));
        steps
    }
}
