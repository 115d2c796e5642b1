//! Stretches of time that do not overlap, and how much of them lies between two instants.

use std::ops::Range;

/// The length of a stretch of time, or 0 if it ends before it starts.
pub fn length(span: &Range<f64>) -> f64 {
    (span.end - span.start).max(0.0)
}

/// A set of stretches of time.
#[derive(Clone, Default)]
pub struct Spans {
    /// In time order, each with the length of all before it.
    spans: Vec<(Range<f64>, f64)>,
}

impl Spans {
    /// The time that any of `spans` covers.
    pub fn union_of(mut spans: Vec<Range<f64>>) -> Self {
        spans.sort_by(|a, b| a.start.total_cmp(&b.start));
        let mut union = Self::default();
        spans.into_iter().for_each(|span| union.push(span));
        union
    }

    /// Adds the part of `span` that lies after all others, even if it is empty, so that the n-th
    /// span pushed has the index n.
    pub fn push(&mut self, span: Range<f64>) {
        let start = self.spans.last().map_or(span.start, |(last, _)| last.end.max(span.start));
        self.spans.push((start..span.end.max(start), self.total()));
    }

    /// In time order.
    pub fn iter(&self) -> impl Iterator<Item = &Range<f64>> {
        self.spans.iter().map(|(span, _)| span)
    }

    /// The sum of their lengths.
    pub fn total(&self) -> f64 {
        self.spans.last().map_or(0.0, |(last, before)| before + length(last))
    }

    /// The last that starts before `time`.
    fn last_before(&self, time: f64) -> Option<&(Range<f64>, f64)> {
        self.spans[..self.spans.partition_point(|(span, _)| span.start < time)].last()
    }

    /// The latest time up to `time` that they cover, or 0.
    pub fn end_before(&self, time: f64) -> f64 {
        self.last_before(time).map_or(0.0, |(span, _)| span.end.min(time))
    }

    fn total_before(&self, time: f64) -> f64 {
        self.last_before(time)
            .map_or(0.0, |(span, before)| before + span.end.min(time) - span.start)
    }

    /// How much of `window` they cover.
    pub fn within(&self, window: Range<f64>) -> f64 {
        (self.total_before(window.end) - self.total_before(window.start)).max(0.0)
    }

    /// The index of the span that has the middle of all their time in `window`.
    pub fn median(&self, window: Range<f64>) -> Option<usize> {
        let middle = self.total_before(window.start).midpoint(self.total_before(window.end));
        self.spans.partition_point(|(_, before)| *before <= middle).checked_sub(1)
    }
}
