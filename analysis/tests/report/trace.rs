//! What the trace's iterator and its window promise.

use std::cell::Cell;
use std::ops::Range;

use rexec_analysis::recording::{ANY, Channel, Gauge, Outcome};
use rexec_analysis::trace::{Event, EventKind, Excerpt, MessageId, Trace, Window};
use rexec_analysis::{Job, Progress};
use rexec_record::stored::timeline::Event as Stored;
use tempfile::TempDir;

use crate::script::{Rank, record};

const EXIT: Stored = Stored::Exit { outcome: Outcome::Returned };

fn from(peer: i32) -> Channel {
    Channel { communicator: Channel::WORLD, peer, tag: 0 }
}

fn at(job: &Job, milliseconds: u64) -> u64 {
    job.span_ns.start + milliseconds * 1_000_000
}

fn between(job: &Job, Range { start, end }: Range<u64>) -> Excerpt {
    Excerpt::between(at(job, start)..at(job, end))
}

fn whole(job: &Job, rank: usize) -> Vec<Event> {
    Trace::whole(&job.recordings[rank], Progress::NONE).unwrap().collect()
}

fn window(job: &Job, excerpt: &Excerpt) -> Vec<Event> {
    Window::new(&job.recordings[0], excerpt, Progress::NONE).unwrap().collect()
}

/// Such as `Enter@2 Leave@3`, with times in milliseconds.
fn outline(job: &Job, events: &[Event]) -> String {
    let word = |event: &Event| {
        let name = String::from_iter(
            format!("{:?}", event.kind).chars().take_while(|it| it.is_alphabetic()),
        );
        format!("{name}@{}", (event.time - job.span_ns.start) / 1_000_000)
    };
    Vec::from_iter(events.iter().map(word)).join(" ")
}

fn ids(events: &[Event]) -> Vec<Option<MessageId>> {
    let id = |event: &Event| match event.kind {
        EventKind::Send(message) | EventKind::Recv(message) => Some(message.id),
        _ => None,
    };
    events.iter().filter_map(id).collect()
}

fn assert_ordered_and_nested(events: &[Event]) {
    assert!(events.is_sorted_by_key(|event| event.time));
    let mut open = Vec::new();
    for event in events {
        match event.kind {
            EventKind::Enter { site } => open.push((site, event.time)),
            EventKind::Leave { site, entered, .. } => assert_eq!(open.pop(), Some((site, entered))),
            _ => {}
        }
    }
    assert_eq!(open, []);
}

#[test]
fn samples_take_their_place_inside_polls_that_were_stored_later() {
    let (job, _folder) = record(20.0, |[rank]| {
        let sample = Stored::Sample { frame: 0, periods: 1 };
        rank.barrier([1.0, 2.0]).event(4.0, sample).end_block();
        rank.event(7.0, sample).stall([5.0, 6.0]).event(9.0, sample);
        rank.event(3.0, Stored::Enter { site: 0 }).event(8.0, EXIT);
    });
    assert_eq!(
        outline(&job, &whole(&job, 0)),
        "Enter@1 Collective@1 Leave@2 Enter@3 Sample@4 Stall@6 Sample@7 Leave@8 Sample@9"
    );
}

#[test]
fn a_call_that_never_returns_ends_with_its_thread() {
    let (job, _folder) =
        record(20.0, |[rank]| _ = rank.barrier([1.0, 2.0]).event(3.0, Stored::Enter { site: 0 }));
    let leave =
        EventKind::Leave { site: 0, entered: at(&job, 3), outcome: Some(Outcome::Unfinished) };
    assert_eq!(whole(&job, 0).last(), Some(&Event { time: at(&job, 20), thread: 0, kind: leave }));
}

/// Rank 0 receives each millisecond. One outer call ends in the middle, and another begins there.
/// A wildcard that was posted first takes the first message, but does not say so for 30 ms.
fn receives(has_many_blocks: bool) -> (Job, TempDir) {
    record(100.0, |[rank, sender]| {
        rank.event(0.0, Stored::Enter { site: 0 }).event(0.0, Stored::Post { pattern: from(ANY) });
        sender.send(0, [0.0, 0.0]);
        for step in 1..100 {
            let now = f64::from(step);
            if has_many_blocks {
                rank.end_block();
            }
            sender.send(0, [now, now]);
            rank.receive(1, [now + 0.1, now + 0.2]);
            match step {
                30 => {
                    rank.event(now + 0.3, Stored::Receive { age: 30, channel: from(1), bytes: 4 })
                }
                40 | 95 => rank.event(now + 0.3, EXIT),
                50 => rank.event(now + 0.3, Stored::Enter { site: 0 }),
                _ => rank,
            };
        }
    })
}

#[test]
fn receives_come_in_order_with_ids_that_only_later_blocks_settle() {
    for has_many_blocks in [false, true] {
        let (job, _folder) = receives(has_many_blocks);
        let (events, mut sent) = (whole(&job, 0), ids(&whole(&job, 1)));
        assert_ordered_and_nested(&events);
        sent[..=30].rotate_left(1);
        assert!(sent.iter().all(Option::is_some));
        assert_eq!(ids(&events), sent);
    }
}

#[test]
fn the_middle_of_an_excerpt_is_read_once_and_changes_nothing() {
    let ((in_one, _folder), (in_many, _other_folder)) = (receives(false), receives(true));
    let [ends_of_one, ends] = [&in_one, &in_many].map(|job| {
        let mut excerpt = Excerpt::default();
        excerpt.left_out = Some(at(job, 10)..at(job, 90));
        excerpt
    });
    let expected = window(&in_one, &ends_of_one);
    assert_ordered_and_nested(&expected);
    assert_eq!(ids(&expected).iter().flatten().count(), 19);
    let blocks = Cell::new(0);
    let count = || blocks.set(blocks.get() + 1);
    let read = || {
        let events = Window::new(&in_many.recordings[0], &ends, Progress::with_heartbeat(&count));
        assert_eq!(Vec::from_iter(events.unwrap()), expected);
        blocks.take()
    };
    let (first, second) = (read(), read());
    assert_eq!(first - second, 79, "that many blocks lie wholly between the windows");
}

/// A call from 10 to 90 ms that has every kind of detail at 20 ms, and again at 50 and at 80.
fn every_kind(rank: &mut Rank) {
    let channel = from(0);
    rank.barrier([1.0, 2.0]).event(10.0, Stored::Enter { site: 0 });
    for time in [20.0, 50.0, 80.0] {
        for event in [
            Stored::Send { channel, bytes: 1 },
            Stored::Complete { age: 0 },
            Stored::Post { pattern: channel },
            Stored::Receive { age: 0, channel, bytes: 1 },
            Stored::Post { pattern: channel },
            Stored::Unpost { age: 0 },
            Stored::Collective { channel, group: 0, sent: 1, received: 1 },
            Stored::Probe { channel, bytes: 1 },
            Stored::Launch { launch: 1 },
            Stored::Sample { frame: 0, periods: 1 },
            Stored::Count { name: 0, bits: 0 },
            Stored::Object { address: 8 },
            Stored::Gauge { gauge: Gauge::Heap, value: 1 },
        ] {
            rank.event(time, event);
        }
    }
    rank.event(90.0, EXIT);
}

#[test]
fn a_window_keeps_every_kind_of_event_and_cuts_the_call_around_them() {
    let (job, _folder) = record(100.0, |[rank]| every_kind(rank));
    let (all, shown) = (whole(&job, 0), window(&job, &between(&job, 40..60)));
    let inside = Vec::from_iter(all.into_iter().filter(|event| event.time == at(&job, 50)));
    assert_eq!((inside.len(), &shown[1..shown.len() - 1]), (13, &inside[..]));
    assert_eq!(outline(&job, &shown[..1]), "Enter@40");
    let cut = EventKind::Leave { site: 0, entered: at(&job, 40), outcome: None };
    assert_eq!(shown.last(), Some(&Event { time: at(&job, 60), thread: 0, kind: cut }));
}

#[test]
fn only_the_window_in_which_a_call_ends_has_its_details() {
    let (job, _folder) = record(100.0, |[rank]| every_kind(rank));
    let details = |span| {
        let (excerpt, mut counts) = (between(&job, span), Vec::new());
        let mut window = Window::new(&job.recordings[0], &excerpt, Progress::NONE).unwrap();
        while let Some((event, details)) = window.next_with_details() {
            if let EventKind::Leave { .. } = event.kind {
                counts.push(details.len());
            }
        }
        counts
    };
    assert_eq!([details(0..60), details(60..100)], [vec![1, 0], vec![30]]);
}

#[test]
fn a_damaged_block_is_a_gap_that_each_window_shows_its_part_of() {
    let (job, _folder) = record(100.0, |[rank]| {
        rank.barrier([1.0, 2.0]).event(3.0, Stored::Enter { site: 0 }).end_block();
        rank.event(50.0, EXIT);
    });
    let file = job.recordings[0].folder.join("timeline.0");
    let mut bytes = std::fs::read(&file).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    std::fs::write(file, bytes).unwrap();
    assert_eq!(
        outline(&job, &whole(&job, 0)),
        "Enter@1 Collective@1 Leave@2 Enter@3 Leave@3 Gap@3"
    );
    let gap = EventKind::Gap { until: at(&job, 60), min_call_ns: None };
    assert_eq!(
        window(&job, &between(&job, 40..60)),
        [Event { time: at(&job, 40), thread: 0, kind: gap }]
    );
}
