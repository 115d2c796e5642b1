//! Putting the clocks of different hosts right, by the rule that a message arrives after it was sent.
//!
//! Each clock gets an offset and a drift. Times in here are microseconds, and a *moment* is a
//! share of the run: -1 at a clock's first reading, and 1 at the end of the longest recording.

mod evidence;
mod fit;
mod links;
mod rough;
mod tree;

use rustc_hash::FxHashMap;

use self::evidence::Evidence;
pub use self::rough::align_roughly;
use crate::RankRecording;

/// The time that one fit takes grows faster than the square of this.
const MAX_FITTED_AT_ONCE: usize = 64;

/// How well the clocks of a job on several hosts agree.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Alignment {
    pub hosts: usize,
    /// How far any host's times could move against the first host's, at the drift that was found,
    /// before a message arrived early. `None` if some host has no messages both to and from the rest.
    pub uncertainty_ns: Option<u64>,
    /// How early the worst message still arrives, if no steady clocks explain the recording.
    pub conflict_ns: Option<u64>,
}

impl Alignment {
    /// Rounded up.
    pub fn duration(ns: u64) -> String {
        format!("{:.1} µs", (ns as f64 / 100.0).ceil() / 10.0)
    }

    pub fn verdict(self) -> String {
        match self.uncertainty_ns.map(|ns| ns.max(self.conflict_ns.unwrap_or(0))) {
            Some(ns) => format!("clocks aligned to within {}", Self::duration(ns)),
            None => "too few messages to check all clocks".into(),
        }
    }
}

/// `None` if all parts read one clock.
pub fn align(parts: &mut [RankRecording], progress: &dyn Fn()) -> Option<Alignment> {
    let (mut numbers, mut starts_ns) = (FxHashMap::default(), Vec::new());
    let (mut clock_of, mut longest_ns) = (Vec::new(), 1);
    for part in parts.iter() {
        let clock = &part.checkpoint.clock;
        let [first, last] = [clock.first, clock.last].map(|at| part.timebase.wall_ns(at.tick));
        let number = *numbers.entry(&clock.domain).or_insert_with(|| {
            starts_ns.push(first);
            starts_ns.len() - 1
        });
        clock_of.push(number);
        longest_ns = longest_ns.max(last.saturating_sub(first));
    }
    let hosts = starts_ns.len();
    if hosts < 2 {
        return None;
    }

    let half_ns = longest_ns as f64 / 2.0;
    let mut evidence = Evidence::new(&starts_ns, half_ns);
    evidence.read(parts, &clock_of, progress);
    let links = evidence.into_links();
    let solve = if hosts <= MAX_FITTED_AT_ONCE { fit::corrections } else { tree::corrections };
    let corrections = solve(hosts, &links, half_ns / 1e3, progress);
    for (part, clock) in parts.iter_mut().zip(clock_of) {
        let links::Correction { offset, tilt } = corrections[clock];
        let middle_ns = starts_ns[clock].saturating_add(half_ns as u64);
        part.timebase = part.timebase.corrected(middle_ns, offset * 1e3, tilt * 1e3 / half_ns);
    }

    let ns = |microseconds: f64| (microseconds * 1e3).ceil() as u64;
    let least = links.iter().map(|link| link.tightest(&corrections).1).fold(0.0, f64::min);
    Some(Alignment {
        hosts,
        uncertainty_ns: links::leeway(&links, &corrections).map(ns),
        conflict_ns: (least < 0.0).then(|| ns(-least)),
    })
}
