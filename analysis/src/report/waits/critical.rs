//! The critical path: back from the job's end, changing threads wherever one waited for another.

use std::ops::Range;

use crate::dependencies::{WaitKind, Waits};
use crate::locations::{LocationId, Locations};

/// Latest first.
pub fn path(locations: &Locations, waits: &Waits) -> Vec<(LocationId, Range<f64>)> {
    let programs = (0..).zip(&locations.all).filter(|(_, location)| location.is_program);
    let Some((mut location, last)) = programs.max_by(|a, b| a.1.life.end.total_cmp(&b.1.life.end))
    else {
        return Vec::new();
    };
    let (mut stretches, mut time) = (Vec::new(), last.life.end);
    let mut earlier = waits.all.iter().rev().peekable();
    loop {
        let current = &locations[location];
        let mut next = None;
        while let Some(wait) = earlier.next_if(|wait| wait.span.end > current.life.start) {
            // A lock may have changed hands, and its first holder have ended, during the wait.
            let is_there =
                wait.kind != WaitKind::Lock || wait.span.end <= locations[wait.partner].life.end;
            if wait.location == location && wait.span.end <= time && is_there {
                next = Some(wait);
                break;
            }
        }
        let from = next.map_or(current.life.start.min(time), |wait| wait.span.end);
        stretches.push((location, from..time));
        (location, time) = match next {
            Some(wait) => (wait.partner, from),
            // The recording does not say which thread created it.
            None if location != current.main => {
                (current.main, current.time(current.thread.created).min(from))
            }
            None => return stretches,
        };
    }
}
