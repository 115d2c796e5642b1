//! The stretch of time that each of a thread's samples stands for.
//!
//! A sample is an instant. It is stretched back over its period, and then to its neighbours. The
//! edges of a long call are known exactly, so there it stretches to those.

use std::ops::Range;

use rexec_analysis::recording::Thread;
use rexec_analysis::trace::EventKind;

/// A thread that has no sample for so many times as long as usual was stopped, or not recorded.
const MAX_GAP_FACTOR: u64 = 4;
/// For a thread that has no samples.
const USUAL_PERIOD_NS: u64 = 4_000_000;

pub struct Stretch {
    pub ns: Range<u64>,
    /// `None` where it is not known, as in a long call that had no sample.
    pub frame: Option<u32>,
    /// The site of the call that the thread was in.
    pub call: Option<u32>,
    /// It is part of a long call, and cannot grow.
    is_exact: bool,
}

/// The outermost open call.
struct OpenCall {
    site: u32,
    start: u64,
    depth: usize,
    first_stretch: usize,
}

pub struct Stretches {
    all: Vec<Stretch>,
    pub period_ns: u64,
    call: Option<OpenCall>,
}

impl Stretches {
    pub fn of(thread: &Thread) -> Self {
        let sampled = thread.sampled();
        let period_ns = sampled.amount.checked_div(sampled.count).unwrap_or(USUAL_PERIOD_NS).max(1);
        Self { all: Vec::new(), period_ns, call: None }
    }

    /// `depth` counts the open calls and regions around this call.
    #[inline(always)]
    pub fn enter(&mut self, site: u32, ns: u64, depth: usize) {
        self.call.get_or_insert(OpenCall { site, start: ns, depth, first_stretch: self.all.len() });
    }

    /// The thread was in the stack `frame` for so long, up to `ns`.
    pub fn add(&mut self, ns: u64, frame: Option<u32>, length_ns: u64) {
        let start = ns.saturating_sub(length_ns);
        let call = self.call.as_ref().map(|call| call.site);
        self.all.push(Stretch { ns: start..ns, frame, call, is_exact: false });
    }

    #[inline(always)]
    pub fn leave(&mut self, ns: u64, depth: usize, details: &[EventKind]) {
        let call = self.call.take_if(|call| call.depth == depth);
        if let Some(call) = call.filter(|call| ns.saturating_sub(call.start) >= self.period_ns) {
            self.leave_long_call(&call, ns, details);
        }
    }

    #[cold]
    fn leave_long_call(&mut self, call: &OpenCall, end: u64, details: &[EventKind]) {
        // A folded run of polls also spans the program's work between them.
        let is_mostly_work = |detail: &EventKind| matches!(detail, EventKind::Folded { busy_ns, .. } if *busy_ns < (end - call.start) / 2);
        if details.iter().any(is_mostly_work) {
            return self.all[call.first_stretch..].iter_mut().for_each(|it| it.call = None);
        }
        let frame = self.all.drain(call.first_stretch..).rev().find_map(|it| it.frame);
        self.all.push(Stretch {
            ns: call.start..end,
            frame,
            call: Some(call.site),
            is_exact: true,
        });
    }

    /// In order, not empty and within `life`. Neighbours meet, unless they are unusually far apart.
    pub fn finish(mut self, life: Range<u64>) -> Vec<Stretch> {
        // On a crowded core, samples are far apart. The largest gap may be an excerpt's middle.
        let gaps = || self.all.windows(2).map(|it| it[1].ns.start.saturating_sub(it[0].ns.end));
        let long = || gaps().filter(|gap| *gap > self.period_ns);
        let others = long().fold(0, u64::saturating_add) - long().max().unwrap_or(0);
        let usual_gap = others / long().count().max(1) as u64;
        let max_gap = self.period_ns.max(usual_gap).saturating_mul(MAX_GAP_FACTOR);
        for index in 1..self.all.len() {
            let [earlier, later] = &mut self.all[index - 1..=index] else { continue };
            match later.ns.start.checked_sub(earlier.ns.end) {
                Some(gap) if gap > max_gap || (earlier.is_exact && later.is_exact) => {}
                Some(_) if !earlier.is_exact => earlier.ns.end = later.ns.start,
                _ => later.ns.start = earlier.ns.end,
            }
        }
        let mut end = life.start;
        self.all.retain_mut(|it| {
            it.ns = it.ns.start.max(end)..it.ns.end.min(life.end);
            end = end.max(it.ns.end);
            !it.ns.is_empty()
        });
        self.all
    }
}
