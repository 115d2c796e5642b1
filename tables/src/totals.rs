//! The rows that come from a recording's totals.

use rexec_analysis::recording::stacks::Weight;
use rexec_analysis::recording::{Counter, KeyValue, Path, Site, Tally, Thread, Transfer};
use rexec_analysis::{Process, RankRecording};

use crate::columns::{Label, Stack};
use crate::rows::{Batcher, cells};
use crate::schema::Table;

pub fn add(recording: &RankRecording, batcher: &mut Batcher) {
    let labels = batcher.wants(Table::Profile).then(|| Label::all(recording));
    for process in &recording.processes {
        add_metadata(recording, process, batcher);
        if batcher.wants(Table::Allocations) {
            add_allocations(recording, process, batcher);
        }
        for thread in &process.threads {
            if let Some(labels) = &labels {
                add_profile(recording, process, thread, labels, batcher);
            }
            for &Counter { name, count, min, max, sum, .. } in &thread.counters {
                let row = cells![thread.number, recording.name(name), count, min, max, sum];
                batcher.add(Table::Counters, process, &[&row]);
            }
            // With a timeline, each sample has a row of its own.
            let is_wanted = !recording.launch.traced && batcher.wants(Table::Samples);
            for total in thread.samples.iter().filter(|_| is_wanted) {
                let sample =
                    cells![thread.number, None::<u64>, total.share.count, total.share.amount];
                let stack = Stack::of(recording, total.context.frame);
                batcher.add(Table::Samples, process, &[&sample, &stack.cells()]);
            }
        }
    }
}

fn add_metadata(recording: &RankRecording, process: &Process, batcher: &mut Batcher) {
    let all = [&recording.launch.metadata, &process.metadata, &process.annotations.metadata];
    for KeyValue { key, value } in all.into_iter().flatten() {
        batcher.add(Table::Metadata, process, &[&cells![&**key, &**value]]);
    }
    if process.metadata("rexec Ending").is_none() {
        batcher.add(Table::Metadata, process, &[&cells!["rexec Ending", &*process.ending()]]);
    }
}

fn add_allocations(recording: &RankRecording, process: &Process, batcher: &mut Batcher) {
    let held = [Weight::Peak, Weight::Leaked].map(|weight| process.weigh(weight));
    for (frame, Tally { count, amount }) in process.weigh(Weight::Allocated) {
        let [peak, leaked] = held.each_ref().map(|it| it.get(&frame).map_or(0, |it| it.amount));
        let (sizes, stack) = (cells![count, amount, peak, leaked], Stack::of(recording, frame));
        batcher.add(Table::Allocations, process, &[&sizes, &stack.cells()]);
    }
}

/// Node 0 is the thread itself.
fn add_profile(
    recording: &RankRecording,
    process: &Process,
    thread: &Thread,
    labels: &[Label],
    batcher: &mut Batcher,
) {
    let life = thread.until.saturating_sub(thread.started);
    let ticks = [life].into_iter().chain(thread.paths.iter().map(|path| path.ticks));
    let inclusive = Vec::from_iter(ticks.map(|ticks| recording.own_timebase().duration_ns(ticks)));
    let parent_of = |path: &Path| path.parent.map_or(0, |parent| parent as usize + 1);
    let mut exclusive = inclusive.clone();
    for (node, path) in (1..).zip(&thread.paths) {
        exclusive[parent_of(path)] = exclusive[parent_of(path)].saturating_sub(inclusive[node]);
    }
    let is_timer = |path: &Path| labels[path.site as usize].name != Site::CALLEES;
    let timers = || (1usize..).zip(&thread.paths).filter(|(_, path)| is_timer(path));
    // In one of TAU's flat profiles, the thread's children overlap.
    if !thread.paths.iter().all(is_timer) {
        exclusive[0] =
            timers().map(|(node, _)| exclusive[node]).fold(inclusive[0], u64::saturating_sub);
    }
    let root = cells![thread.number, 0, None::<u32>, "[thread]", "thread", None::<&str>];
    batcher.add(Table::Profile, process, &[&root, &cells![1, inclusive[0], exclusive[0], 0, 0]]);
    for (node, path) in timers() {
        let [sent, received] = [Transfer::Send, Transfer::Receive].map(|transfer| {
            let traffic = path.traffic.iter().filter(|it| it.transfer() == transfer);
            traffic.map(|it| it.bytes.sum).fold(0, u64::saturating_add)
        });
        let (place, label) =
            (cells![thread.number, node, parent_of(path)], &labels[path.site as usize]);
        let totals = cells![path.calls, inclusive[node], exclusive[node], sent, received];
        batcher.add(Table::Profile, process, &[&place, &label.cells(), &totals]);
    }
}
