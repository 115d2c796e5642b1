//! The rows that come from a recording's trace.

use std::io;

use rexec_analysis::recording::devices::{device_name, work_category};
use rexec_analysis::trace::{Event, EventKind, Excerpt, Message, Window, outcome_name};
use rexec_analysis::{Job, Progress, RankRecording};
use rustc_hash::FxHashMap;

use crate::columns::{Label, Stack};
use crate::rows::{Batcher, cells};
use crate::schema::Table;

/// How many calls one stands for, and the bytes that it has sent and received.
fn amounts(details: &[EventKind]) -> [u64; 3] {
    let [mut calls, mut sent, mut received] = [1, 0u64, 0u64];
    for detail in details {
        match detail {
            EventKind::Folded { count, .. } => calls = *count,
            EventKind::Send(message) => sent = sent.saturating_add(message.bytes),
            EventKind::Recv(message) => received = received.saturating_add(message.bytes),
            _ => {}
        }
    }
    [calls, sent, received]
}

/// Returns whether the timeline has gaps.
pub fn add(
    job: &Job,
    recording: &RankRecording,
    excerpt: &Excerpt,
    batcher: &mut Batcher,
    progress: Progress,
) -> io::Result<bool> {
    let (threads, labels) =
        (Vec::from_iter(recording.threads_with_processes()), Label::all(recording));
    // By thread: how many calls are open, and the time that one period of its samples stands for.
    let sampled = recording.threads().map(|thread| thread.sampled());
    let mut states =
        Vec::from_iter(sampled.map(|it| (0u32, it.amount as f64 / it.count.max(1) as f64)));
    let (mut stacks, mut work_names) = (FxHashMap::default(), FxHashMap::default());
    let since_start = |time: u64| time.saturating_sub(job.span_ns.start);
    let mut window = Window::new(recording, excerpt, progress)?;
    while let Some((&Event { time, thread, ref kind }, details)) = window.next_with_details() {
        let ((process, own), (depth, period_ns)) = (threads[thread], &mut states[thread]);
        let (thread, time) = (own.number, since_start(time));
        match *kind {
            EventKind::Enter { .. } => *depth += 1,
            EventKind::Leave { site, entered, outcome } => {
                *depth -= 1;
                let (start, [calls, sent, received]) = (since_start(entered), amounts(details));
                let (place, label) = (cells![thread, *depth], labels[site as usize].cells());
                let rest =
                    cells![start, time - start, calls, outcome_name(outcome), sent, received];
                batcher.add(Table::Calls, process, &[&place, &label, &rest]);
            }
            EventKind::Send(message) | EventKind::Recv(message) => {
                let Message { id, channel, bytes, .. } = message;
                let direction = if matches!(kind, EventKind::Send(_)) { "send" } else { "receive" };
                let end = cells![thread, direction, time, Some(channel.peer).filter(|it| *it >= 0)];
                let rest = cells![channel.tag, channel.communicator, bytes, id.map(|id| id.0)];
                batcher.add(Table::Messages, process, &[&end, &rest]);
            }
            EventKind::Sample { frame, periods } if batcher.wants(Table::Samples) => {
                let stack = stacks.entry(frame).or_insert_with(|| Stack::of(recording, frame));
                let sample =
                    cells![thread, time, periods, (periods as f64 * *period_ns).round() as u64];
                batcher.add(Table::Samples, process, &[&sample, &stack.cells()]);
            }
            EventKind::Work { stream, work, detail, ns, .. } if batcher.wants(Table::Kernels) => {
                let Some(stream) = process.gpu.streams.get(stream as usize) else { continue };
                let (name, bytes) =
                    if work.is_named() { (detail as u32, None) } else { (0, Some(detail)) };
                let name = work_names
                    .entry((work, name))
                    .or_insert_with(|| recording.work_name(work, name));
                let (device, kind) = (
                    device_name(stream.platform(), stream.device, stream.bus),
                    work_category(work),
                );
                let row = cells![&*device, stream.number, kind, &**name, time, ns, bytes];
                batcher.add(Table::Kernels, process, &[&row]);
            }
            _ => {}
        }
    }
    Ok(window.has_gaps())
}
