//! Stretches of time that do not overlap, and how much of them lies between two instants.

use std::ops::Range;

use crate::report::cast::length;

#[derive(Clone, Default)]
pub struct Spans {
    /// In time order, each with the length of all before it.
    spans: Vec<(Range<f64>, f64)>,
}

impl Spans {
    pub fn union_of(mut spans: Vec<Range<f64>>) -> Self {
        spans.sort_by(|a, b| a.start.total_cmp(&b.start));
        let mut union = Self::default();
        spans.into_iter().for_each(|span| union.push(span));
        union
    }

    /// Adds what lies after all others, even if that is nothing, so that places count pushes.
    pub fn push(&mut self, span: Range<f64>) {
        let start = self.spans.last().map_or(span.start, |(last, _)| last.end.max(span.start));
        self.spans.push((start..span.end.max(start), self.total()));
    }

    pub fn iter(&self) -> impl Iterator<Item = &Range<f64>> {
        self.spans.iter().map(|(span, _)| span)
    }

    pub fn total(&self) -> f64 {
        self.spans.last().map_or(0.0, |(last, before)| before + length(last))
    }

    /// The last that starts before `time`.
    fn last_before(&self, time: f64) -> Option<&(Range<f64>, f64)> {
        self.spans[..self.spans.partition_point(|(span, _)| span.start < time)].last()
    }

    pub fn end_before(&self, time: f64) -> f64 {
        self.last_before(time).map_or(0.0, |(span, _)| span.end.min(time))
    }

    fn total_before(&self, time: f64) -> f64 {
        self.last_before(time)
            .map_or(0.0, |(span, before)| before + span.end.min(time) - span.start)
    }

    pub fn within(&self, window: Range<f64>) -> f64 {
        (self.total_before(window.end) - self.total_before(window.start)).max(0.0)
    }

    /// The place of the one that has the middle of all their time in `window`.
    pub fn median(&self, window: Range<f64>) -> Option<usize> {
        let middle = self.total_before(window.start).midpoint(self.total_before(window.end));
        self.spans.partition_point(|(_, before)| *before <= middle).checked_sub(1)
    }
}
