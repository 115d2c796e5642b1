//! Getting past blocks that nobody looks at. A segment can only be read from its start, so they
//! are still replayed, but in silence, and only once for all readers of an excerpt.

use std::io;
use std::ops::Range;

use rexec_record::stored::schema::Outcome;
use rexec_record::stored::timeline::Event;

use crate::replay::Replay;
use crate::segments::Stretch;
use crate::{Arrival, MessageId, Observer, RankRecording};

/// Fewer blocks are soon read again.
const MIN_KEPT_BLOCKS: usize = 8;

/// What becomes of a call that the observer has seen begin.
enum Sequel {
    End { thread: usize, time: u64, site: u32, outcome: Outcome, details: Vec<Event> },
    Arrival(Arrival, Option<MessageId>),
}

/// What a stretch comes to.
pub struct Shortcut {
    /// With the first block's serial number, these settle the state that it starts from.
    windows: Vec<Range<u64>>,
    serial: u64,
    sequels: Vec<Sequel>,
    /// By thread: the start and the site of the calls that begin in the stretch and outlast it.
    begun: Vec<Vec<(u64, u32)>>,
    after: Replay,
}

struct Silence<'a, O> {
    start: u64,
    sequels: Vec<Sequel>,
    begun: Vec<Vec<(u64, u32)>>,
    observer: &'a mut O,
}

impl Shortcut {
    fn take(&self, replay: &mut Replay, observer: &mut impl Observer) {
        for sequel in &self.sequels {
            match *sequel {
                Sequel::End { thread, time, site, outcome, ref details } => {
                    observer.end(thread, time, site, outcome, details)
                }
                Sequel::Arrival(arrival, id) => observer.arrival(arrival, id),
            }
        }
        for (thread, calls) in self.begun.iter().enumerate() {
            calls.iter().for_each(|&(time, site)| observer.begin(thread, time, site, &[]));
        }
        replay.clone_from(&self.after);
    }
}

/// The observer is told only of the calls that reach out of the stretch.
pub fn pass(
    part: &RankRecording,
    windows: &[Range<u64>],
    stretch: Stretch,
    replay: &mut Replay,
    observer: &mut impl Observer,
) -> io::Result<()> {
    let serial = stretch.first().serial;
    replay.announce_all(observer);
    if let Some(known) =
        part.shortcut.get().filter(|it| it.serial == serial && it.windows == windows)
    {
        known.take(replay, observer);
        return Ok(());
    }
    let (begun, mut after) = (vec![Vec::new(); part.threads().count()], replay.clone());
    let mut silence = Silence { start: replay.time(), sequels: Vec::new(), begun, observer };
    let outcome = stretch.blocks().try_for_each(|block| after.play(&block?, &mut silence));
    let Silence { sequels, begun, .. } = silence;
    let shortcut = Shortcut { windows: windows.into(), serial, sequels, begun, after };
    shortcut.take(replay, observer);
    if outcome.is_ok() && stretch.block_count() >= MIN_KEPT_BLOCKS {
        let _ = part.shortcut.set(Box::new(shortcut));
    }
    outcome
}

impl<O: Observer> Observer for Silence<'_, O> {
    #[inline]
    fn begin(&mut self, thread: usize, time: u64, site: u32, _: &[MessageId]) {
        self.begun[thread].push((time, site));
    }

    #[inline]
    fn end(&mut self, thread: usize, time: u64, site: u32, outcome: Outcome, details: &[Event]) {
        if self.begun[thread].pop().is_none() {
            self.sequels.push(Sequel::End { thread, time, site, outcome, details: details.into() });
        }
    }

    #[inline]
    fn arrival(&mut self, arrival: Arrival, id: Option<MessageId>) {
        if arrival.call_start <= self.start {
            self.sequels.push(Sequel::Arrival(arrival, id));
        }
    }

    fn lost(&mut self, _: usize, _: u64, _: u64) {}

    fn gap(&mut self, _: u64, _: u64) {}

    fn block_done(&mut self) {
        self.observer.block_done();
    }
}
