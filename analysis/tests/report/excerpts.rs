//! What an excerpt shows does not depend on which blocks can be passed over.

use rexec_analysis::{Arrival, Excerpt, Job, MessageId, Observer, replay_excerpt};
use rexec_record::stored::schema::{Channel, Outcome};
use rexec_record::stored::timeline::{ANY, Event};
use tempfile::TempDir;

use crate::script::record;

#[derive(Default)]
struct Log {
    calls: Vec<String>,
    /// Their place among the calls is not promised.
    arrivals: Vec<(u64, Option<MessageId>)>,
    blocks: usize,
}

impl Observer for Log {
    fn begin(&mut self, _: usize, time: u64, site: u32, sends: &[MessageId]) {
        self.calls.push(format!("begin {time} {site} {sends:?}"));
    }

    fn end(&mut self, _: usize, time: u64, site: u32, outcome: Outcome, details: &[Event]) {
        self.calls.push(format!("end {time} {site} {outcome:?} {details:?}"));
    }

    fn arrival(&mut self, arrival: Arrival, id: Option<MessageId>) {
        self.arrivals.push((arrival.time, id));
    }

    fn lost(&mut self, _: usize, _: u64, _: u64) {}

    fn gap(&mut self, from: u64, to: u64) {
        self.calls.push(format!("gap {from} {to}"));
    }

    fn block_done(&mut self) {
        self.blocks += 1;
    }
}

/// A receive each millisecond. One outer call ends in the middle, and another begins there. A
/// wildcard holds back the names of all messages until it too ends there.
fn receives(has_many_blocks: bool) -> (Job, TempDir) {
    let from = |peer| Channel { communicator: Channel::WORLD, peer, tag: 0 };
    let exit = Event::Exit { outcome: Outcome::Returned };
    record(100.0, |[rank]| {
        rank.event(0.0, Event::Enter { site: 0 }).event(0.0, Event::Post { pattern: from(ANY) });
        for step in 1..100 {
            let now = f64::from(step);
            if has_many_blocks {
                rank.end_block();
            }
            rank.receive(1, [now + 0.1, now + 0.2]);
            match step {
                30 => rank.event(now + 0.3, Event::Receive { age: 30, channel: from(1), bytes: 4 }),
                40 => rank.event(now + 0.3, exit),
                50 => rank.event(now + 0.3, Event::Enter { site: 0 }),
                95 => rank.event(now + 0.3, exit),
                _ => rank,
            };
        }
    })
}

fn ends_of(job: &Job) -> Log {
    let at = |milliseconds: u64| job.parts[0].timebase.wall_ns(milliseconds * 1_000_000);
    let excerpt = Excerpt { bounds: Excerpt::ALL_TIME, left_out: Some(at(10)..at(90)) };
    let mut log = Log::default();
    replay_excerpt(&job.parts[0], &excerpt, &mut log).unwrap();
    log
}

#[test]
fn the_middle_is_read_once_and_changes_nothing() {
    let ((in_one, _folder), (in_many, _other_folder)) = (receives(false), receives(true));
    let (expected, first, second) = (ends_of(&in_one), ends_of(&in_many), ends_of(&in_many));
    assert_eq!(expected.arrivals.iter().filter(|(_, id)| id.is_some()).count(), 19);
    for log in [&first, &second] {
        assert_eq!((&log.calls, &log.arrivals), (&expected.calls, &expected.arrivals));
    }
    assert_eq!((first.blocks, second.blocks), (100, 21));
}
