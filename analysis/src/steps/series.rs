//! The lengths of the steps, in bounded memory.

use std::ops::Range;

use super::main_loop::Marker;
use super::marks::Mark;
use super::tree::Tree;
use crate::spans::length;

/// Past this, neighbours are joined.
const MAX_RUNS: usize = 1 << 16;
const MIN_TAIL_SAMPLES: u32 = 3;

/// Steps that follow each other: just one, unless the loop has very many.
#[derive(Clone, Debug)]
pub struct Run {
    /// That of the first, counted from 0.
    pub number: u64,
    /// How many there are.
    pub count: u64,
    /// From the first one's start to the last one's end.
    pub span: Range<f64>,
    /// The number and the span of the longest.
    pub longest: (u64, Range<f64>),
    /// For how long nothing was recorded just before.
    pub(super) gap: f64,
}

impl Run {
    /// The mean length of its steps, without the longest of several.
    pub fn typical(&self) -> f64 {
        match self.count {
            1 => length(&self.span),
            count => (length(&self.span) - length(&self.longest.1)) / (count - 1) as f64,
        }
    }

    fn join(&mut self, next: Self) {
        (self.count, self.span.end) = (self.count + next.count, next.span.end);
        if length(&next.longest.1) > length(&self.longest.1) {
            self.longest = next.longest;
        }
    }
}

#[derive(Default)]
pub struct Series {
    runs: Vec<Run>,
    /// A run has up to 2 to this power of steps.
    joins: u32,
    /// For the next step.
    pub gap: f64,
}

impl Series {
    pub fn push(&mut self, span: Range<f64>) {
        let number = self.runs.last().map_or(0, |last| last.number + last.count);
        let gap = std::mem::take(&mut self.gap);
        self.add(Run { number, count: 1, longest: (number, span.clone()), span, gap });
        if self.runs.len() == MAX_RUNS << self.joins.saturating_sub(40) {
            self.joins += 1;
            std::mem::take(&mut self.runs).into_iter().for_each(|run| self.add(run));
        }
    }

    fn add(&mut self, run: Run) {
        match self.runs.last_mut() {
            Some(last) if run.gap == 0.0 && last.count + run.count <= 1 << self.joins.min(40) => {
                last.join(run)
            }
            _ => self.runs.push(run),
        }
    }

    pub fn finish(self) -> Vec<Run> {
        self.runs
    }
}

/// Cuts a row of marks into steps.
pub struct Follower {
    marker: Marker,
    /// By node.
    is_in_marker: Vec<bool>,
    is_in_body: Vec<bool>,
    is_in_tail: Vec<bool>,
    /// The samples in the tail since the latest boundary, and the time of the last mark there.
    tail: (u32, f64),
    /// The step that that boundary has ended. The tail may yet lengthen it.
    ended: Option<Range<f64>>,
    is_call: bool,
    /// A stack has been in the loop's body.
    has_begun: bool,
    /// Until then, the stacks since the marker was last entered.
    strays: u32,
    was_inside: bool,
    entries: usize,
    /// From the body's first mark to its latest.
    body: Option<Range<f64>>,
    first: Option<f64>,
    /// The latest boundary, unless a gap has come since.
    last: Option<f64>,
    series: Series,
    /// The site of the first call that has entered the marker.
    pub site: Option<u32>,
}

impl Follower {
    pub fn new(tree: &Tree, marker: &Marker) -> Self {
        Self {
            marker: marker.clone(),
            is_in_marker: tree.within(&[marker.node]),
            is_in_body: tree.within(&marker.body),
            is_in_tail: tree.within(&marker.tail),
            tail: (0, 0.0),
            ended: None,
            is_call: tree.call_kind(marker.node).is_some(),
            has_begun: false,
            strays: 0,
            was_inside: false,
            entries: 0,
            body: None,
            first: None,
            last: None,
            series: Series::default(),
            site: None,
        }
    }

    pub fn push(&mut self, mark: &Mark) {
        if mark.time >= self.marker.until {
            return;
        }
        if mark.place().is_some_and(|it| self.is_in_tail[it]) {
            self.tail = (self.tail.0 + mark.samples, mark.time);
        }
        if mark.gap > 0.0 {
            self.store_ended();
            self.has_begun |= self.last.is_some();
            self.series.gap += mark.gap;
            self.last = None;
        }
        if let Some(stack) = mark.stack.filter(|_| !self.has_begun) {
            // A call without a stack may have been made by the start-up, from the loop's own site.
            self.has_begun = self.is_in_body[stack];
            self.strays += 1;
            // One sample between two steps may be of a line that has too few to count as the loop's.
            let is_stray = mark.call.is_none() && self.last.is_some() && self.strays == 1;
            if !self.has_begun && !is_stray {
                (self.series, self.entries, self.ended) = Default::default();
                (self.body, self.first, self.last) = (None, None, None);
                return;
            }
        }
        let node = if self.marker.needs_samples { mark.place() } else { mark.call_node() };
        let node = node.filter(|it| {
            *it == self.marker.node
                || !mark.call.is_some_and(|it| it.is_shared)
                || self.marker.needs_samples
        });
        if mark.place().is_some_and(|it| self.is_in_body[it]) || node == Some(self.marker.node) {
            let start = mark.time - if mark.call.is_some() { mark.seconds } else { 0.0 };
            self.body.get_or_insert(start..start).end = mark.time;
        }
        let Some(is_inside) = node.map(|it| self.is_in_marker[it]) else { return };
        let was_inside = std::mem::replace(&mut self.was_inside, is_inside);
        if !is_inside || (was_inside && !self.is_call) {
            return;
        }
        self.site = self.site.or(mark.call.map(|it| it.site));
        (self.entries, self.strays) = (self.entries + 1, 0);
        if (self.entries - 1).is_multiple_of(self.marker.stride) {
            self.add_tail();
            self.store_ended();
            self.first.get_or_insert(mark.time);
            self.ended = self.last.replace(mark.time).map(|start| start..mark.time);
        }
    }

    /// Moves the latest boundary to the end of a tail that the samples resolve.
    fn add_tail(&mut self) {
        let (samples, end) = std::mem::take(&mut self.tail);
        if samples >= MIN_TAIL_SAMPLES && self.last.is_some_and(|last| last < end) {
            if self.first == self.last {
                self.first = Some(end);
            }
            self.last = Some(end);
            self.ended.iter_mut().for_each(|step| step.end = end);
        }
    }

    fn store_ended(&mut self) {
        self.ended.take().into_iter().for_each(|step| self.series.push(step));
    }

    /// There is one step more than there are intervals: before them if the marker is late in the
    /// loop's body, and otherwise after.
    pub fn finish(mut self) -> Vec<Run> {
        self.store_ended();
        let (Some(body), Some(first)) = (self.body, self.first) else { return Vec::new() };
        let (before, after) = (body.start..first, self.last.unwrap_or(body.end)..body.end);
        if length(&before) < length(&after) {
            self.series.push(after);
            return self.series.finish();
        }
        let first =
            Run { number: 0, count: 1, longest: (0, before.clone()), span: before, gap: 0.0 };
        let later = self.series.finish().into_iter().map(|run| Run {
            number: run.number + 1,
            longest: (run.longest.0 + 1, run.longest.1.clone()),
            ..run
        });
        [first].into_iter().chain(later).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_million_steps_keep_their_count_and_their_longest() {
        let (mut series, mut time) = (Series::default(), 0.0);
        for number in 0..1_000_000 {
            let start = time;
            time += if number == 654_321 { 50.0 } else { 1.0 };
            series.push(start..time);
        }
        let runs = series.finish();
        assert!(runs.len() < MAX_RUNS && runs.iter().all(|it| it.typical() == 1.0));
        assert_eq!(runs.iter().map(|it| it.count).sum::<u64>(), 1_000_000);
        let slow = runs.iter().filter(|it| length(&it.longest.1) > 1.0).map(|it| it.longest.0);
        assert_eq!(Vec::from_iter(slow), [654_321]);
    }
}
