//! The rows that come from a part's checkpoint.

use rexec_analysis::stacks::Weight;
use rexec_analysis::{Process, RankRecording};
use rexec_record::stored::schema::{Counter, KeyValue, Path, Site, Tally, Thread, Transfer};

use crate::Table;
use crate::rows::{Sheets, row};

/// A site as the columns have it.
pub struct Label {
    pub name: String,
    pub category: &'static str,
    pub site: Option<String>,
}

pub fn labels(part: &RankRecording) -> Vec<Label> {
    let label = |(number, site): (u32, &Site)| Label {
        name: part.site_name(number),
        category: site.category().name(),
        site: site.category().is_call().then(|| part.call_site(number).to_string()),
    };
    (0..).zip(&part.checkpoint.sites).map(label).collect()
}

/// A stack as the columns have it.
#[derive(Default)]
pub struct Stack {
    pub function: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub whole: String,
}

impl Stack {
    pub fn of(part: &RankRecording, frame: u32) -> Self {
        let places = part.stack_places(frame);
        let Some(leaf) = places.last() else { return Self::default() };
        let names: Vec<_> = places.iter().map(|place| place.function.replace(';', ",")).collect();
        let (file, line) = (!leaf.file.is_empty()).then(|| (leaf.file.into(), leaf.line)).unzip();
        Self { function: leaf.function.to_string(), file, line, whole: names.join(";") }
    }
}

pub fn add(part: &RankRecording, sheets: &mut Sheets) {
    let labels = if sheets.wants(Table::Profile) { labels(part) } else { Vec::new() };
    for process in &part.processes {
        add_metadata(part, process, sheets);
        if sheets.wants(Table::Allocations) {
            add_allocations(part, process, sheets);
        }
        for (number, thread) in process.threads.iter().enumerate() {
            if sheets.wants(Table::Profile) {
                add_profile(part, process, (number, thread), &labels, sheets);
            }
            for &Counter { name, count, min, max, sum, .. } in &thread.counters {
                row!(sheets, Counters, process, number, part.name(name), count, min, max, sum);
            }
            let is_wanted = !part.checkpoint.launch.traced && sheets.wants(Table::Samples);
            for total in part.samples_of(thread.id).iter().filter(|_| is_wanted) {
                let (Tally { count, amount }, it) =
                    (total.share, Stack::of(part, total.context.frame));
                row!(
                    sheets,
                    Samples,
                    process,
                    number,
                    None::<u64>,
                    count,
                    amount,
                    &*it.function,
                    it.file.as_deref(),
                    it.line,
                    &*it.whole
                );
            }
        }
    }
}

fn add_metadata(part: &RankRecording, process: &Process, sheets: &mut Sheets) {
    let own = process.stored.annotations.iter().flat_map(|it| &it.metadata);
    for KeyValue { key, value } in
        part.checkpoint.launch.metadata.iter().chain(&process.stored.metadata).chain(own)
    {
        row!(sheets, Metadata, process, &**key, &**value);
    }
    if process.fact("rexec Ending").is_none() {
        row!(sheets, Metadata, process, "rexec Ending", &*process.ending());
    }
}

fn add_allocations(part: &RankRecording, process: &Process, sheets: &mut Sheets) {
    let [peak, leaked] = [Weight::Peak, Weight::Leaked].map(|weight| part.weigh(process, weight));
    for (frame, Tally { count, amount }) in part.weigh(process, Weight::Allocated) {
        let [peak, leaked] =
            [&peak, &leaked].map(|shares| shares.get(&frame).map_or(0, |it| it.amount));
        let it = Stack::of(part, frame);
        row!(
            sheets,
            Allocations,
            process,
            count,
            amount,
            peak,
            leaked,
            &*it.function,
            it.file.as_deref(),
            it.line,
            &*it.whole
        );
    }
}

/// Node 0 is the thread itself.
fn add_profile(
    part: &RankRecording,
    process: &Process,
    (number, thread): (usize, &Thread),
    labels: &[Label],
    sheets: &mut Sheets,
) {
    let ns = |ticks| part.own_timebase().duration_ns(ticks);
    let ticks = [thread.until.saturating_sub(thread.started)]
        .into_iter()
        .chain(thread.paths.iter().map(|it| it.ticks));
    let inclusive: Vec<_> = ticks.map(ns).collect();
    let parent_of = |path: &Path| path.parent.map_or(0, |parent| parent as usize + 1);
    let mut exclusive = inclusive.clone();
    let is_filler = |path: &Path| labels[path.site as usize].name == Site::CALLEES;
    for (node, path) in (1..).zip(&thread.paths) {
        exclusive[parent_of(path)] = exclusive[parent_of(path)].saturating_sub(inclusive[node]);
    }
    // In a flat profile, the thread's children overlap.
    if thread.paths.iter().any(is_filler) {
        let timers = (1..).zip(&thread.paths).filter(|(_, path)| !is_filler(path));
        exclusive[0] =
            timers.fold(inclusive[0], |rest, (node, _)| rest.saturating_sub(exclusive[node]));
    }
    row!(
        sheets,
        Profile,
        process,
        number,
        0,
        None::<u32>,
        "[thread]",
        "thread",
        None::<&str>,
        1,
        inclusive[0],
        exclusive[0],
        0,
        0
    );
    for (node, path) in (1usize..).zip(&thread.paths).filter(|(_, path)| !is_filler(path)) {
        let bytes = |transfer| {
            let traffic = path.traffic.iter().filter(|it| it.transfer() == transfer);
            traffic.map(|it| it.bytes.sum).fold(0, u64::saturating_add)
        };
        let Label { name, category, site } = &labels[path.site as usize];
        let (sent, received) = (bytes(Transfer::Send), bytes(Transfer::Receive));
        row!(
            sheets,
            Profile,
            process,
            number,
            node,
            parent_of(path),
            &**name,
            *category,
            site.as_deref(),
            path.calls,
            inclusive[node],
            exclusive[node],
            sent,
            received
        );
    }
}
