//! The ring's memory ordering, under every schedule and every reordering that loom can model.
//!
//! Run with `RUSTFLAGS="--cfg loom"`, as `scripts/test.sh` does. Weakening any acquire or release
//! that publishes records makes it fail.
#![cfg(loom)]

use std::sync::atomic::Ordering::Relaxed;

use loom::sync::Arc;
use loom::sync::atomic::AtomicU64;
use loom::thread;
use rexec_record::live::ring::{Consumer, ConsumerState, FillLevel, Producer, Ring};

const CAPACITY: usize = 4;

/// The records wrap around and overwrite each other. With `waits`, a full ring is waited for.
fn check(records: &'static [&'static [u64]], waits: bool) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(move || {
        let memory: Arc<Vec<_>> =
            Arc::new((0..Ring::words_for(CAPACITY)).map(|_| AtomicU64::new(0)).collect());
        let shared = memory.clone();
        let producer = thread::spawn(move || {
            let producer = Producer::new(Ring::new(&shared).unwrap());
            let push = |record: &&&[u64]| {
                while !producer.try_push_straight(record) && !producer.try_push(record) {
                    match producer.make_room(record.len()) {
                        FillLevel::Full if waits => thread::yield_now(),
                        FillLevel::Full => {
                            producer.count_lost();
                            return false;
                        }
                        _ => {}
                    }
                }
                true
            };
            records.iter().filter(push).copied().collect::<Vec<_>>()
        });

        let (mut read, mut lost, mut state) = (Vec::new(), 0, ConsumerState::default());
        let mut drain = || {
            let mut consumer = Consumer::new(Ring::new(&memory).unwrap(), state);
            while consumer.available() > 0 {
                let record = records.iter().find(|record| record[0] == consumer.header()).unwrap();
                read.extend(consumer.front()[..record.len()].iter().map(|word| word.load(Relaxed)));
                consumer.advance(record.len());
            }
            lost += consumer.take_lost() as usize;
            state = consumer.release();
            read.len()
        };
        while drain() < records.concat().len() && waits {
            thread::yield_now();
        }
        let written = producer.join().unwrap();
        drain();
        assert_eq!(read, written.concat());
        assert_eq!(written.len() + lost, records.len());
    });
}

#[test]
fn a_waiting_producer_loses_and_reorders_nothing() {
    check(&[&[1], &[2], &[3], &[4, 5], &[6]], true);
}

#[test]
fn a_producer_that_cannot_wait_counts_each_record_that_it_drops() {
    check(&[&[1, 2], &[3], &[4, 5], &[6, 7]], false);
}
