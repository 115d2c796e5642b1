//! The critical path: back from the job's end, changing threads wherever one waited for another.

use std::ops::Range;

use super::{Reason, Waits};
use crate::report::cast::{ActorId, Cast, time_of};

/// Latest first.
pub fn path(cast: &Cast, waits: &Waits) -> Vec<(ActorId, Range<f64>)> {
    let programs = (0..).zip(&cast.actors).filter(|(_, actor)| actor.is_program);
    let Some((mut actor, last)) = programs.max_by(|a, b| a.1.life.end.total_cmp(&b.1.life.end))
    else {
        return Vec::new();
    };
    let (mut stretches, mut time) = (Vec::new(), last.life.end);
    let mut earlier = waits.all.iter().rev().peekable();
    loop {
        let current = &cast[actor];
        let mut next = None;
        while let Some(wait) = earlier.next_if(|wait| wait.span.end > current.life.start) {
            // A lock may have changed hands, and its first holder have ended, during the wait.
            let is_there =
                wait.reason != Reason::Lock || wait.span.end <= cast[wait.partner].life.end;
            if wait.actor == actor && wait.span.end <= time && is_there {
                next = Some(wait);
                break;
            }
        }
        let from = next.map_or(current.life.start.min(time), |wait| wait.span.end);
        stretches.push((actor, from..time));
        (actor, time) = match next {
            Some(wait) => (wait.partner, from),
            // The recording does not say which thread created it.
            None if actor != current.main => {
                (current.main, time_of(cast.job, current.part, current.thread.created).min(from))
            }
            None => return stretches,
        };
    }
}
